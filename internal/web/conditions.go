package web

import "cmp"

// conditions has PostgreSQL's names for the classes of SQLSTATE, and for the codes that a summary is likely to meet.
var conditions = map[string]string{
	"08": "connection_exception", "0A": "feature_not_supported", "21": "cardinality_violation", "22": "data_exception",
	"23": "integrity_constraint_violation", "25": "invalid_transaction_state", "28": "invalid_authorization_specification",
	"2B": "dependent_objects_still_exist", "2F": "sql_routine_exception", "38": "external_routine_exception",
	"39": "external_routine_invocation_exception", "3D": "invalid_catalog_name", "3F": "invalid_schema_name", "40": "transaction_rollback",
	"42": "syntax_error_or_access_rule_violation", "53": "insufficient_resources", "54": "program_limit_exceeded",
	"55": "object_not_in_prerequisite_state", "57": "operator_intervention", "58": "system_error", "HV": "fdw_error",
	"P0": "plpgsql_error", "XX": "internal_error",

	"22001": "string_data_right_truncation", "22003": "numeric_value_out_of_range", "22004": "null_value_not_allowed",
	"22007": "invalid_datetime_format", "22008": "datetime_field_overflow", "22011": "substring_error", "22012": "division_by_zero",
	"2201B": "invalid_regular_expression", "2201E": "invalid_argument_for_logarithm", "2201F": "invalid_argument_for_power_function",
	"22023": "invalid_parameter_value", "2202E": "array_subscript_error", "22P02": "invalid_text_representation",
	"23502": "not_null_violation", "23503": "foreign_key_violation", "23505": "unique_violation", "23514": "check_violation",
	"23P01": "exclusion_violation", "42501": "insufficient_privilege", "42703": "undefined_column", "42883": "undefined_function",
	"42P01": "undefined_table", "53100": "disk_full", "53200": "out_of_memory", "P0001": "raise_exception",
}

// condition names a SQLSTATE. It stands in for the error's message, which may quote a row.
func condition(sqlstate string) string {
	return cmp.Or(conditions[sqlstate], conditions[sqlstate[:min(2, len(sqlstate))]], "error")
}

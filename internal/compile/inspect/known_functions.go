package inspect

import (
	"regexp"
	"slices"
	"strings"
)

// dependsOnSettings matches the built-in STABLE functions whose results depend only on their arguments, on types, and on
// the settings that a summary keeps. The clock and current_setting() are among them: they are checked separately, by
// syntax.
var dependsOnSettings = regexp.MustCompile(`^(` + strings.Join(strings.Fields(`
	now transaction_timestamp statement_timestamp age current_setting
	date(_\w+)? time(tz|stamp|stamptz)?(_\w+)? interval_\w+ make_timestamptz timezone extract overlaps in_range generate_series
	to_(char|date|number|timestamp) money numeric cash_(in|out) length convert(_from|_to)? getdatabaseencoding
	concat(_ws)? format quote_(literal|nullable) anytextcat textanycat array_to_(string|json) enum_\w+
	jsonb?_\w+ to_jsonb? row_to_json xml(_\w+)?
	\w*to_ts(query|vector) ts_(debug|headline|match_tq|match_tt|parse|token_type) get_current_ts_config
	(any\w+|array|range|multirange|record|domain)_(in|out|send) (text|bpchar|varchar|name)send
	pg_(typeof|input_is_valid|input_error_info|collation_for|column_size|basetype|char_to_encoding|encoding_to_char)`), "|") + `)$`)

// knownExtensions have no STABLE function that reads a table of the user's, or the clock.
var knownExtensions = strings.Fields(`btree_gin btree_gist citext cube earthdistance fuzzystrmatch hstore intarray isn ltree
	pg_trgm pgcrypto postgis seg unaccent vector`)

func judgeBuiltin(f *function, caller string) error {
	const ageOfTransaction = 1181
	switch {
	case f.Volatility == "v":
		return f.refusal(caller, "changes without any write")
	case f.Volatility == "s" && (!dependsOnSettings.MatchString(f.Name) || f.OID == ageOfTransaction):
		return f.refusal(caller, "depends on the session or the system catalog, not on any table")
	}
	return nil
}

// judgeByVolatility goes by the declared volatility of a function whose body cannot be analysed.
func judgeByVolatility(f *function, caller string) error {
	if f.Volatility == "i" || f.Volatility == "s" && slices.Contains(knownExtensions, f.Extension) {
		return nil
	}
	if f.Extension != "" {
		return f.refusal(caller, "of the extension "+f.Extension+" is not IMMUTABLE, so it may change without any write")
	}
	return f.refusal(caller, "is in the language "+f.Language+", which summaryctl cannot read, and may change without any write "+
		"(if it depends on its arguments alone, declare it IMMUTABLE)")
}

package inspect

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
)

// firstUserOID is the lowest oid of an object that did not come with the server.
const firstUserOID = 16384

type function struct {
	OID          uint32
	Schema, Name string
	Volatility   string
	Aggregate    bool
	ReturnsSet   bool
	Source       string   // of a SQL or PL/pgSQL function
	Parts        []uint32 // the functions that an aggregate is made of
}

const selectFunctions = `SELECT p.oid, n.nspname::text, p.proname::text, p.provolatile::text, p.prokind = 'a', p.proretset,
	CASE WHEN p.oid >= 16384 AND l.lanname IN ('sql', 'plpgsql') THEN COALESCE(pg_get_function_sqlbody(p.oid), p.prosrc) ELSE '' END,
	ARRAY(SELECT refobjid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND refclassid = classid)
	FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang WHERE `

// calledByViews finds functions in the stored syntax tree, since pg_depend leaves out the built-in ones.
const calledByViews = `p.oid = ANY (ARRAY(SELECT DISTINCT m[1]::oid FROM pg_rewrite,
	regexp_matches(ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') m WHERE ev_class = ANY ($1)))`

// readsSession matches the built-in STABLE functions whose result depends on more than arguments and settings.
var readsSession = regexp.MustCompile(`^(pg_|has_|txid_|to_reg|inet_(client|server)_|current_|session_user|system_user|getpg|` +
	`(obj|col|shobj)_description|(table|schema|database|query|cursor)_to_xml|row_security_active|version$|mxid_age)`)

var pureDespiteName = []string{"pg_typeof", "pg_input_is_valid", "pg_input_error_info", "pg_collation_for"}

// checkFunctions refuses the functions whose result can change with no write to a source, and watches those
// that users can replace. The caller is empty for those that the query itself calls.
func (in *inspector) checkFunctions(functions []function, caller string) error {
	for _, f := range functions {
		if in.checked[f.OID] {
			continue
		}
		in.checked[f.OID] = true
		if problem := f.problem(caller == ""); problem != "" {
			return refuseFunction(f, caller, problem)
		}
		if f.OID < firstUserOID {
			continue
		}
		in.watch("pg_proc", f.OID)
		if err := in.checkBody(f, caller); err != nil {
			return err
		}
	}
	return nil
}

func refuseFunction(f function, caller, problem string) error {
	if caller != "" {
		caller = ", which " + caller + "() calls,"
	}
	return &query.Unsupported{Reason: fmt.Sprintf("%s()%s %s", f.Name, caller, problem)}
}

func (f function) problem(direct bool) string {
	builtin := f.OID < firstUserOID
	switch {
	case f.Volatility == "v" && builtin:
		return "changes without any write"
	case f.Volatility == "v" && direct:
		return "is VOLATILE, so it may change without any write (if it does not, declare it IMMUTABLE or STABLE)"
	case builtin && f.Volatility == "s" && readsSession.MatchString(f.Name) && !slices.Contains(pureDespiteName, f.Name):
		return "depends on the session or the system catalog, not on any table"
	}
	return ""
}

func (in *inspector) checkBody(f function, caller string) error {
	body := query.ReadBody(f.Source)
	tables, err := database.Values[string](in.ctx, in.conn,
		"SELECT relname::text FROM pg_class WHERE relname = ANY ($1::name[]) AND relkind IN ('r', 'p', 'v', 'm', 'f') LIMIT 1", body.Relations)
	switch {
	case err != nil:
		return err
	case len(tables) > 0:
		return refuseFunction(f, caller, "reads the table "+tables[0]+", which triggers cannot follow from inside a function")
	case body.Dynamic:
		return refuseFunction(f, caller, "runs SQL that it builds, which may read any table")
	case body.Clock:
		return refuseFunction(f, caller, "reads the clock (pass now() to it as an argument instead)")
	}
	nested, err := database.Structs[function](in.ctx, in.conn, selectFunctions+"p.oid = ANY ($1) OR p.proname = ANY ($2::name[])", f.Parts, body.Calls)
	if err != nil {
		return err
	}
	// A name alone may mean any of its overloads; a built-in one counts only if none of them is harmless.
	all := slices.Clone(nested)
	return in.checkFunctions(slices.DeleteFunc(nested, func(one function) bool {
		return one.OID < firstUserOID && slices.ContainsFunc(all, func(other function) bool { return other.Name == one.Name && other.problem(false) == "" })
	}), f.Name)
}

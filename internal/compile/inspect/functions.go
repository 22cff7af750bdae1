package inspect

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// firstUserOID is the lowest oid of an object that did not come with the server.
const firstUserOID = 16384

// function is a row of pg_proc. Of a built-in one, only the first few fields are filled in.
type function struct {
	OID            uint32
	Schema, Name   string
	Volatility     string
	Aggregate, Set bool

	Strict     bool
	Language   string
	Extension  string
	Source     string
	Standard   bool   // Source is a RETURN or BEGIN ATOMIC, which was resolved when it was made
	Header     string // its parameters and result
	Settings   []string
	Parts      []uint32 // the functions that an aggregate is made of
	Params     []member
	Outputs    []member // OUT parameters
	Attributes []member // of a composite result
	Result     member
}

// member is a parameter, a field or a result.
type member struct {
	Name, Type, Default string
	ID                  uint32 // of its type
	Kind, Category      string // its type's typtype and typcategory
	Collation           string // empty if its type has none
}

const selectFunctions = `SELECT p.oid, n.nspname::text, p.proname::text, p.provolatile::text, p.prokind = 'a', p.proretset, p.proisstrict, l.lanname::text,
	COALESCE((SELECT extname::text FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
		WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'), ''),
	COALESCE(pg_get_function_sqlbody(p.oid), p.prosrc), p.prosqlbody IS NOT NULL,
	CASE WHEN l.lanname = 'plpgsql' THEN format('(%s) RETURNS %s', pg_get_function_identity_arguments(p.oid), pg_get_function_result(p.oid)) ELSE '' END,
	COALESCE(p.proconfig, '{}'),
	ARRAY(SELECT refobjid FROM pg_depend WHERE p.prokind = 'a' AND classid = 'pg_proc'::regclass AND objid = p.oid AND refclassid = classid ORDER BY 1),
	COALESCE(args.inputs, '[]'), COALESCE(args.outputs, '[]'),
	COALESCE((SELECT jsonb_agg(jsonb_build_object('name', attname, 'type', format_type(atttypid, atttypmod), 'id', atttypid::bigint,
			'collation', NULLIF(attcollation, 0)::regcollation) ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped), '[]'),
	jsonb_build_object('type', format_type(t.oid, -1), 'id', t.oid::bigint, 'kind', t.typtype, 'category', t.typcategory,
		'collation', NULLIF(t.typcollation, 0)::regcollation)
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang JOIN pg_type t ON t.oid = p.prorettype,
LATERAL (SELECT jsonb_agg(m ORDER BY place) FILTER (WHERE COALESCE(mode, 'i') IN ('i', 'b', 'v')) AS inputs,
		jsonb_agg(m ORDER BY place) FILTER (WHERE mode IN ('o', 'b', 't')) AS outputs
	FROM unnest(COALESCE(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes, p.proargnames) WITH ORDINALITY a(id, mode, name, place),
	jsonb_build_object('name', COALESCE(NULLIF(name, ''), CASE WHEN mode IN ('o', 't') THEN 'column' ELSE 'summaryctl_' END || place),
		'type', format_type(id, -1), 'id', id::bigint, 'kind', (SELECT typtype FROM pg_type WHERE oid = id),
		'collation', (SELECT NULLIF(typcollation, 0)::regcollation FROM pg_type WHERE oid = id), 'default', pg_get_function_arg_default(p.oid, place::int)) m
	WHERE p.oid >= 16384) args
WHERE p.oid = ANY ($1)`

// load reads the called functions that are not yet known.
func (r *reader) load(calls []call) error {
	var missing []uint32
	for _, c := range calls {
		if r.functions[c.OID] == nil {
			missing = append(missing, c.OID)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return r.withSettings(printing, func() error {
		found, err := database.Structs[function](r.ctx, r.conn, selectFunctions, missing)
		for i, f := range found {
			r.functions[f.OID] = &found[i]
		}
		return err
	})
}

// called returns the function of a call. One with polymorphic parameters gets the types that they have in that call.
func (r *reader) called(c call) (*function, error) {
	f := r.functions[c.OID]
	if f == nil {
		return nil, store.ErrGone
	}
	polymorphic := func(m member) bool { return m.Kind == "p" && m.ID != pgtype.RecordOID }
	if !slices.ContainsFunc(f.Params, polymorphic) || len(c.Types) == 0 || slices.Contains(c.Types, 0) || len(c.Given) > len(f.Params) {
		return f, nil
	}
	key := fmt.Sprint(c.OID, c.Given, c.Types)
	if r.instances[key] != nil {
		return r.instances[key], nil
	}
	var types []member
	err := r.withSettings(printing, func() error {
		return r.conn.QueryRow(r.ctx, `SELECT jsonb_agg(jsonb_build_object('type', format_type(id, -1), 'id', id::bigint, 'kind', typtype, 'category', typcategory,
			'collation', NULLIF(typcollation, 0)::regcollation) ORDER BY place) FROM unnest($1::oid[]) WITH ORDINALITY given(id, place) JOIN pg_type t ON t.oid = id`, c.Types).Scan(&types)
	})
	if err != nil {
		return nil, err
	}
	instance := *f
	instance.Params, instance.Result = slices.Clone(f.Params), types[len(c.Given)]
	for i, place := range c.Given {
		instance.Params[place].Type, instance.Params[place].Collation = types[i].Type, types[i].Collation
	}
	r.instances[key] = &instance
	return &instance, nil
}

// callsByName returns whatever a statement may call, when PostgreSQL could not resolve it outside its function. An
// overloaded built-in name is taken as its least volatile function, since uses of the clock and of settings are detected
// by syntax.
func (r *reader) callsByName(uses query.Uses, path string) (calls []call, err error) {
	written, err := json.Marshal(append([]query.Call{}, uses.Calls...))
	if err != nil {
		return nil, err
	}
	err = r.withSettings(map[string]string{"search_path": path}, func() (err error) {
		calls, err = database.Structs[call](r.ctx, r.conn, `SELECT * FROM (
			SELECT DISTINCT ON (c, CASE WHEN p.oid >= 16384 THEN p.oid END) p.oid, true, ARRAY(SELECT pg_catalog.generate_series(0, c."Arguments" - 1)::oid)
			FROM pg_catalog.jsonb_to_recordset($1::text::jsonb) c("Schema" text, "Name" name, "Arguments" int)
			JOIN pg_catalog.pg_proc p ON p.proname = c."Name" JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
			WHERE CASE WHEN c."Schema" = '' THEN pg_catalog.pg_function_is_visible(p.oid) ELSE n.nspname = c."Schema" END
				AND c."Arguments" >= p.pronargs - p.pronargdefaults AND (c."Arguments" <= p.pronargs OR p.provariadic <> 0)
			ORDER BY c, CASE WHEN p.oid >= 16384 THEN p.oid END, p.provolatile, p.oid) named
			UNION SELECT oprcode::oid, false, '{}' FROM pg_catalog.pg_operator
				WHERE oid >= 16384 AND oprcode::oid <> 0 AND oprname = ANY ($2::name[]) AND pg_catalog.pg_operator_is_visible(oid)
			UNION SELECT castfunc, false, '{}' FROM pg_catalog.pg_cast c JOIN pg_catalog.pg_type t ON t.oid = c.casttarget
				WHERE castfunc >= 16384 AND t.typname = ANY ($3::name[])
			ORDER BY 1`, string(written), uses.Operators, uses.Types)
		return err
	})
	return calls, err
}

func (f *function) refusal(caller, problem string) *query.Unsupported {
	if caller != "" {
		caller = ", which " + caller + "() calls,"
	}
	return &query.Unsupported{Reason: fmt.Sprintf("%s()%s %s", f.Name, caller, problem)}
}

// omitted returns the places of the parameters that take their defaults in a call.
func (f *function) omitted(c call) []int {
	var places []int
	for i, p := range f.Params {
		if c.ByName && p.Default != "" && !slices.Contains(c.Given, uint32(i)) {
			places = append(places, i)
		}
	}
	return places
}

// fields returns those of a result that is a row.
func (f *function) fields() []member {
	if len(f.Outputs) > 1 {
		return f.Outputs
	}
	return f.Attributes
}

func (f *function) paramNames() (names []string) {
	for _, p := range f.Params {
		names = append(names, p.Name)
	}
	return names
}

func (f *function) signature() string { return parameters(f, query.Body{Single: true}) }

func (f *function) described() *query.Function {
	described := &query.Function{
		OID: f.OID, Signature: f.signature(),
		Schema: f.Schema, Name: f.Name, Strict: f.Strict, Set: f.Set, Parsed: f.Standard, Array: f.Result.Category == "A", Domain: f.Result.Kind == "d",
	}
	if f.Result.Kind != "p" {
		described.Result = f.Result.Type
	}
	for _, p := range f.Params {
		described.Params = append(described.Params, query.Param{Name: p.Name, Type: p.Type, Collation: p.Collation})
	}
	for _, field := range f.fields() {
		described.Fields = append(described.Fields, field.Name)
	}
	return described
}

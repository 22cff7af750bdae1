package inspect

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/store"
)

// reader gathers all that a definition is made of: its views, and the bodies of the functions that become part of it.
type reader struct {
	*inspector
	view, path string
	definition query.Definition
	hasDomains bool
	// variableConflict is the database's plpgsql.variable_conflict.
	variableConflict string
	functions        map[uint32]*function
	instances        map[string]*function // of polymorphic functions
	bodies           map[bodyKey]*body
	defaults         map[string]*statement
	sources          map[*body]*query.Source // nil while it is being read
	readByFunctions  []string
}

func newReader(in *inspector, d store.Definition) *reader {
	r := &reader{
		inspector: in, view: d.View(), path: d.Settings["search_path"], functions: map[uint32]*function{},
		instances: map[string]*function{}, bodies: map[bodyKey]*body{}, defaults: map[string]*statement{}, sources: map[*body]*query.Source{},
	}
	r.definition = query.Definition{
		Views: map[uint32]*query.Source{}, Settings: map[string]string{}, SetFunctions: []string{"pg_catalog.unnest"},
	}
	for name, value := range d.Settings {
		// These two are not kept as the session had them.
		if name != "search_path" && name != "row_security" {
			r.definition.Settings[strings.ToLower(name)] = value
		}
	}
	return r
}

func (r *reader) readDefinition() error {
	d := &r.definition
	err := r.conn.QueryRow(r.ctx, `SELECT pg_catalog.current_schemas(false)::text[], pg_catalog.current_setting('server_version_num')::int < 180000,
		EXISTS (SELECT FROM pg_catalog.pg_type WHERE oid >= 16384 AND typtype = 'd'),
		COALESCE(pg_catalog.current_setting('plpgsql.variable_conflict', true), '')`).Scan(&d.SearchPath, &d.GroupsClock, &r.hasDomains, &r.variableConflict)
	if err == nil {
		d.Source, err = r.viewSource(r.view)
	}
	return err
}

func (r *reader) viewSource(view string) (*query.Source, error) {
	s, rule, barrier, err := r.viewStatement(view)
	if err != nil {
		return nil, err
	}
	if view != r.view {
		r.watch("pg_rewrite", rule)
	}
	if _, err := r.judge(s.uses, callsIn(s.nodes), r.path, ""); err != nil {
		return nil, err
	}
	source, err := r.source(s, r.path)
	if err != nil {
		return nil, err
	}
	source.Barrier = barrier
	return source, nil
}

// source prepares a judged statement for binding. In PostgreSQL, the functions that it calls run under path.
func (r *reader) source(s *statement, path string) (*query.Source, error) {
	source := &query.Source{SQL: s.SQL, RowNames: rowNamesIn(s.nodes), Groupings: groupingsIn(s.nodes), RowsFrom: rowsFromIn(s.nodes)}
	r.definition.Collations = r.definition.Collations || hasCollations(s.nodes)
	source.Doubled = func(sql string) ([]uint32, error) {
		variant, err := r.resolveAgain(s, sql)
		if variant == nil {
			return nil, err
		}
		return doubledIn(variant.nodes), err
	}
	r.definition.Texts = append(r.definition.Texts, s.SQL)
	r.watchNeeds(s)
	for _, n := range s.Needs {
		if n.Class != "pg_class" || n.Kind != "v" || r.definition.Views[n.ID] != nil {
			continue
		}
		var err error
		r.definition.Views[n.ID] = &query.Source{} // a function under it may read it
		if r.definition.Views[n.ID], err = r.viewSource(n.Name); err != nil {
			return nil, err
		}
	}
	for _, c := range callsIn(s.nodes) {
		if err := r.addCall(source, c, path); err != nil {
			return nil, err
		}
	}
	return source, r.checkOperators(s)
}

func (r *reader) watchNeeds(s *statement) {
	for _, n := range s.Needs {
		if n.Class != "pg_class" {
			r.watch(n.Class, n.ID)
		}
	}
}

// checkOperators refuses a statement whose text would mean other operators under the summary's search path. NULLIF, CASE
// and the like have no syntax for an operator's schema.
func (r *reader) checkOperators(s *statement) error {
	at := slices.IndexFunc(s.Needs, func(n need) bool {
		return n.Class == "pg_operator" && !slices.Contains(r.definition.SearchPath, n.Kind)
	})
	if at < 0 {
		return nil
	}
	again, err := r.resolveAgain(s, s.SQL)
	if err != nil {
		return err
	}
	if again != nil && slices.EqualFunc(callsIn(again.nodes), callsIn(s.nodes), func(a, b call) bool { return a.OID == b.OID }) {
		return nil
	}
	return &query.Unsupported{
		Reason: "a view or function in the query compares with operators of the schema " + s.Needs[at].Kind + ", which is not on the search path",
		Advice: "add it to search_path",
	}
}

// addCall tells the binder what it has to know of a function that source calls.
func (r *reader) addCall(source *query.Source, c call, path string) error {
	f, err := r.called(c)
	if err != nil {
		return err
	}
	if name := f.Schema + "." + f.Name; f.Aggregate && !slices.Contains(r.definition.Aggregates, name) {
		r.definition.Aggregates = append(r.definition.Aggregates, name)
	} else if f.Set && !slices.Contains(r.definition.SetFunctions, name) {
		r.definition.SetFunctions = append(r.definition.SetFunctions, name)
	}
	if f.OID < firstUserOID {
		return nil
	}
	b, why, err := r.bodyToInline(f, path)
	if err != nil {
		return err
	}
	if b != nil && (!c.ByName || b.only == nil) {
		return f.refusal("", why+", and "+cmp.Or(b.obstacle, "is called through an operator or a cast"))
	}
	if !c.ByName {
		return nil
	}
	at := slices.IndexFunc(source.Functions, func(known *query.Function) bool { return known.OID == f.OID && known.Signature == f.signature() })
	if at < 0 {
		at, source.Functions = len(source.Functions), append(source.Functions, f.described())
	}
	described := source.Functions[at]
	for _, place := range f.omitted(c) {
		if described.Params[place].Default == nil {
			if described.Params[place].Default, err = r.source(r.defaults[f.Params[place].Default], path); err != nil {
				return err
			}
		}
	}
	if b != nil && described.Body == nil {
		shape := f.shape(b.only)
		if err := r.convertAsPLpgSQL(f, b.only, shape); err != nil {
			return err
		}
		described.Whole, described.Casts, described.Collations = shape.whole, shape.casts, shape.collations
		described.Body, err = r.bodySource(f, b)
	}
	return err
}

// bodyToInline returns the body of a function that cannot stay a call, and why not.
func (r *reader) bodyToInline(f *function, path string) (*body, string, error) {
	b, err := r.body(f, path, "")
	if err != nil || b.outside != "" {
		return b, b.outside, err
	}
	// As a call, it would run under the summary's search path.
	asCall, err := r.body(f, r.path, "")
	if _, refused := errors.AsType[*query.Unsupported](err); refused || err == nil && asCall.meaning != b.meaning {
		return b, "depends on the search path of the function that calls it", nil
	}
	return nil, "", err
}

func (r *reader) bodySource(f *function, b *body) (*query.Source, error) {
	source, started := r.sources[b]
	if started && source == nil {
		return nil, f.refusal("", b.outside+", and calls itself")
	}
	if started {
		return source, nil
	}
	r.sources[b] = nil
	// A body finds its tables by name, so a rename or another table of the same name changes what it reads.
	for _, n := range b.only.Needs {
		if n.Class == "pg_class" && n.Kind != "c" {
			r.watch(n.Class, n.ID)
			r.watchNamesakes(n.Class, n.ID, b.path)
			r.readByFunctions = append(r.readByFunctions, n.Name)
		}
	}
	source, err := r.source(b.only, b.path)
	r.sources[b] = source
	return source, err
}

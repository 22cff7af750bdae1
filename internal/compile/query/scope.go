package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

type field struct {
	name     string
	col      *algebra.Col
	collated bool // by a COLLATE, which wins in a set operation
}

// relation is a bound SELECT or FROM item.
type relation struct {
	node   algebra.Node
	fields []field
	tables []table           // what qualified names can reach
	order  []algebra.SortKey // in which PostgreSQL would give its rows, as far as that is known
	// recursive is set if its rows stream from a recursion, which may end only because of a LIMIT above.
	recursive bool
}

// table is a FROM item with a name.
type table struct {
	name    string
	fields  []field
	present *algebra.Col   // NULL where an outer join found no match
	source  *algebra.Table // set when the row has a named type
}

type cte struct {
	syntax *pg.CommonTableExpr
	scope  *scope
	shared *algebra.Shared
	rows   relation // as the shared subtree gives them
	// previous is set while the step of a recursion is bound, and is what the name then means.
	previous *relation
	computed []computedField
}

// scope holds the names that an expression can see.
type scope struct {
	outer   *scope
	from    relation
	ctes    map[string]*cte
	windows []*pg.Node
	grouped bool // the SELECT makes groups of the rows of from
}

func (r relation) cols() algebra.Cols {
	cols := make(algebra.Cols, len(r.fields))
	for i, f := range r.fields {
		cols[i] = f.col
	}
	return cols
}

func findField(fields []field, name string) *algebra.Col {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return fields[i].col
	}
	return nil
}

func (s *scope) table(name string) *table {
	for ; s != nil; s = s.outer {
		if i := slices.IndexFunc(s.from.tables, func(t table) bool { return t.name == name }); i >= 0 {
			return &s.from.tables[i]
		}
	}
	return nil
}

func (s *scope) cte(name string) *cte {
	for ; s != nil; s = s.outer {
		if found := s.ctes[name]; found != nil {
			return found
		}
	}
	return nil
}

// resolve returns what a column reference means, or nil if the scope does not have it.
func (b *binder) resolve(ref *pg.ColumnRef, s *scope) *algebra.Expr {
	path := Names(ref.Fields)
	name := path[len(path)-1]
	if len(path) == 1 {
		for ; s != nil; s = s.outer {
			if col := findField(s.from.fields, name); col != nil {
				return asDeclared(col)
			}
		}
		return nil
	}
	t := s.table(path[len(path)-2])
	if t == nil {
		return nil
	}
	if ref.Fields[len(path)-1].GetAStar() != nil {
		return b.wholeRow(t)
	}
	col := findField(t.fields, name)
	if col == nil {
		refuseSystemColumn(name)
	}
	return asDeclared(col)
}

// asDeclared gives a column the domain type that the query sees, since functions and operators are chosen by it. A NULL
// is not cast, because an outer join can produce one for a NOT NULL domain.
func asDeclared(col *algebra.Col) *algebra.Expr {
	if col.Type.Domain == "" {
		return col.Expr()
	}
	return &algebra.Expr{
		Parts: []string{"SELECT ", "::" + col.Type.Domain + col.Type.Collate() + " WHERE num_nulls(", ") = 0"},
		Args:  []*algebra.Expr{col.Expr(), col.Expr()}, Op: opDomain, Strict: true, Scale: col.Type.Scale, Shown: col.Label,
	}
}

// asStored undoes asDeclared, where the domain makes no difference.
func asStored(e *algebra.Expr) *algebra.Expr {
	if e.Op == opDomain {
		return e.Args[0]
	}
	return e
}

// standIn returns col as it reads in the place of the expression that it holds.
func standIn(col *algebra.Col, e *algebra.Expr) *algebra.Expr {
	if col.Type.Collatable && e.SetsCollation() {
		return collate(asDeclared(col), col.Type)
	}
	return asDeclared(col)
}

func collate(e *algebra.Expr, t algebra.Type) *algebra.Expr {
	return &algebra.Expr{Parts: []string{"", " COLLATE " + cmp.Or(t.Collation, `"default"`)}, Args: []*algebra.Expr{e}, Strict: true, Collates: true}
}

// refuseUnresolved refuses a reference that resolve did not find. PostgreSQL 18 prints a merged column of a FULL JOIN in
// a grouped query by the tables that the join's alias hides, and no dump with that text can be restored.
func refuseUnresolved(path []string, s *scope) {
	if len(path) > 1 && s.table(path[len(path)-2]) == nil {
		refuse("PostgreSQL prints the query with the name %s, which the alias of a join hides; put that join in a subquery", strings.Join(path, "."))
	}
	refuseSystemColumn(strings.Join(path, "."))
}

func refuseSystemColumn(name string) {
	refuse("the system column %s changes without any write", name)
}

func (b *binder) wholeRow(t *table) *algebra.Expr {
	var values []*algebra.Expr
	for _, f := range t.fields {
		values = append(values, asDeclared(f.col))
	}
	if t.source == nil {
		return algebra.SQL("CASE WHEN %s THEN %s END", t.present.Expr(), b.namedRow(values, fieldNames(t.fields)))
	}
	b.rowTypes = append(b.rowTypes, t.source.OID)
	return algebra.SQL("CASE WHEN %s THEN %s END", t.present.Expr(), algebra.List("ROW(", values, ", ", ")::"+t.source.Name))
}

// namedRow makes a subquery's row, since only that keeps its field names, which the JSON functions print.
func (b *binder) namedRow(values []*algebra.Expr, fields []string) *algebra.Expr {
	alias := b.hole + "row"
	return algebra.List("SELECT "+alias+" FROM (SELECT ", values, ", ", ") "+alias+nameList(fields))
}

func fieldNames(fields []field) []string {
	all := make([]string, len(fields))
	for i, f := range fields {
		all[i] = f.name
	}
	return all
}

// nameList prints the column names that may follow an alias.
func nameList(columns []string) string {
	if len(columns) == 0 {
		return ""
	}
	quoted := make([]string, len(columns))
	for i, name := range columns {
		quoted[i] = Quote(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

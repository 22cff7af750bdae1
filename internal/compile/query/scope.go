package query

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

type field struct {
	name string
	col  *algebra.Col
}

// relation is a bound SELECT or FROM item.
type relation struct {
	node   algebra.Node
	fields []field
	tables []table           // what qualified names can reach
	order  []algebra.SortKey // of a subquery, which order-sensitive aggregates over it keep
}

// table is a FROM item with a name.
type table struct {
	name    string
	fields  []field
	present *algebra.Col   // NULL where an outer join made the row up
	source  *algebra.Table // set when the row has a named type
}

type cte struct {
	syntax *pg.CommonTableExpr
	scope  *scope
	shared *algebra.Shared
	fields []field
	order  []algebra.SortKey
}

// scope holds the names that an expression can see.
type scope struct {
	outer   *scope
	from    relation
	ctes    map[string]*cte
	windows []*pg.Node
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
	path := names(ref.Fields)
	name := path[len(path)-1]
	if len(path) == 1 {
		for ; s != nil; s = s.outer {
			if col := findField(s.from.fields, name); col != nil {
				return col.Expr()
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
	return col.Expr()
}

func refuseSystemColumn(name string) {
	refuse("the system column %s changes without any write", name)
}

func (b *binder) wholeRow(t *table) *algebra.Expr {
	values := relation{fields: t.fields}.cols().Exprs()
	var row *algebra.Expr
	if t.source != nil {
		b.rowTypes = append(b.rowTypes, t.source.OID)
		row = algebra.List("ROW(", values, ", ", ")::"+t.source.Name)
	} else {
		// Only a subquery's row keeps its field names, which the JSON functions print.
		alias := b.hole + "row"
		row = algebra.List("SELECT "+alias+" FROM (SELECT ", values, ", ", ") "+alias+columnList(t.fields))
	}
	return algebra.SQL("CASE WHEN %s THEN %s END", t.present.Expr(), row)
}

func columnList(fields []field) string {
	list := ""
	for _, f := range fields {
		list += ", " + Quote(f.name)
	}
	if list == "" {
		return ""
	}
	return "(" + list[2:] + ")"
}

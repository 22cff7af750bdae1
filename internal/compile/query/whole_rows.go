package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// The whole row of a table, a view or a table function has a named type, and is NULL where an outer join found no row.
// That of a subquery is an anonymous record, which a cast turns from NULL into a row of NULLs. So before a subquery
// takes the place of one of those, its whole rows are spelled out.

// fromItems calls f on each item of a SELECT's own FROM clause that is not a join.
func fromItems(query *pg.SelectStmt, f func(item *pg.Node)) {
	var step func(n *pg.Node)
	step = func(n *pg.Node) {
		if join := n.GetJoinExpr(); join != nil {
			step(join.Larg)
			step(join.Rarg)
		} else {
			f(n)
		}
	}
	for _, item := range query.FromClause {
		step(item)
	}
}

// spellWholeRows replaces each alias.* in a SELECT by a row of the given columns and type.
func spellWholeRows(st *stencil, query *pg.SelectStmt, alias string, columns []string, rowType string) {
	values := make([]string, len(columns))
	for i, name := range columns {
		values[i] = Quote(alias) + "." + Quote(name)
	}
	visitOwn(query, func(n *pg.Node) bool {
		path := n.GetColumnRef().GetFields()
		if len(path) != 2 || path[0].GetString_().GetSval() != alias || path[1].GetAStar() == nil {
			return true
		}
		st.swap(n, ValueTemplate("CASE WHEN "+Quote(alias)+".* IS DISTINCT FROM NULL THEN ROW("+strings.Join(values, ", ")+")::"+rowType+" END"))
		return false
	})
}

// typeWholeRows spells out the whole rows of the tables and views that a query reads.
func (b *binder) typeWholeRows(st *stencil, query *pg.SelectStmt) {
	if !b.wholeRows {
		return
	}
	for _, inner := range Selects(query) {
		fromItems(inner, func(item *pg.Node) {
			name := item.GetRangeVar()
			if name.GetSchemaname() == "" {
				return
			}
			found := b.relation(name)
			columns := slices.Clone(Names(name.GetAlias().GetColnames()))
			for _, column := range found.Columns[len(columns):] {
				columns = append(columns, column.Name)
			}
			spellWholeRows(st, inner, cmp.Or(name.GetAlias().GetAliasname(), name.Relname), columns, found.Table.Name)
		})
	}
}

// typeFunctionRows permanently spells out the whole rows of the table functions that are about to be inlined.
func (b *binder) typeFunctionRows(query *pg.SelectStmt, chosen map[*pg.FuncCall]*Function) {
	for _, inner := range Selects(query) {
		fromItems(inner, func(n *pg.Node) {
			item := n.GetRangeFunction()
			if len(item.GetFunctions()) != 1 || item.Ordinality {
				return
			}
			if f := chosen[callsOf(item)[0].GetFuncCall()]; f != nil && f.Body != nil && f.Result != "" && len(f.Fields) > 0 {
				spellWholeRows(&stencil{b: b}, inner, item.Alias.Aliasname, Names(item.Alias.Colnames), f.Result)
			}
		})
	}
}

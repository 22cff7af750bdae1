package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// OverSummaries returns the query as one SELECT, with its views and functions inlined, that reads each summary from
// the relation which rows names. That relation has the columns of the summary's table.
func (q *Query) OverSummaries(rows func(summary int32) string) (sql string, err error) {
	err = algebra.Try(func() {
		b := q.binder
		st := &stencil{b: b}
		query := b.read(b.definition.Source)
		b.replaceSummaries(st, query, rows)
		sql = st.statement(query).String()
	})
	return sql, err
}

func (b *binder) replaceSummaries(st *stencil, query *pg.SelectStmt, rows func(summary int32) string) {
	mentioned := mentionedNames(query)
	items := slices.Collect(tables(query))
	for _, inner := range selects(query) {
		b.groupByDependents(st, inner, mentioned)
	}
	b.typeWholeRows(st, query)
	for _, n := range items {
		name := n.GetRangeVar()
		found := b.relation(name)
		var own, shown []string
		for i, column := range found.Columns {
			as := column.Name
			if aliases := names(name.GetAlias().GetColnames()); i < len(aliases) {
				as = aliases[i]
			}
			if mentioned[as] || mentioned["*"] || found.Definition != "" {
				own, shown = append(own, Quote(column.Name)), append(shown, as)
			}
		}
		alias := Quote(cmp.Or(name.GetAlias().GetAliasname(), name.Relname)) + nameList(shown)
		if found.Table.Summary != 0 {
			st.swap(n, template("SELECT FROM (SELECT " + strings.Join(own, ", ") + " FROM " + rows(found.Table.Summary) + ") " + alias).FromClause[0])
		} else if source := b.definition.Views[found.Table.OID]; source != nil {
			view, fence := b.read(source), ""
			b.replaceSummaries(st, view, rows)
			if source.Barrier {
				fence = " OFFSET 0"
			}
			st.swap(n, template("SELECT FROM (SELECT * FROM (SELECT $1) v"+fence+") "+alias, selectNode(view)).FromClause[0])
		}
	}
}

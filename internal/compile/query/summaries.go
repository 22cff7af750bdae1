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
		b.sampleGroupedArguments(st, inner)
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

// sampleGroupedArguments fixes the inlined calls whose arguments use an expression of GROUP BY. Inlining puts them in a
// subquery, where PostgreSQL allows an aggregate of the outer query, but does not match such an expression.
func (b *binder) sampleGroupedArguments(st *stencil, query *pg.SelectStmt) {
	printed := func(n *pg.Node) string { return deparse(selectNode(plainSelect([]*pg.Node{n}))) }
	var keys []string
	for _, item := range query.GroupClause {
		if item.GetGroupingSet() != nil {
			return // a sample would not be NULL where the set leaves the key out
		} else if item.GetColumnRef() == nil {
			keys = append(keys, printed(item))
		}
	}
	if len(keys) == 0 {
		return
	}
	isKey := func(n *pg.Node) bool { return isExpression(n) && slices.Contains(keys, printed(n)) }
	sample := func(n *pg.Node) bool {
		if isKey(n) {
			st.swap(n, valueTemplate("summaryctl_private.any_value($1)", &pg.Node{Node: n.Node}))
			return false
		}
		return !b.aggregates(n)
	}
	outputs := slices.Concat(query.TargetList, query.SortClause, query.DistinctClause, query.WindowClause)
	if query.HavingClause != nil {
		outputs = append(outputs, query.HavingClause)
	}
	visit(list(outputs...), func(n *pg.Node) bool {
		if args := inlinedArguments(n.GetSelectStmt()); args != nil {
			visitOwn(args, sample)
		}
		return n.GetSelectStmt() == nil && !b.aggregates(n) && !isKey(n)
	})
}

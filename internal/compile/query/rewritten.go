package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Rewritten returns the query as one SELECT, with its views and functions inlined. If rows is set, each summary is read
// from the relation that it names, which has the columns of the summary's table. If filter is set, each table is read
// under the condition that it gives, if any.
func (q *Query) Rewritten(rows func(summary int32) string, filter func(algebra.Table) string) (sql string, err error) {
	from := func(table algebra.Table, only bool) (item string) {
		if table.Summary != 0 && rows != nil {
			item = rows(table.Summary)
		}
		if filter == nil || filter(table) == "" {
			return item
		}
		return cmp.Or(item, map[bool]string{true: "ONLY "}[only]+table.Name) + " WHERE " + filter(table)
	}
	err = algebra.Try(func() {
		b := q.binder
		st := &stencil{b: b}
		query := b.read(b.definition.Source)
		b.replaceTables(st, query, from)
		sql = st.statement(query).String()
	})
	return sql, err
}

// replaceTables reads each table from what from gives for it, unless that is empty.
func (b *binder) replaceTables(st *stencil, query *pg.SelectStmt, from func(table algebra.Table, only bool) string) {
	mentioned := mentionedNames(query)
	items := slices.Collect(Tables(query))
	for _, inner := range Selects(query) {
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
			if aliases := Names(name.GetAlias().GetColnames()); i < len(aliases) {
				as = aliases[i]
			}
			if mentioned[as] || mentioned["*"] || found.Definition != "" {
				own, shown = append(own, Quote(column.Name)), append(shown, as)
			}
		}
		alias := Quote(cmp.Or(name.GetAlias().GetAliasname(), name.Relname)) + nameList(shown)
		if source := b.definition.Views[found.Table.OID]; source == nil {
			if item := from(found.Table, !name.Inh); item != "" {
				st.swap(n, Template("SELECT FROM (SELECT " + strings.Join(own, ", ") + " FROM " + item + ") " + alias).FromClause[0])
			}
		} else {
			view, fence := b.read(source), ""
			b.replaceTables(st, view, from)
			if source.Barrier {
				fence = " OFFSET 0"
			}
			st.swap(n, Template("SELECT FROM (SELECT * FROM (SELECT $1) v"+fence+") "+alias, SelectNode(view)).FromClause[0])
		}
	}
}

// sampleGroupedArguments fixes the inlined calls whose arguments use an expression of GROUP BY. Inlining puts them in a
// subquery, where PostgreSQL allows an aggregate of the outer query, but does not match such an expression.
func (b *binder) sampleGroupedArguments(st *stencil, query *pg.SelectStmt) {
	printed := func(n *pg.Node) string { return Deparse(SelectNode(PlainSelect([]*pg.Node{n}))) }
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
	isKey := func(n *pg.Node) bool { return IsExpression(n) && slices.Contains(keys, printed(n)) }
	sample := func(n *pg.Node) bool {
		if isKey(n) {
			st.swap(n, ValueTemplate("summaryctl_private.any_value($1)", &pg.Node{Node: n.Node}))
			return false
		}
		return !b.aggregates(n)
	}
	outputs := slices.Concat(query.TargetList, query.SortClause, query.DistinctClause, query.WindowClause)
	if query.HavingClause != nil {
		outputs = append(outputs, query.HavingClause)
	}
	Visit(List(outputs...), func(n *pg.Node) bool {
		if args := inlinedArguments(n.GetSelectStmt()); args != nil {
			visitOwn(args, sample)
		}
		return n.GetSelectStmt() == nil && !b.aggregates(n) && !isKey(n)
	})
}

package query

import (
	"errors"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// selectStmt binds a SELECT. If no rule fits, that SELECT alone becomes opaque.
func (b *binder) selectStmt(query *pg.SelectStmt, outer *scope) relation {
	if !readsTables(query) {
		return b.opaque(query, outer, "")
	}
	var r relation
	err := algebra.Try(func() {
		s := b.with(query.WithClause, outer)
		switch {
		case len(query.ValuesLists) > 0:
			r = b.values(query, s)
		case query.Op != pg.SetOperation_SETOP_NONE:
			r = b.setOperation(query, s)
		default:
			r = b.simpleSelect(query, s)
		}
		r = b.limit(r, query)
	})
	if rule := (*noRule)(nil); errors.As(err, &rule) {
		return b.opaque(query, outer, rule.why)
	}
	if err != nil {
		algebra.Abort(err)
	}
	return r
}

func (b *binder) simpleSelect(query *pg.SelectStmt, outer *scope) relation {
	from := b.fromClause(query.FromClause, outer)
	s := &scope{outer: outer, from: from, windows: query.WindowClause}
	b.checkAggregateLevels(query, s)
	node := from.node
	if query.WhereClause != nil {
		node = b.where(node, b.expr(query.WhereClause, s).Conjuncts())
	}

	// The select list, ORDER BY and DISTINCT ON are computed together.
	var exprs []*algebra.Expr
	var labels []string
	for _, target := range query.TargetList {
		exprs = append(exprs, b.expr(target.GetResTarget().Val, s))
		labels = append(labels, targetName(target.GetResTarget()))
	}
	place := func(n *pg.Node) int {
		if path := names(n.GetColumnRef().GetFields()); len(path) == 1 && b.resolve(n.GetColumnRef(), s) == nil {
			return slices.Index(labels, path[0])
		}
		e := b.expr(n, s)
		if algebra.IndexOf(exprs, e) < 0 {
			exprs = append(exprs, e)
		}
		return algebra.IndexOf(exprs, e)
	}
	var sortPlaces, distinctPlaces []int
	for _, item := range query.SortClause {
		sortPlaces = append(sortPlaces, place(item.GetSortBy().Node))
	}
	for _, item := range query.DistinctClause {
		if item.Node != nil {
			distinctPlaces = append(distinctPlaces, place(item))
		}
	}

	node, exprs = b.group(node, exprs, query, s)
	exprs = b.windows(&node, exprs)
	exprs = b.attachAll(&node, exprs)
	exprs = b.expandSets(&node, exprs)
	cols := storable(b.ColsFor(exprs...))
	r := relation{node: &algebra.Project{In: node, Out: cols, Exprs: exprs}}
	for i, label := range labels {
		if exprs[i].Col == nil && label != "?column?" {
			cols[i].Label = label
		}
		r.fields = append(r.fields, field{label, cols[i]})
	}
	for i, item := range query.SortClause {
		r.order = append(r.order, sortKey(cols[sortPlaces[i]], item.GetSortBy()))
	}

	switch {
	case len(distinctPlaces) > 0:
		top := &algebra.TopN{In: r.node, Limit: 1}
		for _, i := range distinctPlaces {
			top.Keys = top.Keys.Plus(cols[i])
		}
		top.Order = slices.DeleteFunc(slices.Clone(r.order), func(k algebra.SortKey) bool { return top.Keys.Has(k.Col) })
		r.node = top
	case len(query.DistinctClause) > 0:
		r.node = &algebra.Aggregate{In: r.node, Keys: cols}
	}
	return r
}

func targetName(target *pg.ResTarget) string {
	if path := names(target.Val.GetColumnRef().GetFields()); target.Name == "" && len(path) > 0 {
		return path[len(path)-1]
	}
	if target.Name == "" {
		return "?column?"
	}
	return target.Name
}

func sortKey(col *algebra.Col, item *pg.SortBy) algebra.SortKey {
	if item.SortbyDir == pg.SortByDir_SORTBY_USING {
		giveUp("ORDER BY with USING")
	}
	key := algebra.SortKey{Col: col, Desc: item.SortbyDir == pg.SortByDir_SORTBY_DESC}
	key.NullsFirst = item.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST || key.Desc && item.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST
	return key
}

// expandSets runs the set-returning functions of a select list in step, as PostgreSQL does.
func (b *binder) expandSets(n *algebra.Node, exprs []*algebra.Expr) []*algebra.Expr {
	return lift(exprs, opSet, func(calls []*algebra.Expr) algebra.Cols {
		rows := &algebra.Rows{Select: algebra.List("SELECT ", calls, ", ", ""), Out: storable(b.ColsFor(calls...))}
		*n = &algebra.Join{L: *n, R: rows}
		rows.Select.Risky = true
		return rows.Out
	})
}

func (b *binder) limit(r relation, query *pg.SelectStmt) relation {
	if query.LimitCount == nil && query.LimitOffset == nil {
		return r
	}
	top := &algebra.TopN{
		In: r.node, Order: r.order, Limit: constantCount(query.LimitCount, -1), Offset: constantCount(query.LimitOffset, 0),
		Ties: query.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES,
	}
	if top.Limit >= 0 || top.Offset > 0 {
		r.node = top
		return r
	}
	// OFFSET 0 is how people keep a filter from moving into a subquery.
	return b.readCTE(&cte{shared: &algebra.Shared{Root: r.node, Fence: true}, fields: r.fields, order: r.order})
}

func constantCount(n *pg.Node, absent int64) int64 {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	value := n.GetAConst()
	switch {
	case n == nil || value.GetIsnull():
		return absent
	case value.GetIval() != nil && value.GetIval().Ival >= 0:
		return int64(value.GetIval().Ival)
	}
	count, err := strconv.ParseInt(value.GetSval().GetSval(), 10, 62)
	if err != nil || count < 0 {
		giveUp("a LIMIT or OFFSET that is not a plain number")
	}
	return count
}

package query

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// selectStmt binds a SELECT. If no rule fits, that SELECT alone becomes opaque.
func (b *binder) selectStmt(query *pg.SelectStmt, outer *scope) relation {
	if args := inlinedArguments(query); args != nil && !ReadsTables(args) {
		return b.inlinedRows(query, outer)
	}
	if !ReadsTables(query) {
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
	if why, ok := Fallback(err, b.catalog.Report); ok {
		return b.opaque(query, outer, why)
	}
	if err != nil {
		algebra.Abort(err)
	}
	return r
}

// selectList is the output columns, and then what else ORDER BY and DISTINCT ON need. All are computed together.
type selectList struct {
	exprs  []*algebra.Expr
	labels []string
}

func (l *selectList) place(e *algebra.Expr) int {
	if e = asStored(e); algebra.IndexOf(l.exprs, e) < 0 {
		l.exprs = append(l.exprs, e)
	}
	return algebra.IndexOf(l.exprs, e)
}

// placeOf finds an item of ORDER BY or DISTINCT ON, where a bare name means an output column first.
func (b *binder) placeOf(n *pg.Node, l *selectList, s *scope) int {
	if path := Names(n.GetColumnRef().GetFields()); len(path) == 1 && b.resolve(n.GetColumnRef(), s) == nil && slices.Contains(l.labels, path[0]) {
		return slices.Index(l.labels, path[0])
	}
	return l.place(b.expr(n, s))
}

func (b *binder) simpleSelect(query *pg.SelectStmt, outer *scope) relation {
	from := b.fromClause(query.FromClause, outer)
	s := &scope{outer: outer, from: from, windows: query.WindowClause}
	b.checkAggregateLevels(query, s)
	s.grouped = b.hasGroups(query)
	node := from.node
	if query.WhereClause != nil {
		node = b.where(node, b.expr(query.WhereClause, s).Conjuncts())
	}

	l := &selectList{}
	for _, target := range query.TargetList {
		l.exprs = append(l.exprs, asStored(b.expr(target.GetResTarget().Val, s)))
		l.labels = append(l.labels, TargetName(target.GetResTarget()))
	}
	var distinctPlaces []int
	for _, item := range query.DistinctClause {
		if item.Node != nil {
			distinctPlaces = append(distinctPlaces, b.placeOf(item, l, s))
		}
	}
	order := b.outputOrder(query, l, s)

	exprs := l.exprs
	if s.grouped {
		node, exprs = b.group(node, exprs, query, s)
	}
	exprs = b.windows(&node, exprs)
	exprs = b.attachAll(&node, exprs)
	if expandsLast(query, exprs, distinctPlaces, order) {
		exprs, order = b.beforeSets(&node, query, exprs, distinctPlaces, order)
		distinctPlaces = nil
	}
	exprs, ordinal := b.expandSets(&node, exprs)
	if ordinal != nil && keepsOrder(query) {
		order, exprs = append(order, placedKey{place: len(exprs)}), append(exprs, ordinal.Expr())
	}
	exprs = mapExprs(exprs, asStored)
	cols := storable(b.ColsFor(exprs...))
	r := relation{node: &algebra.Project{In: node, Out: cols, Exprs: exprs}}
	r.recursive = from.recursive && !s.grouped && len(query.SortClause) == 0
	for i, label := range l.labels {
		if exprs[i].Col == nil && label != "?column?" {
			cols[i].Label = label
		}
		r.fields = append(r.fields, field{label, cols[i], cols[i].Type.Collatable && exprs[i].SetsCollation()})
	}
	for _, key := range order {
		key.Col = cols[key.place]
		r.order = append(r.order, key.SortKey)
	}

	switch {
	case len(distinctPlaces) > 0:
		top := &algebra.TopN{In: r.node, Limit: 1}
		for _, i := range distinctPlaces {
			top.Keys = top.Keys.Plus(cols[i])
		}
		top.Order = distinctKeys(r.order, top.Keys)
		b.noteTies("DISTINCT ON", top, r.cols())
		r.node = top
	case len(query.DistinctClause) > 0:
		r.node = &algebra.Aggregate{In: r.node, Keys: cols}
	}
	return r
}

// TargetName returns the name of an output column.
func TargetName(target *pg.ResTarget) string {
	if path := Names(target.Val.GetColumnRef().GetFields()); target.Name == "" && len(path) > 0 {
		return path[len(path)-1]
	}
	if target.Name == "" {
		return "?column?"
	}
	return target.Name
}

func (b *binder) limit(r relation, query *pg.SelectStmt) relation {
	if query.LimitCount == nil && query.LimitOffset == nil {
		return r
	}
	top := &algebra.TopN{
		In: r.node, Order: distinctKeys(r.order, nil), Limit: constantCount(query.LimitCount, -1), Offset: constantCount(query.LimitOffset, 0),
		Ties: query.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES,
	}
	switch {
	case top.Limit < 0 && top.Offset == 0:
		return b.fence(r) // OFFSET 0 is how people keep a filter from moving into a subquery
	case top.Limit > 0 && top.Offset == 0 && atMostOneRow(r.node):
		return r
	case top.Limit >= 0 && r.recursive:
		giveUp(limitedRecursion)
	case top.Ties:
		top.Order = distinctKeys(r.order[:len(query.SortClause)], nil)
	case !b.limitsSets(query) || len(query.SortClause) == 0:
		b.noteTies("LIMIT", top, r.cols())
	}
	r.node = top
	return r
}

const limitedRecursion = "a recursion that only the query around it ends"

func constantCount(n *pg.Node, absent int64) int64 {
	value := constantIn(n)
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

// hasEndlessRecursion reports whether some recursive WITH item has no condition that could end it.
func hasEndlessRecursion(query *pg.SelectStmt) bool {
	return Contains(query, func(n *pg.Node) bool {
		item := n.GetCommonTableExpr()
		step := item.GetCtequery().GetSelectStmt().GetRarg()
		return len(step.GetFromClause()) == 1 && step.WhereClause == nil && step.FromClause[0].GetRangeVar().GetRelname() == item.Ctename
	})
}

package query

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// expandSets runs the set-returning functions of a select list in lockstep, as PostgreSQL does. If order matters
// anywhere, it also returns the column that numbers their rows.
func (b *binder) expandSets(n *algebra.Node, exprs []*algebra.Expr) (_ []*algebra.Expr, ordinal *algebra.Col) {
	exprs = lift(exprs, opSet, func(calls []*algebra.Expr) algebra.Cols {
		rows := &algebra.Rows{Select: algebra.List("SELECT ", calls, ", ", ""), Out: storable(b.ColsFor(calls...))}
		*n = &algebra.Join{L: *n, R: rows}
		rows.Select.Risky = true
		ordinal = b.number(&rows.Select, &rows.Out)
		return rows.Out
	})
	return exprs, ordinal
}

// limitsSets reports whether a LIMIT or an OFFSET may cut through the rows of a set function in the select list.
func (b *binder) limitsSets(query *pg.SelectStmt) (found bool) {
	if query.LimitCount != nil || query.LimitOffset != nil {
		visitOutputs(query, func(n *pg.Node) bool {
			found = found || b.makesRows(n) && n.GetFuncCall().Over == nil
			return !found
		})
	}
	return found
}

// expandsLast reports whether PostgreSQL runs the set functions of a select list only after its sort and its DISTINCT ON.
// It does if there is an ORDER BY, and no key has a set function.
func expandsLast(query *pg.SelectStmt, exprs []*algebra.Expr, distinctPlaces []int, order []placedKey) bool {
	hasSet := func(place int) bool { return hasSetFunction(exprs[place]) }
	return len(query.SortClause) > 0 && keepsOrder(query) && slices.ContainsFunc(exprs, hasSetFunction) &&
		!slices.ContainsFunc(distinctPlaces, hasSet) && !slices.ContainsFunc(order, func(key placedKey) bool { return hasSet(key.place) })
}

// beforeSets adds what comes before those set functions. That is the DISTINCT ON, or for a LIMIT a number for the rows
// that tie, so that the rows which each of them expands to stay together.
func (b *binder) beforeSets(n *algebra.Node, query *pg.SelectStmt, exprs []*algebra.Expr, distinctPlaces []int, order []placedKey) ([]*algebra.Expr, []placedKey) {
	exprs = slices.Clone(exprs)
	computed := map[int]*algebra.Col{}
	colAt := func(place int) *algebra.Col {
		if computed[place] == nil {
			var cols algebra.Cols
			*n, cols = b.compute(*n, exprs[place:place+1])
			computed[place], exprs[place] = cols[0], standIn(cols[0], exprs[place])
		}
		return computed[place]
	}
	sortKeys := func() (keys []algebra.SortKey) {
		for _, key := range order {
			key.Col = colAt(key.place)
			keys = append(keys, key.SortKey)
		}
		return keys
	}
	switch {
	case len(distinctPlaces) > 0:
		top := &algebra.TopN{Limit: 1}
		for _, place := range distinctPlaces {
			top.Keys = top.Keys.Plus(colAt(place))
		}
		top.Order = distinctKeys(sortKeys(), top.Keys)
		top.In, *n = *n, top
		b.noteTies("DISTINCT ON", top, algebra.Uses(exprs...).And(top.In.Cols()))
	case b.limitsSets(query):
		keys, turn := sortKeys(), b.NewCol("turn", algebra.Bigint)
		b.noteTies("LIMIT", &algebra.TopN{In: *n, Order: keys}, algebra.Uses(exprs...).And((*n).Cols()))
		*n = &algebra.Window{In: *n, Partition: algebra.SortCols(keys), Calls: []algebra.WindowCall{{Out: turn, Name: "row_number", Func: algebra.Text("row_number()")}}}
		order, exprs = append(order, placedKey{place: len(exprs)}), append(exprs, turn.Expr())
	}
	return exprs, order
}

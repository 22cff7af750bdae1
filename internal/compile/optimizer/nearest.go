package optimizer

import (
	"slices"
	"strconv"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// pullNearest is pullConditions for "the latest row at or before":
//
//	WHERE since <= outer.at ORDER BY since DESC LIMIT n
//
// A row is among those if it meets the condition and the row n places before it does not. So each row gets that row's
// value, and the subquery becomes a join on a range.
func (o *optimizer) pullNearest(n *algebra.TopN, outer algebra.Cols) (algebra.Node, []*algebra.Expr, bool) {
	if n.Limit < 1 || n.Offset > 0 || n.Ties || len(n.Order) == 0 || !n.Order[0].Col.Type.Comparable() {
		return nil, nil, false
	}
	in, conds, ok := o.pullConditions(n.In, outer)
	if !ok {
		return nil, nil, false
	}
	first, inner := n.Order[0], in.Cols()
	sorted := definitionOf(in, first.Col)
	var equalities, ends []*algebra.Expr
	var operator string
	var start *algebra.Expr
	for _, cond := range conds {
		op, other, ok := comparisonOf(cond, sorted.Equal)
		switch {
		case !ok || op == "=" || mentions(inner, other) || algebra.CanReject(other) || !o.inOneOrder(first.Col.Expr(), other):
			equalities = append(equalities, cond)
		case start == nil && op[0] == '<' == first.Desc:
			operator, start = op, other
		case op[0] == '<' != first.Desc: // it only cuts off the last rows
			ends = append(ends, algebra.Compare(first.Col.Expr(), op, other))
		default:
			return nil, nil, false
		}
	}
	in, keys, equalities, ok := o.keysOfEqualities(in, equalities)
	if !ok || start == nil {
		return nil, nil, false
	}
	earlier := o.Copies(algebra.Cols{first.Col})[0]
	earlier.Label = "lag(" + first.Col.Label + ")"
	window := &algebra.Window{
		In: algebra.Where(in, []*algebra.Expr{algebra.NotNull(first.Col.Expr())}), Partition: n.Keys.Plus(keys...), Nearest: &algebra.Nearest{Inclusive: len(operator) == 2},
		Calls: []algebra.WindowCall{{Out: earlier, Name: "lag", Steps: &n.Limit, Func: algebra.SQL("lag(%s, "+strconv.FormatInt(n.Limit, 10)+")", first.Col.Expr())}},
	}
	for _, key := range n.Order {
		window.Order = append(window.Order, algebra.OrderKey{Value: key.Col.Expr(), Direction: key.Direction})
	}
	none := algebra.SQL("%s IS NULL", earlier.Expr())
	passed := algebra.SQL("%s OR %s", none, algebra.Compare(earlier.Expr(), negated[operator], start))
	none.Op, passed.Op = algebra.OpIsNull, algebra.OpOr
	return window, slices.Concat(equalities, []*algebra.Expr{algebra.Compare(first.Col.Expr(), operator, start), passed}, ends), true
}

var negated = map[string]string{"<": ">=", "<=": ">", ">": "<=", ">=": "<"}

// definitionOf returns a column of n as the operator beneath its projection has it.
func definitionOf(n algebra.Node, col *algebra.Col) *algebra.Expr {
	if p, ok := n.(*algebra.Project); ok {
		return p.Exprs[slices.Index(p.Out, col)]
	}
	return col.Expr()
}

// takeNearestExtreme reads only the first row for (SELECT max(since) ... WHERE since <= outer.at), which is then a join
// to the nearest row.
func (o *optimizer) takeNearestExtreme(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		aggregate, ok := n.(*algebra.Aggregate)
		if !ok || len(aggregate.Keys) > 0 || len(aggregate.Calls) != 1 || len(algebra.Free(n)) == 0 {
			return
		}
		call, outer := aggregate.Calls[0], algebra.Free(n).Minus(algebra.Cols{o.Now})
		if call.Func != algebra.Min && call.Func != algebra.Max {
			return
		}
		highest := call.Func == algebra.Max
		top := &algebra.TopN{
			In: algebra.Transform(aggregate.In, mergeProjection), Limit: 1,
			Order: []algebra.SortKey{{Col: call.Arg, Direction: algebra.Direction{Desc: highest, NullsFirst: highest}}},
		}
		if aggregate.In = top.In; len(outer) > 0 {
			if _, _, ok := o.pullNearest(top, outer); ok {
				aggregate.In, aggregate.Calls[0].Func = top, algebra.Sole
			}
		}
	})
	return root
}

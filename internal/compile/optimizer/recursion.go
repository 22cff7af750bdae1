package optimizer

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// joinBesideRecursion moves a left or mark join in a recursion's step onto the one table that it needs:
//
//	(previous ⋈ unit) ⟕ owner = previous ⋈ (unit ⟕ owner)
//
// That side may be copied if no index finds its rows, and one that has the rows of the round before may not.
func joinBesideRecursion(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		if recursive, ok := n.(*algebra.Recursive); ok {
			recursive.Step = algebra.Transform(recursive.Step, func(n algebra.Node) algebra.Node { return sinkJoin(n, recursive.Previous) })
		}
	})
	return root
}

func sinkJoin(n algebra.Node, previous *algebra.Previous) algebra.Node {
	join, ok := n.(*algebra.Join)
	if !ok || join.Lateral || join.Kind != algebra.Left && join.Kind != algebra.Mark || algebra.CanReject(join.Conds...) {
		return n
	}
	if filter, ok := join.L.(*algebra.Filter); ok && previous.Under(filter) {
		join.L = filter.In
		filter.In = sinkJoin(join, previous)
		return filter
	}
	inner, ok := join.L.(*algebra.Join)
	if !ok || inner.Kind != algebra.Inner || inner.Lateral || !previous.Under(inner) {
		return n
	}
	needed := algebra.Uses(join.Conds...).And(inner.Cols())
	for _, side := range []*algebra.Node{&inner.L, &inner.R} {
		if (*side).Cols().Covers(needed) {
			join.L, join.Guard = *side, nil
			*side = sinkJoin(join, previous)
			return inner
		}
	}
	return n
}

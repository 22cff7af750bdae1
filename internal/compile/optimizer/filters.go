package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// pushFilters applies each condition as early as it can without changing the result, so that state holds fewer rows.
func pushFilters(root algebra.Node) algebra.Node {
	for _, shared := range algebra.SharedUnder(root) {
		shared.Root = pushFilter(shared.Root, nil)
	}
	return pushFilter(root, nil)
}

func pushFilter(n algebra.Node, conds []*algebra.Expr) algebra.Node {
	switch n := n.(type) {
	case *algebra.Filter:
		return pushFilter(n.In, slices.Concat(algebra.And(n.Conds).Conjuncts(), conds))
	case *algebra.Project:
		if inlined, ok := inline(n, conds); ok {
			n.In = pushFilter(n.In, algebra.And(inlined).Conjuncts())
			return n
		}
	case *algebra.Union:
		for i := range n.Ins {
			n.Ins[i] = pushFilter(n.Ins[i], algebra.Renaming(n.Out, n.From[i]).All(conds))
		}
		return n
	case *algebra.Repeat:
		n.In = pushFilter(n.In, conds)
		return n
	case *algebra.Aggregate:
		return algebra.Where(n, pushToKeys(n, &n.In, n.Keys, conds))
	case *algebra.TopN:
		return algebra.Where(n, pushToKeys(n, &n.In, n.Keys, conds))
	case *algebra.OrderedAggregate:
		return algebra.Where(n, pushToKeys(n, &n.In, n.Keys, conds))
	case *algebra.Window:
		return algebra.Where(n, pushToKeys(n, &n.In, n.Partition, conds))
	case *algebra.Join:
		return pushIntoJoin(n, conds)
	default:
		// No condition can be pushed through the other operators.
	}
	inputs, _ := n.Parts()
	for _, in := range inputs {
		*in = pushFilter(*in, nil)
	}
	return algebra.Where(n, conds)
}

// pushToKeys pushes the conditions that keep or drop whole groups, and returns the others.
func pushToKeys(n algebra.Node, in *algebra.Node, keys algebra.Cols, conds []*algebra.Expr) []*algebra.Expr {
	var pushed []*algebra.Expr
	if len(keys) > 0 {
		pushed, conds = algebra.Partition(conds, within(keys.Minus(keys.Loose()), n.Cols()))
	}
	*in = pushFilter(*in, pushed)
	return conds
}

func pushIntoJoin(join *algebra.Join, conds []*algebra.Expr) algebra.Node {
	if join.Kind == algebra.Inner && !join.Lateral {
		return orderJoins(join, conds)
	}
	if join.Kind == algebra.Full {
		join.L, join.R = pushFilter(join.L, nil), pushFilter(join.R, nil)
		return algebra.Where(join, conds)
	}
	left, rest := algebra.Partition(conds, within(join.L.Cols(), join.Cols()))
	join.L = pushFilter(join.L, left)
	if join.Lateral {
		return algebra.Where(join, rest)
	}
	if len(rest) > 0 {
		if rotated := leaveCrossProduct(join); rotated != nil {
			return pushFilter(rotated, rest)
		}
	}
	var right []*algebra.Expr
	right, join.Conds = algebra.Partition(join.Conds, func(e *algebra.Expr) bool { return !mentions(join.L.Cols(), e) })
	join.R = pushFilter(join.R, right)
	return algebra.Where(join, rest)
}

// leaveCrossProduct moves a left or mark join under a cross product of which it needs only one side, since
// a condition on its result may be what links the two.
func leaveCrossProduct(join *algebra.Join) algebra.Node {
	cross, ok := join.L.(*algebra.Join)
	if !ok || cross.Kind != algebra.Inner || len(cross.Conds) > 0 || dependsOn(cross.R, cross.L.Cols()) {
		return nil
	}
	needed := algebra.Uses(algebra.OwnExprs(join)...).Plus(algebra.Free(join.R)...).And(cross.Cols())
	for _, side := range []*algebra.Node{&cross.L, &cross.R} {
		if (*side).Cols().Covers(needed) {
			join.L, *side = *side, join
			return cross
		}
	}
	return nil
}

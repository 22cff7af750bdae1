package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// orderJoins rebuilds a run of inner joins so that each input is linked to those before it by a condition,
// an equality if there is one. Among those it takes the one that is expected to give the fewest rows.
func orderJoins(join *algebra.Join, upper []*algebra.Expr) algebra.Node {
	all := join.Cols()
	inputs, conds := flatten(join)
	conds = append(conds, upper...)
	for i, in := range inputs {
		var own []*algebra.Expr
		own, conds = algebra.Partition(conds, within(in.Cols(), all))
		inputs[i] = pushFilter(in, own)
	}
	inputs, conds = joinSingleRows(inputs, conds, all)

	estimates := algebra.Estimates{}
	var tree algebra.Node
	for len(inputs) > 0 {
		var have algebra.Cols
		if tree != nil {
			have = tree.Cols()
		}
		var best algebra.Node
		var left []*algebra.Expr
		bestAt, bestRank := 0, -2
		for i, in := range inputs {
			joined, rest := in, conds
			if tree != nil {
				var ready []*algebra.Expr
				ready, rest = algebra.Partition(conds, within(slices.Concat(have, in.Cols()), all))
				joined = &algebra.Join{L: tree, R: in, Conds: ready}
			}
			rank := linkRank(in, have, all, conds)
			if rank > bestRank || rank == bestRank && estimates.Rows(joined) < estimates.Rows(best) {
				best, left, bestAt, bestRank = joined, rest, i, rank
			}
		}
		tree, conds, inputs = best, left, slices.Delete(inputs, bestAt, bestAt+1)
	}
	return tree
}

// joinSingleRows joins a one-row input, such as an overall average, to the one input that it is compared with.
func joinSingleRows(inputs []algebra.Node, conds []*algebra.Expr, all algebra.Cols) ([]algebra.Node, []*algebra.Expr) {
	for _, single := range slices.Clone(inputs) {
		own, rest := algebra.Partition(conds, func(e *algebra.Expr) bool { return mentions(single.Cols(), e) })
		if len(own) == 0 || !slices.Contains(inputs, single) || !algebra.OneRow(single) || dependsOn(single, all) {
			continue
		}
		compared := algebra.Uses(own...).And(all).Minus(single.Cols())
		at := slices.IndexFunc(inputs, func(in algebra.Node) bool { return in != single && in.Cols().Covers(compared) && !dependsOn(in, all) })
		if at >= 0 {
			inputs[at], conds = &algebra.Join{L: inputs[at], R: single, Conds: own}, rest
			inputs = slices.DeleteFunc(inputs, func(in algebra.Node) bool { return in == single })
		}
	}
	return inputs, conds
}

// innerJoinSingleRows makes an inner join of a left join that always finds its one row.
func innerJoinSingleRows(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		join, ok := n.(*algebra.Join)
		if ok && join.Kind == algebra.Left && len(join.Conds) == 0 && join.Guard == nil && algebra.OneRow(join.R) && !dependsOn(join.R, join.L.Cols()) {
			join.Kind = algebra.Inner
		}
	})
	return root
}

func flatten(n algebra.Node) (inputs []algebra.Node, conds []*algebra.Expr) {
	switch n := n.(type) {
	case *algebra.Filter:
		inputs, conds = flatten(n.In)
		return inputs, append(conds, algebra.And(n.Conds).Conjuncts()...)
	case *algebra.Join:
		if n.Kind == algebra.Inner && !n.Lateral {
			inputs, conds = flatten(n.L)
			more, moreConds := flatten(n.R)
			return append(inputs, more...), slices.Concat(conds, moreConds, algebra.And(n.Conds).Conjuncts())
		}
	default:
	}
	return []algebra.Node{n}, nil
}

// linkRank says how well an input joins the columns at hand: negative if it cannot come next, zero for a
// cross product.
func linkRank(in algebra.Node, have, all algebra.Cols, conds []*algebra.Expr) int {
	needed := algebra.Free(in).And(all)
	if !have.Covers(needed) {
		return -1
	}
	rank := min(len(needed), 1)
	for _, cond := range conds {
		if !within(slices.Concat(have, in.Cols()), all)(cond) || !mentions(in.Cols(), cond) {
			continue
		}
		if _, _, ok := equalitySides(cond, have, in.Cols()); ok {
			return 2
		}
		rank = 1
	}
	return rank
}

package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// orderJoins rebuilds a run of inner joins so that each input is linked to those before it by a condition,
// an equality if there is one. Otherwise the order is the query's.
func orderJoins(join *algebra.Join, upper []*algebra.Expr) algebra.Node {
	all := join.Cols()
	inputs, conds := flatten(join)
	conds = append(conds, upper...)
	for i, in := range inputs {
		var own []*algebra.Expr
		own, conds = algebra.Partition(conds, within(in.Cols(), all))
		inputs[i] = pushFilter(in, own)
	}

	var tree algebra.Node
	for len(inputs) > 0 {
		var have algebra.Cols
		if tree != nil {
			have = tree.Cols()
		}
		best, bestRank := 0, -1
		for i, in := range inputs {
			if rank := linkRank(in, have, all, conds); rank > bestRank {
				best, bestRank = i, rank
			}
		}
		next := inputs[best]
		inputs = slices.Delete(inputs, best, best+1)
		if tree == nil {
			tree = next
			continue
		}
		var ready []*algebra.Expr
		ready, conds = algebra.Partition(conds, within(slices.Concat(have, next.Cols()), all))
		tree = &algebra.Join{L: tree, R: next, Conds: ready}
	}
	return tree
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

// Package optimizer rewrites a tree of operators into one that has no correlated subquery and keeps less
// state. Each rule is a function in a file of its own.
package optimizer

import (
	"errors"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

type optimizer struct{ *algebra.Builder }

// Optimize applies every rule. The result has exactly the columns out.
func Optimize(root algebra.Node, out algebra.Cols, builder *algebra.Builder) (algebra.Node, error) {
	o := &optimizer{builder}
	err := algebra.Try(func() {
		for _, rule := range []func(algebra.Node) algebra.Node{
			inlineSingleReads,
			innerJoinSingleRows,
			factorDisjunctions,
			o.joinClockToRows,
			o.liftProjections,
			pushFilters,
			o.decorrelate,
			inlineSingleReads,
			o.liftProjections,
			pushFilters,
			o.placeClock,
			mergeProjections,
			o.aggregateBeforeJoins,
			o.totalByPartition,
			func(n algebra.Node) algebra.Node { return dropUnusedColumns(n, out) },
			mergeProjections,
			o.findJoinKeys,
		} {
			root = rule(root)
		}
	})
	return root, err
}

// inlineSingleReads dissolves a shared subtree that has one reader, so that other rules can cross it.
func inlineSingleReads(root algebra.Node) algebra.Node {
	readers := map[*algebra.Shared]int{}
	algebra.Walk(root, func(n algebra.Node) {
		if ref, ok := n.(*algebra.Ref); ok {
			readers[ref.Shared]++
		}
	})
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		if ref, ok := n.(*algebra.Ref); ok && readers[ref.Shared] == 1 && !ref.Shared.Fence {
			return &algebra.Project{In: ref.Shared.Root, Out: ref.Out, Exprs: ref.From.Exprs()}
		}
		return n
	})
}

// within returns a test for expressions that name none of cols but those of part.
func within(part, cols algebra.Cols) func(*algebra.Expr) bool {
	return func(e *algebra.Expr) bool { return part.Covers(algebra.Uses(e).And(cols)) }
}

func mentions(cols algebra.Cols, exprs ...*algebra.Expr) bool {
	return len(algebra.Uses(exprs...).And(cols)) > 0
}

func dependsOn(n algebra.Node, cols algebra.Cols) bool { return len(algebra.Free(n).And(cols)) > 0 }

// ErrCorrelatedOpaque says that no rule fits, and that the query has to be recomputed as a whole.
var ErrCorrelatedOpaque = errors.New("a recursive or otherwise recomputed subquery that reads a correlated CTE")

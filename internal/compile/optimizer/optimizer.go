// Package optimizer rewrites a tree of operators into one that has no correlated subquery and keeps less
// state. Each rule is a function in a file of its own.
package optimizer

import (
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

type optimizer struct{ *algebra.Builder }

// Rule rewrites a tree into one that gives the same rows. It may change the tree that it is given.
type Rule struct {
	Name  string
	Apply func(algebra.Node) algebra.Node
}

// Rules returns the rules in their order, for a query whose result has the columns out.
func Rules(out algebra.Cols, builder *algebra.Builder) []Rule {
	o := &optimizer{builder}
	inline, lift := Rule{"inline_single_reads", inlineSingleReads}, Rule{"lift_projections", o.liftProjections}
	push, merge := Rule{"push_filters", pushFilters}, Rule{"merge_projections", mergeProjections}
	return []Rule{
		inline,
		{"inner_join_single_rows", innerJoinSingleRows},
		{"factor_disjunctions", factorDisjunctions},
		{"join_clock_to_rows", o.joinClockToRows},
		{"take_nearest_extreme", o.takeNearestExtreme},
		lift, push,
		{"decorrelate", o.decorrelate},
		inline, lift, push,
		{"place_clock", o.placeClock},
		{"join_beside_recursion", joinBesideRecursion},
		{"sort_windows_by_columns", o.sortWindowsByColumns},
		{"limit_ranked_rows", limitRankedRows},
		merge,
		{"aggregate_before_joins", o.aggregateBeforeJoins},
		{"total_by_partition", o.totalByPartition},
		{"drop_unused_columns", func(n algebra.Node) algebra.Node { return dropUnusedColumns(n, out) }},
		merge,
		{"find_join_keys", o.findJoinKeys},
	}
}

// Optimize applies rules to a tree whose result has the columns out. It validates the tree before the first and after each.
func Optimize(root algebra.Node, out algebra.Cols, builder *algebra.Builder, rules []Rule) (algebra.Node, error) {
	clock := algebra.Cols{builder.Now}
	if err := algebra.Validate(root, out, clock); err != nil {
		return nil, &algebra.Fault{Cause: fmt.Errorf("after binding, %w", err)}
	}
	for _, rule := range rules {
		if err := algebra.Try(func() { root = rule.Apply(root) }); err != nil {
			return nil, err
		}
		if err := algebra.Validate(root, out, clock); err != nil {
			return nil, &algebra.Fault{Cause: fmt.Errorf("after the rule %s, %w", rule.Name, err)}
		}
	}
	return root, nil
}

// inlineSingleReads inlines a shared subtree that has one reader, so that other rules can cross it.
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

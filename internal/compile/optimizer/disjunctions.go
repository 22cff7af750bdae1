package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// factorDisjunctions factors out an equality that every branch of an OR has, so that a join can use it as its key:
//
//	(a.k = b.k AND x) OR (a.k = b.k AND y)  implies  a.k = b.k
func factorDisjunctions(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		if filter, ok := n.(*algebra.Filter); ok {
			filter.Conds = withImplied(filter.Conds)
		} else if join, ok := n.(*algebra.Join); ok {
			join.Conds = withImplied(join.Conds)
		}
	})
	return root
}

func withImplied(conds []*algebra.Expr) []*algebra.Expr {
	var implied []*algebra.Expr
	for _, e := range equalitiesOf(algebra.And(conds)) {
		if !hasEquality(slices.Concat(implied, algebra.And(conds).Conjuncts()), e) {
			implied = append(implied, e)
		}
	}
	return append(implied, conds...)
}

// equalitiesOf returns equalities that cannot fail, and that hold wherever cond does.
func equalitiesOf(cond *algebra.Expr) (found []*algebra.Expr) {
	switch {
	case cond.Op == algebra.OpAnd:
		for _, arg := range cond.Args {
			found = append(found, equalitiesOf(arg)...)
		}
	case cond.Op == algebra.OpOr:
		found = equalitiesOf(cond.Args[0])
		for _, arg := range cond.Args[1:] {
			others := equalitiesOf(arg)
			found = slices.DeleteFunc(found, func(e *algebra.Expr) bool { return !hasEquality(others, e) })
		}
	case isEquality(cond) && !algebra.CanFail(cond):
		found = append(found, cond)
	}
	return found
}

// hasEquality reports whether e is among conds, either way round.
func hasEquality(conds []*algebra.Expr, e *algebra.Expr) bool {
	swapped := *e
	swapped.Args = []*algebra.Expr{e.Args[1], e.Args[0]}
	return algebra.IndexOf(conds, e) >= 0 || algebra.IndexOf(conds, &swapped) >= 0
}

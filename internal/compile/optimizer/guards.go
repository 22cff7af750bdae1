package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// PostgreSQL runs a subquery for the outer rows that reach it, over the inner rows that match them. A join would
// evaluate each side's expressions on all of its rows, so those that can fail are wrapped in the conditions that
// protect them in the query.

// pinToMatches takes the conditions that select the rows of a subquery for one outer row, and those that the subquery
// applies only to such rows. It makes each condition that can raise an error on an inner value depend on the other
// conditions, so that no rule can move it ahead of them.
func pinToMatches(conds []*algebra.Expr, inner algebra.Cols) []*algebra.Expr {
	var safe, pinned []*algebra.Expr
	keyed := false
	for _, cond := range conds {
		_, _, key := equalitySides(cond, inner, algebra.Uses(cond).Minus(inner))
		// The first equality has no other to rely on, and has to be a key.
		if rejectsValuesOf(inner, cond) && (!key || keyed) {
			pinned = append(pinned, cond)
		} else {
			safe, keyed = append(safe, cond), keyed || key
		}
	}
	if len(pinned) == 0 || len(safe) == 0 {
		return conds
	}
	return append(slices.Clip(safe), algebra.Guarded(safe, algebra.And(pinned)))
}

func rejectsValuesOf(cols algebra.Cols, e *algebra.Expr) bool {
	return e.Any(func(part *algebra.Expr) bool { return part.Risky && !part.OnlyOverflows && mentions(cols, part) })
}

// guardConditions makes a join's conditions safe for the outer rows that would not run its subquery: those that
// fail guard, or a condition that names no inner column.
func guardConditions(conds []*algebra.Expr, guard *algebra.Expr, inner algebra.Cols) []*algebra.Expr {
	var guards []*algebra.Expr
	if guard != nil {
		guards = append(guards, guard)
	}
	isOuter := func(e *algebra.Expr) bool { return !mentions(inner, e) }
	safe, _ := algebra.Partition(conds, func(e *algebra.Expr) bool { return isOuter(e) && !algebra.CanFail(e) })
	guards = append(guards, safe...)

	guarded := make([]*algebra.Expr, len(conds))
	for i, cond := range conds {
		if _, _, key := equalitySides(cond, inner, algebra.Uses(cond).Minus(inner)); !key && rejectsValuesOf(inner, cond) {
			guarded[i] = algebra.Guarded(guards, cond)
			continue
		}
		guarded[i] = cond.Rewrite(func(e *algebra.Expr) *algebra.Expr {
			if e.Op == algebra.OpRow || !isOuter(e) || !algebra.CanFail(e) {
				return nil
			}
			return algebra.Guarded(guards, e)
		})
		if isOuter(cond) && algebra.CanFail(cond) {
			guards = append(guards, cond)
		}
	}
	return guarded
}

// canFail reports whether any operator under n has an expression that can fail.
func canFail(n algebra.Node) bool {
	found := false
	algebra.Walk(n, func(n algebra.Node) { found = found || algebra.CanFail(algebra.OwnExprs(n)...) })
	return found
}

// correlateWithGuard keeps an uncorrelated subquery that can raise an error from running until an outer row needs it. It
// returns the column by which it is then correlated, if any.
func (o *optimizer) correlateWithGuard(join *algebra.Join) algebra.Cols {
	var asked algebra.Cols
	var descend func(n algebra.Node)
	descend = func(n algebra.Node) {
		inputs, _ := n.Parts()
		for _, in := range inputs {
			descend(*in)
		}
		_, filters := n.(*algebra.Filter)
		_, projects := n.(*algebra.Project)
		if !filters && !projects || algebra.OneRow(n) || !algebra.CanReject(algebra.OwnExprs(n)...) || dependsOn(n, asked) {
			return
		}
		if asked == nil {
			asked = algebra.Cols{o.NewCol("true", algebra.Bool)}
		}
		*inputs[0] = algebra.Where(*inputs[0], asked.Exprs())
	}
	descend(join.R)
	join.L = algebra.Extend(join.L, asked, []*algebra.Expr{algebra.Guarded([]*algebra.Expr{join.Guard}, algebra.True())})
	return asked
}

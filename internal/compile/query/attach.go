package query

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// attachment joins the subqueries of expressions to the rows that those are evaluated on.
type attachment struct {
	*binder
	side   func(subquery *algebra.Expr) *algebra.Node // the rows that a subquery is joined to
	joined []joinedSubquery
}

type joinedSubquery struct {
	subquery, value *algebra.Expr
	guards          []*algebra.Expr
}

// attachAll joins the subqueries in exprs to n, and returns exprs in terms of the result.
func (b *binder) attachAll(n *algebra.Node, exprs []*algebra.Expr) []*algebra.Expr {
	a := &attachment{binder: b, side: func(*algebra.Expr) *algebra.Node { return n }}
	return mapExprs(exprs, func(e *algebra.Expr) *algebra.Expr { return a.attach(e, nil) })
}

func hasSubquery(e *algebra.Expr) bool {
	return e.Any(func(part *algebra.Expr) bool { return part.Op == opSubquery })
}

// attach returns e without subqueries. Only the rows that meet all guards evaluate e.
func (a *attachment) attach(e *algebra.Expr, guards []*algebra.Expr) *algebra.Expr {
	if !hasSubquery(e) {
		return e
	}
	changed := *e
	changed.Args = slices.Clone(e.Args)
	if filter := e.FilterAt - 1; filter >= 0 {
		changed.Args[filter] = a.attach(e.Args[filter], guards)
	}
	for i, arg := range changed.Args {
		if hasSubquery(arg) {
			changed.Args[i] = a.attach(arg, slices.Concat(guards, changed.Reached(i)))
		}
	}
	if e.Op != opSubquery {
		return &changed
	}
	for _, j := range a.joined {
		if j.covers(&changed, guards) {
			return j.value
		}
	}
	n := a.side(&changed)
	known := (*n).Cols().Plus(algebra.Free(*n)...).Plus(algebra.Uses(&changed)...).Plus(a.Now)
	guards = slices.DeleteFunc(slices.Clone(guards), func(guard *algebra.Expr) bool {
		return hasSetFunction(guard) || !known.Covers(algebra.Uses(guard))
	})
	value := a.joinSubquery(n, &changed, guards)
	a.joined = append(a.joined, joinedSubquery{&changed, value, guards})
	return value
}

// covers reports whether the same subquery is already there for all rows that meet the guards.
func (j joinedSubquery) covers(e *algebra.Expr, guards []*algebra.Expr) bool {
	return j.subquery.Equal(e) && j.subquery.Detail.(*subquery).nullIsFalse == e.Detail.(*subquery).nullIsFalse &&
		len(j.guards) <= len(guards) && slices.EqualFunc(j.guards, guards[:len(j.guards)], (*algebra.Expr).Equal)
}

package algebra

import "slices"

// JoinKind tells joins apart. A right join is a left join with its sides swapped.
type JoinKind int

// A mark join gives each left row once, with a column that says whether a right row matches it.
const (
	Inner JoinKind = iota
	Left
	Full
	Mark
)

// Join pairs rows. Until it is decorrelated, R may name columns of L.
type Join struct {
	Kind  JoinKind
	L, R  Node
	Conds []*Expr
	Mark  *Col
	Guard *Expr // if set, R's result matters only for the left rows that meet it

	Lateral bool      // R reads no table and is evaluated for each left row
	Keys    []JoinKey // the equalities by which both sides are indexed
	Out     Cols      // set once unused columns are dropped
	Pruned  bool
}

// JoinKey is a pair of expressions of one type that are equal in every match.
type JoinKey struct {
	L, R       *Expr
	Type       Type
	NullsMatch bool
}

func (n *Join) Cols() Cols {
	switch {
	case n.Pruned:
		return n.Out
	case n.Kind == Mark:
		return n.L.Cols().Plus(n.Mark)
	}
	return slices.Concat(n.L.Cols(), n.R.Cols())
}

func (n *Join) Parts() ([]*Node, []**Expr) {
	exprs := places(n.Conds)
	if n.Guard != nil {
		exprs = append(exprs, &n.Guard)
	}
	return []*Node{&n.L, &n.R}, exprs
}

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

	Lateral bool        // R reads no table and is evaluated for each left row
	Keys    []JoinKey   // the equalities by which each side finds the other's rows
	Ranges  []JoinRange // the inequalities that narrow those rows
	Bound   *JoinKey    // set if R is one row, which only bounds a value of L
	Out     Cols        // set once unused columns are dropped
	Pruned  bool
}

// JoinKey is a condition that compares a value of the left side with one of the right.
type JoinKey struct {
	Cond         *Expr
	L, R         *Expr // two of Cond's arguments
	LType, RType Type
	Type         Type // in which they are compared
	NullsMatch   bool
}

// JoinRange follows from a condition: a value of one side is at most a value of the other.
type JoinRange struct{ Low, High RangeEnd }

// RangeEnd is one of the two values of a JoinRange.
type RangeEnd struct {
	*Expr
	Type Type
	Open bool // NULL sets no limit, where it would otherwise match nothing
}

// Swapped returns the key as the other side sees it.
func (k JoinKey) Swapped() JoinKey {
	k.L, k.R, k.LType, k.RType = k.R, k.L, k.RType, k.LType
	return k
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

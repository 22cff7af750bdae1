package optimizer

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// equalitySides splits `x = y` into the side that names only left and the side that names only right.
func equalitySides(cond *algebra.Expr, left, right algebra.Cols) (l, r *algebra.Expr, ok bool) {
	if !isEquality(cond) {
		return nil, nil, false
	}
	return sides(cond, left, right)
}

func isEquality(cond *algebra.Expr) bool {
	return cond.Op == "=" || cond.Op == algebra.OpSame || strings.HasSuffix(cond.Op, ".=")
}

func sides(cond *algebra.Expr, left, right algebra.Cols) (l, r *algebra.Expr, ok bool) {
	if len(cond.Args) != 2 {
		return nil, nil, false
	}
	only := func(e *algebra.Expr, cols algebra.Cols) bool {
		return mentions(cols, e) && cols.Covers(algebra.Uses(e))
	}
	for i := range 2 {
		if l, r = cond.Args[i], cond.Args[1-i]; only(l, left) && only(r, right) {
			return l, r, true
		}
	}
	return nil, nil, false
}

// findJoinKeys picks the equalities by which each side of a join finds the other's rows. The condition is
// still checked on every candidate, so a key only has to hash alike whatever the condition calls equal.
func (o *optimizer) findJoinKeys(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		join, ok := n.(*algebra.Join)
		if !ok || join.Lateral {
			return
		}
		for _, cond := range join.Conds {
			if l, r, ok := equalitySides(cond, join.L.Cols(), join.R.Cols()); ok {
				if key, ok := o.joinKey(cond, l, r); ok {
					join.Keys = append(join.Keys, key)
				}
			}
		}
		if join.Bound = o.bound(join); join.Bound == nil {
			join.Ranges = o.ranges(join)
		}
	})
	return root
}

func (o *optimizer) joinKey(cond, l, r *algebra.Expr) (algebra.JoinKey, bool) {
	types := o.Types(l, r)
	common, ok := comparedAs(cond.Op, types[0], types[1])
	if !common.Nondeterministic {
		common.Collation = "" // all deterministic collations agree on what is equal
	}
	key := algebra.JoinKey{Cond: cond, L: l, R: r, LType: types[0], RType: types[1], Type: common, NullsMatch: cond.Op == algebra.OpSame}
	return key, ok && common.Equality && !common.Pseudo
}

// bound recognises v > (SELECT avg(v) ...), where a new average matters only to the rows that it passes.
func (o *optimizer) bound(join *algebra.Join) *algebra.JoinKey {
	if join.Kind != algebra.Inner || len(join.Conds) != 1 || !algebra.OneRow(join.R) || len(join.Cols().And(join.R.Cols())) > 0 {
		return nil
	}
	cond := join.Conds[0]
	l, r, ok := sides(cond, join.L.Cols(), join.R.Cols())
	if !ok || !slices.Contains([]string{"<", "<=", ">", ">=", "<>"}, cond.Op) {
		return nil
	}
	key, ok := o.joinKey(cond, l, r)
	if !ok || key.LType.Collation != key.RType.Collation || key.LType.Name != key.RType.Name && !key.Type.Integer() {
		return nil
	}
	return &key
}

// widenings lists families of types in which `=` compares as the later of its two operands.
var widenings = [][]string{
	{"smallint", "integer", "bigint", "numeric", "double precision"},
	{"real", "double precision"},
	{"character varying", "name", "text"},
	{"date", "timestamp without time zone", "timestamp with time zone"},
}

// comparedAs returns the type whose own equality the operator applies to a and b.
func comparedAs(operator string, a, b algebra.Type) (algebra.Type, bool) {
	if strings.Contains(operator, ".") && !strings.Contains(a.Name, ".") {
		return a, false // a user-defined operator on a built-in type
	}
	if a.Name != b.Name {
		at := slices.IndexFunc(widenings, func(family []string) bool {
			return slices.Contains(family, a.Name) && slices.Contains(family, b.Name)
		})
		if at < 0 {
			return a, false
		}
		if slices.Index(widenings[at], b.Name) > slices.Index(widenings[at], a.Name) {
			a, b = b, a
		}
	}
	if a.Name == "name" {
		a.Name = "text" // a cast to name would truncate the other side
	}
	if b.Nondeterministic && a.Collation != b.Collation {
		if a.Collation != "" {
			return a, false
		}
		a.Collation, a.Nondeterministic = b.Collation, true
	}
	return a, !a.Nondeterministic || b.Collation == "" || b.Collation == a.Collation
}

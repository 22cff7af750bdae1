package optimizer

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// fewMatches is how many rows may share a join key before a range is worth an index of its own.
const fewMatches = 50

// ranges returns the inequalities between the sides of a join, unless its equalities leave few rows anyway. The
// conditions are still checked on every candidate, so each only has to follow from one of them.
func (o *optimizer) ranges(join *algebra.Join) (found []algebra.JoinRange) {
	if len(join.Keys) > 0 && !manyMatches(join) {
		return nil
	}
	for _, cond := range join.Conds {
		for _, r := range o.impliedRanges(cond) {
			pair := &algebra.Expr{Args: []*algebra.Expr{r.Low.Expr, r.High.Expr}}
			if _, _, ok := sides(pair, join.L.Cols(), join.R.Cols()); ok && !algebra.CanReject(pair.Args...) && o.inOneOrder(r.Low.Expr, r.High.Expr) {
				types := o.Types(pair.Args...)
				r.Low.Type, r.High.Type = types[0], types[1]
				found = append(found, r)
			}
		}
	}
	return found
}

func manyMatches(join *algebra.Join) bool {
	var left, right algebra.Cols
	for _, key := range join.Keys {
		left, right = left.Plus(algebra.Uses(key.L)...), right.Plus(algebra.Uses(key.R)...)
	}
	many := func(side algebra.Node, keys algebra.Cols) (found bool) {
		algebra.Walk(side, func(n algebra.Node) {
			window, ok := n.(*algebra.Window)
			found = found || ok && window.Nearest != nil
		})
		rows := algebra.Estimates{}.Rows(side)
		return found || rows > fewMatches*algebra.DistinctRows(keys, rows)
	}
	return many(join.L, left) || many(join.R, right)
}

// inOneOrder reports whether a built-in comparison of the two values agrees with the order of each.
func (o *optimizer) inOneOrder(a, b *algebra.Expr) bool {
	types := o.Types(a, b)
	_, ok := comparedAs("<", types[0], types[1])
	return ok && types[0].Comparable() && types[1].Comparable() && types[0].Collation == types[1].Collation && !strings.HasSuffix(types[0].Name, "[]")
}

// impliedRanges reads a comparison, one behind `x IS NULL OR`, and the operators of range types.
func (o *optimizer) impliedRanges(cond *algebra.Expr) []algebra.JoinRange {
	switch cond.Op {
	case "<", "<=":
		return []algebra.JoinRange{{Low: algebra.RangeEnd{Expr: cond.Args[0]}, High: algebra.RangeEnd{Expr: cond.Args[1]}}}
	case ">", ">=":
		return []algebra.JoinRange{{Low: algebra.RangeEnd{Expr: cond.Args[1]}, High: algebra.RangeEnd{Expr: cond.Args[0]}}}
	case algebra.OpOr:
		tests, rest := algebra.Partition(cond.Args, func(e *algebra.Expr) bool { return e.Op == algebra.OpIsNull })
		if len(tests) != 1 || len(rest) != 1 || algebra.Mirrored[rest[0].Op] == "" || algebra.IndexOf(rest[0].Args, tests[0].Args[0]) < 0 {
			return nil
		}
		found := o.impliedRanges(rest[0])
		for i, r := range found {
			found[i].Low.Open, found[i].High.Open = r.Low.Equal(tests[0].Args[0]), r.High.Equal(tests[0].Args[0])
		}
		return found
	case "@>", "<@", "&&":
		types := o.Types(cond.Args...)
		isRange := []bool{slices.Contains(rangeTypes, types[0].Name), slices.Contains(rangeTypes, types[1].Name)}
		// A range contains an empty one, which has no ends, so those are open too.
		end := func(at int, function string) algebra.RangeEnd {
			if !isRange[at] {
				return algebra.RangeEnd{Expr: cond.Args[at]}
			}
			return algebra.RangeEnd{Expr: algebra.StrictSQL("pg_catalog."+function+"(%s)", cond.Args[at]), Open: true}
		}
		if isRange[0] || isRange[1] {
			return []algebra.JoinRange{{Low: end(0, "lower"), High: end(1, "upper")}, {Low: end(1, "lower"), High: end(0, "upper")}}
		}
	}
	return nil
}

var rangeTypes = strings.Fields("int4range int8range numrange daterange tsrange tstzrange")

package query

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// group applies GROUP BY, the aggregates and HAVING, and returns exprs in terms of the result.
func (b *binder) group(n algebra.Node, exprs []*algebra.Expr, query *pg.SelectStmt, s *scope) (algebra.Node, []*algebra.Expr) {
	selected := len(exprs)
	if query.HavingClause != nil {
		exprs = append(exprs, b.expr(query.HavingClause, s))
	}
	calls := collect(exprs, opAggregate)
	local := n.Cols()
	keyExprs, places, sets := b.groupingSets(query, exprs, s)
	groupings := collect(exprs, opGrouping)

	var keys algebra.Cols
	computed, _ := b.expandSets(&n, b.attachAll(&n, keyExprs))
	n, keys = b.compute(n, computed)
	bound := b.attachAll(&n, calls)
	results := storable(b.ColsFor(mapExprs(bound, callText)...))
	masks := make(algebra.Cols, len(groupings))
	for i, grouping := range groupings {
		masks[i] = b.NewCol(grouping.Label(), algebra.Int)
	}

	// What is left of the input after this depends on a grouped primary key.
	var dependent, carried algebra.Cols
	exprs = algebra.RewriteAll(exprs, func(e *algebra.Expr) *algebra.Expr {
		switch key := algebra.IndexOf(keyExprs, e); {
		case e.Op == opAggregate:
			return standIn(results[algebra.IndexOf(calls, e)], e)
		case e.Op == opGrouping:
			return masks[algebra.IndexOf(groupings, e)].Expr()
		case key >= 0 && e.Col != nil && e.Col != b.Now:
			return keys[key].Expr()
		case key >= 0 && b.isKeyAnywhere(e):
			return standIn(keys[key], e)
		case e.Col == nil || !local.Has(e.Col):
			return nil
		case !dependent.Has(e.Col):
			dependent, carried = append(dependent, e.Col), append(carried, b.Copies(algebra.Cols{e.Col})...)
		}
		return carried[slices.Index(dependent, e.Col)].Expr()
	})
	for key, place := range places {
		if place > 0 {
			exprs[place-1] = standIn(keys[key], keyExprs[key])
		}
	}
	g := grouping{in: algebra.Extend(n, carried, dependent.Exprs()), keys: keys, carried: carried, calls: bound, results: results}

	if len(sets) == 1 && len(masks) == 0 {
		n = b.aggregate(g)
	} else {
		var maskArgs [][]int
		for _, grouping := range groupings {
			var args []int
			for _, arg := range grouping.Args {
				args = append(args, algebra.IndexOf(keyExprs, arg))
			}
			maskArgs = append(maskArgs, args)
		}
		n = b.aggregateSets(g, sets, masks, maskArgs)
	}
	if query.HavingClause != nil {
		n = b.where(n, exprs[selected].Conjuncts())
	}
	return n, exprs[:selected]
}

// isKeyAnywhere reports whether a grouping key is that key wherever else it stands, and so NULL outside its sets.
// A constant is not.
func (b *binder) isKeyAnywhere(e *algebra.Expr) bool {
	return !b.ignoresRows(e) || b.definition.GroupsClock && algebra.Uses(e).Has(b.Now)
}

func mapExprs(exprs []*algebra.Expr, f func(*algebra.Expr) *algebra.Expr) []*algebra.Expr {
	mapped := make([]*algebra.Expr, len(exprs))
	for i, e := range exprs {
		mapped[i] = f(e)
	}
	return mapped
}

// groupingSets returns the keys, and each grouping set as indexes of them. A key that is given as an output column
// has that column's place, from 1, and differs from an equal expression in another place.
func (b *binder) groupingSets(query *pg.SelectStmt, outputs []*algebra.Expr, s *scope) (keys []*algebra.Expr, places []int, sets [][]int) {
	var expand func(n *pg.Node) [][]int
	expand = func(n *pg.Node) [][]int {
		if row := n.GetRowExpr(); row != nil && row.RowFormat == pg.CoercionForm_COERCE_IMPLICIT_CAST {
			return crossSets(row.Args, expand)
		}
		set := n.GetGroupingSet()
		if set == nil {
			place := int(n.GetAConst().GetIval().GetIval())
			var e *algebra.Expr
			at := slices.Index(places, place)
			if place > 0 {
				e = asStored(outputs[place-1])
			} else {
				e = asStored(b.expr(n, s))
				at = algebra.IndexOf(keys, e)
			}
			if at < 0 {
				at, keys, places = len(keys), append(keys, e), append(places, place)
			}
			return [][]int{{at}}
		}
		var all [][]int
		switch set.Kind {
		case pg.GroupingSetKind_GROUPING_SET_ROLLUP:
			for length := range len(set.Content) + 1 {
				all = append(all, crossSets(set.Content[:length], expand)...)
			}
		case pg.GroupingSetKind_GROUPING_SET_CUBE:
			all = crossSets(set.Content, func(item *pg.Node) [][]int { return append(expand(item), nil) })
		case pg.GroupingSetKind_GROUPING_SET_SETS:
			for _, item := range set.Content {
				all = append(all, expand(item)...)
			}
		default:
			all = [][]int{nil}
		}
		return all
	}
	for _, set := range crossSets(query.GroupClause, expand) {
		slices.Sort(set)
		set = slices.Compact(set)
		if !query.GroupDistinct || !slices.ContainsFunc(sets, func(other []int) bool { return slices.Equal(other, set) }) {
			sets = append(sets, set)
		}
	}
	return keys, places, sets
}

func crossSets(items []*pg.Node, expand func(*pg.Node) [][]int) [][]int {
	product := [][]int{nil}
	for _, item := range items {
		var next [][]int
		for _, right := range expand(item) {
			for _, left := range product {
				next = append(next, slices.Concat(left, right))
			}
		}
		product = next
	}
	return product
}

// aggregateSets is the union of one aggregate for each grouping set, all over one input.
func (b *binder) aggregateSets(g grouping, sets [][]int, masks algebra.Cols, maskArgs [][]int) algebra.Node {
	shared := &algebra.Shared{Root: g.in}
	union := &algebra.Union{Out: slices.Concat(g.keys, g.carried, g.results, masks)}
	for _, set := range sets {
		ref := b.Read(shared, g.in.Cols())
		own := algebra.Renaming(ref.From, ref.Out)
		branch := grouping{in: ref, calls: own.All(g.calls), results: b.Copies(g.results)}
		branch.carried = algebra.Uses(own.All(g.carried.Exprs())...)
		var values []*algebra.Expr
		for i, key := range g.keys {
			value := algebra.Null(key.Type)
			if slices.Contains(set, i) {
				value = own[key]
				branch.keys = append(branch.keys, value.Col)
			}
			values = append(values, value)
		}
		values = slices.Concat(values, branch.carried.Exprs(), branch.results.Exprs())
		for _, args := range maskArgs {
			mask := 0
			for _, place := range args {
				mask *= 2
				if !slices.Contains(set, place) {
					mask++
				}
			}
			values = append(values, algebra.Text(strconv.Itoa(mask)))
		}
		out := b.Copies(union.Out)
		union.Ins, union.From = append(union.Ins, &algebra.Project{In: b.aggregate(branch), Out: out, Exprs: values}), append(union.From, out)
	}
	return union
}

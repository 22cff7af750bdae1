package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// aggregateBeforeJoins totals one input of a join by the columns that are needed above it. For orders joined
// to customers and summed by segment, the join then holds a row for each customer, not for each order.
func (o *optimizer) aggregateBeforeJoins(root algebra.Node) algebra.Node {
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		if aggregate, ok := n.(*algebra.Aggregate); ok && !picksByPosition(aggregate) {
			if args, ok := aggregate.In.(*algebra.Project); ok {
				o.splitAggregate(aggregate, args)
			}
		}
		return n
	})
}

// joinInput is the lowest subtree that has all the columns to be totalled.
type joinInput struct {
	place    *algebra.Node
	needed   algebra.Cols // by the conditions above it
	nullable bool
	joins    int
}

func findJoinInput(place *algebra.Node, cols algebra.Cols) joinInput {
	found := joinInput{place: place}
	var needed algebra.Cols
	for {
		n := *place
		needed = needed.Plus(algebra.Uses(algebra.OwnExprs(n)...)...)
		if filter, ok := n.(*algebra.Filter); ok {
			place = &filter.In
			continue
		}
		join, ok := n.(*algebra.Join)
		switch {
		case !ok || join.Lateral:
			return found
		case join.L.Cols().Covers(cols):
			place, found.nullable = &join.L, found.nullable || join.Kind == algebra.Full
		case join.R.Cols().Covers(cols) && join.Kind != algebra.Mark:
			place, found.nullable = &join.R, found.nullable || join.Kind != algebra.Inner
		default:
			return found
		}
		found.place, found.needed = place, needed
		found.joins++
	}
}

func (o *optimizer) splitAggregate(n *algebra.Aggregate, args *algebra.Project) {
	definition := func(col *algebra.Col) *algebra.Expr {
		if col == nil {
			return algebra.Text("true")
		}
		return args.Exprs[slices.Index(args.Out, col)]
	}
	var totalled algebra.Cols
	for _, call := range n.Calls {
		if call.Func == algebra.Total {
			totalled = totalled.Plus(algebra.Uses(definition(call.Arg))...)
		}
	}
	for _, call := range n.Calls {
		if len(totalled) == 0 && call.Func == algebra.Count {
			totalled = algebra.Uses(definition(call.Arg))
		}
	}
	input := findJoinInput(&args.In, totalled)
	if len(totalled) == 0 || input.joins == 0 {
		return
	}
	have := (*input.place).Cols()
	movable := func(call algebra.Call) bool {
		e := definition(call.Arg)
		return !call.Func.Samples() && mentions(have, e) && have.Covers(algebra.Uses(e)) && !algebra.CanFail(e) &&
			(!input.nullable || e.NullOnNull())
	}
	needed := input.needed
	for _, key := range n.Keys {
		needed = needed.Plus(algebra.Uses(definition(key))...)
	}
	for _, call := range n.Calls {
		if !movable(call) {
			if call.Func == algebra.Total {
				return
			}
			needed = needed.Plus(algebra.Uses(definition(call.Arg))...)
		}
	}
	keys := have.And(needed)
	if len(keys) == 0 || len(keys.Loose()) > 0 || !worthTotals(*input.place, keys, have.And(input.needed)) {
		return
	}

	rows := o.NewCol("count(*)", algebra.Bigint)
	below := &algebra.Project{In: *input.place, Out: slices.Clone(keys), Exprs: keys.Exprs()}
	partial := &algebra.Aggregate{In: below, Keys: keys, Calls: []algebra.Call{{Func: algebra.Count, Out: rows}}}
	above := &algebra.Project{In: args.In, Out: slices.Clone(n.Keys)}
	for _, key := range n.Keys {
		above.Exprs = append(above.Exprs, definition(key))
	}
	moved := map[*algebra.Col]*algebra.Col{}
	for i, call := range n.Calls {
		value, arg := definition(call.Arg), o.Copies(algebra.Cols{call.Out})[0]
		switch {
		case movable(call):
			if moved[call.Arg] == nil {
				moved[call.Arg] = o.Copies(algebra.Cols{call.Arg})[0]
				below.Out, below.Exprs = append(below.Out, moved[call.Arg]), append(below.Exprs, value)
			}
			part := o.Copies(algebra.Cols{call.Out})[0]
			partial.Calls, value = append(partial.Calls, algebra.Call{Func: call.Func, Arg: moved[call.Arg], Out: part}), part.Expr()
		case call.Func == algebra.Count:
			value = algebra.SQL("CASE WHEN %s IS DISTINCT FROM NULL THEN COALESCE(%s, 1) END", value, rows.Expr())
		}
		if call.Func == algebra.Count {
			n.Calls[i].Func = algebra.Total
		}
		n.Calls[i].Arg, above.Out, above.Exprs = arg, append(above.Out, arg), append(above.Exprs, value)
	}
	*input.place = partial
	n.In = above
}

// The minimum number of input rows per group for early aggregation to pay off. An input that a join reads through its
// indexes needs no state otherwise, so there the totals have to be small compared with the table.
const (
	rowsPerTotalOfCopy    = 2
	rowsPerTotalOfIndexed = 50
)

// worthTotals reports whether grouping n by keys shrinks it enough. Joins find its rows by the joined columns.
func worthTotals(n algebra.Node, keys, joined algebra.Cols) bool {
	rows, wanted := algebra.Estimates{}.Rows(n), float64(rowsPerTotalOfCopy)
	for filter, ok := n.(*algebra.Filter); ok; filter, ok = n.(*algebra.Filter) {
		n = filter.In
	}
	if aggregate, ok := n.(*algebra.Aggregate); ok && keys.Covers(aggregate.Keys) {
		return false
	}
	if scan, ok := n.(*algebra.Scan); ok && slices.ContainsFunc(scan.Keys(), keys.Covers) {
		return false
	}
	if indexed(n, joined) {
		wanted = rowsPerTotalOfIndexed
	} else if !algebra.HasStatistics(keys) {
		return true
	}
	return rows >= wanted*algebra.DistinctRows(keys, rows)
}

// indexed reports whether each of the columns can be looked up in an index of a source under n.
func indexed(n algebra.Node, cols algebra.Cols) bool {
	rest := cols
	algebra.Walk(n, func(n algebra.Node) {
		if scan, ok := n.(*algebra.Scan); ok && scan.Table.CopiedBecause == "" {
			for _, index := range scan.Table.Indexes {
				rest = rest.Minus(scan.Leading(index.Numbers, cols))
			}
		}
	})
	return len(rest) == 0
}

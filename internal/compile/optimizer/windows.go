package optimizer

import (
	"slices"
	"strconv"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// sortWindowsByColumns computes the values that a window sorts by beneath it, so that state can be indexed by them.
func (o *optimizer) sortWindowsByColumns(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		window, ok := n.(*algebra.Window)
		if !ok {
			return
		}
		for i, key := range window.Order {
			if key.Value.Col != nil {
				continue
			}
			if cols := o.ColsFor(key.Value); !cols[0].Type.Pseudo {
				window.In, window.Order[i].Value = algebra.Extend(window.In, cols, []*algebra.Expr{key.Value}), cols[0].Expr()
			}
		}
	})
	return root
}

// limitRankedRows gives a window only the first rows of each partition, where a filter such as row_number() <= 3 drops
// the others and no function looks at them.
func limitRankedRows(root algebra.Node) algebra.Node {
	algebra.Walk(root, func(n algebra.Node) {
		filter, ok := n.(*algebra.Filter)
		if !ok {
			return
		}
		window, ok := filter.In.(*algebra.Window)
		if !ok || len(window.SortKeys()) < len(window.Order) {
			return
		}
		top := &algebra.TopN{In: window.In, Keys: window.Partition, Order: window.SortKeys(), Limit: -1}
		var ahead int64
		for _, call := range window.Calls {
			rows, peers, ok := looksAhead(call)
			if !ok {
				return
			}
			ahead, top.Ties = max(ahead, rows), top.Ties || peers
			for _, cond := range filter.Conds {
				if most, ok := upperLimit(cond, call.Out); ok && (call.Name == "row_number" || call.Name == "rank") && (top.Limit < 0 || most < top.Limit) {
					top.Limit = most
				}
			}
		}
		if top.Limit > 0 && top.Limit <= mostRanked && (!top.Ties || ahead == 0 && len(top.Order) > 0) {
			top.Limit, window.In = top.Limit+ahead, top
		}
	})
	return root
}

// mostRanked is the largest limit worth having, since a change reads that many rows again.
const mostRanked = 10000

// looksAhead returns how many later rows a call depends on, and whether it depends on the row's peers.
func looksAhead(call algebra.WindowCall) (rows int64, peers, ok bool) {
	switch call.Name {
	case "row_number":
		return 0, false, true
	case "rank", "dense_rank":
		return 0, true, true
	case "lag", "lead":
		if call.Steps == nil {
			return 0, false, false
		}
		return max(0, map[string]int64{"lag": -*call.Steps, "lead": *call.Steps}[call.Name]), false, true
	}
	frame := call.Frame.Spelled(true)
	framed := call.Aggregate || slices.Contains([]string{"first_value", "last_value", "nth_value"}, call.Name)
	return 0, frame.Unit != "ROWS", framed && frame.End.Side <= 0
}

// upperLimit returns the largest whole number that a condition allows a column.
func upperLimit(cond *algebra.Expr, col *algebra.Col) (int64, bool) {
	most, err := strconv.ParseInt(cond.Against.Text, 10, 32)
	if err != nil || cond.Args[0].Col != col || cond.Against.Operator[0] == '>' {
		return 0, false
	}
	if cond.Against.Operator == "<" {
		most--
	}
	return most, true
}

// comparisonOf reads a condition as `own operator other`, where own is an argument that passes the test.
func comparisonOf(cond *algebra.Expr, own func(*algebra.Expr) bool) (operator string, other *algebra.Expr, ok bool) {
	switch {
	case algebra.Mirrored[cond.Op] == "":
		return "", nil, false
	case own(cond.Args[0]):
		return cond.Op, cond.Args[1], true
	}
	return algebra.Mirrored[cond.Op], cond.Args[0], own(cond.Args[1])
}

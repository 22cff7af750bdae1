package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// window runs its functions on the stretches of a partition around the changes, as those were and as they are:
//
//	ΔW = W(stretches after) − W(stretches before)
//
// A stretch has the rows that a change affects, and all that those look at. The rows at its edges get wrong results, but
// the same in both terms, so they cancel. Ties are broken by the other columns, which makes W a function of the rows.
type window struct {
	*algebra.Window
	*reader
	newCol  func(string, algebra.Type) *algebra.Col
	results []string // the calls, as they run on a stretch
	reach   map[int]*reach
	carries []*carry
	// compared are the arguments of the carries that have no exact inverse.
	compared algebra.Cols
	state    *table // the rows and their carries, if there are any
}

// mostPlaces limits the sort keys by which a stretch is found, since a reading has a part for each pair of them.
const mostPlaces = 6

func (c *compiler) window(n *algebra.Window) flow {
	in := c.compile(n.In)
	op := describe("Window "+exprLabels(n.Exprs(), ", "), in)
	w := &window{Window: withSomeOrder(n, in), newCol: c.newCol, reach: map[int]*reach{towardsStart: {}, towardsEnd: {}}}
	places := w.SortKeys()
	for i, key := range places {
		if i == mostPlaces || !key.Col.Type.Comparable() {
			places = places[:i]
			break
		}
	}
	few := hasFewRows(n.In, n.Partition)
	why := w.findRules(places, few)
	switch {
	case why != "":
		w.carries, w.compared, w.results = nil, nil, each(n.Calls, func(call algebra.WindowCall) string { return over(call.Func.String(), call.Frame) })
		w.reader = c.readByKey(op, in, n.Partition, "a window")
	case len(w.carries) == 0:
		w.reader = c.readInOrder(op, in, sorting{keys: n.Partition, order: places, seeks: true}, "a window")
	default:
		c.keepCarries(op, w, in, places)
	}
	if why != "" && !few {
		c.rereads(op, in, n.Partition, why+", and has no PARTITION BY, so it is recomputed over its whole input on each change")
		if len(n.Partition) > 0 {
			c.note(why + ", so a change reads its whole partition")
		}
	} else if len(n.Partition) > 0 {
		op.Name += " for each " + labels(n.Partition)
	}
	f := flow{causes: in.causes, key: in.key, tree: op, rows: w.filled(n.Calls), unit: true, delta: w.delta}
	if w.storedResults() != nil {
		f.rows, f.unit = w.fromCarries(selectFrom(w.state.cols, w.state.from())), false
	}
	if n.Nearest != nil && why == "" {
		f.find = w.findNearest
	}
	return f
}

// hasFewRows reports whether a LIMIT leaves n so few rows for each key that they are best read whole.
func hasFewRows(n algebra.Node, keys algebra.Cols) bool {
	switch n := n.(type) {
	case *algebra.Project:
		return hasFewRows(n.In, keys)
	case *algebra.TopN:
		return keys.Covers(n.Keys) && !n.Ties && n.Limit >= 0 && n.Limit <= fewToScan
	default:
		return false
	}
}

// withSomeOrder gives a window with no ORDER BY one, if any order of its rows is valid.
func withSomeOrder(n *algebra.Window, in flow) *algebra.Window {
	if len(n.Order) > 0 || slices.ContainsFunc(n.Calls, func(call algebra.WindowCall) bool { return !ignoresPeers(call) }) {
		return n
	}
	ordered, cols := *n, in.key.Plus(in.cols...).Minus(n.Partition).Where(func(col *algebra.Col) bool { return col.Type.Comparable() && col.Type.Exact })
	for _, col := range cols[:min(len(cols), cmp.Or(len(in.key), 2))] {
		ordered.Order = append(ordered.Order, algebra.OrderKey{Value: col.Expr()})
	}
	return &ordered
}

// findRules returns why the window has to read whole partitions, or nothing if it need not.
func (w *window) findRules(places []algebra.SortKey, few bool) (why string) {
	name := func(call algebra.WindowCall) string { return call.Over(w.Order).Label() }
	if len(places) == 0 || few {
		return name(w.Calls[0]) + " has no order that an index can follow"
	}
	for _, call := range w.Calls {
		result, ok := w.addCall(call)
		if !ok {
			return name(call) + " may depend on every row of its partition"
		}
		if len(w.carries) > 0 && len(places) < len(w.Order) {
			return name(call) + " has no order that an index can follow"
		}
		w.results = append(w.results, result)
	}
	return ""
}

func (w *window) carryCols() (cols algebra.Cols) {
	for _, c := range w.carries {
		cols = append(cols, c.col)
	}
	return cols
}

// keepCarries stores the input with its carries. The window's delta writes that table.
func (c *compiler) keepCarries(op *Operator, w *window, in flow, places []algebra.SortKey) {
	w.reader = &reader{in: in, keys: w.Partition, places: places, changes: func(s *statement) string { return s.netted(in) }}
	var calls []algebra.WindowCall
	for _, carried := range w.carries {
		carried.call.Out = carried.col
		calls = append(calls, carried.call)
	}
	w.state = &table{cols: in.cols.Plus(w.carryCols()...), keys: w.Partition, rows: w.filled(calls), count: in.count}
	c.newTable(op, in.label()+" with the running values that later rows go on from", w.state)
	w.read = w.state.inOrder(w.Partition, places)
}

// storedResults returns the carry that each result is, or nil unless all are.
func (w *window) storedResults() (cols algebra.Cols) {
	for i, result := range w.results {
		at := slices.IndexFunc(w.carries, func(c *carry) bool {
			return c.resumed == result || c.call.Func.Equal(w.Calls[i].Func) && c.call.Frame == w.Calls[i].Frame.Spelled(true)
		})
		if at < 0 {
			return nil
		}
		cols = append(cols, w.carries[at].col)
	}
	return cols
}

// fromCarries makes rows of the window from those of such a state.
func (w *window) fromCarries(rows string) string {
	return renaming(slices.Concat(w.in.cols, w.storedResults()), w.Cols())(rows)
}

// filled computes calls on all of the input.
func (w *window) filled(calls []algebra.WindowCall) string {
	values := each(calls, func(call algebra.WindowCall) string {
		return over(call.Func.String(), call.Frame) + " AS " + call.Out.Name
	})
	return w.computed(list(names(w.in.cols), values, "1::bigint AS w"), names(w.Partition), w.in.plainRows())
}

// computed selects from the window over some rows, which the given values divide.
func (w *window) computed(selected string, partition []string, rows string) string {
	f := fields{"Selected": selected, "Partition": partition, "Rows": rows, "Ties": w.ties()}
	var values, order []string
	for i, key := range w.Order {
		name := fmt.Sprintf("by_%d", i+1)
		values, order = append(values, "("+key.Value.String()+") AS "+name), append(order, name+key.SQL())
	}
	f["Values"], f["Order"] = values, order
	return render("overWindow", f)
}

// ties returns the sort keys that decide among rows that tie, if that makes any difference.
func (w *window) ties() []string {
	if !slices.ContainsFunc(w.Calls, func(call algebra.WindowCall) bool { return !ignoresTies(call) }) {
		return nil
	}
	sorted := w.Partition.Plus(algebra.SortCols(w.SortKeys())...)
	ties := tieBreakers(w.in.key.Plus(w.in.cols...).Minus(sorted.Minus(sorted.Loose())))
	// A change to other columns then leaves these values in their order, so that a sum of floats rounds as before.
	if len(w.compared.Loose()) > 0 {
		return append(images("", w.compared), ties...)
	}
	return ties
}

// from is a reading of the partition of t, away from the place that an alias has. Side 0 is towards the end.
func (w *window) from(alias string, side int) reading {
	r := w.ofKey()
	r.from, r.backward = each(w.places, func(key algebra.SortKey) string { return alias + "." + key.Col.Name }), side == towardsStart
	return r
}

func (w *window) delta(s *statement) delta {
	changes := w.changes(s)
	if changes == "" {
		return delta{}
	}
	cols, carried, inState := w.in.cols, w.carryCols(), w.storedResults() != nil
	values := names(cols)
	for i, result := range w.results {
		if !inState {
			values = append(values, result+" AS "+w.Calls[i].Out.Name)
		}
	}
	for _, c := range w.carries {
		values = append(values, c.resumed+" AS "+c.col.Name)
	}
	stored, changed := w.stretches(s, changes)
	numbered := cols.Plus(&algebra.Col{Name: "stretch", Type: algebra.Bigint})
	versions := render("bothVersions", fields{
		"Cols": cols, "Carried": carried, "Nulls": nulls(carried), "Stored": stored, "After": w.after, "OnlyAfter": inState,
		"Other": net(numbered, unionAll(selectFrom(numbered, stored)+" WHERE seed = 0", changed)),
	})
	computed := subquery(w.computed(list(values, "version::bigint AS w", "seed"), []string{"stretch", "version"}, versions)+" OFFSET 0") + " WHERE seed = 0"
	if w.state == nil {
		return delta{sql: selectFrom(w.Cols(), computed)}
	}
	both := s.with("window", "SELECT * FROM "+computed)
	written := w.state.replace(s, unionAll("SELECT "+list(names(w.state.cols), "w", "NULL::tid AS tid")+" FROM "+both+" WHERE w > 0",
		"SELECT "+list(names(w.state.cols), "-w", "tid")+" FROM "+stored+" WHERE seed = 0"), w.places...)
	if inState {
		return written.through(w.fromCarries, w.storedResults().Covers(carried))
	}
	return delta{sql: selectFrom(w.Cols(), both)}
}

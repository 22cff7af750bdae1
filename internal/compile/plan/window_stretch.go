package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// stretches names the rows of the stretches, as the reader has them, and returns the changes that give their other
// version. Both say which stretch a row is in.
func (w *window) stretches(s *statement, changes string) (stored, changed string) {
	places := algebra.SortCols(w.places)
	f := fields{
		"Keys": w.Partition, "Places": places, "Order": w.places, "Reversed": reversed(w.places), "Cols": w.in.cols, "Carried": w.carryCols(), "Changes": changes,
		"Grouped": names(w.Partition.Plus(places...)), "Undo": w.after, "Start": w.read(s, w.ofKey()), "State": "", "Compared": "",
	}
	if len(places) == 0 {
		f["Runs"] = s.with("runs", render("changedPartitions", f))
		return s.with("stretches", render("wholePartitions", f)), render("changesOfStretches", f)
	}
	if w.state != nil {
		f["State"] = w.state.from()
	}
	if len(w.compared) > 0 {
		f["Compared"] = "ROW(" + list(images("", w.compared)) + `)::text COLLATE "C"`
	}
	var measures, probes, totals []string
	for _, c := range w.carries {
		for _, m := range c.measures {
			if c.probe != nil {
				probes = append(probes, c.probe(s)+" AS "+m.name)
			} else {
				measures = append(measures, m.ofRun+" AS "+m.name)
			}
			totals = append(totals, fmt.Sprintf("%s(%s) OVER %s AS all_%[2]s", m.ofRuns, m.name, map[int]string{towardsStart: "onward", towardsEnd: "backward"}[c.side]))
		}
	}
	f["Measures"], f["Probes"], f["Totals"] = measures, probes, totals
	f["Low"], f["High"] = w.edge(s, towardsStart), w.edge(s, towardsEnd)
	f["Apart"] = comesAfter(w.placeNames("low_"), w.placeNames("last_"), w.places)
	f["Runs"] = s.with("runs", render("changedRuns", f))

	onward := w.ofKey()
	onward.from = w.placeNames("t.low_")
	f["Onward"], f["Inside"] = w.read(s, onward), comesAfter(w.placeNames("t.end_"), w.placeNames("s."), w.places)
	return s.with("stretches", render("readStretches", f)), render("changesOfStretches", f)
}

func (w *window) placeNames(prefix string) []string {
	return each(w.places, func(key algebra.SortKey) string { return prefix + key.Col.Name })
}

// edge returns the first row, to one side of the changed run t, that its stretch does not need. There is none if the
// partition ends first, or the next changed run comes.
func (w *window) edge(s *statement, side int) string {
	order, neighbour := w.places, "next"
	if side == towardsStart {
		order, neighbour = reversed(order), "prior"
	}
	var settled, outweighed []string
	for _, c := range w.carries {
		if c.side == -side && c.settled != "" {
			settled = append(settled, c.settled)
		}
		if c.side == -side && c.outweighed != "" {
			outweighed = append(outweighed, c.outweighed)
		}
	}
	f := fields{
		"Places": algebra.SortCols(w.places), "Rows": w.read(s, w.from("t", side)), "Settled": conjunction(settled), "Outweighed": conjunction(outweighed),
		"Met":   "t.has_" + neighbour + " AND NOT " + comesAfter(w.placeNames("t."+neighbour+"_"), w.placeNames("s."), order),
		"First": w.places[0].Col.Name, "Falling": order[0].Desc, "State": w.state != nil,
	}
	rows := render("awayFromRun", f)
	// First come the rows that look back at the change, and then those that they look on to.
	reaches := []*reach{w.reach[-side], w.reach[side]}
	if len(outweighed) > 0 { // a carry is that of the end of a run, whose first rows may still differ
		reaches = slices.Insert(reaches, 0, &reach{Groups: []string{"1"}})
	}
	for _, r := range reaches {
		if !r.none() {
			f["Rows"], f["Reach"] = rows, r
			rows = render("pastReach", f)
		}
	}
	f["Rows"] = rows
	return render("edgeOfStretch", f)
}

// findNearest serves the join that a Nearest window is for. It reads the first rows from the join's value. Those meet the
// join's condition on their lag, so that is left NULL.
func (w *window) findNearest(keys []key) *probe {
	start := slices.IndexFunc(keys, func(k key) bool { return k.own.Col == w.Calls[0].Out })
	r := reading{inclusive: w.Nearest.Inclusive}
	for _, col := range w.Partition {
		at := slices.IndexFunc(keys, func(k key) bool { return k.operator == "" && k.hashedAs(col) })
		if at < 0 {
			return nil
		}
		r.key = append(r.key, keys[at].value.Name)
	}
	if start < 0 {
		return nil
	}
	count := *w.Calls[0].Steps
	r.from, r.limit = []string{keys[start].value.Name}, limitClause(fmt.Sprint(count), true)
	return &probe{after: w.after, rows: float64(count), scanned: w.in.count, use: func(l *lookup) string {
		s := &statement{}
		order := append(each(w.Order, func(key algebra.OrderKey) string { return "(" + key.Value.String() + ")" + key.SQL() }), w.ties()...)
		rows := spread(w.in.cols, w.read(s, r))
		l.inputs = withNew(l.inputs, s.reads...)
		return render("nearestRows", fields{"Cols": w.in.cols, "Lag": nulls(w.Results()), "Rows": rows, "Order": order, "Count": count})
	}}
}

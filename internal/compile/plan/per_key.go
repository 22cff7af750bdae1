package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// perKey stores an operator's result. When a key is touched it computes that key's rows again and emits the difference.
// Comparing with what was stored, not with a second run, keeps it exact even when the operator breaks ties by chance.
type perKey struct {
	*reader
	cols  algebra.Cols
	count float64
	all   string // the result for every key, with weights, while state is filled
	// body returns the result for the key t, without weights, given its input's weighted rows.
	body func(rows string) string
	// limit, if set, returns the clause that leaves a key enough rows, given how many more are to be read.
	limit func(more string) string
}

func (c *compiler) perKey(op *Operator, k perKey) flow {
	c.plan.AnySpelling = c.plan.AnySpelling || len(k.keys.Loose()) > 0
	result := c.newTable(op, "result", &table{cols: k.cols, keys: k.keys, rows: k.all, indexes: []string{"(h)"}, count: k.count})
	return flow{causes: k.in.causes, tree: op, rows: selectFrom(k.cols, result.from()), find: result.find, delta: func(s *statement) delta {
		changes := k.changes(s)
		if changes == "" {
			return delta{}
		}
		stored := "SELECT " + list(of("s", k.cols), "-s.w", "s.ctid") + " FROM " + result.from() + " WHERE " + result.ofKey("t")
		computed := "SELECT " + list(names(k.cols), "1::bigint AS w", "NULL::tid AS tid") + " FROM " + subquery(k.body(k.rowsAt(s, changes, true, k.limit)))
		return result.replace(s, k.forTouchedKeys(changes, unionAll(computed, stored)))
	}}
}

// forTouchedKeys runs a query for each key t that has changes.
func (r *reader) forTouchedKeys(changes, query string) string {
	return render("forTouchedKeys", fields{"Keys": r.keys, "Hash": groupHash("", r.keys), "Cols": r.in.cols, "Changes": changes, "Query": query})
}

// rowsAt returns the rows of such a key t, as they are after the batch or as they were before.
func (r *reader) rowsAt(s *statement, changes string, after bool, limit func(more string) string) string {
	reading := r.ofKey()
	if limit != nil && r.after == after {
		reading.limit = limit("")
	} else if limit != nil {
		reading.limit = limit(" + t.gone")
	}
	rows := r.read(s, reading)
	if r.after == after {
		return rows
	}
	changed := render("changesOfKey", fields{"Keys": r.keys, "Cols": r.in.cols, "Changes": changes, "Undo": r.after})
	return "SELECT * FROM " + subquery(net(r.in.cols, unionAll(selectFrom(r.in.cols, subquery(rows)), changed))) + " WHERE w > 0"
}

// orderedAggregate runs aggregates again on all the rows of each touched group.
func (c *compiler) orderedAggregate(n *algebra.OrderedAggregate) flow {
	in, calls := c.compile(n.In), exprLabels(n.Calls, ", ")
	op := describe("Aggregate "+calls, in)
	c.rereads(op, in, n.Keys, calls+" has no GROUP BY, so it is recomputed over its whole input on each change")
	values := names(n.Keys)
	for i, e := range n.Calls {
		values = append(values, e.String()+" AS "+n.Out[i].Name)
	}
	body := func(rows string) string {
		return "SELECT " + list(values) + " FROM " + subquery(spread(in.cols, rows)) + groupBy(names(n.Keys))
	}
	f := c.perKey(op, perKey{
		reader: c.readByKey(op, in, n.Keys, calls), cols: n.Cols(), count: c.estimates.Rows(n), body: body,
		all: "SELECT " + list(values, "1::bigint AS w") + " FROM " + subquery(in.plainRows()) + groupBy(names(n.Keys)),
	})
	f.key = n.Keys
	return f
}

// rereads describes an operator that reads all of each touched key. With no keys it notes why that is everything.
func (c *compiler) rereads(op *Operator, in flow, keys algebra.Cols, why string) {
	if op.Maintenance = Keyed; len(keys) > 0 {
		op.Name += " for each " + labels(keys)
	} else if len(in.causes) > 0 {
		op.Maintenance = Full
		c.note(why)
	}
}

// plainRows is rows without weights.
func (f flow) plainRows() string {
	if f.unit {
		return "SELECT " + list(names(f.cols)) + " FROM " + subquery(f.rows)
	}
	return spread(f.cols, f.rows)
}

// unstored is an operator whose keys are a unique key of its input, as in a scalar subquery. It keeps nothing, and runs
// on the few rows of a key as they were and as they are. So it is exact even if the key stops being unique. all gives
// its result, with weights, for any number of whole keys. It reports false if a key's rows would need a copy.
func (c *compiler) unstored(op *Operator, in flow, keys, cols algebra.Cols, all func(rows string) string) (flow, bool) {
	if len(in.key) == 0 || !keys.Covers(in.key) || len(keys.Loose()) > 0 {
		return flow{}, false
	}
	if p := in.find(c.groupKeys(keys)); !p.usable() || !p.after {
		return flow{}, false
	}
	r := c.readByKey(op, in, keys, "")
	return flow{
		causes: in.causes, key: keys, tree: op, rows: all(in.rows), unit: true,
		find: func(wanted []key) *probe {
			if own := keysOn(wanted, keys); len(own) > 0 || len(wanted) == 0 {
				if p := in.find(own); p != nil && p.after {
					return p.through(all, 1)
				}
			}
			return nil
		},
		delta: func(s *statement) delta {
			changes := r.changes(s)
			if changes == "" {
				return delta{}
			}
			before := "SELECT " + list(names(cols), "-w") + " FROM " + subquery(all(r.rowsAt(s, changes, false, nil)))
			return delta{sql: r.forTouchedKeys(changes, unionAll(selectFrom(cols, subquery(all(r.rowsAt(s, changes, true, nil)))), before))}
		},
	}, true
}

// lookedUp is the unstored form of an Aggregate that a scalar subquery has.
func (c *compiler) lookedUp(n *algebra.Aggregate, in flow, op *Operator) (flow, bool) {
	values := names(n.Keys)
	for _, call := range n.Calls {
		switch {
		case call.Func == algebra.Sole:
			values = append(values, "CASE WHEN sum(w) = 1 THEN "+algebra.AnyValue+"("+call.Arg.Name+") END AS "+call.Out.Name)
		case call.Func == algebra.Count && call.Arg == nil:
			values = append(values, "sum(w)::bigint AS "+call.Out.Name)
		default:
			return flow{}, false
		}
	}
	if len(n.Calls) == 0 {
		return flow{}, false
	}
	return c.unstored(op, in, n.Keys, n.Cols(), func(rows string) string {
		return "SELECT " + list(values, "1::bigint AS w") + " FROM " + subquery(rows) + groupBy(names(n.Keys))
	})
}

// distinct removes duplicates with no state, where an index has all the columns. For a row that gained n copies, reading
// n + 1 tells whether it had any before.
func (c *compiler) distinct(n *algebra.Aggregate, in flow, op *Operator) (flow, bool) {
	if !n.Deduplicates || len(n.Calls) > 0 || len(n.Keys.Loose()) > 0 {
		return flow{}, false
	}
	if found := in.sort(sorting{keys: n.Keys}); found != nil && !found.after {
		return flow{}, false
	}
	r := c.ownOrder(op, in, sorting{keys: n.Keys}, "a DISTINCT aggregate keeps each "+labels(n.Keys))
	if r == nil {
		return flow{}, false
	}
	return flow{
		causes: in.causes, key: n.Keys, tree: op, unit: true,
		rows: "SELECT " + list(names(n.Keys), "1::bigint AS w") + " FROM " + subquery(in.rows) + groupBy(names(n.Keys)),
		delta: func(s *statement) delta {
			changes, reading := in.delta(s), r.ofKey()
			if changes.empty() {
				return changes
			}
			reading.limit = " LIMIT GREATEST(t.w, 0) + 1"
			return delta{render("distinctDelta", fields{"Keys": n.Keys, "Changes": net(n.Keys, changes.sql), "Rows": r.read(s, reading)}), true}
		},
	}, true
}

package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// unstored is an operator whose keys are a unique key of its input, as in a scalar subquery. It keeps nothing, and runs
// on the few rows of a key as they were and as they are. So it is exact even if the key stops being unique. all gives
// its result, with weights, for any number of whole keys. It reports false if a key's rows would need a copy.
func (c *compiler) unstored(op *Operator, in flow, keys, cols algebra.Cols, all func(rows string) string) (flow, bool) {
	if len(in.key) == 0 || !keys.Covers(in.key) || len(keys.Loose()) > 0 {
		return flow{}, false
	}
	if p := in.find(c.groupKeys(keys)); !p.usable() || !p.after || p.partial || p.rows > wastefulIndex {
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

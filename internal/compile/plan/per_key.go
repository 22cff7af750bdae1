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

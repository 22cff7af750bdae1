package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// timed keeps its input ordered by each tested value. A tick re-emits the rows whose value lies between the
// edge's old and new place; changed rows are tested against the new clock.
type timed struct {
	*algebra.Timed
	in    flow
	state rowState
	// expiry is a test by which rows leave permanently. Those below its horizon are not kept.
	expiry *algebra.Test
	// subtracted selects the rows of partitions that are gone. The aggregate above subtracts their totals.
	subtracted func(*statement) string
}

func (c *compiler) timed(n *algebra.Timed) flow {
	c.plan.Clock = true
	t := &timed{Timed: n, in: c.compile(n.In)}
	op := describe("Follow the clock for "+list(each(n.Tests, func(test algebra.Test) string { return test.Out.Label })), t.in)
	for _, test := range n.Tests {
		t.state.orders = append(t.state.orders, []algebra.SortKey{{Col: test.Value}})
	}
	if at := slices.IndexFunc(n.Tests, func(test algebra.Test) bool { return test.Horizon != nil }); at >= 0 {
		t.expiry = &n.Tests[at]
	}
	t.state = c.keep(op, "rows by time", t.state, t.in.cols, nil, t.unexpired(t.in.rows), t.in.count)
	if t.in.part != nil {
		t.subtracted = t.state.ofPartitions(t.in.part)
	}
	return flow{
		causes: causesOf(t.in, flow{causes: []int{clockCause}}), key: t.in.key, part: t.in.part, tree: op,
		rows: t.tested("later", "w", t.state.from()), delta: t.delta,
	}
}

// at evaluates an expression of the clock at a moment, which is an expression of earlier or later.
func (t *timed) at(e *algebra.Expr, moment string) string {
	return "(" + algebra.Substitution{t.Now: algebra.Text("SELECT " + moment + " FROM " + ClockName)}.One(e).String() + ")"
}

// horizon moves once a day, a minute late. Within a day, months and summer time can move an edge back, and so can
// a reader whose transaction began before the last tick.
func (t *timed) horizon(moment string) string {
	return t.at(t.expiry.Horizon, "date_trunc('day', "+moment+" - interval '1 minute')")
}

func (t *timed) unexpired(rows string) string {
	if t.expiry == nil {
		return rows
	}
	return "SELECT * FROM " + subquery(rows) + " WHERE " + t.expiry.Value.Name + " >= " + t.horizon("later")
}

func (t *timed) tested(moment, weight, from string) string {
	results := each(t.Tests, func(test algebra.Test) string { return t.at(test.Cond, moment) + " AS " + test.Out.Name })
	return "SELECT " + list(names(t.in.cols), results, weight+" AS w") + " FROM " + from
}

func (t *timed) delta(s *statement) delta {
	var parts []string
	if s.Partitions != "" && t.subtracted != nil {
		s.write("DELETE FROM " + t.state.name + " s WHERE " + t.subtracted(s))
	}
	if s.Ticks {
		tids := each(t.Tests, func(test algebra.Test) string {
			return t.state.between(test.Value, t.at(test.Edge, "earlier"), t.at(test.Edge, "later"))
		})
		f := fields{"Table": t.state.name, "From": t.state.from(), "Tids": unionAll(tids...), "Expires": t.expiry != nil}
		if t.expiry != nil {
			f["Value"], f["Edge"], f["Earlier"], f["Later"] = t.expiry.Value.Name, t.at(t.expiry.Horizon, "later"), t.horizon("earlier"), t.horizon("later")
			f["Expired"] = t.state.between(t.expiry.Value, t.horizon("earlier"), t.horizon("later"))
			s.write(render("deleteExpired", f))
		}
		crossing := s.with("crossing", render("crossingRows", f))
		parts = append(parts, t.tested("earlier", "-w", crossing), t.tested("later", "w", crossing))
	}
	if changes := t.in.delta(s).net(t.in.cols); !changes.empty() {
		parts = append(parts, t.tested("later", "w", t.state.merge(s, t.unexpired(changes.sql))))
	}
	return delta{sql: unionAll(parts...)}
}

package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// timed keeps its input ordered by each tested value. A tick re-emits the rows whose value lies between the
// edge's old and new place; changed rows are then tested against the new clock.
func (c *compiler) timed(n *algebra.Timed) flow {
	in := c.compile(n.In)
	clock := c.clockTable()
	tick := []int{ClockCause}
	f := flow{causes: causesOf(in, flow{causes: tick}), count: in.count, key: in.key}
	f.tree = operator("Follow the clock for "+list(each(n.Tests, func(t algebra.Test) string { return t.Out.Label })), in)

	s := rowState{cols: in.cols, key: "0::bigint"}
	for _, test := range n.Tests {
		if order := []algebra.SortKey{{Col: test.Value}}; !slices.ContainsFunc(s.orders, func(o []algebra.SortKey) bool { return o[0] == order[0] }) {
			s.orders = append(s.orders, order)
		}
	}
	s = c.keep(f.tree, "rows by time", s, in.rows, in.count)

	at := func(e *algebra.Expr, moment string) string {
		return "(" + algebra.Substitution{n.Now: algebra.Text("SELECT " + moment + " FROM " + clock)}.One(e).String() + ")"
	}
	tested := func(moment, weight, from string) string {
		results := each(n.Tests, func(t algebra.Test) string { return at(t.Cond, moment) + " AS " + t.Out.Name })
		return fmt.Sprintf("SELECT %s FROM %s", list(names(in.cols), results, weight+" AS w"), from)
	}
	var crossing []string
	find := func(cond string) {
		crossing = append(crossing, fmt.Sprintf("SELECT ctid FROM %s WHERE h = 0 AND %s", s.table, cond))
	}
	for _, test := range n.Tests {
		earlier, later := at(test.Edge, "earlier"), at(test.Edge, "later")
		find(fmt.Sprintf("NOT big AND %s BETWEEN LEAST(%s, %s) AND GREATEST(%[2]s, %[3]s) AND %[2]s <> %[3]s", test.Value.Name, earlier, later))
		find(fmt.Sprintf("NOT big AND num_nulls(%s, %s) = 1", earlier, later))
	}
	if len(s.unbounded()) > 0 {
		find("big")
	}
	out := c.work(n.Cols(), f.causes)
	c.step(tick, "WITH crossing AS (SELECT * FROM %s WHERE ctid = ANY (ARRAY(%s)))\nINSERT INTO %s %s", s.table, unionAll(crossing...), out,
		unionAll(tested("earlier", "-w", "crossing"), tested("later", "w", "crossing")))

	changes := c.stageChanges(s, in)
	c.step(in.causes, "INSERT INTO %s %s", out, tested("later", "w", changes))
	c.merge(s, in.causes, "SELECT * FROM "+changes)
	f.delta, f.rows = selectFrom(n.Cols(), out), tested("later", "w", s.table)
	return f
}

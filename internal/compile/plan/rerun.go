package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// rerun is the one mechanism behind keyed and full maintenance. It stores its inputs and its result. When a key
// is touched it computes that key's result again and emits the difference. Comparing with what was stored, not
// with a second run, keeps it exact even when the operator breaks ties by chance.
type rerun struct {
	cols, keys algebra.Cols
	inputs     []rerunInput // several only if there are no keys
	count      float64
	// body returns the result for the key t, without weights, given each input's weighted rows for that key.
	body func(inputs []string) string
}

type rerunInput struct {
	flow
	state rowState
	// Only the first rows in this order are read, if limit is set.
	order []algebra.SortKey
	limit string
}

func (c *compiler) rerun(r rerun, op *Operator) flow {
	c.plan.AnySpelling = c.plan.AnySpelling || len(r.keys.Loose()) > 0
	var stored []string
	var flows []flow
	for i := range r.inputs {
		in := &r.inputs[i]
		if len(in.order) > 0 {
			in.state.orders = [][]algebra.SortKey{in.order}
		}
		in.state = c.keep(op, "a copy of "+in.label(), in.state, in.cols, r.keys, in.rows, in.count)
		stored, flows = append(stored, in.state.ordered(in.state.ofKey("t"), in.order, in.limit)), append(flows, in.flow)
	}
	allKeys := "SELECT 0::bigint AS h"
	if len(r.keys) > 0 {
		allKeys = "SELECT DISTINCT " + list(names(r.keys), "h") + " FROM " + r.inputs[0].state.from()
	}
	result := c.keep(op, "result", rowState{}, r.cols, r.keys, r.forKeys(allKeys, r.result(stored)), r.count)
	return flow{
		causes: causesOf(flows...), tree: op, rows: selectFrom(r.cols, result.from()), find: result.find,
		delta: func(s *statement) delta { return r.delta(s, result, stored) },
	}
}

func (r rerun) result(inputs []string) string {
	return "SELECT " + list(names(r.cols), "1::bigint AS w") + " FROM " + subquery(r.body(inputs))
}

func (r rerun) forKeys(keys, rows string) string {
	return render("forEachKey", fields{"Cols": r.cols, "Keys": keys, "Rows": rows})
}

func (r rerun) delta(s *statement, result rowState, stored []string) delta {
	after := slices.Clone(stored)
	var touched []string
	for i, in := range r.inputs {
		changes := in.delta(s).net(in.cols)
		if changes.empty() {
			continue
		}
		merged := in.state.merge(s, changes.sql)
		f := fields{"Cols": in.cols, "Keys": r.keys, "Merged": merged}
		f["Unchanged"] = in.state.ordered(in.state.ofKey("t")+" AND "+notAmong(merged, "true"), in.order, in.limit)
		after[i], touched = render("rowsAfter", f), append(touched, render("touchedKeys", f))
	}
	if len(touched) == 0 {
		return delta{}
	}
	keys := touched[0]
	if len(r.keys) == 0 {
		keys = "SELECT * FROM " + subquery(unionAll(touched...)) + " LIMIT 1"
	}
	before := "SELECT " + list(of("s", r.cols), "-s.w") + " FROM " + result.from() + " WHERE " + result.ofKey("t")
	changes := "TABLE " + s.with("delta", net(r.cols, r.forKeys(keys, unionAll(r.result(after), before))))
	result.merge(s, changes)
	return delta{changes, true}
}

package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// rerun is the one mechanism behind keyed and full maintenance. It stores the result; when a key is touched
// it computes that key's result again, from state, and emits the difference. Comparing with what was stored,
// not with a second run, keeps it exact even when the operator breaks ties by chance.
type rerun struct {
	cols, keys algebra.Cols
	causes     []int
	allKeys    string // the relation whose rows have every key
	touched    string // the same for the keys that a batch touched
	body       string // the result for the key t, without weights
	count      float64
	free       bool
}

func (c *compiler) rerun(r rerun, op *Operator) flow {
	keysIn := func(table string) string {
		if len(r.keys) == 0 {
			return "SELECT 0::bigint AS h WHERE " + table
		}
		return fmt.Sprintf("SELECT DISTINCT %s FROM %s", list(names(r.keys), "h"), table)
	}
	fresh := fmt.Sprintf("SELECT %s FROM (%s) i", list(names(r.cols), "1::bigint AS w"), r.body)
	forKeys := func(table, query string) string {
		return fmt.Sprintf("SELECT %s FROM (%s) t, LATERAL (SELECT * FROM (%s) i OFFSET 0) x", list(of("x", r.cols), "x.w"), keysIn(table), query)
	}
	result := c.keep(op, "result", rowState{cols: r.cols, key: groupHash("", r.keys)}, forKeys(r.allKeys, fresh), r.count)
	stored := fmt.Sprintf("SELECT %s FROM %s s WHERE %s", list(of("s", r.cols), "-s.w"), result.table, ofKey(r.keys))

	out := c.stageChanges(result, flow{cols: r.cols, causes: r.causes, delta: forKeys(r.touched, unionAll(fresh, stored))})
	if r.free && len(r.causes) > 0 {
		c.plan.Steps[len(c.plan.Steps)-1].Free = true
	}
	c.merge(result, r.causes, "SELECT * FROM "+out)
	return flow{delta: selectFrom(r.cols, out), rows: selectFrom(r.cols, result.table), causes: r.causes, netted: true, count: r.count, tree: op}
}

// ofKey is the condition on a state row s that it belongs to the key t.
func ofKey(keys algebra.Cols) string { return "s.h = t.h AND " + sameGroup("s", "t", keys) }

// keepInput stores an input of a rerun, and returns a rerun over its keys.
func (c *compiler) keepInput(op *Operator, in flow, s rowState, keys algebra.Cols) (rowState, rerun) {
	c.spelled = c.spelled || len(keys.Loose()) > 0
	s.cols, s.key = in.cols, groupHash("", keys)
	s = c.keep(op, "input rows", s, in.rows, in.count)
	changes := c.stageChanges(s, in)
	c.merge(s, in.causes, "SELECT * FROM "+changes)
	r := rerun{keys: keys, causes: in.causes, allKeys: s.table, touched: changes, count: in.count}
	if len(keys) == 0 {
		r.allKeys, r.touched = "true", "EXISTS (SELECT FROM "+changes+")"
	}
	return s, r
}

func (c *compiler) keyed(n *algebra.Keyed) flow {
	in := c.compile(n.In)
	op := operator("Aggregate "+exprLabels(n.Exprs, ", "), in)
	missing := "GROUP BY"
	if n.Window {
		op.Name, missing = "Window "+exprLabels(n.Exprs, ", "), "PARTITION BY"
	}
	op.Maintenance = Keyed
	if len(n.Keys) > 0 {
		op.Name += " for each " + labels(n.Keys)
	} else if len(in.causes) > 0 {
		op.Maintenance = Full
		c.note(fmt.Sprintf("%s has no %s, so it is recomputed over its whole input on each change", exprLabels(n.Exprs, ", "), missing))
	}
	s, r := c.keepInput(op, in, rowState{}, n.Keys)
	r.cols, r.free = n.Cols(), len(n.Keys) == 0

	passed, grouping := in.cols, ""
	if !n.Window {
		passed, grouping, r.count = n.Keys, groupBy(names(n.Keys)), distinctRows(n.Keys, in.count)
	}
	values := names(passed)
	for i, e := range n.Exprs {
		values = append(values, e.String()+" AS "+n.Out[i].Name)
	}
	r.body = fmt.Sprintf("SELECT %s FROM (%s) i%s", list(values), spread(in.cols, s.ordered(ofKey(n.Keys), nil, "")), grouping)
	if len(n.Having) > 0 {
		op.Name += ", where " + exprLabels(n.Having, " AND ")
		r.body = fmt.Sprintf("SELECT * FROM (%s) i WHERE %s", r.body, algebra.And(n.Having))
	}
	f := c.rerun(r, op)
	if f.key = in.key; !n.Window {
		f.key = n.Keys
	}
	return f
}

// topN reads the first rows of each touched key from an index of its input.
func (c *compiler) topN(n *algebra.TopN) flow {
	in := c.compile(n.In)
	op := operator(fmt.Sprintf("First %d", n.Limit), in)
	if n.Limit < 0 {
		op.Name = "All"
	}
	if n.Offset > 0 {
		op.Name += fmt.Sprintf(" after %d", n.Offset)
	}
	if len(n.Order) > 0 {
		op.Name += " by " + list(each(n.Order, func(key algebra.SortKey) string { return key.Col.Label + key.Direction() }))
	}
	switch {
	case len(n.Keys) > 0:
		op.Name, op.Maintenance = op.Name+" for each "+labels(n.Keys), Keyed
	case n.Limit < 0:
		op.Maintenance = Full
		c.note("OFFSET without LIMIT is recomputed over its whole input on each change")
	}
	limit := func(count int64) string {
		switch {
		case n.Limit < 0:
			return ""
		case n.Ties:
			return fmt.Sprintf(" FETCH FIRST %d ROWS WITH TIES", count)
		}
		return fmt.Sprintf(" LIMIT %d", count)
	}
	var index rowState
	if len(n.Order) > 0 {
		index.orders = [][]algebra.SortKey{n.Order}
	}
	s, r := c.keepInput(op, in, index, n.Keys)
	r.cols = in.cols
	if n.Limit >= 0 {
		r.count = min(in.count, float64(n.Limit)*distinctRows(n.Keys, in.count))
	}
	first := s.ordered(ofKey(n.Keys), n.Order, limit(n.Limit+n.Offset))
	if n.Limit >= 0 && !n.Ties {
		first = fmt.Sprintf("SELECT %s FROM (%s) i", list(names(in.cols), fmt.Sprintf("LEAST(w, %d) AS w", n.Limit+n.Offset)), first)
	}
	r.body = fmt.Sprintf("%s%s OFFSET %d%s", spread(in.cols, first), orderBy(n.Order), n.Offset, limit(n.Limit))
	f := c.rerun(r, op)
	if f.key = in.key; n.Limit == 1 && !n.Ties {
		f.key = n.Keys
	}
	return f
}

// opaque runs a SELECT again, over copies of its inputs.
func (c *compiler) opaque(n *algebra.Opaque) flow {
	nodes := n.Ins
	if n.Params != nil {
		nodes = append(slices.Clone(nodes), n.Params)
	}
	var inputs []flow
	for _, node := range nodes {
		inputs = append(inputs, c.compile(node))
	}
	op := operator("Recompute "+n.Why, inputs...)
	op.Maintenance = Full
	c.note(n.Why + " has no incremental rule, so that part is recomputed on each change to its inputs")

	r := rerun{cols: n.Cols(), causes: causesOf(inputs...), allKeys: "true", touched: "false", free: true}
	var items []string
	params := "(SELECT) p"
	for i, in := range inputs {
		s, own := c.keepInput(op, in, rowState{}, nil)
		if len(in.causes) > 0 {
			r.touched += " OR " + own.touched
		}
		r.count = max(r.count, in.count)
		if i < len(n.Ins) {
			items = append(items, n.Heads[i]+" AS MATERIALIZED ("+spread(n.From[i], "TABLE "+s.table)+")")
		} else {
			params = "(" + spread(in.cols, "TABLE "+s.table) + ") p"
		}
	}
	columns := ""
	if len(n.Out) > 0 {
		columns = "(" + list(names(n.Out)) + ")"
	}
	r.body = fmt.Sprintf("WITH %s SELECT * FROM %s, LATERAL (%s) q%s", list(items), params, n.Select, columns)
	return c.rerun(r, op)
}

package plan

import (
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// keyed runs windows, or aggregates that have no delta rule, on all the rows of each touched key.
func (c *compiler) keyed(n *algebra.Keyed) flow {
	in := c.compile(n.In)
	calls := exprLabels(n.Exprs, ", ")
	op, missing, passed, grouped, key := describe("Aggregate "+calls, in), "GROUP BY", n.Keys, names(n.Keys), n.Keys
	if n.Window {
		op.Name, missing, passed, grouped, key = "Window "+calls, "PARTITION BY", in.cols, nil, in.key
	}
	op.Maintenance = Keyed
	if len(n.Keys) > 0 {
		op.Name += " for each " + labels(n.Keys)
	} else if len(in.causes) > 0 {
		op.Maintenance = Full
		c.note(calls + " has no " + missing + ", so it is recomputed over its whole input on each change")
	}
	if len(n.Having) > 0 {
		op.Name += ", where " + exprLabels(n.Having, " AND ")
	}
	values := names(passed)
	for i, e := range n.Exprs {
		values = append(values, e.String()+" AS "+n.Out[i].Name)
	}
	f := c.rerun(rerun{
		cols: n.Cols(), keys: n.Keys, inputs: []rerunInput{{flow: in}}, count: c.estimates.Rows(n),
		body: func(inputs []string) string {
			return render("keyed", fields{"Values": values, "Rows": spread(in.cols, inputs[0]), "GroupBy": grouped, "Having": n.Having})
		},
	}, op)
	f.key = key
	return f
}

// topN reads the first rows of each touched key from an index of its input.
func (c *compiler) topN(n *algebra.TopN) flow {
	in := c.compile(n.In)
	op := describe(fmt.Sprintf("First %d", n.Limit), in)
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
	f := c.rerun(rerun{
		cols: in.cols, keys: n.Keys, inputs: []rerunInput{{flow: in, order: n.Order, limit: limit(n.Limit + n.Offset)}}, count: c.estimates.Rows(n),
		body: func(inputs []string) string {
			rows := inputs[0]
			if n.Limit >= 0 && !n.Ties {
				rows = "SELECT " + list(names(in.cols), fmt.Sprintf("LEAST(w, %d) AS w", n.Limit+n.Offset)) + " FROM " + subquery(rows)
			}
			return spread(in.cols, rows) + orderBy(n.Order) + fmt.Sprintf(" OFFSET %d", n.Offset) + limit(n.Limit)
		},
	}, op)
	if f.key = in.key; n.Limit == 1 && !n.Ties {
		f.key = n.Keys
	}
	return f
}

// opaque runs a SELECT again, over copies of its inputs.
func (c *compiler) opaque(n *algebra.Opaque) flow {
	op := describe("Recompute " + n.Why)
	op.Maintenance = Full
	c.note(n.Why + " has no incremental rule, so that part is recomputed on each change to its inputs")
	r := rerun{cols: n.Cols(), count: c.estimates.Rows(n)}
	nodes, _ := n.Parts()
	for _, node := range nodes {
		in := c.compile(*node)
		r.inputs, op.Inputs = append(r.inputs, rerunInput{flow: in}), append(op.Inputs, in.tree)
	}
	r.body = func(inputs []string) string {
		f := fields{"Params": "SELECT", "Select": n.Select.String(), "Aliases": aliases(n.Out)}
		var items []string
		for i, head := range n.Heads {
			items = append(items, head+" AS MATERIALIZED ("+spread(n.From[i], inputs[i])+")")
		}
		if f["Items"] = items; n.Params != nil {
			f["Params"] = spread(n.Params.Cols(), inputs[len(n.Ins)])
		}
		return render("opaque", f)
	}
	return c.rerun(r, op)
}

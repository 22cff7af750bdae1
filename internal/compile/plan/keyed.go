package plan

import (
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// window runs window functions again on all the rows of each touched partition.
func (c *compiler) window(n *algebra.Window) flow {
	in := c.compile(n.In)
	f := c.forEachKey(n, in, perKey{
		name: "Window", clause: "PARTITION BY", keys: n.Partition, passed: in.cols, out: n.Results(), calls: n.Exprs(), having: n.Having,
	})
	f.key = in.key
	return f
}

// orderedAggregate runs aggregates again on all the rows of each touched group.
func (c *compiler) orderedAggregate(n *algebra.OrderedAggregate) flow {
	f := c.forEachKey(n, c.compile(n.In), perKey{
		name: "Aggregate", clause: "GROUP BY", keys: n.Keys, passed: n.Keys, grouped: n.Keys, out: n.Out, calls: n.Calls,
	})
	f.key = n.Keys
	return f
}

// perKey is a SELECT that runs on the rows of one key at a time.
type perKey struct {
	name, clause               string // for explain
	keys, passed, grouped, out algebra.Cols
	calls, having              []*algebra.Expr
}

func (c *compiler) forEachKey(n algebra.Node, in flow, k perKey) flow {
	calls := exprLabels(k.calls, ", ")
	op := describe(k.name+" "+calls, in)
	op.Maintenance = Keyed
	if len(k.keys) > 0 {
		op.Name += " for each " + labels(k.keys)
	} else if len(in.causes) > 0 {
		op.Maintenance = Full
		c.note(calls + " has no " + k.clause + ", so it is recomputed over its whole input on each change")
	}
	if len(k.having) > 0 {
		op.Name += ", where " + exprLabels(k.having, " AND ")
	}
	values := names(k.passed)
	for i, e := range k.calls {
		values = append(values, e.String()+" AS "+k.out[i].Name)
	}
	return c.rerun(rerun{
		cols: n.Cols(), keys: k.keys, inputs: []rerunInput{{flow: in}}, count: c.estimates.Rows(n),
		body: func(inputs []string) string {
			return render("keyed", fields{"Values": values, "Rows": spread(in.cols, inputs[0]), "GroupBy": names(k.grouped), "Having": k.having})
		},
	}, op)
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
		op.Name += " by " + list(each(n.Order, func(key algebra.SortKey) string { return key.Col.Label + key.SQL() }))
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

// wholeSelect runs a SELECT again, over copies of its inputs.
func (c *compiler) wholeSelect(operator algebra.Rerun, construct string) flow {
	op := describe("Recompute " + construct)
	op.Maintenance = Full
	c.note(construct + " has no incremental rule, so that part is recomputed on each change to its inputs")
	n, query := operator.Inputs(), operator.Query()
	c.plan.UserSQL = append(c.plan.UserSQL, query.String())
	r := rerun{cols: n.Cols(), count: c.estimates.Rows(operator)}
	nodes, _ := operator.Parts()
	for _, node := range nodes {
		in := c.compile(*node)
		r.inputs, op.Inputs = append(r.inputs, rerunInput{flow: in}), append(op.Inputs, in.tree)
	}
	r.body = func(inputs []string) string {
		f := fields{"Params": "SELECT", "Select": query.String(), "Aliases": aliases(n.Out)}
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

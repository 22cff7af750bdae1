package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// opaque runs a SELECT again, over copies of its inputs, and emits the difference from its stored result.
func (c *compiler) opaque(n *algebra.Opaque) flow {
	op := describe("Recompute " + n.Why)
	op.Maintenance = Full
	c.note(n.Why + " has no incremental rule, so that part is recomputed on each change to its inputs")
	c.plan.UserSQL = append(c.plan.UserSQL, n.Select.String())
	var inputs []flow
	var copies []rowState
	var stored []string
	nodes, _ := n.Parts()
	for _, node := range nodes {
		in := c.compile(*node)
		inputs, op.Inputs = append(inputs, in), append(op.Inputs, in.tree)
		copies = append(copies, c.keep(op, "a copy of "+in.label(), in.cols, nil, in.rows, in.count))
		stored = append(stored, selectFrom(in.cols, copies[len(copies)-1].from()))
	}
	cols := n.Cols()
	result := c.newTable(op, "result", &table{cols: cols, rows: runOpaque(n, stored), count: c.estimates.Rows(n)})
	return flow{causes: causesOf(inputs...), tree: op, rows: selectFrom(cols, result.from()), find: result.find, delta: func(s *statement) delta {
		after := slices.Clone(stored)
		var touched []string
		for i, in := range inputs {
			if changes := in.delta(s).net(in.cols); !changes.empty() {
				merged := copies[i].merge(s, changes.sql)
				after[i] = unionAll(stored[i]+" WHERE "+notAmong(merged, "true"), "SELECT "+list(names(in.cols), "after")+" FROM "+merged+" WHERE after > 0")
				touched = append(touched, "SELECT FROM "+merged)
			}
		}
		if len(touched) == 0 {
			return delta{}
		}
		both := unionAll("SELECT *, NULL::tid AS tid FROM "+subquery(runOpaque(n, after)), "SELECT "+list(names(cols), "-w", "ctid")+" FROM "+result.from())
		return result.replace(s, "SELECT * FROM ("+both+" OFFSET 0) i WHERE EXISTS ("+unionAll(touched...)+")")
	}}
}

// runOpaque returns the SELECT's rows, given each input's.
func runOpaque(n *algebra.Opaque, inputs []string) string {
	f := fields{"Params": "SELECT", "Select": n.Select.String(), "Aliases": aliases(n.Out), "Cols": n.Cols(), "Recursive": n.Recursive}
	var items []string
	for i, head := range n.Heads {
		items = append(items, head+" AS MATERIALIZED ("+spread(n.From[i], inputs[i])+")")
	}
	if f["Items"] = items; n.Params != nil {
		f["Params"] = spread(n.Params.Cols(), inputs[len(n.Ins)])
	}
	return render("opaque", f)
}

package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// These operators are linear, Δf(R) = f(ΔR), and so keep no state.

// fence keeps PostgreSQL from moving an expression that can fail to where more rows pass.
func fence(query string, exprs ...*algebra.Expr) string {
	if algebra.CanFail(exprs...) {
		return query + " OFFSET 0"
	}
	return query
}

func (c *compiler) filter(n *algebra.Filter) flow {
	f := c.compile(n.In)
	delta, netted := f.deltaFor(n.Conds...)
	rows := f.rows
	if _, direct := n.In.(*algebra.Scan); !direct {
		rows = fence("SELECT * FROM ("+rows+") i", n.Conds...)
	}
	where := func(query string) string {
		return fmt.Sprintf("SELECT * FROM (%s) i WHERE %s", query, algebra.And(n.Conds))
	}
	f.delta, f.netted, f.rows, f.count = where(delta), netted, where(rows), f.count/2
	f.tree = operator("Filter "+exprLabels(n.Conds, " AND "), f)
	return f
}

func (c *compiler) project(n *algebra.Project) flow {
	f := c.compile(n.In)
	values := make([]string, len(n.Out))
	var computed algebra.Cols
	for i, e := range n.Exprs {
		values[i] = e.String() + " AS " + n.Out[i].Name
		if e.Col == nil {
			values[i] = "(" + e.String() + ") AS " + n.Out[i].Name
			computed = append(computed, n.Out[i])
		}
	}
	from := func(query string) string { return fmt.Sprintf("SELECT %s FROM (%s) i", list(values, "w"), query) }
	delta, netted := f.deltaFor(n.Exprs...)
	passed := func(col *algebra.Col) int {
		return slices.IndexFunc(n.Exprs, func(e *algebra.Expr) bool { return e.Col == col })
	}
	dropped := func(col *algebra.Col) bool { return passed(col) < 0 }
	f.delta, f.rows, f.netted = from(delta), from(f.rows), netted && !slices.ContainsFunc(f.cols, dropped)

	key := f.key
	f.key = nil
	if !slices.ContainsFunc(key, dropped) {
		for _, col := range key {
			f.key = append(f.key, n.Out[passed(col)])
		}
	}
	if computed = computed.Where(func(col *algebra.Col) bool { return col.Label != "true" }); len(computed) > 0 {
		f.tree = operator("Compute "+labels(computed), f)
	}
	return f
}

func (c *compiler) repeat(n *algebra.Repeat) flow {
	f := c.compile(n.In)
	times := func(query string) string {
		return fmt.Sprintf("SELECT %s FROM (%s) i", list(names(f.cols), "w * ("+n.Times.String()+") AS w"), query)
	}
	f.delta, f.rows, f.unit, f.key = times(f.delta), times(f.rows), false, nil
	f.tree = operator("Repeat "+n.Times.Label()+" times", f)
	return f
}

func renaming(from, to algebra.Cols, query string) string {
	if query == "" {
		return ""
	}
	values := make([]string, len(from))
	for i, col := range from {
		values[i] = col.Name + " AS " + to[i].Name
	}
	return fmt.Sprintf("SELECT %s FROM (%s) i", list(values, "w"), query)
}

func (c *compiler) union(n *algebra.Union) flow {
	f := flow{unit: true}
	var inputs []flow
	var deltas, rows []string
	for i, node := range n.Ins {
		in := c.compile(node)
		inputs, deltas, rows = append(inputs, in), append(deltas, renaming(n.From[i], n.Out, in.delta)), append(rows, renaming(n.From[i], n.Out, in.rows))
		f.unit, f.count = f.unit && in.unit, f.count+in.count
	}
	f.delta, f.rows, f.causes, f.tree = unionAll(deltas...), unionAll(rows...), causesOf(inputs...), operator("Union all", inputs...)
	return f
}

// ref computes a shared subtree once, for a batch and for a rebuild.
func (c *compiler) ref(n *algebra.Ref) flow {
	f, seen := c.shared[n.Shared]
	if !seen {
		f = c.compile(n.Shared.Root)
		changes, rows := c.work(f.cols, f.causes), "pg_temp."+c.name("shared")
		c.step(f.causes, "INSERT INTO %s %s", changes, selectFrom(f.cols, "("+f.nettedDelta()+") i"))
		c.fill("CREATE TEMP TABLE %s ON COMMIT DROP AS SELECT %s FROM (%s) i", rows, list(typed(f.cols), "w"), f.rows)
		c.fill("ANALYZE %s", rows)
		f.delta, f.rows, f.netted = selectFrom(f.cols, changes), selectFrom(f.cols, rows), true
		f.tree = operator(fmt.Sprintf("Shared #%d", len(c.shared)+1), f)
		c.shared[n.Shared] = f
	} else {
		f.tree = operator(f.tree.Name + ", as above")
	}
	f.delta, f.rows = renaming(n.From, n.Out, f.delta), renaming(n.From, n.Out, f.rows)
	f.netted, f.key = n.From.Covers(f.cols), nil
	return f
}

// lateral evaluates a right side that reads no table for each left row.
func (c *compiler) lateral(n *algebra.Join) flow {
	f, right := c.compile(n.L), c.compile(n.R)
	cond := algebra.And(n.Conds)
	apply := func(left string) string {
		if n.Kind == algebra.Mark {
			return fmt.Sprintf("SELECT %s FROM (SELECT l.*, EXISTS (SELECT FROM (%s) r WHERE %s) AS %s FROM (%s) l) i",
				list(names(n.Cols()), "w"), right.rows, cond, n.Mark.Name, left)
		}
		return fmt.Sprintf("SELECT %s FROM (%s OFFSET 0) l %s LATERAL (%s) r ON %s",
			list(names(n.Cols()), "l.w"), "SELECT * FROM ("+left+") i", joinWords[n.Kind], right.rows, cond)
	}
	f.delta, f.rows, f.netted, f.key, f.count = apply(f.nettedDelta()), apply(f.rows), false, nil, f.count*right.count
	f.tree = operator("For each row", f, right)
	return f
}

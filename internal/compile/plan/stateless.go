package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// These operators are linear, Δf(R) = f(ΔR), and so keep no state.

// fenced keeps PostgreSQL from moving an expression that can fail to where more rows pass.
func fenced(query string, exprs ...*algebra.Expr) string {
	if algebra.CanFail(exprs...) {
		return "SELECT * FROM " + subquery(query) + " OFFSET 0"
	}
	return query
}

func (c *compiler) filter(n *algebra.Filter) flow {
	in := c.compile(n.In)
	where := func(rows string) string { return "SELECT * FROM " + subquery(rows) + " WHERE " + allOf(n.Conds) }
	guarded := func(rows string) string { return where(fenced(rows, n.Conds...)) }
	f := in
	f.rows, f.sort = guarded(in.rows), nil
	if scan, ok := n.In.(*algebra.Scan); ok {
		passing := filteredScan{Scan: scan, rows: in.rows, conds: n.Conds, share: c.estimates.Rows(n) / in.count}
		f.rows, f.sort = where(in.rows), func(wanted sorting) *sorted { return c.sortSource(passing, wanted) }
		// A held key's rows have to be gone before a condition that may fail on them.
		if risky, safe := algebra.Partition(n.Conds, func(e *algebra.Expr) bool { return algebra.CanFail(e) }); scan.Key != nil && len(risky) > 0 {
			f.rows = "SELECT * FROM " + subquery("SELECT * FROM "+subquery(in.rows)+" WHERE "+algebra.And(safe).String()+" OFFSET 0") + " WHERE " + allOf(risky)
		}
	}
	f.tree = describe("Filter "+exprLabels(n.Conds, " AND "), in)
	f.delta = func(s *statement) delta { return in.delta(s).safeFor(in.cols, n.Conds...).through(where, true) }
	f.find = func(keys []key) *probe {
		// Below the filter, a key would be computed for rows that it removes.
		safe := keysWhere(keys, func(k key) bool { return k.column() != nil || !algebra.CanFail(k.own) })
		if len(safe) == 0 && len(keys) > 0 {
			return nil
		}
		return in.find(safe).through(guarded, c.estimates.Rows(n)/in.count)
	}
	return f
}

func (c *compiler) project(n *algebra.Project) flow {
	in := c.compile(n.In)
	values := make([]string, len(n.Out))
	for i, e := range n.Exprs {
		values[i] = "(" + e.String() + ") AS " + n.Out[i].Name
	}
	compute := func(rows string) string { return "SELECT " + list(values, "w") + " FROM " + subquery(rows) }
	passed := func(col *algebra.Col) *algebra.Col {
		if at := slices.IndexFunc(n.Exprs, func(e *algebra.Expr) bool { return e.Col == col }); col != nil && at >= 0 {
			return n.Out[at]
		}
		return nil
	}
	dropped := func(col *algebra.Col) bool { return passed(col) == nil }
	f := flow{causes: in.causes, part: passed(in.part), tree: in.tree, rows: compute(in.rows), unit: in.unit}
	if !slices.ContainsFunc(in.key, dropped) {
		for _, col := range in.key {
			f.key = append(f.key, passed(col))
		}
	}
	f.delta = func(s *statement) delta {
		return in.delta(s).safeFor(in.cols, n.Exprs...).through(compute, !slices.ContainsFunc(in.cols, dropped))
	}
	f.find = func(keys []key) *probe { return in.find(substitute(keys, n.Definitions())).through(compute, 1) }
	f.sort = sortedThrough(in, func(col *algebra.Col) *algebra.Col { return n.Exprs[slices.Index(n.Out, col)].Col }, compute)
	return f
}

func (c *compiler) repeat(n *algebra.Repeat) flow {
	in := c.compile(n.In)
	times := func(rows string) string {
		return "SELECT " + list(names(in.cols), "w * ("+n.Times.String()+") AS w") + " FROM " + subquery(rows)
	}
	return flow{
		causes: in.causes, tree: describe("Repeat "+n.Times.Label()+" times", in), rows: times(in.rows),
		delta: func(s *statement) delta { return in.delta(s).through(times, true) },
	}
}

func (c *compiler) union(n *algebra.Union) flow {
	f := flow{unit: true}
	var inputs []flow
	var rows []string
	for i, node := range n.Ins {
		in := c.compile(node)
		inputs, rows, f.unit = append(inputs, in), append(rows, renaming(n.From[i], n.Out)(in.rows)), f.unit && in.unit
		if at := slices.Index(n.From[i], in.part); at >= 0 {
			f.part = n.Out[at]
		}
	}
	f.causes, f.tree, f.rows = causesOf(inputs...), describe("Union all", inputs...), unionAll(rows...)
	f.delta = func(s *statement) delta {
		var deltas []string
		for i, in := range inputs {
			deltas = append(deltas, in.delta(s).through(renaming(n.From[i], n.Out), false).sql)
		}
		return delta{sql: unionAll(deltas...)}
	}
	f.find = func(keys []key) *probe {
		all := &probe{after: true}
		var probes []*probe
		for i, in := range inputs {
			p := in.find(substitute(keys, algebra.Renaming(n.Out, n.From[i]))).through(renaming(n.From[i], n.Out), 1)
			if p == nil || !p.after {
				return nil
			}
			probes, all.rows, all.scanned, all.missing = append(probes, p), all.rows+p.rows, all.scanned+p.scanned, withNew(all.missing, p.missing...)
		}
		all.use = func(l *lookup) string { return unionAll(each(probes, func(p *probe) string { return p.use(l) })...) }
		return all
	}
	return f
}

// ref computes a shared subtree once, for a batch and for a rebuild.
func (c *compiler) ref(n *algebra.Ref) flow {
	in, seen := c.shared[n.Shared]
	var tree *Operator
	if seen {
		tree = describe(in.tree.Name + ", as above")
	} else {
		in = remembered(c.compile(n.Shared.Root))
		fill := Fill{Table: fmt.Sprintf("pg_temp.summaryctl_shared_%d", len(c.shared)+1), Temporary: true}
		fill.Create = "CREATE TEMP TABLE " + fill.Table + " (" + list(names(in.cols), "w") + ") AS"
		fill.Query = "SELECT " + list(typed(in.cols), "w") + " FROM " + subquery(in.rows)
		c.fills, in.rows = append(c.fills, func() Fill { return fill }), selectFrom(in.cols, fill.Table)
		in.tree = describe(fmt.Sprintf("Shared #%d", len(c.shared)+1), in)
		c.shared[n.Shared], tree = in, in.tree
	}
	rename := renaming(n.From, n.Out)
	f := flow{causes: in.causes, tree: tree, rows: rename(in.rows), unit: in.unit}
	if at := slices.Index(n.From, in.part); at >= 0 {
		f.part = n.Out[at]
	}
	for _, col := range in.key.And(n.From) {
		if n.From.Covers(in.key) {
			f.key = append(f.key, n.Out[slices.Index(n.From, col)])
		}
	}
	f.delta = func(s *statement) delta { return in.delta(s).through(rename, n.From.Covers(in.cols)) }
	f.sort = sortedThrough(in, func(col *algebra.Col) *algebra.Col { return n.From[slices.Index(n.Out, col)] }, rename)
	f.find = func(keys []key) *probe {
		return in.find(substitute(keys, algebra.Renaming(n.Out, n.From))).through(rename, 1)
	}
	return f
}

// remembered returns a flow whose delta may be asked for several times in a statement.
func remembered(f flow) flow {
	original := f
	f.delta = func(s *statement) delta {
		if name := s.once(&original, func() string { return s.netted(original) }); name != "" {
			return delta{"TABLE " + name, true}
		}
		return delta{}
	}
	return f
}

// lateral evaluates a right side that reads no table for each left row.
func (c *compiler) lateral(n *algebra.Join) flow {
	left, right := c.compile(n.L), c.compile(n.R)
	apply := func(rows string) string {
		f := fields{"Out": n.Cols(), "Left": rows, "Right": right.rows, "Conds": n.Conds, "Join": joinWords[n.Kind], "Mark": n.Mark}
		if n.Kind == algebra.Mark {
			return render("lateralMark", f)
		}
		return render("lateralJoin", f)
	}
	return flow{
		causes: left.causes, part: left.part, tree: describe("For each row", left, right), rows: apply(left.rows), unit: left.unit,
		delta: func(s *statement) delta { return left.delta(s).net(left.cols).through(apply, false) },
		find: func(keys []key) *probe {
			if own := keysOn(keys, left.cols); len(own) > 0 {
				return left.find(own).through(apply, right.count)
			}
			return nil
		},
	}
}

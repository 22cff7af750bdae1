package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// joinClockToRows makes generate_series(current_date - 30, ...) and the like a lateral join to the clock.
func (o *optimizer) joinClockToRows(root algebra.Node) algebra.Node {
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		rows, ok := n.(*algebra.Rows)
		if !ok || !o.readsClock(rows.Select) {
			return n
		}
		return algebra.Keep(&algebra.Join{L: o.clockValues(rows), R: rows, Lateral: true}, rows.Out)
	})
}

func (o *optimizer) readsClock(exprs ...*algebra.Expr) bool { return algebra.Uses(exprs...).Has(o.Now) }

func (o *optimizer) onlyClock(e *algebra.Expr) bool {
	return slices.Equal(algebra.Uses(e), algebra.Cols{o.Now})
}

// placeClock gives every remaining use of the clock an operator. A comparison of a row's value with the
// clock becomes a test, which costs only the rows that cross the edge. Any other use joins the clock to all
// rows.
func (o *optimizer) placeClock(root algebra.Node) algebra.Node {
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		if !o.readsClock(algebra.OwnExprs(n)...) {
			return n
		}
		inputs, _ := n.Parts()
		tested := inputs
		switch n := n.(type) {
		case *algebra.Opaque:
			values := o.clockValues(n)
			if n.Params != nil {
				values = &algebra.Join{L: n.Params, R: values}
			}
			n.Params = values
			return n
		case *algebra.Filter:
			var plain []*algebra.Expr
			n.Conds, plain = algebra.Partition(n.Conds, func(e *algebra.Expr) bool { return o.readsClock(e) })
			n.In = algebra.Where(n.In, plain)
		case *algebra.Join:
			n.Guard = nil
			if n.Lateral {
				tested = inputs[:1]
			}
		default:
			// The other operators need only the tests.
		}
		for _, in := range tested {
			o.extractTests(n, in)
		}
		if o.readsClock(algebra.OwnExprs(n)...) {
			*inputs[0] = &algebra.Join{L: *inputs[0], R: o.clockValues(n)}
		}
		return n
	})
}

// clockValues replaces the parts of n's expressions that depend on the clock alone, and returns the one row
// that computes them. A tick that leaves current_date as it was then changes nothing.
func (o *optimizer) clockValues(n algebra.Node) algebra.Node {
	clock := &algebra.Clock{Out: o.Copies(algebra.Cols{o.Now})[0]}
	values := &algebra.Project{In: clock}
	_, places := n.Parts()
	for _, place := range places {
		whole := *place
		*place = whole.Rewrite(func(e *algebra.Expr) *algebra.Expr {
			if !o.onlyClock(e) || e.Op == algebra.OpRelation || e == whole && !algebra.IsValue(n, whole) {
				return nil
			}
			value := algebra.Substitution{o.Now: clock.Out.Expr()}.One(e)
			if at := algebra.IndexOf(values.Exprs, value); at >= 0 {
				return values.Out[at].Expr()
			}
			col := o.ColsFor(e)[0]
			if col.Type.Pseudo {
				return nil
			}
			values.Out = append(values.Out, col)
			values.Exprs = append(values.Exprs, value)
			return col.Expr()
		})
	}
	return values
}

// extractTests replaces n's comparisons between the clock and the columns of one input.
func (o *optimizer) extractTests(n algebra.Node, in *algebra.Node) {
	x := &testExtractor{optimizer: o, cols: (*in).Cols(), timed: &algebra.Timed{Now: o.Now}}
	_, filters := n.(*algebra.Filter)
	_, places := n.Parts()
	for _, place := range places {
		cond := *place
		*place = x.extract(cond, nil)
		if at := slices.IndexFunc(x.timed.Tests, func(t algebra.Test) bool { return t.Out == (*place).Col }); filters && at >= 0 {
			x.timed.Tests[at].Horizon = o.horizon(cond, x.timed.Tests[at].Edge)
		}
	}
	if len(x.timed.Tests) > 0 {
		x.timed.In = algebra.Extend(*in, x.valueCols, x.values)
		*in = x.timed
	}
}

type testExtractor struct {
	*optimizer
	cols      algebra.Cols
	timed     *algebra.Timed
	valueCols algebra.Cols
	values    []*algebra.Expr
}

// extract replaces the comparisons in e, which is evaluated only for the rows that meet the guards.
func (x *testExtractor) extract(e *algebra.Expr, guards []*algebra.Expr) *algebra.Expr {
	if !x.readsClock(e) || e.Col != nil {
		return e
	}
	if out := x.test(e, guards); out != nil {
		return out.Expr()
	}
	changed := *e
	changed.Args = slices.Clone(e.Args)
	for i, arg := range e.Args {
		if x.readsClock(arg) {
			changed.Args[i] = x.extract(arg, slices.Concat(guards, e.Reached(i)))
		}
	}
	return &changed
}

// test returns the column that holds the result of a comparison, or nil if e cannot be kept as one.
func (x *testExtractor) test(e *algebra.Expr, guards []*algebra.Expr) *algebra.Col {
	value, edge := x.comparison(e, x.cols)
	if value == nil {
		return nil
	}
	stored := value
	if algebra.CanFail(value) {
		// The value is computed once for each row, so a guard that changes with the clock or another input cannot serve.
		usable, others := algebra.Partition(guards, func(guard *algebra.Expr) bool { return x.cols.Covers(algebra.Uses(guard)) })
		if len(others) > 0 && algebra.CanReject(append(usable, value)...) {
			return nil
		}
		stored = algebra.Guarded(usable, value)
	}
	at := algebra.IndexOf(x.values, stored)
	if at < 0 {
		col := x.ColsFor(stored)[0]
		if !col.Type.Equality || col.Type.Pseudo {
			return nil
		}
		at, x.values, x.valueCols = len(x.values), append(x.values, stored), append(x.valueCols, col)
	}
	cond := e.Rewrite(func(part *algebra.Expr) *algebra.Expr {
		if part == value {
			return x.valueCols[at].Expr()
		}
		return nil
	})
	// An ordered DISTINCT aggregate needs its two copies of an expression to stay alike.
	if same := slices.IndexFunc(x.timed.Tests, func(t algebra.Test) bool { return t.Cond.Equal(cond) }); same >= 0 {
		return x.timed.Tests[same].Out
	}
	out := x.NewCol(e.Label(), algebra.Bool)
	x.timed.Tests = append(x.timed.Tests, algebra.Test{Out: out, Value: x.valueCols[at], Cond: cond, Edge: edge, EdgeType: x.Types(edge)[0]})
	return out
}

// horizon returns the least value with which a row can still meet cond, now or later, or nil if there is none.
func (o *optimizer) horizon(cond, edge *algebra.Expr) *algebra.Expr {
	// The side that grows with the clock is the edge, or `clock - value`.
	moving, bounded := cond.Args[1], []string{">", ">=", "="}
	if o.readsClock(cond.Args[0]) {
		moving, bounded = cond.Args[0], []string{"<", "<=", "="}
	}
	if moving != edge {
		moving = moving.Args[0]
	}
	switch {
	case !slices.Contains(bounded, cond.Op):
		return nil
	case moving.Col == o.Now || moving.Trend == algebra.Rising:
		return edge
	case moving.Trend == algebra.MostlyRising:
		return algebra.Substitution{o.Now: algebra.SQL("%s - interval '96 hours'", o.Now.Expr())}.One(edge)
	}
	return nil
}

// comparison recognises `value < edge`, and `clock - value < constant`, whose edge is clock - constant.
func (o *optimizer) comparison(e *algebra.Expr, cols algebra.Cols) (value, edge *algebra.Expr) {
	if !slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, e.Op) {
		return nil, nil
	}
	ofRow := func(part *algebra.Expr) bool { return mentions(cols, part) && cols.Covers(algebra.Uses(part)) }
	for i := range 2 {
		one, other := e.Args[i], e.Args[1-i]
		if ofRow(one) && o.onlyClock(other) {
			return one, other
		}
		if one.Op != "-" || len(algebra.Uses(other)) > 0 || !o.onlyClock(one.Args[0]) || !ofRow(one.Args[1]) {
			continue
		}
		types := o.Types(one.Args[0], one.Args[1], other)
		switch {
		case types[0].Name == "date" && types[1].Name == "date" && types[2].Name == "integer":
			return one.Args[1], algebra.SQL("%s - %s", one.Args[0], other)
		case types[0].Timestamp() && types[1].Name == types[0].Name && types[2].Name == "interval":
			// Intervals compare with days of 24 hours and months of 30 days, whatever the calendar says.
			return one.Args[1], algebra.SQL("%s - (extract(year FROM %s) * 360 + extract(month FROM %s) * 30 + extract(day FROM %s))::float8"+
				" * interval '24 hours' - (%s - date_trunc('day', %s))", one.Args[0], other, other, other, other, other)
		}
	}
	return nil, nil
}

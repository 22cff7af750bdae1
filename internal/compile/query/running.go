package query

import (
	"slices"
	"strconv"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// windowCalls gathers the calls of one Window. It writes each function that reads up to an end of the partition in
// terms of those that can go on from an earlier result: ranks, counts, sums and extremes.
type windowCalls struct {
	*binder
	node    *algebra.Window
	results algebra.Cols // computed after the window, as values
	values  []*algebra.Expr
}

func (w *windowCalls) add(syntax *windowSyntax) {
	call := syntax.call
	value := w.byPosition(call)
	if frame := call.Frame.Spelled(len(w.node.Order) > 0); syntax.aggregate != nil && frame.Start.Unbounded() != frame.End.Unbounded() {
		value = w.running(syntax.aggregate, call)
	}
	if value == nil {
		w.node.Calls = append(w.node.Calls, call)
		return
	}
	if value.Col == nil {
		value = algebra.Cast(value, call.Out.Type)
	}
	w.results, w.values = append(w.results, call.Out), append(w.values, value)
}

// call adds a built-in function, unless the window has it.
func (w *windowCalls) call(name string, frame algebra.Frame, t algebra.Type, args ...*algebra.Expr) *algebra.Expr {
	function := algebra.List("pg_catalog."+name+"(", args, ", ", ")")
	at := slices.IndexFunc(w.node.Calls, func(call algebra.WindowCall) bool { return call.Frame == frame && call.Func.Equal(function) })
	if at < 0 {
		call := algebra.WindowCall{Name: name, Func: function, Frame: frame, Aggregate: len(args) > 0, Resumes: len(args) > 0}
		call.Out = w.NewCol(function.Label(), t)
		at, w.node.Calls = len(w.node.Calls), append(w.node.Calls, call)
	}
	return w.node.Calls[at].Out.Expr()
}

// byPosition returns a function of the row's position and the partition's size, or nil for any other.
func (w *windowCalls) byPosition(call algebra.WindowCall) *algebra.Expr {
	if len(w.node.Order) == 0 {
		return nil
	}
	ranked := func(name string) *algebra.Expr { return w.call(name, algebra.Frame{}, algebra.Bigint) }
	counted := func(frame algebra.Frame) *algebra.Expr { return w.call("count", frame, algebra.Bigint, algebra.True()) }
	size := func() *algebra.Expr { return algebra.SQL("%s - 1 + %s", ranked("rank"), counted(algebra.FromPeers)) }
	switch {
	case call.Name == "percent_rank":
		return algebra.SQL("(%s - 1)::float8 / GREATEST(%s - 1, 1)::float8", ranked("rank"), size())
	case call.Name == "cume_dist":
		return algebra.SQL("%s::float8 / %s::float8", counted(algebra.UpToPeers), size())
	case call.Name == "ntile" && call.Steps != nil && *call.Steps > 0:
		// The first buckets have one row more than the others.
		buckets, before := strconv.FormatInt(*call.Steps, 10), algebra.SQL("%s - 1", ranked("row_number"))
		rows, larger := algebra.SQL("%s / "+buckets, size()), algebra.SQL("mod(%s, "+buckets+")", size())
		return algebra.SQL("1 + CASE WHEN %s < %s * (%s + 1) THEN %s / (%s + 1) ELSE (%s - %s) / %s END", before, larger, rows, before, rows, before, larger, rows)
	}
	return nil
}

// running returns an aggregate of a frame with one open end, or nil if there is no rule for it.
func (w *windowCalls) running(aggregate *algebra.Expr, call algebra.WindowCall) *algebra.Expr {
	arg := filteredArgument(aggregate, aggregate.Args[0])
	over := func(name string, arg *algebra.Expr) *algebra.Expr {
		function := algebra.SQL("pg_catalog."+name+"(%s)", arg)
		if name != "count" {
			function.Scale = arg.FixedScale()
		}
		return w.call(name, call.Frame, w.Types(function)[0], arg)
	}
	value := w.ColsFor(arg)[0]
	isFloat := value.Type.Name == "real" || value.Type.Name == "double precision"
	switch call.Name {
	case "count", "sum", "min", "max":
		return over(call.Name, arg)
	case "avg":
		if isFloat {
			return algebra.SQL("%s / %s", over("sum", algebra.SQL("%s::float8", arg)), over("count", arg))
		}
		return algebra.SQL("%s / %s", algebra.Cast(over("sum", arg), call.Out.Type), over("count", arg))
	}
	acc := &accumulators{b: w.binder, node: &algebra.Aggregate{}}
	final := aggregate.Detail.(aggregateCall).rule(acc, value)
	if final == nil || isFloat {
		return nil // exact totals would not round as PostgreSQL does
	}
	totals := algebra.Substitution{}
	for _, total := range acc.node.Calls {
		arg := algebra.Substitution{value: arg}.One(acc.exprs[slices.Index(acc.cols, total.Arg)])
		if total.Func == algebra.Count {
			totals[total.Out] = over("count", arg)
		} else {
			totals[total.Out] = algebra.SQL("COALESCE(%s, 0)::numeric", over("sum", arg))
		}
	}
	return totals.One(final)
}

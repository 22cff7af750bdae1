package query

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// window spells out a window that refers to the WINDOW clause.
func (s *scope) window(def *pg.WindowDef) *pg.WindowDef {
	named := func(name string) *pg.WindowDef {
		return s.windows[slices.IndexFunc(s.windows, func(n *pg.Node) bool { return n.GetWindowDef().Name == name })].GetWindowDef()
	}
	if def.Name != "" {
		def = named(def.Name)
	}
	whole := &pg.WindowDef{
		PartitionClause: def.PartitionClause, OrderClause: def.OrderClause,
		FrameOptions: def.FrameOptions, StartOffset: def.StartOffset, EndOffset: def.EndOffset,
	}
	if def.Refname != "" {
		base := s.window(named(def.Refname))
		whole.PartitionClause = base.PartitionClause
		if len(whole.OrderClause) == 0 {
			whole.OrderClause = base.OrderClause
		}
	}
	return whole
}

// windowCall returns an expression whose arguments are the call and then its partition keys. The call runs
// on one partition at a time, so it has no PARTITION BY of its own.
func (b *binder) windowCall(n *pg.Node, s *scope) *algebra.Expr {
	call := n.GetFuncCall()
	for _, offset := range []*pg.Node{call.Over.StartOffset, call.Over.EndOffset} {
		if offset != nil && !isFixed(b.expr(offset, s)) {
			giveUp("a window frame whose offset is not a constant")
		}
	}
	keys := mapExprs(b.exprs(call.Over.PartitionClause, s), asStored)
	if len(s.from.order) > 0 && !s.grouped && seesTies(call) && takesMoreKeys(call) {
		if call.Over.FrameOptions&frameRows == 0 {
			call.Over.FrameOptions, call.Over.StartOffset, call.Over.EndOffset = wholePartition, nil, nil
		}
		call.Over.OrderClause, s = inheritOrder(call.Over.OrderClause, s)
	}
	syntax := windowSyntax{syntax: call, call: algebra.WindowCall{Name: Builtin(call.Funcname), Frame: b.frame(call.Over, s)}}
	over := call.Over
	call.Over = nil
	if syntax.aggregate = b.accumulatedCall(call, s); syntax.aggregate != nil {
		syntax.call.Func = callText(syntax.aggregate)
	} else {
		syntax.call.Func = b.shallow(n, s)
	}
	syntax.call.Aggregate, syntax.call.Steps = b.isAggregate(call), steps(call)
	call.Over = over
	for _, item := range over.OrderClause {
		cols, replaced := b.sortsInPlaceOf(item.GetSortBy().Node, s)
		values := cols.Exprs()
		if !replaced {
			values = []*algebra.Expr{asStored(b.expr(item.GetSortBy().Node, s))}
		}
		for _, value := range values {
			syntax.order = append(syntax.order, orderKey(item.GetSortBy(), value))
		}
	}
	e := algebra.List("", append([]*algebra.Expr{syntax.call.Over(syntax.order)}, keys...), " PARTITION BY ", "")
	e.Op, e.Detail = opWindow, syntax
	return e
}

// steps returns the count that a window function such as lag, nth_value or ntile takes, if that is a constant.
func steps(call *pg.FuncCall) *int64 {
	at := 1
	if Builtin(call.Funcname) == "ntile" {
		at = 0
	}
	if len(call.Args) <= at {
		return new(int64(1))
	}
	if count, err := strconv.ParseInt(literalText(call.Args[at]), 10, 32); err == nil {
		return &count
	}
	return nil
}

// windowSyntax is the Detail of a window function's expression.
type windowSyntax struct {
	syntax    *pg.FuncCall
	call      algebra.WindowCall
	order     []algebra.OrderKey
	aggregate *algebra.Expr // the call as GROUP BY would have it, if it is among accumulatorRules
}

// windowParts returns those of a window function's expression, with the arguments that it has now.
func windowParts(window *algebra.Expr) windowSyntax {
	w, args := window.Detail.(windowSyntax), window.Args[0].Args
	function := *w.call.Func
	function.Args, args = slices.Clip(args[:len(function.Args)]), args[len(function.Args):]
	w.call.Func, w.order = &function, slices.Clone(w.order)
	for i, value := range args {
		w.order[i].Value = value
	}
	if w.aggregate != nil {
		aggregate := *w.aggregate
		aggregate.Args = slices.Concat(function.Args, aggregate.Args[len(function.Args):])
		w.aggregate = &aggregate
	}
	return w
}

func (b *binder) frame(over *pg.WindowDef, s *scope) algebra.Frame {
	options := over.FrameOptions
	if options&frameGiven == 0 {
		return algebra.Frame{}
	}
	bound := func(preceding, current int32, offset *pg.Node) (bound algebra.FrameBound) {
		if options&preceding != 0 {
			bound.Side = -1
		} else if options&current == 0 {
			bound.Side = 1
		}
		if offset != nil {
			bound.Offset = b.expr(offset, s).String()
		}
		return bound
	}
	return algebra.Frame{
		Unit:    map[int32]string{frameRange: "RANGE", frameRows: "ROWS", frameGroups: "GROUPS"}[options&(frameRows|frameRangeOrGroups)],
		Start:   bound(frameFromStart|frameStartPreceding, frameFromCurrent, over.StartOffset),
		End:     bound(frameEndPreceding, frameToCurrent, over.EndOffset),
		Exclude: map[int32]string{frameExcludesRow: "CURRENT ROW", frameExcludesGroup: "GROUP", frameExcludesTies: "TIES"}[options&(frameExcludesRow|frameExcludesPeer)],
	}
}

func isFixed(e *algebra.Expr) bool {
	return !e.Any(func(part *algebra.Expr) bool { return part.Col != nil || part.Op == opSubquery })
}

// The bits of WindowDef.FrameOptions, from PostgreSQL's parsenodes.h.
const (
	frameGiven          = 0x1
	frameRange          = 0x2
	frameRows           = 0x4
	frameGroups         = 0x8
	frameBetween        = 0x10
	frameFromStart      = 0x20
	frameToEnd          = 0x100
	frameFromCurrent    = 0x200
	frameToCurrent      = 0x400
	frameStartPreceding = 0x800
	frameEndPreceding   = 0x1000
	frameExcludesRow    = 0x8000
	frameExcludesGroup  = 0x10000
	frameExcludesTies   = 0x20000

	frameRangeOrGroups = frameRange | frameGroups
	frameExcludesPeer  = frameExcludesGroup | frameExcludesTies
	wholePartition     = frameGiven | frameRows | frameBetween | frameFromStart | frameToEnd
)

// seesTies reports whether a window function's result depends on the order of the rows that tie in its window.
func seesTies(call *pg.FuncCall) bool {
	name, frame := Builtin(call.Funcname), call.Over.FrameOptions
	_, accumulates := accumulatorRules[name]
	if accumulates || slices.Contains(ignoreOrder, name) {
		return frame&frameRows != 0 && frame != wholePartition
	}
	return !slices.Contains([]string{"rank", "dense_rank", "percent_rank", "cume_dist"}, name)
}

// takesMoreKeys reports whether more sort keys would leave the function the same rows, given a ROWS frame or none.
func takesMoreKeys(call *pg.FuncCall) bool {
	name, frame := Builtin(call.Funcname), call.Over.FrameOptions
	switch {
	case slices.Contains([]string{"row_number", "ntile", "lag", "lead"}, name):
		return true
	case frame&frameRows != 0:
		return frame&frameExcludesPeer == 0
	case frame&frameGiven != 0:
		return frame&^frameRangeOrGroups|frameRows == wholePartition
	}
	return len(call.Over.OrderClause) == 0 || name == "first_value"
}

// expandWindowSets runs the set functions among the windows' keys, which PostgreSQL does before the windows and
// once for each expression, wherever else that stands.
func (b *binder) expandWindowSets(n *algebra.Node, exprs []*algebra.Expr) []*algebra.Expr {
	var keys []*algebra.Expr
	for _, window := range collect(exprs, opWindow) {
		for _, key := range slices.Concat(window.Args[0].Args, window.Args[1:]) {
			if hasSetFunction(key) && algebra.IndexOf(keys, key) < 0 {
				keys = append(keys, key)
			}
		}
	}
	values, _ := b.expandSets(n, b.attachAll(n, keys))
	return algebra.RewriteAll(exprs, func(e *algebra.Expr) *algebra.Expr {
		if at := algebra.IndexOf(keys, e); at >= 0 {
			return values[at]
		}
		return nil
	})
}

// windows adds the operators of the window functions: one for each PARTITION BY and ORDER BY, and a GROUP BY for the
// aggregates of a whole partition.
func (b *binder) windows(n *algebra.Node, exprs []*algebra.Expr) []*algebra.Expr {
	return lift(b.expandWindowSets(n, exprs), opWindow, func(windows []*algebra.Expr) algebra.Cols {
		windows = b.attachAll(n, windows)
		cols := storable(b.ColsFor(mapExprs(windows, func(window *algebra.Expr) *algebra.Expr { return window.Args[0] })...))
		var partitions []*windowPartition
		for i, window := range windows {
			b.noteWindowTies(*n, window)
			at := slices.IndexFunc(partitions, func(p *windowPartition) bool { return slices.EqualFunc(p.keys, window.Args[1:], (*algebra.Expr).Equal) })
			if at < 0 {
				at, partitions = len(partitions), append(partitions, &windowPartition{keys: window.Args[1:]})
			}
			call := windowParts(window)
			call.call.Out = cols[i]
			partitions[at].calls = append(partitions[at].calls, &call)
		}
		for _, partition := range partitions {
			*n = b.overPartition(*n, partition)
		}
		return cols
	})
}

type windowPartition struct {
	keys  []*algebra.Expr
	calls []*windowSyntax
}

func (b *binder) overPartition(n algebra.Node, p *windowPartition) algebra.Node {
	var keys algebra.Cols
	for _, key := range p.keys {
		cols := algebra.Cols{key.Col}
		if !n.Cols().Has(key.Col) {
			n, cols = b.compute(n, []*algebra.Expr{key})
		}
		keys = keys.Plus(cols...)
	}
	totals := grouping{keys: keys}
	var orders []*windowCalls
	for _, w := range p.calls {
		frame := w.call.Frame.Spelled(len(w.order) > 0)
		if w.aggregate != nil && frame.Start.Unbounded() && frame.End.Unbounded() && frame.Exclude == "" && keys.Comparable() {
			totals.calls, totals.results = append(totals.calls, w.aggregate), append(totals.results, w.call.Out)
			continue
		}
		at := slices.IndexFunc(orders, func(other *windowCalls) bool {
			return slices.EqualFunc(other.node.Order, w.order, func(a, b algebra.OrderKey) bool { return a.SQL() == b.SQL() && a.Value.Equal(b.Value) })
		})
		if at < 0 {
			at, orders = len(orders), append(orders, &windowCalls{binder: b, node: &algebra.Window{Partition: keys, Order: w.order}})
		}
		orders[at].add(w)
	}
	var beside algebra.Node
	var conds []*algebra.Expr
	if len(totals.calls) > 0 {
		totals.in = n
		shared := shareInput(totals)
		n, totals = shared.first(), b.readInput(shared, totals)
		beside, conds = b.aggregate(totals), sameKeys(keys, totals.keys)
	}
	for _, order := range orders {
		order.node.In = n
		n = algebra.Extend(order.node, order.results, order.values)
	}
	if beside != nil {
		n = &algebra.Join{L: n, R: beside, Conds: conds}
	}
	return n
}

package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// aggregateCall notes a built-in aggregate that may have a delta rule. Such an expression's arguments are
// its argument and its FILTER. Any other aggregate has its whole text as the only argument.
type aggregateCall struct {
	name     string
	distinct bool
	rule     accumulatorRule // nil for mode()
	desc     bool            // of its WITHIN GROUP
}

// grouping is one GROUP BY. Its result has the columns keys, carried and results.
type grouping struct {
	in      algebra.Node
	keys    algebra.Cols
	carried algebra.Cols // the same in all rows of a group
	calls   []*algebra.Expr
	results algebra.Cols
}

func (b *binder) aggregateCall(n *pg.Node, s *scope) *algebra.Expr {
	call := n.GetFuncCall()
	name := Builtin(call.Funcname)
	if e := b.accumulatedCall(call, s); e != nil {
		return e
	}
	if e := b.orderedSetCall(call, s); e != nil {
		return e
	}
	if call.AggWithinGroup && len(algebra.Uses(b.exprs(call.Args, s)...)) > 0 {
		giveUp("an ordered-set aggregate whose direct argument is not a constant")
	}
	if call.AggDistinct && len(call.AggOrder) > 0 && ReadsTables(call) {
		giveUp("an ordered DISTINCT aggregate of a subquery")
	}
	if !call.AggDistinct && !call.AggStar && !call.AggWithinGroup && !slices.Contains(ignoreOrder, name) {
		if len(call.AggOrder) == 0 && slices.Contains(showOrder, name) {
			b.noteUnordered(name, s)
		}
		call.AggOrder, s = inheritOrder(call.AggOrder, s)
	}
	return wrapAggregate(b.shallow(n, s))
}

// accumulatedCall returns nil unless the aggregate is among accumulatorRules.
func (b *binder) accumulatedCall(call *pg.FuncCall, s *scope) *algebra.Expr {
	name := Builtin(call.Funcname)
	if accumulatorRules[name] == nil || len(call.Args) > 1 {
		return nil
	}
	arg := algebra.True()
	if call.AggStar {
		arg.Shown = "*"
	} else {
		arg = asStored(b.expr(call.Args[0], s))
	}
	head := name + "("
	if call.AggDistinct {
		head += "DISTINCT "
	}
	e := b.filtered(head, arg, ")", call, s)
	e.Detail = aggregateCall{name: name, distinct: call.AggDistinct, rule: accumulatorRules[name]}
	if name == "sum" || name == "min" || name == "max" {
		e.Scale = arg.FixedScale()
	}
	return e
}

// filtered returns an aggregate whose arguments are a value, between two texts, and the call's FILTER.
func (b *binder) filtered(head string, arg *algebra.Expr, tail string, call *pg.FuncCall, s *scope) *algebra.Expr {
	filter := algebra.True()
	if call.AggFilter != nil {
		filter = b.expr(call.AggFilter, s)
	}
	return &algebra.Expr{Parts: []string{head, tail + filterOpening, ")"}, Args: []*algebra.Expr{arg, filter}, Op: opAggregate, FilterAt: 2}
}

const filterOpening = " FILTER (WHERE "

// filteredArgument returns the argument of such an aggregate where its FILTER holds, and NULL elsewhere.
func filteredArgument(e, arg *algebra.Expr) *algebra.Expr {
	if len(e.Args[1].Conjuncts()) == 0 {
		return arg
	}
	return algebra.Guarded(e.Args[1:], arg)
}

func wrapAggregate(call *algebra.Expr) *algebra.Expr {
	e := algebra.SQL("%s", call)
	e.Op = opAggregate
	return e
}

func jsonConstructor(n *pg.Node) *pg.JsonAggConstructor {
	return cmp.Or(n.GetJsonArrayAgg().GetConstructor(), n.GetJsonObjectAgg().GetConstructor())
}

func (b *binder) jsonAggregate(n *pg.Node, s *scope) *algebra.Expr {
	call := jsonConstructor(n)
	if call.Over != nil {
		giveUp("a SQL/JSON aggregate used as a window function")
	}
	if n.GetJsonArrayAgg() == nil {
		if len(s.from.order) > 0 && Builtin(call.GetOutput().GetTypeName().GetNames()) != "jsonb" {
			giveUp("JSON_OBJECTAGG over ordered rows")
		}
		return wrapAggregate(b.shallow(n, s))
	}
	own := call.AggOrder
	defer func() { call.AggOrder = own }()
	if len(own) == 0 {
		b.noteUnordered("JSON_ARRAYAGG", s)
	}
	call.AggOrder, s = inheritOrder(own, s)
	return wrapAggregate(b.shallow(n, s))
}

// callText returns the call as PostgreSQL would run it.
func callText(e *algebra.Expr) *algebra.Expr {
	if e.Detail == nil {
		return e.Args[0]
	}
	if len(e.Args[1].Conjuncts()) > 0 {
		return &algebra.Expr{Parts: e.Parts, Args: e.Args, FilterAt: e.FilterAt, Scale: e.Scale}
	}
	return &algebra.Expr{Parts: []string{e.Parts[0], strings.TrimSuffix(e.Parts[1], filterOpening)}, Args: e.Args[:1], Scale: e.Scale}
}

// aggregate builds a GROUP BY. Where its calls need different rules, each rule has an operator, and they are joined.
func (b *binder) aggregate(g grouping) algebra.Node {
	// Exact columns that depend on the keys can be keys themselves, which costs no further state.
	loose := g.carried.Loose()
	g.keys, g.carried = g.keys.Plus(g.carried.Minus(loose)...), loose
	if n := b.aggregateApart(g); n != nil {
		return n
	}
	return b.aggregateTogether(g)
}

// aggregateTogether uses accumulators if every call has a rule for them, and an OrderedAggregate if not.
func (b *binder) aggregateTogether(g grouping) algebra.Node {
	if n := b.accumulate(g); n != nil {
		return n
	}
	in, samples := b.compute(g.in, g.carried.Exprs())
	n := &algebra.OrderedAggregate{In: algebra.Keep(in, in.Cols().Minus(g.carried)), Keys: g.keys, Out: slices.Concat(g.results, g.carried)}
	n.Calls = mapExprs(g.calls, callText)
	for _, sample := range samples {
		n.Calls = append(n.Calls, algebra.SQL(algebra.AnyValue+"(%s)", sample.Expr()))
	}
	return n
}

// accumulate returns nil if some call has no delta rule.
func (b *binder) accumulate(g grouping) algebra.Node {
	inputs := make([][]*algebra.Expr, len(g.calls))
	for i, e := range g.calls {
		call, ok := e.Detail.(aggregateCall)
		if !ok || call.rule == nil {
			return nil
		}
		inputs[i] = e.Args[:1]
		if call.name == "count" && e.Args[0].Op == algebra.OpRow {
			inputs[i] = append([]*algebra.Expr{algebra.Text("true")}, e.Args[0].Args...)
		}
		inputs[i] = mapExprs(inputs[i], func(arg *algebra.Expr) *algebra.Expr { return filteredArgument(e, arg) })
	}
	flat := slices.Concat(inputs...)
	var distinct []*algebra.Expr
	for _, e := range flat {
		if algebra.IndexOf(distinct, e) < 0 {
			distinct = append(distinct, e)
		}
	}
	cols := b.ColsFor(distinct...)
	if slices.ContainsFunc(cols, func(c *algebra.Col) bool { return c.Type.Pseudo }) {
		return nil
	}
	samples := b.Copies(g.carried)
	in := algebra.Extend(g.in, slices.Concat(cols, samples), slices.Concat(distinct, g.carried.Exprs()))

	// Each way of removing duplicates is a branch; the first has the calls that remove none.
	branches := []*distinctBranch{{values: samples}}
	args := make(algebra.Cols, len(g.calls))
	for i, e := range g.calls {
		var values algebra.Cols
		for _, input := range inputs[i] {
			values = values.Plus(cols[algebra.IndexOf(distinct, input)])
		}
		call := e.Detail.(aggregateCall)
		branch := branches[0]
		if call.distinct && call.name != "min" && call.name != "max" {
			at := slices.IndexFunc(branches, func(d *distinctBranch) bool { return d.distinct && slices.Equal(d.values, values) })
			if at < 0 {
				at, branches = len(branches), append(branches, &distinctBranch{distinct: true, values: values})
			}
			branch = branches[at]
		}
		branch.values, branch.calls = branch.values.Plus(values[0]), append(branch.calls, i)
		args[i] = values[0]
	}
	in, keys := b.combineBranches(in, g.keys, samples, branches, args)

	acc := &accumulators{b: b, node: &algebra.Aggregate{Keys: g.keys}, exprs: keys}
	finals := make([]*algebra.Expr, len(g.calls))
	for i, e := range g.calls {
		final := e.Detail.(aggregateCall).rule(acc, args[i])
		if final == nil {
			return nil
		}
		finals[i] = final
		if final.Col == nil || final.Col.Type.Name != g.results[i].Type.Name {
			finals[i] = algebra.Cast(final, g.results[i].Type)
		}
		shown := callText(e).Label()
		if finals[i].Shown, acc.node.Shown = shown, append(acc.node.Shown, shown); finals[i].Col != nil {
			finals[i].Col.Label = shown
		}
	}
	for _, sample := range samples {
		finals = append(finals, acc.add(algebra.Sample, sample.Expr(), sample.Type))
	}
	acc.node.In = &algebra.Project{In: in, Out: slices.Concat(g.keys, acc.cols), Exprs: acc.exprs}
	return algebra.Extend(acc.node, slices.Concat(g.results, g.carried), finals)
}

type distinctBranch struct {
	distinct bool
	values   algebra.Cols
	calls    []int
}

// combineBranches returns the input of the accumulators and its keys, and points args at its columns. A DISTINCT call
// reads a branch in which each value appears once per group; in other branches it sees NULL. Samples are the first values
// of the first branch. Every branch gives them, since any row may be the one sampled.
func (b *binder) combineBranches(in algebra.Node, keys, samples algebra.Cols, branches []*distinctBranch, args algebra.Cols) (algebra.Node, []*algebra.Expr) {
	if len(branches) > 1 && len(branches[0].values) == 0 {
		branches = branches[1:]
	}
	if len(branches) == 1 {
		if branches[0].distinct {
			in = &algebra.Aggregate{In: in, Keys: keys.Plus(branches[0].values...), Deduplicates: true}
		}
		return in, keys.Exprs()
	}
	shared := &algebra.Shared{Root: in}
	union := &algebra.Union{Out: b.Copies(keys)}
	starts := make([]int, len(branches))
	for i, branch := range branches {
		starts[i] = len(union.Out)
		own := branch.values
		if branch.distinct {
			own = b.Copies(own)
		}
		union.Out = append(union.Out, own...)
		for _, call := range branch.calls {
			args[call] = own[slices.Index(branch.values, args[call])]
		}
	}
	for i, branch := range branches {
		rows, sampled := b.readBranch(shared, keys, samples, branch)
		padded := &algebra.Project{In: rows, Out: b.Copies(union.Out)}
		for _, col := range union.Out {
			padded.Exprs = append(padded.Exprs, algebra.Null(col.Type))
		}
		copy(padded.Exprs, slices.Concat(rows.Cols()[:len(keys)], sampled).Exprs())
		copy(padded.Exprs[starts[i]:], rows.Cols()[len(keys):][:len(branch.values)].Exprs())
		union.Ins, union.From = append(union.Ins, padded), append(union.From, padded.Out)
	}
	return union, union.Out[:len(keys)].Exprs()
}

// readBranch returns rows that begin with the keys and the branch's values, and the samples of a DISTINCT branch.
func (b *binder) readBranch(shared *algebra.Shared, keys, samples algebra.Cols, branch *distinctBranch) (algebra.Node, algebra.Cols) {
	own := slices.Concat(keys, branch.values)
	if !branch.distinct {
		return b.Read(shared, own), nil
	}
	ref, sampled := b.Read(shared, slices.Concat(own, samples)), b.Copies(samples)
	rows := &algebra.Aggregate{In: ref, Keys: slices.Clone(ref.Out[:len(own)]), Deduplicates: true}
	for i, out := range sampled {
		rows.Calls = append(rows.Calls, algebra.Call{Func: algebra.Sample, Arg: ref.Out[len(own)+i], Out: out})
	}
	return rows, sampled
}

package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// decorrelate removes the references of a join's right side to its left side. It turns the correlation into
// a join condition where it can, and otherwise evaluates the right side once for each distinct outer value.
func (o *optimizer) decorrelate(root algebra.Node) algebra.Node {
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		join, ok := n.(*algebra.Join)
		if !ok || join.Lateral {
			return n
		}
		outer := algebra.Free(join.R).And(join.L.Cols())
		if len(outer) == 0 && join.Guard != nil {
			outer = o.correlateWithGuard(join)
		}
		if len(outer) > 0 && o.rowWise(join.R) {
			join.Lateral = true
			return join
		}
		if join.Guard != nil {
			join.Conds = guardConditions(join.Conds, join.Guard, join.R.Cols())
		}
		if len(outer) == 0 {
			return n
		}
		if right, conds, ok := o.pullConditions(join.R, outer); ok {
			join.R, join.Conds = right, pinToMatches(slices.Concat(guardConditions(conds, join.Guard, right.Cols()), join.Conds), right.Cols())
			return join
		}
		if grouped := o.groupByCorrelation(join, outer); grouped != nil {
			return grouped
		}
		return o.joinThroughDomain(join, outer)
	})
}

// rowWise reports whether n needs neither tables nor state.
func (o *optimizer) rowWise(n algebra.Node) bool {
	stateless := true
	algebra.Walk(n, func(n algebra.Node) {
		switch n := n.(type) {
		case *algebra.Rows, *algebra.Filter, *algebra.Project, *algebra.Union:
		case *algebra.Join:
			stateless = stateless && n.Lateral
		default: // any other reads a table or keeps state
			stateless = false
		}
	})
	return stateless && !algebra.Free(n).Has(o.Now)
}

// pullConditions returns n without its references to outer, and the conditions that then select its rows.
// It changes nothing in n.
func (o *optimizer) pullConditions(n algebra.Node, outer algebra.Cols) (algebra.Node, []*algebra.Expr, bool) {
	if !dependsOn(n, outer) {
		return n, nil, true
	}
	switch n := n.(type) {
	case *algebra.Filter:
		in, conds, ok := o.pullConditions(n.In, outer)
		if !ok {
			return nil, nil, false
		}
		own, rest := algebra.Partition(n.Conds, func(e *algebra.Expr) bool { return mentions(outer, e) || algebra.CanReject(e) })
		return algebra.Where(in, rest), pinToMatches(slices.Concat(conds, own), in.Cols()), true
	case *algebra.Project:
		in, conds, ok := o.pullConditions(n.In, outer)
		if !ok || mentions(outer, n.Exprs...) || algebra.CanFail(n.Exprs...) {
			return nil, nil, false
		}
		passed := algebra.Uses(conds...).And(in.Cols()).Minus(n.Out)
		return &algebra.Project{In: in, Out: slices.Concat(n.Out, passed), Exprs: slices.Concat(n.Exprs, passed.Exprs())}, conds, true
	case *algebra.Join:
		return o.pullFromJoin(n, outer)
	case *algebra.Aggregate:
		if in, keys, conds, ok := o.pullEqualities(n.In, outer); ok && len(n.Keys) > 0 {
			grouped := *n
			grouped.In, grouped.Keys = in, n.Keys.Plus(keys...)
			return &grouped, conds, true
		}
	case *algebra.Window:
		if !harmless(n, outer) {
			break
		}
		if in, keys, conds, ok := o.pullEqualities(n.In, outer); ok {
			window := *n
			window.In, window.Partition = in, n.Partition.Plus(keys...)
			return &window, conds, true
		}
	case *algebra.OrderedAggregate:
		if len(n.Keys) == 0 || !harmless(n, outer) {
			break
		}
		if in, keys, conds, ok := o.pullEqualities(n.In, outer); ok {
			return &algebra.OrderedAggregate{In: in, Keys: n.Keys.Plus(keys...), Out: n.Out, Calls: n.Calls}, conds, true
		}
	case *algebra.TopN:
		if in, keys, conds, ok := o.pullEqualities(n.In, outer); ok {
			top := *n
			top.In, top.Keys = in, n.Keys.Plus(keys...)
			return &top, conds, true
		}
		return o.pullNearest(n, outer)
	default:
		// No condition can be pulled out of the other operators, so the outer values are joined in under them.
	}
	return nil, nil, false
}

// harmless reports whether the expressions of n may be evaluated for keys that no outer row asks for.
func harmless(n algebra.Node, outer algebra.Cols) bool {
	exprs := algebra.OwnExprs(n)
	return !mentions(outer, exprs...) && !algebra.CanFail(exprs...)
}

func (o *optimizer) pullFromJoin(n *algebra.Join, outer algebra.Cols) (algebra.Node, []*algebra.Expr, bool) {
	join := *n
	left, conds, ok := o.pullConditions(n.L, outer)
	if !ok || n.Kind == algebra.Full || len(conds) > 0 && algebra.CanReject(n.Conds...) {
		return nil, nil, false
	}
	join.L = left
	if n.Kind != algebra.Inner || n.Lateral {
		join.Guard = nil
		return &join, conds, !dependsOn(n.R, outer) && !mentions(outer, n.Conds...)
	}
	right, more, ok := o.pullConditions(n.R, outer)
	own, rest := algebra.Partition(n.Conds, func(e *algebra.Expr) bool { return mentions(outer, e) })
	if !ok || algebra.CanReject(rest...) {
		return nil, nil, false
	}
	join.R, join.Conds = right, rest
	conds = slices.Concat(conds, more, own)
	// A filter on the input that the outer row does not select by also sees only the rows that are joined.
	for _, side := range []*algebra.Node{&join.L, &join.R} {
		if filter, ok := (*side).(*algebra.Filter); ok {
			risky, safe := algebra.Partition(filter.Conds, func(e *algebra.Expr) bool { return algebra.CanReject(e) })
			*side, conds = algebra.Where(filter.In, safe), append(conds, risky...)
		}
	}
	return &join, pinToMatches(conds, join.Cols()), true
}

// pullEqualities is pullConditions under a grouping. Each condition must hold for whole groups once the
// returned columns are among the keys.
func (o *optimizer) pullEqualities(n algebra.Node, outer algebra.Cols) (in algebra.Node, keys algebra.Cols, conds []*algebra.Expr, ok bool) {
	if in, conds, ok = o.pullConditions(n, outer); !ok {
		return nil, nil, nil, false
	}
	return o.keysOfEqualities(in, conds)
}

func (o *optimizer) keysOfEqualities(in algebra.Node, conds []*algebra.Expr) (_ algebra.Node, keys algebra.Cols, _ []*algebra.Expr, ok bool) {
	inner := in.Cols()
	for i, cond := range conds {
		if !mentions(inner, cond) {
			continue
		}
		own, other, ok := equalitySides(cond, inner, algebra.Uses(cond).Minus(inner))
		if !ok {
			return nil, nil, nil, false
		}
		types := o.Types(own, other)
		common, ok := comparedAs(cond.Op, types[0], types[1])
		// A lossy cast could make one outer value equal the keys of two groups.
		lossless := common.Name == types[0].Name || common.Name == "text" || types[0].Integer() && common.Integer()
		if !ok || !lossless || !types[0].Equality || common.Nondeterministic != types[0].Nondeterministic {
			return nil, nil, nil, false
		}
		key := own.Col
		if key == nil {
			key = o.NewCol(own.Label(), types[0])
			in = algebra.Extend(in, algebra.Cols{key}, []*algebra.Expr{own})
		}
		keys = keys.Plus(key)
		conds[i] = cond.Rewrite(func(e *algebra.Expr) *algebra.Expr {
			if e == own {
				return key.Expr()
			}
			return nil
		})
	}
	return in, keys, conds, true
}

// groupByCorrelation turns (SELECT count(*) FROM r WHERE r.k = l.k) into a left join to r grouped by k.
func (o *optimizer) groupByCorrelation(join *algebra.Join, outer algebra.Cols) algebra.Node {
	if join.Kind != algebra.Inner && (join.Kind != algebra.Left || len(join.Conds) > 0) {
		return nil
	}
	var above []algebra.Node
	n := join.R
	for {
		if p, ok := n.(*algebra.Project); ok {
			above, n = append(above, p), p.In
		} else if f, ok := n.(*algebra.Filter); ok && join.Kind == algebra.Inner {
			above, n = append(above, f), f.In
		} else {
			break
		}
	}
	if !algebra.OneRow(n) || !harmless(n, outer) {
		return nil
	}
	inputs, _ := n.Parts()
	in, keys, conds, ok := o.pullEqualities(*inputs[0], outer)
	if !ok || len(keys) == 0 {
		return nil
	}
	if aggregate, ok := n.(*algebra.Aggregate); ok && slices.ContainsFunc(aggregate.Calls, func(call algebra.Call) bool { return call.Func == algebra.Sole }) {
		in = withoutNullKeys(in, keys, conds)
	}
	result := o.leftJoinGrouped(join.L, n, in, keys, guardConditions(conds, join.Guard, keys))
	for _, step := range slices.Backward(above) {
		if p, ok := step.(*algebra.Project); ok {
			passed := join.L.Cols()
			result = &algebra.Project{In: result, Out: slices.Concat(passed, p.Out), Exprs: slices.Concat(passed.Exprs(), p.Exprs)}
		} else {
			result = algebra.Where(result, algebra.OwnExprs(step))
		}
	}
	return algebra.Where(result, join.Conds)
}

// withoutNullKeys drops the rows that no equality can match. A unique key may have any number of them.
func withoutNullKeys(in algebra.Node, keys algebra.Cols, conds []*algebra.Expr) algebra.Node {
	var present []*algebra.Expr
	for _, key := range keys {
		if slices.ContainsFunc(conds, func(e *algebra.Expr) bool { return e.Op == "=" && algebra.IndexOf(e.Args, key.Expr()) >= 0 }) {
			present = append(present, algebra.NotNull(key.Expr()))
		}
	}
	return algebra.Where(in, present)
}

// leftJoinGrouped gives each left row the results of an ungrouped aggregate, computed over in by keys. A row
// with no group gets the results for no rows.
func (o *optimizer) leftJoinGrouped(left, ungrouped, in algebra.Node, keys algebra.Cols, conds []*algebra.Expr) algebra.Node {
	out := ungrouped.Cols()
	results := o.Copies(out)
	values := results.Exprs()
	var right algebra.Node
	switch n := ungrouped.(type) {
	case *algebra.Aggregate:
		grouped := &algebra.Aggregate{In: in, Keys: keys, Calls: slices.Clone(n.Calls), Shown: n.Shown}
		for i, call := range n.Calls {
			grouped.Calls[i].Out = results[i]
			if call.Func == algebra.Count || call.Func == algebra.Total {
				values[i] = algebra.SQL("COALESCE(%s, 0)", values[i])
			}
		}
		right = grouped
	case *algebra.OrderedAggregate:
		present := o.NewCol("matched", algebra.Bool)
		right = algebra.Extend(&algebra.OrderedAggregate{In: in, Keys: keys, Out: results, Calls: n.Calls}, algebra.Cols{present}, []*algebra.Expr{algebra.True()})
		for i, call := range n.Calls {
			empty := algebra.Text("SELECT " + call.String() + " FROM " + algebra.Nulls(algebra.Uses(call)))
			values[i] = algebra.SQL("CASE WHEN %s THEN %s ELSE %s END", present.Expr(), values[i], empty)
		}
	default:
		algebra.Abort(&algebra.Fault{Cause: "only an aggregate has one row whatever its input"})
	}
	kept := left.Cols()
	join := &algebra.Join{Kind: algebra.Left, L: left, R: right, Conds: conds}
	return &algebra.Project{In: join, Out: slices.Concat(kept, out), Exprs: slices.Concat(kept.Exprs(), values)}
}

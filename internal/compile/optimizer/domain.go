package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// domain is the distinct values of the outer columns that a subquery names. Joined in at the subquery's
// leaves and made part of every key above them, it evaluates the subquery for all outer rows at once.
type domain struct {
	*optimizer
	outer  algebra.Cols
	shared *algebra.Shared
	cols   algebra.Cols // one for each of outer, then the exact representation of those in Cols.Loose, if any
	pushed map[*algebra.Shared]algebra.Cols
}

// joinThroughDomain is L ⋈ R(L) = L ⋈ (D ⋈ R(D)), where D is the domain. Values count as distinct when they
// are written differently, since the subquery may show the difference.
func (o *optimizer) joinThroughDomain(join *algebra.Join, outer algebra.Cols) algebra.Node {
	out, leftCols := join.Cols(), join.L.Cols()
	var guards []*algebra.Expr
	if join.Guard != nil && canFail(join.R) {
		guards = []*algebra.Expr{join.Guard}
	}
	left := &algebra.Shared{Root: join.L}
	ref := o.Read(left, leftCols)
	own := algebra.Renaming(leftCols, ref.Out)
	values := outer.Exprs()
	cols := o.Copies(outer)
	if loose := outer.Loose(); len(loose) > 0 {
		values = append(values, algebra.List("record_send(ROW(", loose.Exprs(), ", ", "))"))
		cols = append(cols, o.NewCol("binary form", algebra.Bytea))
	}
	distinct, cols := o.groupByIdentity(&algebra.Aggregate{
		In: &algebra.Project{In: algebra.Where(ref, own.All(guards)), Out: cols, Exprs: own.All(values)},
	}, cols)

	d := &domain{optimizer: o, outer: outer, shared: &algebra.Shared{Root: distinct}, cols: cols, pushed: map[*algebra.Shared]algebra.Cols{}}
	right, carried := d.push(join.R)
	join.L, join.R = &algebra.Ref{Shared: left, From: leftCols, Out: leftCols}, right
	join.Conds = slices.Concat(identical(values, carried), join.Conds)
	return algebra.Keep(join, out)
}

// groupByIdentity adds the domain's columns to a grouping, and returns them as they leave it.
func (o *optimizer) groupByIdentity(n *algebra.Aggregate, carried algebra.Cols) (algebra.Node, algebra.Cols) {
	out := slices.Clone(carried)
	for i, col := range carried {
		if col.Type.Exact {
			n.Keys = n.Keys.Plus(col)
			continue
		}
		out[i] = o.Copies(algebra.Cols{col})[0]
		n.Calls = append(n.Calls, algebra.Call{Func: algebra.Sample, Arg: col, Out: out[i]})
	}
	return n, out
}

func identical(values []*algebra.Expr, carried algebra.Cols) []*algebra.Expr {
	var conds []*algebra.Expr
	for i, col := range carried {
		if col.Type.Exact {
			conds = append(conds, algebra.Same(values[i], col.Expr()))
		}
	}
	return conds
}

func identity(carried algebra.Cols) algebra.Cols { return carried.Minus(carried.Loose()) }

func (d *domain) naming(carried algebra.Cols) algebra.Substitution {
	return algebra.Renaming(d.outer, carried)
}

// push returns n evaluated for each row of the domain, and the columns that carry that row.
func (d *domain) push(n algebra.Node) (algebra.Node, algebra.Cols) {
	if ref, ok := n.(*algebra.Ref); ok && d.needed(n) {
		return d.pushRef(ref)
	}
	if !d.reads(n) {
		if plain, conds, ok := d.pullConditions(n, d.outer); ok {
			values := d.Read(d.shared, d.cols)
			return &algebra.Join{L: values, R: plain, Conds: d.naming(values.Out).All(guardConditions(conds, nil, plain.Cols()))}, values.Out
		}
	}
	switch n := n.(type) {
	case *algebra.Rows:
		values := d.Read(d.shared, d.cols)
		d.naming(values.Out).Own(n)
		return &algebra.Join{L: values, R: n, Lateral: true}, values.Out
	case *algebra.Join:
		return d.pushJoin(n)
	case *algebra.Union:
		out := d.Copies(d.cols)
		for i := range n.Ins {
			in, carried := d.push(n.Ins[i])
			n.Ins[i], n.From[i] = in, slices.Concat(n.From[i], carried)
		}
		n.Out = slices.Concat(n.Out, out)
		return n, out
	case *algebra.Opaque:
		return d.pushOpaque(n)
	case *algebra.Recursive:
		return d.pushRecursive(n)
	default: // the leaves name no outer column, and the others have one input
		return d.pushThrough(n)
	}
}

// reads reports whether n reads a shared subtree that already carries the domain.
func (d *domain) reads(n algebra.Node) bool {
	return slices.ContainsFunc(algebra.SharedUnder(n), func(s *algebra.Shared) bool { return d.pushed[s] != nil })
}

func (d *domain) needed(n algebra.Node) bool { return dependsOn(n, d.outer) || d.reads(n) }

func (d *domain) pushRef(ref *algebra.Ref) (algebra.Node, algebra.Cols) {
	if d.pushed[ref.Shared] == nil {
		ref.Shared.Root, d.pushed[ref.Shared] = d.push(ref.Shared.Root)
	}
	carried := d.Copies(d.cols)
	return &algebra.Ref{Shared: ref.Shared, From: slices.Concat(ref.From, d.pushed[ref.Shared]), Out: slices.Concat(ref.Out, carried)}, carried
}

// pushThrough handles the operators that have one input.
func (d *domain) pushThrough(n algebra.Node) (algebra.Node, algebra.Cols) {
	inputs, _ := n.Parts()
	in, carried := d.push(*inputs[0])
	*inputs[0] = in
	d.naming(carried).Own(n)
	if _, isProject := n.(*algebra.Project); !isProject && algebra.OneRow(n) {
		values := d.Read(d.shared, d.cols)
		return d.leftJoinGrouped(values, n, in, identity(carried), identical(values.Out.Exprs(), carried)), values.Out
	}
	switch n := n.(type) {
	case *algebra.Project:
		n.Out, n.Exprs = slices.Concat(n.Out, carried), slices.Concat(n.Exprs, carried.Exprs())
	case *algebra.Aggregate:
		return d.groupByIdentity(n, carried)
	case *algebra.TopN:
		n.Keys = n.Keys.Plus(identity(carried)...)
	case *algebra.Window:
		n.Partition = n.Partition.Plus(identity(carried)...)
	case *algebra.OrderedAggregate:
		n.Keys = n.Keys.Plus(identity(carried)...)
		carried = slices.Clone(carried)
		for i, col := range carried {
			if !col.Type.Exact {
				carried[i] = d.Copies(algebra.Cols{col})[0]
				n.Out, n.Calls = n.Out.Plus(carried[i]), append(slices.Clone(n.Calls), algebra.SQL(algebra.AnyValue+"(%s)", col.Expr()))
			}
		}
	default:
		// The other operators pass on the columns of their input, row by row.
	}
	return n, carried
}

func (d *domain) pushJoin(join *algebra.Join) (algebra.Node, algebra.Cols) {
	var carried algebra.Cols
	var result algebra.Node = join
	switch {
	case join.Lateral:
		join.L, carried = d.push(join.L)
		d.naming(carried).Tree(join.R)
	case join.Kind != algebra.Full && !d.needed(join.R):
		join.L, carried = d.push(join.L)
	case join.Kind == algebra.Inner && !d.needed(join.L):
		join.R, carried = d.push(join.R)
	default:
		var right algebra.Cols
		join.L, carried = d.push(join.L)
		join.R, right = d.push(join.R)
		join.Conds = slices.Concat(identical(carried.Exprs(), right), join.Conds)
		if join.Kind == algebra.Full {
			d.naming(carried).Own(join)
			var either []*algebra.Expr
			for i, col := range carried {
				either = append(either, algebra.SQL("COALESCE(%s, %s)", col.Expr(), right[i].Expr()))
			}
			carried = d.Copies(d.cols)
			result = algebra.Extend(join, carried, either)
		}
	}
	d.naming(carried).Own(join)
	return result, carried
}

// pushRecursive starts the recursion from each row of the domain, which its step then passes on.
func (d *domain) pushRecursive(n *algebra.Recursive) (algebra.Node, algebra.Cols) {
	passed, out := d.Copies(d.cols), d.Copies(d.cols)
	if d.needed(n.Step) || n.Distinct && len(passed.Loose()) > 0 || !n.Previous.PassOn(n.Step, passed) {
		algebra.Abort(&algebra.NoRule{Construct: "a recursion whose step reads a column of an outer query", InRecursion: true})
	}
	seed, carried := d.push(n.Seed)
	n.Seed, n.FromSeed, n.FromStep = seed, slices.Concat(n.FromSeed, carried), slices.Concat(n.FromStep, passed)
	n.Previous.Out, n.Out = slices.Concat(n.Previous.Out, passed), slices.Concat(n.Out, out)
	return n, out
}

func (d *domain) pushOpaque(n *algebra.Opaque) (algebra.Node, algebra.Cols) {
	if slices.ContainsFunc(n.Ins, d.needed) {
		algebra.Abort(&algebra.NoRule{Construct: "a recursive or otherwise recomputed subquery that reads a correlated CTE"})
	}
	var carried algebra.Cols
	if n.Params == nil {
		values := d.Read(d.shared, d.cols)
		n.Params, carried = values, values.Out
	} else {
		n.Params, carried = d.push(n.Params)
	}
	d.naming(carried).Own(n)
	return n, carried
}

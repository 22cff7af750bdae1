package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// maxInlinedSize keeps nested subqueries that each use a column twice from doubling the text at every level.
const maxInlinedSize = 3000

// definitionsOf maps each column that a projection computes to what can take its place.
func definitionsOf(p *algebra.Project) algebra.Substitution {
	definitions := p.Definitions()
	for col, e := range definitions {
		definitions[col] = e.InPlaceOf(col)
	}
	return definitions
}

func inline(p *algebra.Project, exprs []*algebra.Expr) ([]*algebra.Expr, bool) {
	inlined := definitionsOf(p).All(exprs)
	for i, e := range inlined {
		if size := e.Size(); size > maxInlinedSize && size > exprs[i].Size() {
			return nil, false
		}
	}
	return inlined, true
}

func mergeProjections(root algebra.Node) algebra.Node {
	return algebra.Transform(root, mergeProjection)
}

func mergeProjection(n algebra.Node) algebra.Node {
	outer, ok := n.(*algebra.Project)
	if !ok {
		return n
	}
	if inner, ok := outer.In.(*algebra.Project); ok {
		if exprs, ok := inline(inner, outer.Exprs); ok {
			return &algebra.Project{In: inner.In, Out: outer.Out, Exprs: exprs}
		}
	}
	return n
}

// liftProjections computes expressions after filters and joins, as PostgreSQL does. One that can fail then
// never sees a row that those remove, and joins in subqueries meet the joins around them.
func (o *optimizer) liftProjections(root algebra.Node) algebra.Node {
	return algebra.Transform(root, func(n algebra.Node) algebra.Node {
		switch n := n.(type) {
		case *algebra.Filter:
			if p, ok := n.In.(*algebra.Project); ok {
				if conds, ok := inline(p, n.Conds); ok {
					return &algebra.Project{In: algebra.Where(p.In, conds), Out: p.Out, Exprs: p.Exprs}
				}
			}
		case *algebra.Join:
			return o.liftAboveJoin(n)
		case *algebra.TopN:
			return liftAboveLimit(n)
		default:
			// The other operators need their input's columns as they are.
		}
		return mergeProjection(n)
	})
}

func (o *optimizer) liftAboveJoin(join *algebra.Join) algebra.Node {
	out := join.Cols()
	exprs := out.Exprs()
	for _, side := range []*algebra.Node{&join.L, &join.R} {
		p, ok := (*side).(*algebra.Project)
		if !ok {
			continue
		}
		if _, ok := inline(p, join.Conds); !ok {
			continue
		}
		definitions, below := definitionsOf(p), p.In
		above := definitions
		if join.Kind == algebra.Full || join.Kind == algebra.Left && side == &join.R {
			if !algebra.CanFail(p.Exprs...) && below.Cols().Covers(algebra.Uses(p.Exprs...)) {
				continue
			}
			present := o.NewCol("matched", algebra.Bool)
			below = algebra.Extend(below, algebra.Cols{present}, []*algebra.Expr{algebra.Text("true")})
			above = algebra.Substitution{}
			for col, e := range definitions {
				above[col] = e
				if e.Col == nil || !below.Cols().Has(e.Col) {
					above[col] = algebra.Guarded([]*algebra.Expr{present.Expr()}, e)
				}
			}
		}
		*side, exprs = below, above.All(exprs)
		definitions.Own(join)
		if side == &join.L {
			definitions.Tree(join.R)
		}
	}
	if slices.Equal(out, join.Cols()) {
		return join
	}
	return &algebra.Project{In: join, Out: out, Exprs: exprs}
}

// liftAboveLimit computes the select list of a correlated subquery after its LIMIT, if it would prevent a join.
func liftAboveLimit(top *algebra.TopN) algebra.Node {
	p, ok := top.In.(*algebra.Project)
	if !ok || len(algebra.Free(top)) == 0 {
		return top
	}
	sorted, below := top.Keys.Plus(algebra.SortCols(top.Order)...), p.In.Cols()
	above := &algebra.Project{In: top, Out: p.Out, Exprs: p.Out.Exprs()}
	rest := &algebra.Project{In: p.In}
	var read algebra.Cols
	for i, e := range p.Exprs {
		if !sorted.Has(p.Out[i]) && (algebra.CanFail(e) || !below.Covers(algebra.Uses(e))) {
			above.Exprs[i], read = e, read.Plus(algebra.Uses(e).And(below)...)
		} else {
			rest.Out, rest.Exprs = append(rest.Out, p.Out[i]), append(rest.Exprs, e)
		}
	}
	if len(rest.Out) == len(p.Out) {
		return top
	}
	read = read.Minus(rest.Out)
	rest.Out, rest.Exprs, top.In = append(rest.Out, read...), append(rest.Exprs, read.Exprs()...), rest
	return above
}

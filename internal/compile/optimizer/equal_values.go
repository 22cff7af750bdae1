package optimizer

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// equals lists values that are equal in every row that matters.
type equals struct {
	sure []*algebra.Expr
	// orNull has those that an outer join may have replaced by NULL.
	orNull []*algebra.Expr
	// met has conditions that those rows meet.
	met []*algebra.Expr
}

// mostEquals limits the variants of an expression over several columns that each equal others.
const mostEquals = 64

func has(exprs []*algebra.Expr, e *algebra.Expr) bool { return algebra.IndexOf(exprs, e) >= 0 }

func adding(exprs []*algebra.Expr, e *algebra.Expr) []*algebra.Expr {
	if e = withoutWidening(e); has(exprs, e) || len(exprs) >= mostEquals {
		return exprs
	}
	return append(slices.Clip(exprs), e)
}

func (q equals) size() int { return len(q.sure) + len(q.orNull) }

func (q equals) where(test func(*algebra.Expr) bool) equals {
	q.sure, _ = algebra.Partition(q.sure, test)
	q.orNull, _ = algebra.Partition(q.orNull, test)
	q.met, _ = algebra.Partition(q.met, test)
	return q
}

// over keeps the values that name no other columns than these.
func (q equals) over(cols algebra.Cols) equals {
	return q.where(func(e *algebra.Expr) bool { return cols.Covers(algebra.Uses(e)) })
}

func (q equals) substituted(s algebra.Substitution) (all equals) {
	for _, e := range q.sure {
		all.sure = adding(all.sure, s.One(e))
	}
	for _, e := range q.orNull {
		all.orNull = adding(all.orNull, s.One(e))
	}
	all.met = s.All(q.met)
	return all
}

// withoutWidening removes a cast that changes no value, since it would hide the column from an index.
func withoutWidening(e *algebra.Expr) *algebra.Expr {
	if len(e.Args) != 1 || e.Parts[0] != "" || e.Args[0].Col == nil {
		return e
	}
	from, to := e.Args[0].Col.Type, strings.TrimPrefix(e.Parts[1], "::")
	if from.Integer() && (to == "bigint" || from.Name == "smallint" && (to == "int" || to == "integer")) || isText(from) && to == "text" {
		return e.Args[0]
	}
	return e
}

func isText(t algebra.Type) bool { return t.Name == "text" || t.Name == "character varying" }

// comparesAlike reports whether = on the two types is the equality of each.
func comparesAlike(a, b algebra.Type) bool {
	return !a.Nondeterministic && !b.Nondeterministic && a.Comparable() && (a.Name == b.Name || a.Integer() && b.Integer() || isText(a) && isText(b))
}

// given adds the values that follow from conditions which hold.
func (o *optimizer) given(q equals, conds []*algebra.Expr) equals {
	for _, cond := range algebra.And(conds).Conjuncts() {
		if cond.Op != "=" && cond.Op != algebra.OpSame || len(cond.Args) != 2 || cond.SetsCollation() {
			continue
		}
		for i := range 2 {
			q = o.givenEqual(q, withoutWidening(cond.Args[i]), withoutWidening(cond.Args[1-i]), cond.Op == "=")
		}
	}
	return q
}

func (o *optimizer) givenEqual(q equals, a, b *algebra.Expr, strict bool) equals {
	if len(algebra.Uses(b)) == 0 || b.Op == algebra.OpRow {
		return q
	}
	if !has(q.sure, b) && (has(q.sure, a) || strict && has(q.orNull, a)) {
		if types := o.Types(a, b); comparesAlike(types[0], types[1]) {
			q.sure = adding(q.sure, b)
		}
	}
	// Values that are spelled alike can stand for one another inside an expression.
	if a.Col != nil && b.Col != nil && a.Col.Type.Exact && a.Col.Type.Name == b.Col.Type.Name && a.Col.Type.Collation == b.Col.Type.Collation {
		for _, e := range q.sure {
			q.sure = adding(q.sure, algebra.Substitution{a.Col: b}.One(e))
		}
	}
	return q
}

// closure adds the values that follow from some conditions, and from those that the rows of the inputs have met.
func (o *optimizer) closure(q equals, conds []*algebra.Expr, inputs ...algebra.Node) equals {
	for before := -1; q.size() > before; {
		before, q = q.size(), o.given(q, conds)
		for _, in := range inputs {
			q = o.spread(q, in)
		}
	}
	return q
}

func (o *optimizer) spread(q equals, n algebra.Node) equals {
	switch n := n.(type) {
	case *algebra.Filter:
		return o.spread(o.given(q, n.Conds), n.In)
	case *algebra.Project:
		for i, col := range n.Out {
			for _, known := range []*[]*algebra.Expr{&q.sure, &q.orNull} {
				if value := withoutWidening(n.Exprs[i]); slices.ContainsFunc(*known, func(e *algebra.Expr) bool { return e.Col == col }) {
					*known = adding(*known, value)
				} else if len(*known) > 0 && has(*known, value) && mentions(n.In.Cols(), value) {
					*known = adding(*known, col.Expr())
				}
			}
		}
		return o.spread(q, n.In)
	case *algebra.Join:
		return o.spreadOverJoin(q, n)
	case *algebra.Aggregate, *algebra.OrderedAggregate, *algebra.Window, *algebra.TopN, *algebra.Timed, *algebra.Repeat:
		if algebra.OneRow(n) {
			return q // it has a row even if none met the conditions
		}
		inputs, _ := n.Parts()
		return o.spread(q, *inputs[0])
	default:
		return q
	}
}

func (o *optimizer) spreadOverJoin(q equals, join *algebra.Join) equals {
	switch join.Kind {
	case algebra.Inner:
		return o.spread(o.spread(o.given(q, join.Conds), join.L), join.R)
	case algebra.Full:
		return q
	case algebra.Left:
		right := join.R.Cols()
		for _, e := range o.given(q.over(join.L.Cols()), join.Conds).sure {
			if right.Has(e.Col) {
				q.orNull = adding(q.orNull, e)
			}
		}
	case algebra.Mark:
	}
	return o.spread(q, join.L)
}

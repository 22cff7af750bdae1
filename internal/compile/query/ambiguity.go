package query

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// note records that the query may have more than one valid answer.
func (b *binder) note(sentence string) {
	if !slices.Contains(b.ambiguities, sentence) {
		b.ambiguities = append(b.ambiguities, sentence)
	}
}

// noteTies notes a LIMIT or DISTINCT ON that may have to choose between rows that look different.
func (b *binder) noteTies(clause string, top *algebra.TopN, shown algebra.Cols) {
	known, one := determined(top.In, top.Keys.Plus(algebra.SortCols(top.Order)...))
	switch {
	case one || known.Covers(shown):
	case len(top.Order) == 0:
		b.note(clause + " has no ORDER BY to choose by, so any of the rows may be kept; order by a unique key to fix which")
	default:
		b.note(fmt.Sprintf("%s may keep any of the rows that tie on %s; end the ORDER BY with a unique key to fix which",
			clause, algebra.List("", algebra.SortCols(top.Order).Exprs(), ", ", "").Label()))
	}
}

// noteUnordered notes an aggregate that lists its input, and has no ORDER BY.
func (b *binder) noteUnordered(name string, s *scope) {
	if len(s.from.order) == 0 {
		b.note(name + "() has no ORDER BY, so it may take its values in any order; give it one to fix which")
	}
}

// noteWindowTies notes a window function whose result depends on the order of rows that may tie.
func (b *binder) noteWindowTies(in algebra.Node, window *algebra.Expr) {
	call := window.Detail.(windowSyntax).syntax
	if !seesTies(call) {
		return
	}
	sorted := window.Args[0].Args
	sorted = sorted[max(0, len(sorted)-len(call.Over.OrderClause)):]
	if _, one := determined(in, plainCols(slices.Concat(sorted, window.Args[1:]))); !one {
		b.note(Names(call.Funcname)[len(call.Funcname)-1] + "() may take the rows that tie in its window in any order; " +
			"end the window's ORDER BY with a unique key to fix which")
	}
}

func plainCols(exprs []*algebra.Expr) algebra.Cols {
	var cols algebra.Cols
	for _, e := range exprs {
		if col := asStored(e).Col; col != nil {
			cols = cols.Plus(col)
		}
	}
	return cols
}

// determined returns the columns in which the rows of n agree when they agree in the given ones, and whether at most one
// row has each value of those. It relies on unique indexes, which can be dropped, so it is used only for notes and never
// for a plan.
func determined(n algebra.Node, given algebra.Cols) (known algebra.Cols, one bool) {
	d := dependencies{known: map[*algebra.Col]bool{}}
	for _, col := range given.Plus(algebra.Free(n)...) {
		d.learn(col)
	}
	for size := -1; size < len(d.known); {
		size, d.single = len(d.known), map[*algebra.Shared]bool{}
		one = d.one(n)
	}
	return n.Cols().Where(func(col *algebra.Col) bool { return d.known[col] }), one
}

type dependencies struct {
	known  map[*algebra.Col]bool
	single map[*algebra.Shared]bool // the answer for each shared subtree, in this round
}

func (d dependencies) learn(cols ...*algebra.Col) {
	for _, col := range cols {
		d.known[col] = true
	}
}

func (d dependencies) knows(cols algebra.Cols) bool {
	return !slices.ContainsFunc(cols, func(col *algebra.Col) bool { return !d.known[col] })
}

func (d dependencies) equate(a, b *algebra.Expr) {
	for _, pair := range [][2]*algebra.Expr{{a, b}, {b, a}} {
		col := pair[0]
		if col.Strict && len(col.Args) == 1 {
			col = col.Args[0] // such as varchar compared as text
		}
		if col.Col != nil && d.knows(algebra.Uses(pair[1])) {
			d.learn(col.Col)
		}
	}
}

func (d dependencies) conditions(conds []*algebra.Expr) {
	for _, cond := range conds {
		if cond.Op == "=" {
			d.equate(cond.Args[0], cond.Args[1])
		}
	}
}

func (d dependencies) one(n algebra.Node) (one bool) {
	switch n := n.(type) {
	case *algebra.Scan:
		one = slices.ContainsFunc(n.Unique, d.knows)
	case *algebra.Filter:
		d.conditions(n.Conds)
		one = d.one(n.In)
	case *algebra.Project:
		for i, col := range n.Out {
			d.equate(col.Expr(), n.Exprs[i])
		}
		one = d.one(n.In)
	case *algebra.Join:
		d.conditions(n.Conds)
		left, right := d.one(n.L), n.Kind == algebra.Mark || d.one(n.R)
		one = left && right
	case *algebra.Aggregate:
		one = d.one(n.In) || d.knows(n.Keys)
	case *algebra.Window:
		one = d.one(n.In)
	case *algebra.OrderedAggregate:
		one = d.one(n.In) || d.knows(n.Keys)
	case *algebra.TopN:
		one = d.one(n.In) || n.Limit == 1 && !n.Ties && d.knows(n.Keys)
	case *algebra.Ref:
		for i, col := range n.Out {
			d.equate(col.Expr(), n.From[i].Expr())
		}
		if _, done := d.single[n.Shared]; !done {
			d.single[n.Shared] = d.one(n.Shared.Root)
		}
		one = d.single[n.Shared]
	case *algebra.Rows:
		one = len(n.Out) == 0 || d.known[n.Out[len(n.Out)-1]] // the last column numbers the rows, where order matters
	case *algebra.Opaque:
		one = len(n.Out) == 0 || d.known[n.Out[len(n.Out)-1]]
	case *algebra.Union:
		one = d.knows(n.Out[max(0, len(n.Out)-1):])
	default:
		// The other operators give duplicates or come from the optimiser, so nothing is known of them.
	}
	if one {
		d.learn(n.Cols()...)
	}
	return one
}

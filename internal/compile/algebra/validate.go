package algebra

import (
	"fmt"
	"maps"
	"slices"
)

// Validate returns a Fault unless the tree makes sense and gives the columns out. In a valid tree, each column is
// defined before it is used and never where it is visible already, and columns that stand for one another have one
// type. The columns in outer may be used anywhere.
func Validate(root Node, out, outer Cols) error {
	return Try(func() {
		v := validator{checked: map[*Shared]bool{}}
		v.check(root, visible{}.with(outer))
		visible{}.with(root.Cols()).require(root, "result", out...)
	})
}

type visible map[*Col]bool

func (v visible) with(cols Cols) visible {
	wider := maps.Clone(v)
	for _, col := range cols {
		wider[col] = true
	}
	return wider
}

func (v visible) require(n Node, role string, cols ...*Col) {
	for _, col := range cols {
		if !v[col] {
			invalid(n, "lacks the %s column %s", role, col.Label)
		}
	}
}

func invalid(n Node, format string, args ...any) {
	Abort(&Fault{Cause: operatorName(n) + " " + fmt.Sprintf(format, args...)})
}

type validator struct{ checked map[*Shared]bool }

func (v validator) check(n Node, outer visible) {
	inputs, _ := n.Parts()
	var given Cols
	for i, in := range inputs {
		if _, joins := n.(*Join); joins && i == 1 {
			v.check(*in, outer.with(given))
		} else {
			v.check(*in, outer)
		}
		given = append(given, (*in).Cols()...)
	}
	if ref, ok := n.(*Ref); ok && !v.checked[ref.Shared] {
		v.checked[ref.Shared] = true
		v.check(ref.Shared.Root, outer)
	}
	seen := outer.with(given)
	checkOperator(n, visible{}.with(given))
	for _, col := range defines(n) {
		if seen[col] {
			invalid(n, "defines the column %s a second time", col.Label)
		}
	}
	seen.require(n, "used", Uses(OwnExprs(n)...)...)
	if cols := n.Cols(); len(visible{}.with(cols)) != len(cols) {
		invalid(n, "gives a column twice")
	}
}

// defines returns the columns whose values n makes, where it could be confused with those of its inputs.
func defines(n Node) Cols {
	switch n := n.(type) {
	case *Scan, *Clock, *Rows, *Ref, *Recursive, *Previous:
		return n.Cols()
	case *Project:
		return slices.Collect(maps.Keys(n.Definitions()))
	case *Aggregate:
		return n.Cols()[len(n.Keys):]
	case *Window:
		return n.Results()
	case *OrderedAggregate:
		return n.Out
	case *Join:
		if n.Kind == Mark {
			return Cols{n.Mark}
		}
	case *Timed:
		var cols Cols
		for _, test := range n.Tests {
			cols = append(cols, test.Out)
		}
		return cols
	case *Opaque:
		return n.Out
	case *Filter, *Repeat, *Union, *TopN:
	}
	return nil
}

// checkOperator checks the columns that n names outside its expressions, which its inputs have to give.
func checkOperator(n Node, given visible) {
	switch n := n.(type) {
	case *Scan:
		checkCount(n, len(n.Out), len(n.Numbers))
	case *Project:
		checkCount(n, len(n.Out), len(n.Exprs))
		for i, e := range n.Exprs {
			if e.Col != nil {
				checkType(n, e.Col, n.Out[i].Type)
			}
		}
	case *Filter:
		checkConditions(n, n.Conds)
	case *Join:
		if checkConditions(n, n.Conds); n.Pruned {
			given.with(defines(n)).require(n, "result", n.Out...)
		}
	case *Union:
		checkCount(n, len(n.Ins), len(n.From))
		for i, in := range n.Ins {
			checkRenaming(n, in, n.From[i], n.Out)
		}
	case *Ref:
		checkRenaming(n, n.Shared.Root, n.From, n.Out)
	case *Aggregate:
		given.require(n, "key", n.Keys...)
		for _, call := range n.Calls {
			if call.Arg != nil {
				given.require(n, "argument", call.Arg)
			}
			if call.Func != Count && call.Func != Total {
				checkType(n, call.Arg, call.Out.Type)
			}
		}
	case *Window:
		given.require(n, "partition", n.Partition...)
	case *OrderedAggregate:
		checkCount(n, len(n.Out), len(n.Calls))
		given.require(n, "key", n.Keys...)
	case *TopN:
		given.require(n, "key", n.Keys.Plus(SortCols(n.Order)...)...)
	case *Timed:
		for _, test := range n.Tests {
			given.require(n, "tested", test.Value)
		}
	case *Opaque:
		for i, in := range n.Ins {
			checkRenaming(n, in, n.From[i], n.From[i])
		}
	case *Recursive:
		checkRenaming(n, n.Seed, n.FromSeed, n.Out)
		checkRenaming(n, n.Step, n.FromStep, n.Out)
		checkRenaming(n, n.Previous, n.Previous.Out, n.Out)
	case *Clock, *Rows, *Repeat, *Previous:
	}
}

func checkCount(n Node, count, wanted int) {
	if count != wanted {
		invalid(n, "has %d items in one list and %d in its counterpart", count, wanted)
	}
}

func checkType(n Node, col *Col, wanted Type) {
	if col.Type.Name != wanted.Name {
		invalid(n, "takes the %s column %s for a %s", col.Type.Name, col.Label, wanted.Name)
	}
}

func checkConditions(n Node, conds []*Expr) {
	for _, cond := range conds {
		if cond.Col != nil {
			checkType(n, cond.Col, Bool)
		}
	}
}

func checkRenaming(n, in Node, from, to Cols) {
	checkCount(n, len(from), len(to))
	visible{}.with(in.Cols()).require(n, "renamed", from...)
	for i, col := range from {
		checkType(n, col, to[i].Type)
	}
}

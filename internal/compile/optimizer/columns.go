package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// dropUnusedColumns narrows every operator to what is read of it, which is also what gets captured.
func dropUnusedColumns(root algebra.Node, out algebra.Cols) algebra.Node {
	p := pruner{}
	shared := algebra.SharedUnder(root)
	root = p.narrow(root, out)
	for _, subtree := range slices.Backward(shared) {
		subtree.Root = p.narrow(subtree.Root, p[subtree])
	}
	return root
}

// pruner holds what the readers of each shared subtree need.
type pruner map[*algebra.Shared]algebra.Cols

// narrow returns n with exactly those of its columns that are needed.
func (p pruner) narrow(n algebra.Node, needed algebra.Cols) algebra.Node {
	needed = n.Cols().And(needed)
	return algebra.Keep(p.prune(n, needed), needed)
}

func (p pruner) prune(n algebra.Node, needed algebra.Cols) algebra.Node {
	var below algebra.Cols // what its inputs must give, beside the columns of its expressions
	switch n := n.(type) {
	case *algebra.Scan:
		if n.Key != nil {
			needed = n.Out.And(needed.Plus(algebra.Uses(n.Key)...))
		}
		n.Numbers, n.Out = alongside(n.Out, needed, n.Numbers), needed
	case *algebra.Ref:
		n.From, n.Out = alongside(n.Out, needed, n.From), needed
		p[n.Shared] = p[n.Shared].Plus(n.From...)
	case *algebra.Project:
		n.Exprs, n.Out = alongside(n.Out, needed, n.Exprs), needed
	case *algebra.Union:
		for i := range n.From {
			n.From[i] = alongside(n.Out, needed, n.From[i])
		}
		n.Out, below = needed, slices.Concat(n.From...)
	case *algebra.Aggregate:
		n.Calls = slices.DeleteFunc(n.Calls, func(c algebra.Call) bool { return !needed.Has(c.Out) })
		below = n.Keys
		for _, call := range n.Calls {
			if call.Arg != nil {
				below = below.Plus(call.Arg)
			}
		}
	case *algebra.Window:
		if n.Calls = alongside(n.Results(), needed, n.Calls); len(n.Calls) == 0 {
			return p.narrow(n.In, needed)
		}
		below = n.Partition.Plus(needed.Minus(n.Results())...)
	case *algebra.OrderedAggregate:
		if n.Calls, n.Out = alongside(n.Out, needed, n.Calls), n.Out.And(needed); len(n.Out) == 0 {
			return p.prune(&algebra.Aggregate{In: n.In, Keys: n.Keys}, needed)
		}
		below = n.Keys
	case *algebra.TopN:
		below = slices.Concat(needed, n.Keys, algebra.SortCols(n.Order))
	case *algebra.Join:
		n.Out, n.Pruned, n.Guard, below = needed, true, nil, needed
		if n.Lateral {
			below = below.Plus(algebra.Free(n.R)...)
		}
	case *algebra.Opaque:
		below = needed.Plus(slices.Concat(n.From...)...)
	case *algebra.Recursive:
		below = slices.Concat(n.FromSeed, n.FromStep)
	case *algebra.Timed:
		below = needed
		for _, test := range n.Tests {
			below = below.Plus(test.Value)
		}
	default:
		below = needed
	}
	below = below.Plus(algebra.Uses(algebra.OwnExprs(n)...)...)
	inputs, _ := n.Parts()
	for _, in := range inputs {
		*in = p.narrow(*in, below)
	}
	return n
}

// alongside returns the items at the places of the needed columns.
func alongside[S ~[]T, T any](cols, needed algebra.Cols, items S) S {
	var kept S
	for i, col := range cols {
		if needed.Has(col) {
			kept = append(kept, items[i])
		}
	}
	return kept
}

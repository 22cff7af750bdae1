package optimizer

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// totalByPartition keeps the aggregates of one partitioned table for each partition, and adds those up. When a
// partition is dropped its rows are gone, and its totals say what to subtract.
func (o *optimizer) totalByPartition(root algebra.Node) algebra.Node {
	if !aggregatesOnePartitionedTable(root) {
		return root
	}
	p := partitioner{o, map[*algebra.Shared]*algebra.Col{}}
	p.carry(root)
	return root
}

// aggregatesOnePartitionedTable reports whether the rows of the only source reach an aggregate one by one.
func aggregatesOnePartitionedTable(root algebra.Node) bool {
	tables := map[uint32]bool{}
	unaggregated := map[algebra.Node]bool{}
	fits := true
	algebra.Walk(root, func(n algebra.Node) {
		inputs, _ := n.Parts()
		passes := slices.ContainsFunc(inputs, func(in *algebra.Node) bool { return unaggregated[*in] })
		switch n := n.(type) {
		case *algebra.Scan:
			tables[n.Table.OID], passes, fits = true, true, fits && n.Table.Partitioned && !n.Table.Only
		case *algebra.Ref:
			passes = unaggregated[n.Shared.Root]
		case *algebra.Aggregate:
			fits = fits && (!passes || !picksByPosition(n))
			passes = false
		case *algebra.Filter, *algebra.Project, *algebra.Union, *algebra.Timed:
		case *algebra.Join:
			fits = fits && (n.Lateral || !passes)
		case *algebra.Clock, *algebra.Rows, *algebra.Repeat, *algebra.TopN,
			*algebra.Window, *algebra.OrderedAggregate, *algebra.Opaque, *algebra.Recursive, *algebra.Previous:
			fits = fits && !passes
		}
		unaggregated[n] = passes
	})
	return fits && len(tables) == 1 && !unaggregated[root]
}

// picksByPosition reports whether n has a percentile, which cannot be computed from those of parts.
func picksByPosition(n *algebra.Aggregate) bool {
	return slices.ContainsFunc(n.Calls, func(call algebra.Call) bool { return call.Func == algebra.Nth })
}

type partitioner struct {
	*optimizer
	shared map[*algebra.Shared]*algebra.Col
}

func (p partitioner) newCol() *algebra.Col {
	t := algebra.Int
	t.Name, t.Declared = "oid", "oid"
	return p.NewCol("partition", t)
}

// carry makes n give the partition of each row, and returns that column. Past an aggregate there is none.
func (p partitioner) carry(n algebra.Node) *algebra.Col {
	inputs, _ := n.Parts()
	carried := make(algebra.Cols, len(inputs))
	var part *algebra.Col
	for i, in := range inputs {
		if carried[i] = p.carry(*in); carried[i] != nil {
			part = carried[i]
		}
	}
	switch n := n.(type) {
	case *algebra.Scan:
		part = p.newCol()
		n.Out, n.Numbers = n.Out.Plus(part), append(slices.Clone(n.Numbers), algebra.PartitionColumn)
	case *algebra.Ref:
		if _, done := p.shared[n.Shared]; !done {
			p.shared[n.Shared] = p.carry(n.Shared.Root)
		}
		if p.shared[n.Shared] != nil {
			part = p.newCol()
			n.From, n.Out = n.From.Plus(p.shared[n.Shared]), n.Out.Plus(part)
		}
	case *algebra.Project:
		if part != nil {
			n.Out, n.Exprs = n.Out.Plus(part), append(slices.Clone(n.Exprs), part.Expr())
		}
	case *algebra.Union:
		if part != nil {
			part = p.carryUnion(n, carried)
		}
	case *algebra.Aggregate:
		if part != nil {
			p.split(n, part)
		}
		return nil
	case *algebra.Filter, *algebra.Join, *algebra.Clock, *algebra.Rows, *algebra.Repeat, *algebra.TopN,
		*algebra.Window, *algebra.OrderedAggregate, *algebra.Opaque, *algebra.Recursive, *algebra.Previous, *algebra.Timed:
	}
	return part
}

func (p partitioner) carryUnion(n *algebra.Union, carried algebra.Cols) *algebra.Col {
	for i, part := range carried {
		if part == nil {
			part = p.newCol()
			n.Ins[i] = algebra.Extend(n.Ins[i], algebra.Cols{part}, []*algebra.Expr{algebra.Null(part.Type)})
		}
		n.From[i] = append(slices.Clone(n.From[i]), part)
	}
	part := p.newCol()
	n.Out = n.Out.Plus(part)
	return part
}

func (p partitioner) split(n *algebra.Aggregate, part *algebra.Col) {
	partial := &algebra.Aggregate{In: n.In, Keys: n.Keys.Plus(part), Calls: slices.Clone(n.Calls)}
	for i, call := range n.Calls {
		partial.Calls[i].Out = p.Copies(algebra.Cols{call.Out})[0]
		n.Calls[i].Arg = partial.Calls[i].Out
		if call.Func == algebra.Count {
			n.Calls[i].Func = algebra.Total
		}
	}
	n.In = partial
}

package algebra

import "slices"

// Origin returns the source's column that col holds in every row of n, so that it is NULL only where that is. The
// table is zero if there is none that it knows of.
func Origin(n Node, col *Col) (table uint32, number int16) {
	switch n := n.(type) {
	case *Scan:
		if at := slices.Index(n.Out, col); at >= 0 {
			return n.Table.OID, n.Numbers[at]
		}
	case *Project:
		if at := slices.Index(n.Out, col); at >= 0 && n.Exprs[at].Col != nil {
			return Origin(n.In, n.Exprs[at].Col)
		}
	case *Join:
		if n.Kind != Full && n.L.Cols().Has(col) {
			return Origin(n.L, col)
		} else if n.Kind == Inner {
			return Origin(n.R, col)
		}
	case *Ref:
		if at := slices.Index(n.Out, col); at >= 0 {
			return Origin(n.Shared.Root, n.From[at])
		}
	case *Filter, *Aggregate, *Window, *OrderedAggregate, *TopN, *Timed, *Repeat:
		inputs, _ := n.Parts()
		return Origin(*inputs[0], col)
	case *Clock, *Rows, *Union, *Opaque, *Recursive, *Previous:
	}
	return 0, 0
}

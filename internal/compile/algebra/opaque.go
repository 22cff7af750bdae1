package algebra

import "slices"

// Opaque is a SELECT with syntax that has no rule. It stays SQL, and is run again over copies of its inputs whenever
// one of them changes.
type Opaque struct {
	Why    string
	Select *Expr // reads each copy by its name in Heads
	// Recursive is set if its rows are those of a recursion, which may never end.
	Recursive bool

	Ins    []Node
	Heads  []string // how the query names each input, as the head of a WITH item
	From   []Cols   // the columns of each input, in the order of its head
	Params Node     // if set, the query runs once for each of these rows, whose columns are passed on
	Out    Cols
}

func (n *Opaque) Cols() Cols {
	if n.Params == nil {
		return n.Out
	}
	return slices.Concat(n.Params.Cols(), n.Out)
}

func (n *Opaque) Parts() ([]*Node, []**Expr) {
	inputs := places(n.Ins)
	if n.Params != nil {
		inputs = append(inputs, &n.Params)
	}
	return inputs, []**Expr{&n.Select}
}

package algebra

import "slices"

// Recursive is an item of WITH RECURSIVE: the rows of Seed, and all that Step derives from them, repeatedly. Step treats
// each row of Previous on its own.
//
// The first column is not the user's. Under UNION ALL it counts the rounds. Under UNION, Step passes it on unchanged,
// which tells the row that another was derived from.
type Recursive struct {
	Name       string
	Seed, Step Node
	Previous   *Previous
	// FromSeed and FromStep list the columns of each that become Out.
	FromSeed, FromStep, Out Cols
	// Distinct is set for UNION, which drops a row that it has already.
	Distinct bool
}

// Previous is the rows of the round before, in the step of a Recursive. It has a column for each of that one's.
type Previous struct{ Out Cols }

func (n *Recursive) Cols() Cols { return n.Out }
func (n *Previous) Cols() Cols  { return n.Out }

func (n *Recursive) Parts() ([]*Node, []**Expr) { return []*Node{&n.Seed, &n.Step}, nil }
func (n *Previous) Parts() ([]*Node, []**Expr)  { return nil, nil }

// Under reports whether root reads these rows.
func (n *Previous) Under(root Node) (found bool) {
	Walk(root, func(other Node) { found = found || other == Node(n) })
	return found
}

// PassOn makes step give some columns of Previous. It fails unless each operator in between treats rows one by one.
func (n *Previous) PassOn(step Node, cols Cols) bool {
	switch step := step.(type) {
	case *Previous:
		return step == n
	case *Project:
		added := cols.Minus(step.Out)
		step.Out, step.Exprs = slices.Concat(step.Out, added), slices.Concat(step.Exprs, added.Exprs())
		return n.PassOn(step.In, cols)
	case *Filter:
		return n.PassOn(step.In, cols)
	case *Join:
		if n.Under(step.R) {
			return step.Kind == Inner && n.PassOn(step.R, cols)
		}
		return step.Kind != Full && n.PassOn(step.L, cols)
	default:
		return false
	}
}

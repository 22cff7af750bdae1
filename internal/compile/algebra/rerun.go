package algebra

import "slices"

// Rerun is an operator that stays SQL, and is run again over copies of its inputs whenever one of them changes.
type Rerun interface {
	Node
	Inputs() *Copies
	// Query returns the SELECT, which reads each copy by its name in Heads.
	Query() *Expr
}

// Copies are what a Rerun reads, and the columns that it gives.
type Copies struct {
	Ins    []Node
	Heads  []string // how the query names each input, as the head of a WITH item
	From   []Cols   // the columns of each input, in the order of its head
	Params Node     // if set, the query runs once for each of these rows, whose columns are passed on
	Out    Cols
}

// Inputs returns c.
func (c *Copies) Inputs() *Copies { return c }

func (c *Copies) Cols() Cols {
	if c.Params == nil {
		return c.Out
	}
	return slices.Concat(c.Params.Cols(), c.Out)
}

func (c *Copies) places() []*Node {
	if c.Params == nil {
		return places(c.Ins)
	}
	return append(places(c.Ins), &c.Params)
}

// Opaque is a SELECT with syntax that has no rule.
type Opaque struct {
	Copies
	Why    string
	Select *Expr
}

// Query returns Select.
func (n *Opaque) Query() *Expr { return n.Select }

func (n *Opaque) Parts() ([]*Node, []**Expr) { return n.places(), []**Expr{&n.Select} }

// Recursive is an item of WITH RECURSIVE: the rows of Seed, and all that Step derives from them, repeatedly.
type Recursive struct {
	Copies
	// Name is how Step refers to the rows of the round before.
	Name       string
	Seed, Step *Expr
	// Distinct is set for UNION, which drops a row that it has already.
	Distinct bool
	// Around is the SELECT that they stand in, with any SEARCH and CYCLE. OpSeed and OpStep mark their places.
	Around *Expr
}

// The values of Expr.Op in Recursive.Around.
const (
	OpSeed = "seed"
	OpStep = "step"
)

// Query returns the WITH RECURSIVE.
func (n *Recursive) Query() *Expr {
	return n.Around.Rewrite(func(e *Expr) *Expr { return map[string]*Expr{OpSeed: n.Seed, OpStep: n.Step}[e.Op] })
}

func (n *Recursive) Parts() ([]*Node, []**Expr) {
	return n.places(), []**Expr{&n.Around, &n.Seed, &n.Step}
}

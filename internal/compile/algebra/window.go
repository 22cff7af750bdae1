package algebra

import (
	"slices"
	"strings"
)

// Window adds the results of window functions that share a PARTITION BY, and keeps the rows that meet Having.
type Window struct {
	In        Node
	Partition Cols
	Calls     []WindowCall
	Having    []*Expr
}

// WindowCall is one window function with the rest of its OVER clause.
type WindowCall struct {
	Out *Col
	// Name is that of a built-in function, and empty for a user's.
	Name string
	// Func is the call with its arguments and its FILTER. It cannot be evaluated without the OVER clause.
	Func  *Expr
	Order []OrderKey
	Frame Frame
}

// Frame says which rows of its partition a window function sees. The zero value is PostgreSQL's default.
type Frame struct {
	Unit       string // ROWS, RANGE or GROUPS
	Start, End FrameBound
	Exclude    string // CURRENT ROW, GROUP, TIES or empty
}

// FrameBound is one end of a frame.
type FrameBound struct {
	Side   int    // -1 for PRECEDING, 0 for CURRENT ROW, 1 for FOLLOWING
	Offset string // a constant, or empty for UNBOUNDED
}

func (b FrameBound) sql() string {
	offset := "UNBOUNDED"
	if b.Offset != "" {
		offset = "(" + b.Offset + ")"
	}
	return []string{offset + " PRECEDING", "CURRENT ROW", offset + " FOLLOWING"}[b.Side+1]
}

func (f Frame) sql() string {
	if f.Unit == "" {
		return ""
	}
	return strings.TrimSuffix(" "+f.Unit+" BETWEEN "+f.Start.sql()+" AND "+f.End.sql()+" EXCLUDE "+f.Exclude, " EXCLUDE ")
}

// Expr returns the call as it runs on one partition. Its arguments are those of Func, and then the values of Order.
func (c WindowCall) Expr() *Expr {
	e := *c.Func
	e.Parts, e.Args = slices.Clone(e.Parts), slices.Clone(e.Args)
	add := func(text string) { e.Parts[len(e.Args)] += text }
	add(" OVER (")
	separator := "ORDER BY "
	for _, key := range c.Order {
		add(separator)
		e.Args, e.Parts, separator = append(e.Args, key.Value), append(e.Parts, key.SQL()), ", "
	}
	if len(c.Order) > 0 {
		add(c.Frame.sql() + ")")
	} else {
		add(strings.TrimSpace(c.Frame.sql()) + ")")
	}
	return &e
}

// WithArguments returns the call with other arguments, in the order that Expr gives them.
func (c WindowCall) WithArguments(args []*Expr) WindowCall {
	function := *c.Func
	function.Args, args = args[:len(function.Args):len(function.Args)], args[len(function.Args):]
	c.Func, c.Order = &function, slices.Clone(c.Order)
	for i, value := range args {
		c.Order[i].Value = value
	}
	return c
}

// Results returns the columns that the calls add.
func (n *Window) Results() (cols Cols) {
	for _, call := range n.Calls {
		cols = append(cols, call.Out)
	}
	return cols
}

// Exprs returns each call's Expr.
func (n *Window) Exprs() (exprs []*Expr) {
	for _, call := range n.Calls {
		exprs = append(exprs, call.Expr())
	}
	return exprs
}

func (n *Window) Cols() Cols { return slices.Concat(n.In.Cols(), n.Results()) }

func (n *Window) Parts() ([]*Node, []**Expr) {
	var exprs []**Expr
	for i := range n.Calls {
		call := &n.Calls[i]
		exprs = append(exprs, &call.Func)
		for j := range call.Order {
			exprs = append(exprs, &call.Order[j].Value)
		}
	}
	return []*Node{&n.In}, append(exprs, places(n.Having)...)
}

// OrderedAggregate is a GROUP BY with an aggregate that needs all the rows of its group, such as array_agg,
// percentile_cont or a user's own. With no keys it always has one row.
type OrderedAggregate struct {
	In   Node
	Keys Cols
	Out  Cols
	// Calls has the aggregate for each of Out. Expr.Order gives the order in which one takes its rows.
	Calls []*Expr
}

func (n *OrderedAggregate) Cols() Cols { return slices.Concat(n.Keys, n.Out) }

func (n *OrderedAggregate) Parts() ([]*Node, []**Expr) { return []*Node{&n.In}, places(n.Calls) }

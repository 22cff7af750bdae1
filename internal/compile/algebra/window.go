package algebra

import (
	"slices"
	"strings"
)

// Window adds the results of window functions that share a PARTITION BY and an ORDER BY.
type Window struct {
	In        Node
	Partition Cols
	Order     []OrderKey
	Calls     []WindowCall
	// Nearest is set if it only serves a join to the first rows at or past a value. Its one call is a lag of its sort key.
	Nearest *Nearest
}

// Nearest says whether a join to the nearest rows takes those at its value.
type Nearest struct{ Inclusive bool }

// WindowCall is one window function and its frame.
type WindowCall struct {
	Out *Col
	// Name is that of a built-in function, and empty for a user's.
	Name string
	// Func is the call with its arguments and its FILTER. It cannot be evaluated without an OVER clause.
	Func      *Expr
	Frame     Frame
	Aggregate bool
	// Resumes is set for a count, sum, min or max that can go on from an earlier result. Func then has one argument.
	Resumes bool
	// Steps is the count that lag, lead or nth_value takes, if that is a constant.
	Steps *int64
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

// The frames that the compiler itself uses.
var (
	UpToPeers      = Frame{Unit: "RANGE", Start: FrameBound{Side: -1}}
	FromPeers      = Frame{Unit: "RANGE", End: FrameBound{Side: 1}}
	WholePartition = Frame{Unit: "ROWS", Start: FrameBound{Side: -1}, End: FrameBound{Side: 1}}
)

// Unbounded reports whether the bound is an end of the partition.
func (b FrameBound) Unbounded() bool { return b.Side != 0 && b.Offset == "" }

func (b FrameBound) sql() string {
	offset := "UNBOUNDED"
	if b.Offset != "" {
		offset = "(" + b.Offset + ")"
	}
	return []string{offset + " PRECEDING", "CURRENT ROW", offset + " FOLLOWING"}[b.Side+1]
}

// SQL prints the frame clause, after a space.
func (f Frame) SQL() string {
	if f.Unit == "" {
		return ""
	}
	return strings.TrimSuffix(" "+f.Unit+" BETWEEN "+f.Start.sql()+" AND "+f.End.sql()+" EXCLUDE "+f.Exclude, " EXCLUDE ")
}

// Spelled returns the frame with the default written out. With no ORDER BY, all rows are peers.
func (f Frame) Spelled(ordered bool) Frame {
	if f.Unit == "" {
		f = UpToPeers
	}
	if !ordered && f.Unit == "RANGE" {
		f.Start, f.End = WholePartition.Start, WholePartition.End
	}
	return f
}

// Over returns the call as it runs on one partition. Its arguments are those of Func, and then the values of order.
func (c WindowCall) Over(order []OrderKey) *Expr {
	e := *c.Func
	e.Parts, e.Args = slices.Clone(e.Parts), slices.Clone(e.Args)
	add := func(text string) { e.Parts[len(e.Args)] += text }
	add(" OVER (")
	separator := "ORDER BY "
	for _, key := range order {
		add(separator)
		e.Args, e.Parts, separator = append(e.Args, key.Value), append(e.Parts, key.SQL()), ", "
	}
	if len(order) > 0 {
		add(c.Frame.SQL() + ")")
	} else {
		add(strings.TrimSpace(c.Frame.SQL()) + ")")
	}
	return &e
}

// Results returns the columns that the calls add.
func (n *Window) Results() (cols Cols) {
	for _, call := range n.Calls {
		cols = append(cols, call.Out)
	}
	return cols
}

// Exprs returns each call with its OVER clause.
func (n *Window) Exprs() (exprs []*Expr) {
	for _, call := range n.Calls {
		exprs = append(exprs, call.Over(n.Order))
	}
	return exprs
}

// SortKeys returns the first keys of Order, as far as they are columns in their type's own order.
func (n *Window) SortKeys() (keys []SortKey) {
	for _, key := range n.Order {
		if key.Value.Col == nil || key.Using != "" || !n.In.Cols().Has(key.Value.Col) {
			break
		}
		keys = append(keys, SortKey{key.Value.Col, key.Direction})
	}
	return keys
}

func (n *Window) Cols() Cols { return slices.Concat(n.In.Cols(), n.Results()) }

func (n *Window) Parts() ([]*Node, []**Expr) {
	var exprs []**Expr
	for i := range n.Calls {
		exprs = append(exprs, &n.Calls[i].Func)
	}
	for i := range n.Order {
		exprs = append(exprs, &n.Order[i].Value)
	}
	return []*Node{&n.In}, exprs
}

// OrderedAggregate is a GROUP BY with an aggregate that needs all the rows of its group, such as array_agg or a user's
// own. With no keys it always has one row.
type OrderedAggregate struct {
	In   Node
	Keys Cols
	Out  Cols
	// Calls has the aggregate for each of Out.
	Calls []*Expr
}

func (n *OrderedAggregate) Cols() Cols { return slices.Concat(n.Keys, n.Out) }

func (n *OrderedAggregate) Parts() ([]*Node, []**Expr) { return []*Node{&n.In}, places(n.Calls) }

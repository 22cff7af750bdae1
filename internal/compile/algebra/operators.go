package algebra

import "slices"

// Clock is one row that holds the time.
type Clock struct{ Out *Col }

// Rows is a SELECT that reads no table, such as VALUES or a set-returning function.
type Rows struct {
	Select *Expr
	Out    Cols
}

// Filter keeps the rows that meet all conditions.
type Filter struct {
	In    Node
	Conds []*Expr
}

// Project computes its columns. One that it passes on is its own expression.
type Project struct {
	In    Node
	Out   Cols
	Exprs []*Expr
}

// Repeat multiplies each row's weight.
type Repeat struct {
	In    Node
	Times *Expr
}

// Union is UNION ALL. From[i] lists the columns of Ins[i] that become Out.
type Union struct {
	Ins  []Node
	From []Cols
	Out  Cols
}

// Func is an aggregate that deltas can maintain. All others are written in terms of these.
type Func int

// Count without an argument counts rows. Total is an exact numeric sum, zero for no rows. Sample is the argument of any
// one row, and so is Sole, whose value is not used if there are several. Nth is the value at a position in the order.
const (
	Count Func = iota
	Total
	Min
	Max
	Sample
	Sole
	Nth
)

func (f Func) String() string {
	return []string{"count", "total", "min", "max", "any", "sole", "nth"}[f]
}

// Samples reports whether it is the argument of any one row.
func (f Func) Samples() bool { return f == Sample || f == Sole }

// Call is one accumulator of an Aggregate.
type Call struct {
	Func     Func
	Arg, Out *Col
	Position Position // of an Nth
}

// Position picks one of a group's values that are not NULL.
type Position struct {
	// Formula gives the place, from 1, with %s for the number of values. One more value moves it by one at most.
	Formula string
	Desc    bool
}

// Aggregate groups rows. With no keys it always has one row.
type Aggregate struct {
	In    Node
	Keys  Cols
	Calls []Call
	Shown []string // the query's own calls, which explain shows in place of these
	// Deduplicates is set if it only removes the duplicates for a DISTINCT aggregate, so that no join looks rows up in it.
	Deduplicates bool
}

// TopN keeps the first rows of each key.
type TopN struct {
	In     Node
	Keys   Cols
	Order  []SortKey
	Limit  int64 // negative for no limit
	Offset int64
	Ties   bool
}

// Shared is a subtree with several readers.
type Shared struct {
	Root  Node
	Fence bool // an optimisation fence: no rule may move anything across it
}

// Ref reads a Shared, renaming From to Out.
type Ref struct {
	Shared    *Shared
	From, Out Cols
}

// Test is a comparison that changes only when Edge, which depends on the clock alone, passes Value.
type Test struct {
	Out, Value *Col
	Cond, Edge *Expr
	EdgeType   Type
	// Horizon, if set, depends on the clock alone. A row whose Value is NULL or below it never again meets the filter above.
	Horizon *Expr
}

// Timed adds the results of comparisons with the clock.
type Timed struct {
	In    Node
	Now   *Col
	Tests []Test
}

func (n *Scan) Cols() Cols    { return n.Out }
func (n *Clock) Cols() Cols   { return Cols{n.Out} }
func (n *Rows) Cols() Cols    { return n.Out }
func (n *Filter) Cols() Cols  { return n.In.Cols() }
func (n *Project) Cols() Cols { return n.Out }
func (n *Repeat) Cols() Cols  { return n.In.Cols() }
func (n *Union) Cols() Cols   { return n.Out }
func (n *TopN) Cols() Cols    { return n.In.Cols() }
func (n *Ref) Cols() Cols     { return n.Out }

func (n *Aggregate) Cols() Cols {
	cols := slices.Clone(n.Keys)
	for _, call := range n.Calls {
		cols = append(cols, call.Out)
	}
	return cols
}

func (n *Timed) Cols() Cols {
	cols := n.In.Cols()
	for _, test := range n.Tests {
		cols = cols.Plus(test.Out)
	}
	return cols
}

func (n *Scan) Parts() ([]*Node, []**Expr)      { return nil, nil }
func (n *Clock) Parts() ([]*Node, []**Expr)     { return nil, nil }
func (n *Ref) Parts() ([]*Node, []**Expr)       { return nil, nil }
func (n *Rows) Parts() ([]*Node, []**Expr)      { return nil, []**Expr{&n.Select} }
func (n *Filter) Parts() ([]*Node, []**Expr)    { return []*Node{&n.In}, places(n.Conds) }
func (n *Project) Parts() ([]*Node, []**Expr)   { return []*Node{&n.In}, places(n.Exprs) }
func (n *Repeat) Parts() ([]*Node, []**Expr)    { return []*Node{&n.In}, []**Expr{&n.Times} }
func (n *Union) Parts() ([]*Node, []**Expr)     { return places(n.Ins), nil }
func (n *Aggregate) Parts() ([]*Node, []**Expr) { return []*Node{&n.In}, nil }
func (n *TopN) Parts() ([]*Node, []**Expr)      { return []*Node{&n.In}, nil }
func (n *Timed) Parts() ([]*Node, []**Expr)     { return []*Node{&n.In}, nil }

func places[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

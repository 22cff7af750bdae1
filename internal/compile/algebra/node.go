package algebra

// Node is an operator. A lint fails on a switch over operators that misses one and has no default.
//
//sumtype:decl
type Node interface {
	Cols() Cols
	// Parts returns pointers to its inputs and its expressions, for rules that rewrite them.
	Parts() ([]*Node, []**Expr)
	operator()
}

func (*Scan) operator()             {}
func (*Clock) operator()            {}
func (*Rows) operator()             {}
func (*Filter) operator()           {}
func (*Project) operator()          {}
func (*Repeat) operator()           {}
func (*Join) operator()             {}
func (*Union) operator()            {}
func (*Aggregate) operator()        {}
func (*Window) operator()           {}
func (*OrderedAggregate) operator() {}
func (*Recursive) operator()        {}
func (*Previous) operator()         {}
func (*TopN) operator()             {}
func (*Opaque) operator()           {}
func (*Ref) operator()              {}
func (*Timed) operator()            {}

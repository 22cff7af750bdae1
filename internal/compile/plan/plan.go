// Package plan turns operators into SQL. It opens no connection.
//
// Rows carry a weight w: +1 for an insert, -1 for a delete. An operator gives its delta, a query that only
// reads: its inputs' deltas, state as it was before the batch, and sources as they are after it. Apart from that
// it gives the writes that bring its state forward. A batch is all of them in one statement, so that no part
// sees another's writes. A fresh view runs the deltas alone.
//
// A delta scans changes and probes an index, or pairs two sets of changes by a FULL JOIN, which PostgreSQL
// cannot run as a nested loop. So its cost follows the size of the batch, whatever the planner believes.
package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Format is the version of a stored Plan. Raising it rebuilds every summary. A change to a rule does not need that:
// plans are compiled again whenever a process starts, and Layout tells whether the state still fits.
const Format = 2

// Schema holds state and everything else that only summaryctl may touch.
const Schema = "summaryctl_private"

// The ways an operator is maintained, from the cheapest to the costliest.
const (
	Delta = "delta"
	Keyed = "keyed"
	Full  = "full"
)

// Plan is everything that building and maintaining one summary runs. One that was stored can only be built.
type Plan struct {
	Format int
	Build  int64 // part of the name of each of its tables
	// Shape digests the columns and indexes of its state. Plans of one shape can fill the same tables.
	Shape       string `json:"Layout"`
	Maintenance string
	Notes       []string // what costs more than it looks, and why
	// Ambiguities says where the query has more than one valid answer.
	Ambiguities []string
	// Faults lists the compiler bugs because of which the plan runs a part of the query again.
	Faults []string
	Tree   *Operator
	// PossibleKeys names the columns by which the query divides. It is nil if that is not known.
	PossibleKeys []string

	Inputs    []Input
	Reads     []int // the places of the inputs whose tables a batch may read
	Clock     bool  // the query reads the clock
	WholeTick bool  // a tick of the clock may touch every row
	// ByPartition is set if it can subtract what a partition held.
	ByPartition bool

	Fills  []Fill
	Result string // the query's result with weights, once state is filled
	// UserSQL has the SELECTs that it runs as the user wrote them, and Query the definition that they are from.
	UserSQL []string
	Query   string
	// Steps are those of a batch in which everything changes, with its bindings left out, for people.
	Steps []Step
	Output

	changes func(*statement) string
}

// Fill fills one table, from earlier ones and from the relations that the inputs and the clock name.
type Fill struct {
	Table string
	// Create is the start of a statement that Query ends, and Finish is run after that.
	Create, Query string
	Finish        []string
	// Temporary is set for a table that is needed only while state is filled.
	Temporary bool
}

// Operator describes one operator for explain.
type Operator struct {
	Name        string
	Maintenance string
	State       []State
	Reads       []string // the indexes of sources through which it finds rows
	Inputs      []*Operator
}

// State is one of an operator's tables, with its estimated size.
type State struct {
	Holds       string
	Rows, Bytes float64
}

// flow is what a compiled operator offers to the one above it. Its queries give its columns and w.
type flow struct {
	cols   algebra.Cols
	causes []int   // the places in Plan.Inputs, or clockCause, whose changes reach it
	count  float64 // estimated rows
	key    algebra.Cols
	part   *algebra.Col // says which partition a row came from
	tree   *Operator

	rows  string // all its rows, while state is being filled
	unit  bool   // every weight in rows is 1
	delta func(*statement) delta
	// find returns a way to get the rows that have some keys, or nil if there is none.
	find func([]key) *probe
	// sort returns a way to read its rows in an order, or nil if there is none.
	sort func(sorting) *sorted
}

// clockCause is the clock among a flow's causes.
const clockCause = -1

type compiler struct {
	plan       *Plan
	estimates  algebra.Estimates
	shared     map[*algebra.Shared]flow
	recursions map[*algebra.Previous]*recursion
	fills      []func() Fill // called last, since joins add to the tables below them
	tables     []*table
	names      int
}

// Compile returns the plan of an optimised tree whose result is out. It aborts on state past PostgreSQL's limits.
func Compile(root algebra.Node, out algebra.Cols, build int64) *Plan {
	p := &Plan{Format: Format, Build: build, Maintenance: Delta}
	c := &compiler{plan: p, estimates: algebra.Estimates{}, shared: map[*algebra.Shared]flow{}, recursions: map[*algebra.Previous]*recursion{}}
	c.findInputs(root)
	result := c.compile(root)
	p.Tree = result.tree
	c.output(result, out)
	for _, fill := range c.fills {
		p.Fills = append(p.Fills, fill())
	}
	placeholders := slices.Repeat([]string{"..."}, len(p.Inputs))
	everything := Bindings{Changes: placeholders, Sources: placeholders, Clock: "...", Ticks: true}
	if p.ByPartition {
		everything.Partitions = "..."
	}
	all := p.Batch(everything, false)
	p.Steps, p.Reads = all.Steps, all.Reads
	p.Shape = digest(append(each(c.tables, (*table).shape), fmt.Sprint(Format, each(p.Types, typeName)), p.IndexKey(p.Columns)))
	return p
}

func (c *compiler) compile(n algebra.Node) flow {
	f := c.operator(n)
	f.cols, f.count = n.Cols(), c.estimates.Rows(n)
	if !f.cols.Covers(f.key) {
		f.key = nil
	}
	if f.find == nil {
		f.find = func([]key) *probe { return nil }
	}
	if f.sort == nil {
		f.sort = func(sorting) *sorted { return nil }
	}
	switch n.(type) {
	case *algebra.Previous, *algebra.Filter, *algebra.Project, *algebra.Join:
	default:
		if f.readsPrevious() {
			noRuleInStep("needs state for the rows of the round before")
		}
	}
	own, causes := f.delta, f.causes
	f.delta = func(s *statement) delta {
		if !s.caused(causes) {
			return delta{}
		}
		return own(s)
	}
	order := []string{Delta, Keyed, Full}
	if slices.Index(order, f.tree.Maintenance) > slices.Index(order, c.plan.Maintenance) {
		c.plan.Maintenance = f.tree.Maintenance
	}
	return f
}

func (c *compiler) operator(n algebra.Node) flow {
	switch n := n.(type) {
	case *algebra.Scan:
		return c.scan(n)
	case *algebra.Clock:
		return c.clock(n)
	case *algebra.Rows:
		return constantRows(n)
	case *algebra.Filter:
		return c.filter(n)
	case *algebra.Project:
		return c.project(n)
	case *algebra.Repeat:
		return c.repeat(n)
	case *algebra.Union:
		return c.union(n)
	case *algebra.Ref:
		return c.ref(n)
	case *algebra.Join:
		return c.join(n)
	case *algebra.Aggregate:
		return c.aggregate(n)
	case *algebra.Window:
		return c.window(n)
	case *algebra.OrderedAggregate:
		return c.orderedAggregate(n)
	case *algebra.TopN:
		return c.topN(n)
	case *algebra.Opaque:
		return c.opaque(n)
	case *algebra.Recursive:
		return c.recursive(n)
	case *algebra.Previous:
		return c.previous(n)
	case *algebra.Timed:
		return c.timed(n)
	}
	panic(fmt.Sprintf("no plan for %T", n))
}

func describe(name string, inputs ...flow) *Operator {
	op := &Operator{Name: name, Maintenance: Delta}
	for _, in := range inputs {
		op.Inputs = append(op.Inputs, in.tree)
	}
	return op
}

func causesOf(flows ...flow) []int {
	var causes []int
	for _, f := range flows {
		causes = append(causes, f.causes...)
	}
	slices.Sort(causes)
	return slices.Compact(causes)
}

// newCol makes a column that no operator has.
func (c *compiler) newCol(label string, t algebra.Type) *algebra.Col {
	c.names++
	return &algebra.Col{Name: fmt.Sprintf("k%d", c.names), Label: label, Type: t}
}

func (c *compiler) note(text string) { c.plan.Notes = withNew(c.plan.Notes, text) }

func withNew[T comparable](items []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

func labels(cols algebra.Cols) string {
	return list(each(cols, func(col *algebra.Col) string { return col.Label }))
}

func exprLabels(exprs []*algebra.Expr, separator string) string {
	return strings.Join(each(exprs, (*algebra.Expr).Label), separator)
}

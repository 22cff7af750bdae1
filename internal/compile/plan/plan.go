// Package plan turns operators into SQL. It opens no connection.
//
// Rows carry a weight w: +1 for an insert, -1 for a delete. Each operator gives the statements that fill its
// state, and those that take its inputs' changes to its own. A statement that applies changes scans them and
// probes state through an index, and never joins two sets of changes, so its cost follows the size of the
// batch whatever the planner believes about table sizes.
package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Format is the version of a stored Plan. One of another version is compiled again by a rebuild.
const Format = 1

// Schema holds state and everything else that only summaryctl may touch.
const Schema = "summaryctl_private"

// The ways an operator is maintained, from the cheapest to the dearest.
const (
	Delta = "delta"
	Keyed = "keyed"
	Full  = "full"
)

// Plan is everything that building and maintaining one summary runs.
type Plan struct {
	Format      int
	Build       int64 // part of the name of each of its tables
	Maintenance string
	Notes       []string // what is dearer than it looks, and why
	Tree        *Operator

	Inputs    []Input
	Clock     string // the work table of the clock's old and new value, if the query reads the clock
	WholeTick bool   // a tick of the clock may touch every row

	Fill   []string // creates and fills the state from each input's Rows
	Result string   // the query's result with weights, read from state

	Work  []Work
	Steps []Step
	Output
}

// Input is a source as the plan reads it.
type Input struct {
	Table   algebra.Table
	Numbers []int16
	Types   []algebra.Type
	Rows    string // the relation that Fill reads; its columns are a<number>
	Stage   string // the work table that a batch is copied into
}

// Work is a temporary table that is empty between batches.
type Work struct {
	Name, Columns string
	Causes        []int
}

// Step is a statement of a batch. It is skipped when none of its causes changed.
type Step struct {
	SQL    string
	Causes []int // places in Inputs, or ClockCause
	Free   bool  // it reads whole tables, so the planner should choose how
}

// ClockCause is the clock among a step's causes.
const ClockCause = -1

// Operator describes one operator for explain.
type Operator struct {
	Name        string
	Maintenance string
	State       []State
	Inputs      []*Operator
}

// State is one of an operator's tables, with its estimated size.
type State struct {
	Table, Holds string
	Rows, Bytes  float64
}

// flow is what a compiled operator offers to the one above it. Both queries give its columns and w.
type flow struct {
	cols   algebra.Cols
	delta  string // its changes in this batch; empty if it never changes
	rows   string // all its rows, while state is being filled
	causes []int
	netted bool    // delta has each row once, so none that came and went
	unit   bool    // every weight in rows is 1
	count  float64 // estimated rows
	key    algebra.Cols
	groups string // a GROUP BY's state, if that holds exactly these rows
	tree   *Operator
}

type compiler struct {
	plan    *Plan
	shared  map[*algebra.Shared]flow
	tables  int
	spelled bool
}

// Compile returns the plan of an optimised tree whose result is out.
func Compile(root algebra.Node, out algebra.Cols, build int64) *Plan {
	c := &compiler{plan: &Plan{Format: Format, Build: build, Maintenance: Delta}, shared: map[*algebra.Shared]flow{}}
	c.findInputs(root)
	result := c.compile(root)
	c.plan.Tree = result.tree
	c.output(result, out)
	return c.plan
}

func (c *compiler) compile(n algebra.Node) flow {
	var f flow
	switch n := n.(type) {
	case *algebra.Scan:
		f = c.scan(n)
	case *algebra.Clock:
		f = c.clock(n)
	case *algebra.Rows:
		f = constantRows(n)
	case *algebra.Filter:
		f = c.filter(n)
	case *algebra.Project:
		f = c.project(n)
	case *algebra.Repeat:
		f = c.repeat(n)
	case *algebra.Union:
		f = c.union(n)
	case *algebra.Ref:
		f = c.ref(n)
	case *algebra.Join:
		f = c.join(n)
	case *algebra.Aggregate:
		f = c.aggregate(n)
	case *algebra.Keyed:
		f = c.keyed(n)
	case *algebra.TopN:
		f = c.topN(n)
	case *algebra.Opaque:
		f = c.opaque(n)
	case *algebra.Timed:
		f = c.timed(n)
	}
	f.cols = n.Cols()
	if _, grouped := n.(*algebra.Aggregate); !grouped {
		f.groups = ""
	}
	if !f.cols.Covers(f.key) {
		f.key = nil
	}
	if len(f.causes) == 0 {
		f.delta = ""
	}
	order := []string{Delta, Keyed, Full}
	if slices.Index(order, f.tree.Maintenance) > slices.Index(order, c.plan.Maintenance) {
		c.plan.Maintenance = f.tree.Maintenance
	}
	return f
}

func operator(name string, inputs ...flow) *Operator {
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

func (c *compiler) name(kind string) string {
	c.tables++
	return fmt.Sprintf("%s_%d_%d", kind, c.plan.Build, c.tables)
}

// work declares a work table with the given columns, w, and any further column definitions.
func (c *compiler) work(cols algebra.Cols, causes []int, more ...string) string {
	name := "pg_temp." + c.name("work")
	if len(causes) > 0 {
		c.plan.Work = append(c.plan.Work, Work{Name: name, Columns: list(definitions(cols), "w bigint", more), Causes: causes})
	}
	return name
}

func (c *compiler) step(causes []int, format string, args ...any) {
	if len(causes) > 0 {
		c.plan.Steps = append(c.plan.Steps, Step{SQL: fmt.Sprintf(format, args...), Causes: causes})
	}
}

func (c *compiler) fill(format string, args ...any) {
	c.plan.Fill = append(c.plan.Fill, fmt.Sprintf(format, args...))
}

func (c *compiler) note(text string) {
	if !slices.Contains(c.plan.Notes, text) {
		c.plan.Notes = append(c.plan.Notes, text)
	}
}

func labels(cols algebra.Cols) string {
	return strings.Join(each(cols, func(col *algebra.Col) string { return col.Label }), ", ")
}

func exprLabels(exprs []*algebra.Expr, separator string) string {
	return strings.Join(each(exprs, (*algebra.Expr).Label), separator)
}

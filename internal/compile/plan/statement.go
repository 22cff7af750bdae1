package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Bindings are the queries through which a statement reads its inputs and the clock. Those of an input give its columns
// as a<number>.
type Bindings struct {
	// Changes has each input's changes, with w. One that is empty has none, and costs the statement nothing.
	Changes []string
	// Sources has each input's rows as they are after those changes. Only those that joins read are used.
	Sources []string
	// Clock gives one row: the time before and after, as earlier and later. Ticks is set if they may differ.
	Clock string
	Ticks bool
	// Partitions, if set, is an array of the partitions whose rows are to be subtracted.
	Partitions string
	Keys       Keys
}

// Step is one statement of a plan.
type Step struct{ Name, SQL string }

// Batch takes a plan through some changes.
type Batch struct {
	// Steps run in order. Each gives the number of rows that the summary table should have had and did not.
	Steps []Step
	// Reads lists the places in Plan.Inputs of the sources that they read.
	Reads []int
}

// statement gathers the items of one WITH clause.
type statement struct {
	Bindings
	items, writes []string
	reads         []int
	named         map[*flow]string // the changes that have several readers

	// These are set in a round of a recursion, whose step is run on some rows as its other inputs are after the batch.
	round string
	outer *statement
}

// delta is an operator's changes in one batch. The zero value says that it has none.
type delta struct {
	sql    string
	netted bool // it has each row once, so none that came and went
}

func (d delta) empty() bool { return d.sql == "" }

// net returns the changes with no row that came and went within the batch.
func (d delta) net(cols algebra.Cols) delta {
	if d.netted || d.empty() {
		return d
	}
	return delta{net(cols, d.sql), true}
}

// safeFor returns changes on which exprs may be evaluated.
func (d delta) safeFor(cols algebra.Cols, exprs ...*algebra.Expr) delta {
	if algebra.CanFail(exprs...) {
		return d.net(cols)
	}
	return d
}

// through applies a step that treats each row on its own.
func (d delta) through(step func(rows string) string, staysNetted bool) delta {
	if d.empty() {
		return d
	}
	return delta{step(d.sql), d.netted && staysNetted}
}

func (s *statement) caused(causes []int) bool {
	return slices.ContainsFunc(causes, func(cause int) bool {
		switch {
		case s.outer != nil || cause == previousCause:
			return s.outer != nil && cause == previousCause
		case cause == clockCause:
			return s.Ticks
		}
		return s.Changes[cause] != "" || s.Partitions != ""
	})
}

// with names a query, which is then computed once.
func (s *statement) with(holds, query string) string {
	if s.outer != nil {
		holds = "round_" + holds
	}
	name := fmt.Sprintf("%s_%d", holds, len(s.items)+1)
	s.items = append(s.items, name+" AS MATERIALIZED (\n"+query+")")
	return name
}

// netted names a flow's netted changes. It returns "" if there are none.
func (s *statement) netted(f flow) string {
	d := f.delta(s).net(f.cols)
	if name, named := strings.CutPrefix(d.sql, "TABLE "); named || d.empty() {
		return name
	}
	return s.with("delta", d.sql)
}

// once returns the name that a flow's changes were first given. A round has those of its batch.
func (s *statement) once(f *flow, name func() string) string {
	if s.outer != nil && !f.readsPrevious() {
		return s.outer.named[f]
	}
	if _, done := s.named[f]; !done && s.outer == nil {
		s.named[f] = name()
	} else if !done {
		return name()
	}
	return s.named[f]
}

func (s *statement) write(statements ...string) {
	for _, sql := range statements {
		s.writes = append(s.writes, fmt.Sprintf("write_%d AS (\n%s)", len(s.writes)+1, sql))
	}
}

// deltas computes every operator's delta, and returns the result's.
func (p *Plan) deltas(b Bindings) (*statement, string) {
	s := &statement{Bindings: b, named: map[*flow]string{}}
	changes := p.covering(b.Keys, p.changes(s))
	slices.Sort(s.reads)
	var inputs []string
	for i, in := range p.Inputs {
		if b.Changes[i] != "" {
			inputs = append(inputs, in.changesName()+" AS ("+b.Changes[i]+")")
		}
		if slices.Contains(s.reads, i) {
			inputs = append(inputs, in.Items(b.Sources[i], b.Keys.Covered)...)
		}
	}
	if p.Clock {
		inputs = append(inputs, ClockName+" AS MATERIALIZED ("+b.Clock+")")
	}
	s.items = append(inputs, s.items...)
	return s, changes
}

// Batch returns the steps that apply changes to the state and the summary. With deleteFirst they update no row of the
// summary in place, since that could violate a user's unique index.
func (p *Plan) Batch(b Bindings, deleteFirst bool) (batch Batch) {
	add := func(name string, b Bindings) {
		if s, changes := p.deltas(b); changes != "" {
			batch.Steps = append(batch.Steps, Step{name, p.write(slices.Concat(s.items, s.writes), changes, deleteFirst)})
			batch.Reads = withNew(batch.Reads, s.reads...)
		}
	}
	// The changes may put rows back into those partitions, and one statement cannot see its own writes.
	if b.Partitions != "" {
		add("subtract partitions", Bindings{
			Changes: make([]string, len(b.Changes)), Sources: b.Sources, Clock: b.Clock, Partitions: b.Partitions, Keys: Keys{Covered: b.Keys.Covered},
		})
	}
	b.Partitions = ""
	add("apply changes", b)
	return batch
}

// Pending returns a query that writes nothing, and gives what Batch would do to the summary: w, tid and Columns.
// A row to remove has w = -1 and its tid. It also returns the places of the sources that it reads.
func (p *Plan) Pending(b Bindings) (sql string, reads []int) {
	s, changes := p.deltas(b)
	if changes == "" {
		changes = "SELECT " + list(nulls(p.cols()), "0 AS w") + " WHERE false"
	}
	return render("pendingChanges", p.changeFields(s.items, changes)), s.reads
}

func withItems(items []string) string {
	return strings.Join(each(items, func(item string) string { return item + ",\n" }), "")
}

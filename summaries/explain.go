package summaries

import (
	"context"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/create"
)

// Plan says how a summary is maintained. The names of its operators and its SQL are for people, and may
// differ between releases.
type Plan struct {
	Name string `json:"name"`
	// Maintenance is that of the most expensive operator: "delta", "keyed" or "full".
	Maintenance string `json:"maintenance"`
	// EverySeconds is how often the clock advances or the query is recomputed; zero if neither.
	EverySeconds float64 `json:"every_seconds"`
	// Notes says which parts cost more than the size of a change, and why.
	Notes []string  `json:"notes"`
	Root  *Operator `json:"root"`
	// FreshFrom is what a fresh view answers from: the pending "changes", or the "query".
	FreshFrom string `json:"fresh_from"`
	// DroppedPartition says how a dropped partition is handled: "subtract" or "rebuild". Empty if no source is partitioned.
	DroppedPartition string `json:"dropped_partition"`
	// PossibleKeys names the columns that could be the key.
	PossibleKeys []string `json:"possible_keys"`
	// BuildSQL fills the state, and ApplySQL takes it through a batch.
	BuildSQL []string `json:"build_sql"`
	ApplySQL []string `json:"apply_sql"`
}

// Operator is a step of a Plan.
type Operator struct {
	Name        string      `json:"name"`
	Maintenance string      `json:"maintenance"`
	State       []State     `json:"state"`
	Inputs      []*Operator `json:"inputs"`
	// Reads names the sources that a join reads, each with the index that it uses.
	Reads []string `json:"reads"`
}

// State is a private table of an Operator. Its size is estimated from the sources' statistics.
type State struct {
	Holds          string `json:"holds"`
	EstimatedRows  int64  `json:"estimated_rows"`
	EstimatedBytes int64  `json:"estimated_bytes"`
}

func planOf(p *create.Plan, err error) (*Plan, error) { return describePlan(p), classify(err) }

func describePlan(p *create.Plan) *Plan {
	if p == nil {
		return nil
	}
	text := func(step plan.Step) string { return step.SQL }
	described := &Plan{
		Name: p.Name, Maintenance: p.Maintenance, EverySeconds: p.Tick.Seconds(), Notes: p.AllNotes(), Root: describeOperator(p.Tree),
		BuildSQL: converted(p.BuildSteps(), text), ApplySQL: converted(p.Steps, text), FreshFrom: "changes", PossibleKeys: append([]string{}, p.PossibleKeys...),
	}
	if p.Maintenance == plan.Full {
		described.FreshFrom = "query"
	}
	if p.ByPartition {
		described.DroppedPartition = "subtract"
	} else if slices.ContainsFunc(p.Inputs, func(in plan.Input) bool { return in.Table.Partitioned }) {
		described.DroppedPartition = "rebuild"
	}
	return described
}

func describeOperator(op *plan.Operator) *Operator {
	const largest = 1 << 62
	described := &Operator{Name: op.Name, Maintenance: op.Maintenance, State: []State{}, Inputs: []*Operator{}, Reads: append([]string{}, op.Reads...)}
	for _, s := range op.State {
		described.State = append(described.State, State{s.Holds, int64(min(s.Rows, largest)), int64(min(s.Bytes, largest))})
	}
	for _, in := range op.Inputs {
		described.Inputs = append(described.Inputs, describeOperator(in))
	}
	return described
}

// Explain returns the plan that a summary was last built with.
func (c *Client) Explain(ctx context.Context, name string) (result *Plan, err error) {
	return planOf(c.creator().Explain(ctx, name))
}

// ExplainQuery returns the plan that a definition would get, and changes nothing. Its Name may be empty.
func (c *Client) ExplainQuery(ctx context.Context, d Definition) (result *Plan, err error) {
	return planOf(c.creator().ExplainQuery(ctx, d.inner()))
}

// CaptureSQL returns the statements that Create would run to capture a definition's sources. It tries them, so
// it holds up the sources' writers for a moment, and changes nothing.
func (c *Client) CaptureSQL(ctx context.Context, d Definition) (statements []string, err error) {
	statements, err = c.creator().CaptureSQL(ctx, d.inner())
	return statements, classify(err)
}

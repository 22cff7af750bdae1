package summaries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Plan says how a summary is maintained. The names of its operators and its SQL are for people, and may
// differ between releases.
type Plan struct {
	Name string `json:"name"`
	// Maintenance is that of the dearest operator: "delta", "keyed" or "full".
	Maintenance string `json:"maintenance"`
	// EverySeconds is how often the clock advances or the query is recomputed; zero if neither.
	EverySeconds float64 `json:"every_seconds"`
	// Notes says which parts cost more than the size of a change, and why.
	Notes []string  `json:"notes"`
	Root  *Operator `json:"root"`
	// FreshFrom is what a fresh view answers from: the pending "changes", or the "query".
	FreshFrom string `json:"fresh_from"`
	// DroppedPartition is what it takes when a source loses a partition: "subtract" or "rebuild". It is empty if none has any.
	DroppedPartition string `json:"dropped_partition"`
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

func describePlan(name string, p *plan.Plan, tick time.Duration) *Plan {
	described := &Plan{
		Name: name, Maintenance: p.Maintenance, EverySeconds: tick.Seconds(), Notes: append(append([]string{}, p.Notes...), p.Ambiguities...),
		Root: describeOperator(p.Tree), BuildSQL: []string{}, ApplySQL: []string{}, FreshFrom: "changes",
	}
	for _, fill := range p.Fills {
		described.BuildSQL = append(append(described.BuildSQL, fill.Create+" "+fill.Query), fill.Finish...)
	}
	if p.Format == plan.Format {
		described.BuildSQL = append(described.BuildSQL, p.Rows())
	}
	if p.Shown != "" {
		described.ApplySQL = append(described.ApplySQL, p.Shown)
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
	err = c.each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		stored, err := store.Explanation(ctx, conn, summary.Definition)
		if err != nil || stored == nil {
			return cmp.Or(err, errors.New("it has no plan until it is built; summaryctl status says how that stands"))
		}
		result = describePlan(summary.Name, stored, summary.Tick)
		return nil
	})
	return result, err
}

// rehearse compiles a definition in a transaction that is rolled back.
func (c *Client) rehearse(ctx context.Context, d Definition, then func(*database.Conn, *inspect.Compiled) error) error {
	if err := d.check(); err != nil {
		return err
	}
	return c.session(ctx, func(conn *database.Conn) error {
		return begin(ctx, conn, c.waiting(cmp.Or(d.Name, "the query"), "a lock on a source"), func() error {
			id, _, err := register(ctx, conn, tableName{"summaryctl", uuid.NewString()}, "")
			if err != nil {
				return err
			}
			compiled, err := define(ctx, conn, id, d)
			if err != nil {
				return err
			}
			return then(conn, compiled)
		})
	})
}

// ExplainQuery returns the plan that a definition would get, and changes nothing. Its Name may be empty.
func (c *Client) ExplainQuery(ctx context.Context, d Definition) (result *Plan, err error) {
	err = c.rehearse(ctx, d, func(_ *database.Conn, compiled *inspect.Compiled) error {
		result = describePlan(d.Name, compiled.Plan, compiled.Tick)
		return nil
	})
	return result, err
}

// CaptureSQL returns the statements that Create would run to capture a definition's sources. It tries them, so
// it holds up the sources' writers for a moment, and changes nothing.
func (c *Client) CaptureSQL(ctx context.Context, d Definition) (statements []string, err error) {
	err = c.rehearse(ctx, d, func(conn *database.Conn, compiled *inspect.Compiled) (err error) {
		statements, err = rebuild.Capture(ctx, conn, compiled, nil)
		return err
	})
	return statements, err
}

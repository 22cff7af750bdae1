package summaries

import (
	"cmp"
	"context"
	"errors"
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
}

// State is a private table of an Operator. Its size is estimated from the sources' statistics.
type State struct {
	Holds          string `json:"holds"`
	EstimatedRows  int64  `json:"estimated_rows"`
	EstimatedBytes int64  `json:"estimated_bytes"`
}

func describePlan(name string, p *plan.Plan, tick time.Duration) *Plan {
	described := &Plan{
		Name: name, Maintenance: p.Maintenance, EverySeconds: tick.Seconds(), Notes: append([]string{}, p.Notes...),
		Root: describeOperator(p.Tree), BuildSQL: append(append([]string{}, p.Fill...), p.Rows(p.Result)), ApplySQL: []string{},
	}
	for _, step := range p.Steps {
		described.ApplySQL = append(described.ApplySQL, step.SQL)
	}
	if p.Changes != "" {
		described.ApplySQL = append(described.ApplySQL, p.Write(p.Changes, true))
	}
	return described
}

func describeOperator(op *plan.Operator) *Operator {
	const largest = 1 << 62
	described := &Operator{Name: op.Name, Maintenance: op.Maintenance, State: []State{}, Inputs: []*Operator{}}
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
		stored, err := database.Value[*plan.Plan](ctx, conn, "SELECT explanation FROM summaryctl_private.definitions WHERE id = $1", summary.Definition)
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
		if err := conn.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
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
	err = c.rehearse(ctx, d, func(conn *database.Conn, compiled *inspect.Compiled) error {
		if err := conn.Do(ctx, "SET LOCAL lock_timeout = '200ms'"); err != nil {
			return err
		}
		statements, err = rebuild.Capture(ctx, conn, compiled, nil)
		return err
	})
	return statements, err
}

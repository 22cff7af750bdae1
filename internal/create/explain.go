package create

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Plan is a summary's compiled plan, with the details that explain shows.
type Plan struct {
	*plan.Plan
	Name string
	Tick time.Duration
	// Remarks are notes that do not come from the compiler.
	Remarks []string
}

func describePlan(name string, p *plan.Plan, tick time.Duration) *Plan {
	return &Plan{Plan: p, Name: name, Tick: tick}
}

// AllNotes returns all that a user should know of the plan. It is never nil.
func (p *Plan) AllNotes() []string {
	notes := append([]string{}, p.Notes...)
	for _, fault := range p.Faults {
		notes = append(notes, "a bug in summaryctl makes this plan slower than it could be, though it is exact; please report it: "+fault)
	}
	return append(append(notes, p.Ambiguities...), p.Remarks...)
}

// Explain returns the plan that a summary was last built with.
func (c Creator) Explain(ctx context.Context, name string) (result *Plan, err error) {
	err = c.Each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		stored, err := store.Explanation[plan.Plan](ctx, conn, summary.Definition)
		if err != nil || stored == nil {
			return cmp.Or(err, errors.New("it has no plan until it is built; summaryctl status shows its state"))
		}
		result = describePlan(summary.Name, stored, summary.Tick)
		return nil
	})
	return result, err
}

// rehearse compiles a definition in a transaction that is rolled back.
func (c Creator) rehearse(ctx context.Context, d Definition, then func(*database.Conn, *inspect.Compiled) error) error {
	if err := d.Check(); err != nil {
		return err
	}
	return c.withTrialSummary(ctx, c.Waiting(cmp.Or(d.Name, "the query"), "a lock on a source"), func(conn *database.Conn, id int32) error {
		compiled, err := define(ctx, conn, id, d)
		if err != nil {
			return err
		}
		return then(conn, compiled)
	})
}

// withTrialSummary gives work a summary that has no definition yet, in a transaction that is rolled back.
func (c Creator) withTrialSummary(ctx context.Context, waiting func(), work func(conn *database.Conn, id int32) error) error {
	return c.Session(ctx, func(conn *database.Conn) error {
		return client.Begin(ctx, conn, waiting, func() error {
			id, _, err := store.AddSummary(ctx, conn, "summaryctl", uuid.NewString(), "")
			if err != nil {
				return err
			}
			return work(conn, id)
		})
	})
}

// ExplainQuery returns the plan that a definition would get.
func (c Creator) ExplainQuery(ctx context.Context, d Definition) (result *Plan, err error) {
	err = c.rehearse(ctx, d, func(_ *database.Conn, compiled *inspect.Compiled) error {
		result = describePlan(d.Name, compiled.Plan, compiled.Tick)
		return nil
	})
	return result, err
}

// CaptureSQL returns the statements that would capture a definition's sources.
func (c Creator) CaptureSQL(ctx context.Context, d Definition) (statements []string, err error) {
	err = c.rehearse(ctx, d, func(conn *database.Conn, compiled *inspect.Compiled) (err error) {
		statements, err = rebuild.Capture(ctx, conn, compiled, nil)
		return err
	})
	return statements, err
}

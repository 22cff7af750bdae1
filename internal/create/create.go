// Package create makes summaries from a query or a view, and replaces their queries. It undoes what it cannot finish.
package create

import (
	"context"
	"errors"
	"fmt"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Creator carries out the commands that make summaries.
type Creator struct{ *client.Client }

// Request is a Definition and what else its build has to do.
type Request struct {
	Definition
	TakeOver TakeOver
	// Finish, if set, runs in the transaction that writes the table.
	Finish func(context.Context, *database.Conn) error
	// Rehearse only checks the request, and changes nothing.
	Rehearse bool

	replaces uint32 // a view or a materialized view
}

// Create builds a summary, or gives one a new definition.
func (c Creator) Create(ctx context.Context, d Definition) (*Plan, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	if err := c.Upgrade(ctx); err != nil {
		return nil, err
	}
	if done, err := c.replaceWithoutBuild(ctx, d); err != nil {
		return nil, err
	} else if done != "" {
		return c.Explain(ctx, done)
	}
	return c.Fulfil(ctx, Request{Definition: d})
}

// Fulfil builds what a request asks for, or only checks it.
func (c Creator) Fulfil(ctx context.Context, cr Request) (result *Plan, err error) {
	if err := cr.Check(); err != nil {
		return nil, err
	}
	err = c.Session(ctx, func(source *database.Conn) error {
		name, err := SplitName(ctx, source, cr.Name)
		if err != nil {
			return err
		}
		existing, err := FindExactly(ctx, source, name)
		switch {
		case err != nil:
			return err
		case existing == nil:
			return c.WithTarget(ctx, source, cr.Target, func(s store.Sessions) (err error) {
				result, err = c.createNew(ctx, s, name, cr)
				return err
			})
		case !cr.Replace:
			return client.Errorf(client.AlreadyExists, "the summary %s already exists; use --replace to give it this query, or choose another name", existing.Name)
		case cr.Target != existing.Target:
			return client.Errorf(client.Refused, "%s lives in %s, and a summary cannot move; name that target, or drop it and create it again", existing.Name, describeTarget(existing.Target))
		case cr.Rehearse:
			compiled, err := c.redefine(ctx, source, *existing, cr.Definition)
			if err == nil {
				result = describePlan(existing.Name, compiled.Plan, compiled.Tick)
			}
			return err
		}
		return c.Locked(ctx, source, *existing, func(job rebuild.Job) (err error) {
			result, err = c.replace(ctx, job, cr)
			return err
		})
	})
	return result, err
}

func describeTarget(target string) string {
	if target == "" {
		return "the source database"
	}
	return "the target " + target
}

// CheckName says why the table could not be created, before any work is done for it. It returns the plain table
// that is to be taken over, if there is one.
func CheckName(ctx context.Context, conn *database.Conn, name TableName, cr Request) (table string, err error) {
	occupant, err := store.FindOccupant(ctx, conn, name.Schema, name.Table)
	switch {
	case err != nil:
		return "", err
	case occupant.Problem != "":
		return "", client.Errorf(client.Refused, "%s", occupant.Problem)
	case occupant.OID == 0 || occupant.OID == cr.replaces:
		return "", nil
	case occupant.Kind == "m" || occupant.Kind == "v":
		return "", client.Errorf(client.AlreadyExists, "%s already exists as a %s; summaryctl adopt turns it into a summary",
			occupant.Name, map[string]string{"m": "materialized view", "v": "view"}[occupant.Kind])
	case occupant.Kind == "r" && cr.TakeOver != TakeOverNothing:
		return occupant.Name, nil
	}
	return "", client.Errorf(client.AlreadyExists, "%s already exists; choose another name, or drop it first", occupant.Name)
}

func (c Creator) createNew(ctx context.Context, s store.Sessions, name TableName, cr Request) (result *Plan, err error) {
	table, err := CheckName(ctx, s.Target, name, cr)
	if err != nil {
		return nil, err
	}
	defer s.Rollback()
	var summary store.Summary
	var installed bool
	var compiled *inspect.Compiled
	err = client.Begin(ctx, s.Source, c.Waiting(cr.Name, "a lock on a source"), func() (err error) {
		if summary.ID, installed, err = store.AddSummary(ctx, s.Source, name.Schema, name.Table, cr.Target); err != nil {
			return err
		}
		if compiled, err = defineFor(ctx, s.Source, summary.ID, cr.Definition, cr.replaces); err != nil {
			return err
		}
		if table != "" {
			if err := cr.TakeOver.check(ctx, s.Target, table, compiled.Columns); err != nil {
				return err
			}
		}
		summary, err = store.Load(ctx, s.Source, summary.ID)
		return err
	})
	if err != nil {
		return nil, err
	} else if cr.Rehearse {
		return describePlan(summary.Name, compiled.Plan, compiled.Tick), nil
	}
	// The lock comes before the commit, or run would see an unbuilt summary and build it too.
	err = s.Locked(ctx, summary.UID, true, func() error {
		err := s.Source.Do(ctx, "COMMIT")
		if err == nil {
			err = client.InstallTarget(ctx, s)
		}
		if err == nil && table != "" {
			err = cr.TakeOver.claim(ctx, s, summary, table, compiled.Columns, c.Waiting(summary.Name, "its readers"))
		}
		if err == nil {
			job := c.Job(s, summary)
			job.New = true
			result, err = build(ctx, job, cr, compiled)
		}
		if err != nil {
			s.Rollback()
			err = errors.Join(err, undo(ctx, s, func(ctx context.Context, s store.Sessions) error {
				return discard(ctx, s, summary, table != "", installed)
			}))
		}
		return err
	})
	return result, err
}

func build(ctx context.Context, job rebuild.Job, cr Request, compiled *inspect.Compiled) (*Plan, error) {
	job.Replaces = cr.replaces
	job.Finish = func(ctx context.Context) error {
		if !job.Remote() {
			if err := store.NameFreshView(ctx, job.Target, job.Summary.ID, cr.FreshView); err != nil {
				return err
			}
		}
		if err := store.WantFeed(ctx, job.Source, job.Summary.ID, cr.Feed); err != nil {
			return err
		}
		if cr.Finish == nil {
			return nil
		}
		return cr.Finish(ctx, job.Target)
	}
	// The job would compile once more only to find capture missing.
	_, err := store.Recover(ctx, job.Source)
	if err == nil {
		_, err = rebuild.Capture(ctx, job.Source, compiled, func() { job.Progress("waiting for a lock on a source", 0, 1) })
	}
	if err == nil {
		compiled, err = job.Run(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", job.Summary.Name, err)
	}
	return describePlan(job.Summary.Name, compiled.Plan, compiled.Tick), nil
}

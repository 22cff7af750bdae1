package create

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// adoption is a view and any reason why it cannot be adopted.
type adoption struct {
	store.View
	refusal error
	notes   []string
}

func (a adoption) definition(d Definition) Definition {
	return Definition{Name: a.Name, Query: a.Query, Strategy: d.Strategy, Every: d.Every, FreshView: d.FreshView, Key: d.Key, Feed: d.Feed}
}

// adoptions looks at the view with the given name, or at every materialized view.
func (c Creator) adoptions(ctx context.Context, name string) (found []adoption, err error) {
	err = c.Session(ctx, func(conn *database.Conn) error {
		views, err := store.Views(ctx, conn, name)
		if err != nil {
			return err
		}
		if name != "" && len(views) == 0 {
			return client.Errorf(client.NotFound, "there is no materialized view named %s, nor a plain one; summaryctl adopt --dry-run lists the materialized views", name)
		}
		routines, err := store.Routines(ctx, conn)
		for _, view := range views {
			found = append(found, judge(view, routines))
		}
		return err
	})
	return found, err
}

func judge(view store.View, routines []store.Routine) adoption {
	a := adoption{View: view}
	triggers, functions := refreshers(routines, view.Table)
	instead := fmt.Sprintf("where the table must be current inside a transaction, use SELECT summaryctl.refresh('%s') or a fresh view", strings.ReplaceAll(view.Name, "'", "''"))
	switch {
	case view.Obstacle != "":
		a.refusal = client.Errorf(client.Refused, "%s cannot be adopted: %s; make a summary under another name", view.Name, view.Obstacle)
	case len(triggers) > 0:
		a.refusal = client.Errorf(client.Refused, "the trigger %s refreshes %s, which fails on a table, so every write would fail; drop the trigger first; %s",
			strings.Join(triggers, " and the trigger "), view.Name, instead)
	}
	for _, function := range functions {
		a.notes = append(a.notes, fmt.Sprintf("the function %s refreshes it, which fails on a table; take that statement out; %s", function, instead))
	}
	return a
}

// Adopt turns a view or a materialized view into a summary, or puts one under a view whose rows depend on its reader.
func (c Creator) Adopt(ctx context.Context, d Definition) (*Plan, error) {
	if d.Name == "" {
		return nil, errors.New("name the view to adopt")
	}
	if err := c.Upgrade(ctx); err != nil {
		return nil, err
	}
	found, err := c.adoptions(ctx, d.Name)
	if err != nil {
		return nil, err
	}
	view := found[0]
	if view.refusal != nil {
		return nil, view.refusal
	}
	plan, err := c.Fulfil(ctx, Request{Definition: view.definition(d), replaces: view.OID})
	if err != nil {
		return c.forTenants(ctx, view, d, err, false)
	}
	plan.Remarks = view.notes
	return plan, nil
}

// Candidate is documented as summaries.Candidate.
type Candidate struct {
	Name    string
	Plan    *Plan
	Refusal string
}

// AdoptAll adopts every materialized view that it can.
func (c Creator) AdoptAll(ctx context.Context, d Definition) ([]Candidate, error) {
	candidates := []Candidate{}
	found, err := c.adoptions(ctx, "")
	if err != nil {
		return candidates, err
	}
	for _, view := range found {
		plan, err := c.Adopt(ctx, Definition{Name: view.Name, Strategy: d.Strategy, Every: d.Every, Feed: d.Feed})
		if candidates, err = addCandidate(ctx, candidates, view.Name, plan, err); err != nil {
			return candidates, err
		}
	}
	return candidates, nil
}

// Candidates says what Adopt or AdoptAll would do.
func (c Creator) Candidates(ctx context.Context, d Definition) ([]Candidate, error) {
	candidates := []Candidate{}
	found, err := c.adoptions(ctx, d.Name)
	var adopted []uint32
	for _, view := range found {
		plan, refusal := c.rehearseAdoption(ctx, view, d, adopted)
		if refusal != nil {
			plan, refusal = c.forTenants(ctx, view, d, refusal, true)
		}
		if candidates, err = addCandidate(ctx, candidates, view.Name, plan, refusal); err != nil {
			return nil, err
		}
		if refusal == nil {
			adopted = append(adopted, view.OID)
		}
	}
	return candidates, err
}

// addCandidate adds an outcome to a list, unless it is an error that says nothing about the view.
func addCandidate(ctx context.Context, list []Candidate, name string, plan *Plan, refusal error) ([]Candidate, error) {
	switch {
	case refusal == nil:
		return append(list, Candidate{Name: name, Plan: plan}), nil
	case database.IsTransient(refusal) || ctx.Err() != nil:
		return list, refusal
	}
	return append(list, Candidate{Name: name, Refusal: database.Explain(refusal)}), nil
}

func (c Creator) rehearseAdoption(ctx context.Context, view adoption, d Definition, adopted []uint32) (plan *Plan, err error) {
	if view.refusal != nil {
		return nil, view.refusal
	}
	d = view.definition(Definition{Strategy: d.Strategy, Every: d.Every})
	if err := d.Check(); err != nil {
		return nil, err
	}
	err = c.withTrialSummary(ctx, nil, func(conn *database.Conn, id int32) error {
		if err := store.AssumeAdopted(ctx, conn, adopted); err != nil {
			return err
		}
		compiled, err := defineFor(ctx, conn, id, d, view.OID)
		if err == nil {
			plan = describePlan(view.Name, compiled.Plan, compiled.Tick)
			plan.Remarks = view.notes
		}
		return err
	})
	return plan, err
}

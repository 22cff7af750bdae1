// Package suggest finds the statements that a summary would pay for, and rewrites them to read it.
package suggest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Suggestion is documented as summaries.Suggestion.
type Suggestion struct {
	Query, Rewritten                string
	Name, Key, Definition, FileName string
	Estimates                       Estimates
	Basis, Notes                    []string
}

// Skipped is documented as summaries.Skipped.
type Skipped struct{ Query, Reason string }

// Advice is documented as summaries.Advice.
type Advice struct {
	Suggestions []Suggestion
	Skipped     []Skipped
	Adopt       []Refreshed
	Notes       []string
}

// adviser is one run of Suggest.
type adviser struct {
	create.Creator
	Advice
	conn    *database.Conn
	catalog *inspect.Catalog
	// workload is nil if the user gave the statements.
	workload *workload
	names    []string // of the summaries suggested so far
}

// Suggest advises on the statements in some scripts, or if there are none on those of pg_stat_statements.
func Suggest(ctx context.Context, c *client.Client, scripts []string) (*Advice, error) {
	given, err := split(scripts)
	if err != nil {
		return nil, &client.Error{Kind: client.Refused, Err: err}
	}
	a := &adviser{Creator: create.Creator{Client: c}}
	err = c.Session(ctx, func(conn *database.Conn) (err error) {
		if len(conn.UserPath) == 0 {
			return client.Errorf(client.Refused, "the search path has no schema for the summaries; set one")
		}
		if a.conn, a.catalog = conn, inspect.NewCatalog(ctx, conn, store.UserPath(conn)); len(scripts) > 0 {
			return a.advise(ctx, given)
		}
		if a.workload, err = readWorkload(ctx, conn); err != nil {
			return err
		}
		if a.workload.hidden {
			a.Notes = append(a.Notes, "the statements of other roles are hidden from this one; GRANT pg_read_all_stats to it")
		}
		if a.Advice.Adopt, err = a.workload.refreshed(ctx, conn); err != nil {
			return err
		}
		return a.advise(ctx, a.workload.selects)
	})
	if database.HasCode(err, pgerrcode.ReadOnlySQLTransaction) {
		err = fmt.Errorf("%w; suggest tries each summary in a transaction that it rolls back, so connect to the primary", err)
	}
	return &a.Advice, err
}

func split(scripts []string) (given []usage, err error) {
	for _, script := range scripts {
		statements, err := query.Split(script)
		if err != nil || len(statements) == 0 {
			return nil, cmp.Or(err, errors.New("there is no statement in it; give a SELECT"))
		}
		for _, s := range statements {
			// A comment after the statement before counts as the start of this one.
			tokens, _ := query.Tokens(s.Text) // it has been parsed
			given = append(given, usage{Query: strings.TrimSpace(s.Text[tokens[0].Start:])})
		}
	}
	return given, nil
}

// try runs work, which may abort, in a transaction that it rolls back.
func (a *adviser) try(ctx context.Context, work func() error) error {
	defer a.conn.Rollback()
	return client.Begin(ctx, a.conn, a.Waiting("suggest", "a lock on a table"), func() (err error) {
		return cmp.Or(algebra.Try(func() { err = work() }), err)
	})
}

// skip lists some statements with the reason in an error. It returns the errors that say nothing about them.
func (a *adviser) skip(ctx context.Context, err error, statements ...*statement) error {
	if database.IsTransient(err) || ctx.Err() != nil {
		return err
	}
	for _, s := range statements {
		a.Skipped = append(a.Skipped, Skipped{s.Query, database.Reason(err)})
	}
	return nil
}

func (a *adviser) advise(ctx context.Context, found []usage) error {
	var worthy []*statement
	for i, u := range found {
		a.Progress("suggest", "trying statements", i, len(found))
		s := &statement{usage: u}
		if err := a.examine(ctx, s); err == nil {
			worthy = append(worthy, s)
		} else if err := a.skip(ctx, err, s); err != nil {
			return err
		}
	}
	proposals, err := a.share(ctx, worthy)
	if err != nil {
		return err
	}
	for _, p := range proposals {
		if refusal := a.propose(ctx, p); refusal != nil {
			if err := a.skip(ctx, refusal, p.statements...); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(a.Suggestions, func(x, y Suggestion) int {
		return cmp.Or(cmp.Compare(y.Estimates.gain(), x.Estimates.gain()), cmp.Compare(y.Estimates.SourceRows-y.Estimates.SummaryRows, x.Estimates.SourceRows-x.Estimates.SummaryRows))
	})
	return nil
}

package fuzz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

// symptom is the way in which an engine failed. Shrinking keeps it the same.
type symptom string

const (
	refused  symptom = "was refused"
	stuck    symptom = "did not catch up"
	differs  symptom = "differs from its query"
	rebuilt  symptom = "was rebuilt, which would hide a wrong delta"
	stale    symptom = "has a fresh view that differs from its query"
	leaks    symptom = "has a fresh view that shows a reader other rows than its policies do"
	ranQuery symptom = "has a fresh view that ran its query with no cause"
	broke    symptom = "could not be read or dropped"
)

// fault is the engine's doing. Any other error is the scenario's or the server's.
type fault struct {
	symptom symptom
	// summary is empty when it is not known which one is to blame.
	summary string
	// played counts the transactions that had committed.
	played int
	detail string
}

func (f *fault) Error() string {
	subject := f.summary
	if subject == "" {
		subject = "the engine"
	}
	return fmt.Sprintf("after %d transactions, %s %s: %s", f.played, subject, f.symptom, f.detail)
}

type player struct {
	conn    *pgx.Conn
	engine  Engine
	readers []string
	// withKey, if set, has the summaries get a key. It counts those that could.
	withKey *int
}

// play runs a scenario and removes what it created.
func (p player) play(ctx context.Context, s scenario) (err error) {
	if _, err := p.conn.Exec(ctx, s.setupScript()); err != nil {
		return fmt.Errorf("set up: %w\n%s", err, s.setupScript())
	}
	var created []definition
	defer func() {
		if dropErr := p.drop(ctx, created); dropErr != nil && err == nil {
			err = &fault{broke, "", len(s.transactions), dropErr.Error()}
		}
		_, dropErr := p.conn.Exec(ctx, s.teardownScript())
		err = errors.Join(err, dropErr)
	}()

	for i, d := range slices.Concat(s.views, s.summaries) {
		if i == len(s.views) && p.withKey != nil {
			count, err := p.playKeys(ctx, s, &created)
			*p.withKey += count
			return err
		}
		d.summarized = d.summarized || i >= len(s.views)
		if err := p.create(ctx, d); err != nil {
			return err
		}
		created = append(created, d)
	}
	if err := p.secureAll(ctx, s); err != nil {
		return err
	}
	if err := p.check(ctx, s, 0); err != nil {
		return err
	}
	// Transactions come in pairs. The second commits a moment after the first, while that one is being applied. Or else it
	// stays open for the fresh views, which then have its own writes to show, and perhaps the first one's.
	for i, statements := range s.transactions {
		if s.dropsIndexesBefore(i) {
			if _, err := p.conn.Exec(ctx, dropIndexes); err != nil {
				return fmt.Errorf("drop the indexes: %w", err)
			}
		}
		second := i%2 == 1
		if err := p.write(ctx, s, statements, i, second && i != 3); err != nil {
			return err
		}
		if !second && i < len(s.transactions)-1 {
			time.Sleep(time.Duration(len(script(statements))%12) * time.Millisecond)
		} else if err := p.check(ctx, s, i+1); err != nil {
			return err
		}
	}
	if err := p.checkAfterReload(ctx, s); err != nil {
		return err
	}
	return p.checkRebuilds(ctx, s)
}

func (p player) create(ctx context.Context, d definition) error {
	if !d.summarized {
		_, err := p.conn.Exec(ctx, engineView(d))
		return err
	}
	// PostgreSQL goes first, so that refusing an invalid query is not held against the engine.
	if _, err := p.answer(ctx, d); err != nil {
		return err
	}
	if err := p.engine.Create(ctx, d.name, render(d.body)); err != nil {
		return &fault{refused, d.name, 0, err.Error()}
	}
	return nil
}

// drop removes the summaries and views, each before those that it reads.
func (p player) drop(ctx context.Context, created []definition) error {
	var names []string
	for i, d := range slices.Backward(created) {
		if d.summarized {
			names = append(names, d.name)
		}
		if len(names) > 0 && (!d.summarized || i == 0) {
			if err := p.engine.Drop(ctx, names...); err != nil {
				return err
			}
			names = nil
		}
		if !d.summarized {
			if _, err := p.conn.Exec(ctx, "DROP VIEW public."+d.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkAfterReload reads the fresh views of a chain in a transaction that has truncated every table, so that each has
// to run its query over the fresh rows of the summaries beneath.
func (p player) checkAfterReload(ctx context.Context, s scenario) (err error) {
	engine, ok := p.engine.(FreshEngine)
	if !ok || !s.hasChain() {
		return nil
	}
	statements := []string{"BEGIN"}
	for _, t := range s.tables {
		statements = append(statements, fmt.Sprintf("CREATE TEMP TABLE kept AS TABLE %s; TRUNCATE %[1]s; INSERT INTO %[1]s SELECT * FROM kept WHERE a <> 1; DROP TABLE kept", t.name))
	}
	defer func() {
		_, undone := p.conn.Exec(ctx, "ROLLBACK")
		err = errors.Join(err, undone)
	}()
	_, err = p.conn.Exec(ctx, script(statements))
	for _, summary := range s.summaries {
		if view, _ := engine.FreshView(summary.name); err == nil {
			err = p.checkFresh(ctx, summary, view, true, len(s.transactions))
		}
	}
	return err
}

func (p player) write(ctx context.Context, s scenario, statements []string, played int, readFresh bool) error {
	return pgx.BeginFunc(ctx, p.conn, func(pgx.Tx) error {
		if _, err := p.conn.Exec(ctx, script(statements)); err != nil {
			return fmt.Errorf("write: %w\n%s", err, script(statements))
		}
		engine, ok := p.engine.(FreshEngine)
		if !ok || !readFresh {
			return nil
		}
		// A fresh view says at this level when it runs its query.
		if _, err := p.conn.Exec(ctx, "SET LOCAL client_min_messages = debug1"); err != nil {
			return err
		}
		inputRunsQuery := slices.ContainsFunc(s.views, func(v definition) bool {
			if !v.summarized {
				return false
			}
			_, runsQuery := engine.FreshView(v.name)
			return runsQuery
		})
		for _, summary := range s.summaries {
			view, mayRunQuery := engine.FreshView(summary.name)
			if err := p.checkFresh(ctx, summary, view, mayRunQuery || inputRunsQuery || s.dropsIndexes, played+1); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p player) checkFresh(ctx context.Context, summary definition, view string, mayRunQuery bool, played int) error {
	want, err := p.answer(ctx, summary)
	if err != nil {
		return err
	}
	p.conn.PgConn().CustomData()[notices] = ""
	got, err := oracle.Read(ctx, p.conn, "TABLE "+view)
	switch said := p.conn.PgConn().CustomData()[notices].(string); {
	case err != nil:
		return &fault{broke, summary.name, played, err.Error()}
	case !mayRunQuery && strings.Contains(said, "runs its query"):
		return &fault{ranQuery, summary.name, played, said}
	}
	if diff := oracle.Diff(got, want); diff != "" {
		return &fault{stale, summary.name, played, diff}
	}
	return p.checkReaders(ctx, summary, view, played)
}

func (p player) answer(ctx context.Context, summary definition) (oracle.Result, error) {
	query := render(summary.body)
	result, err := oracle.Read(ctx, p.conn, query)
	if err != nil {
		return result, fmt.Errorf("PostgreSQL cannot run a generated query: %w\n%s", err, query)
	}
	return result, nil
}

func (p player) check(ctx context.Context, s scenario, played int) error {
	if err := p.engine.Wait(ctx); err != nil {
		return &fault{stuck, "", played, err.Error()}
	}
	for _, summary := range s.summaries {
		want, err := p.answer(ctx, summary)
		if err != nil {
			return err
		}
		got, err := oracle.Read(ctx, p.conn, "TABLE "+summary.name)
		if err != nil {
			return &fault{broke, summary.name, played, err.Error()}
		}
		if diff := oracle.Diff(got, want); diff != "" {
			return &fault{differs, summary.name, played, diff}
		}
	}
	return nil
}

func (p player) checkRebuilds(ctx context.Context, s scenario) error {
	for _, summary := range s.summaries {
		count, err := p.engine.Rebuilds(ctx, summary.name)
		if err != nil {
			return &fault{broke, summary.name, len(s.transactions), err.Error()}
		}
		if count > 0 && !s.dropsIndexes {
			return &fault{rebuilt, summary.name, len(s.transactions), fmt.Sprintf("%d times", count)}
		}
	}
	return nil
}

package fuzz

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

// symptom is the way in which an engine failed. Shrinking keeps it the same.
type symptom string

const (
	refused symptom = "was refused"
	stuck   symptom = "did not catch up"
	differs symptom = "differs from its query"
	rebuilt symptom = "was rebuilt, which would hide a wrong delta"
	broke   symptom = "could not be read or dropped"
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
	conn   *pgx.Conn
	engine Engine
}

// play runs a scenario and removes what it created.
func (p player) play(ctx context.Context, s scenario) (err error) {
	if _, err := p.conn.Exec(ctx, s.setupScript()); err != nil {
		return fmt.Errorf("set up: %w\n%s", err, s.setupScript())
	}
	var created []definition
	defer func() {
		for _, summary := range created {
			if dropErr := p.engine.Drop(ctx, summary.name); dropErr != nil && err == nil {
				err = &fault{broke, summary.name, len(s.transactions), dropErr.Error()}
			}
		}
		_, dropErr := p.conn.Exec(ctx, s.teardownScript())
		err = errors.Join(err, dropErr)
	}()

	for _, summary := range s.summaries {
		// PostgreSQL goes first, so that refusing an invalid query is not held against the engine.
		if _, err := p.answer(ctx, summary); err != nil {
			return err
		}
		if err := p.engine.Create(ctx, summary.name, render(summary.body)); err != nil {
			return &fault{refused, summary.name, 0, err.Error()}
		}
		created = append(created, summary)
	}
	if err := p.check(ctx, s, 0); err != nil {
		return err
	}
	for i, statements := range s.transactions {
		if _, err := p.conn.Exec(ctx, script(statements)); err != nil {
			return fmt.Errorf("write: %w\n%s", err, script(statements))
		}
		if err := p.check(ctx, s, i+1); err != nil {
			return err
		}
	}
	return p.checkRebuilds(ctx, s)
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
		if count > 0 {
			return &fault{rebuilt, summary.name, len(s.transactions), fmt.Sprintf("%d times", count)}
		}
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// The application's writers and readers share one advisory lock, and its migrations take it alone. So they cannot
// deadlock with each other in whatever order they lock tables, and any error that they meet is summaryctl's doing.
const (
	betweenMigrations = "SELECT pg_advisory_xact_lock_shared(7)"
	aloneWithTables   = "SELECT pg_advisory_xact_lock(7); SET LOCAL lock_timeout = '10s'"
)

// migrate runs statements in one transaction, with a pause after each in which summaryctl could get in their way.
func (w *world) migrate(ctx context.Context, statements ...string) error {
	if err := execute(ctx, w.source.url(), aloneWithTables+";"+strings.Join(statements, "; SELECT pg_sleep(0.1);")); err != nil {
		return fmt.Errorf("a migration failed: %w", err)
	}
	return nil
}

// beside runs work while a command, which must succeed, is at work on the summaries.
func (w *world) beside(ctx context.Context, work func() error, args ...string) error {
	ended := make(chan error)
	go func() { ended <- w.call(ctx, args...) }()
	return errors.Join(work(), <-ended)
}

// reloads empty a table and put its rows back, as a bulk load does.
var reloads = map[string]string{
	"accounts": "CREATE TEMP TABLE kept_accounts AS TABLE accounts; TRUNCATE accounts; INSERT INTO accounts TABLE kept_accounts",
	"branches": "CREATE TEMP TABLE kept_branches AS TABLE branches; TRUNCATE branches; INSERT INTO branches TABLE kept_branches",
	"ledger":   fmt.Sprintf("TRUNCATE ledger; INSERT INTO ledger (account, amount) SELECT id, balance - %d FROM accounts", opening),
	"events":   "CREATE TEMP TABLE kept_events AS TABLE events; TRUNCATE events; INSERT INTO events TABLE kept_events",
}

func (w *world) applicationFaults() []fault {
	// each gives a statement for each table, in any order.
	each := func(statement func(table string) string) (statements []string) {
		tables := []string{"accounts", "branches", "ledger", "events"}
		for _, i := range w.random.Perm(len(tables)) {
			statements = append(statements, statement(tables[i]))
		}
		return statements
	}
	alter := func(table string) string { return fmt.Sprintf(harmlessDDL[w.random.IntN(len(harmlessDDL)-1)], table) }
	reload := func(table string) string { return reloads[table] }
	migration := func(statement func(string) string, command string) func(context.Context) error {
		return func(ctx context.Context) error {
			statements := each(statement)
			if command == "" {
				return w.migrate(ctx, statements...)
			}
			return w.beside(ctx, func() error { return w.migrate(ctx, statements...) }, command, w.anySummary())
		}
	}
	return []fault{
		{"migration of every table", anyStream, migration(alter, "")},
		{"migration of every table beside a rebuild", anyStream, migration(alter, "rebuild")},
		{"migration of every table beside verify", anyStream, migration(alter, "verify")},
		{"every table reloaded twice", anyStream, func(ctx context.Context) error {
			// The second meets the rebuilds that the first one starts.
			return errors.Join(w.migrate(ctx, each(reload)...), w.migrate(ctx, each(reload)...))
		}},
		{"pg_dump beside rebuilds", anyStream, func(ctx context.Context) error {
			if err := w.migrate(ctx, reloads["branches"]); err != nil {
				return err
			}
			return w.beside(ctx, func() error { return w.source.dump(ctx, os.DevNull) }, "rebuild", w.anySummary())
		}},
	}
}

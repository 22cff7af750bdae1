package rebuild

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Moment is the snapshot and the clock of a transaction.
type Moment struct {
	Snapshot changes.Snapshot
	Clock    time.Time
}

// Pinned runs work in one snapshot of the tables under a view, with a transaction open on the target too. The
// tables are locked against DDL first, because an older snapshot sees a rewritten table as empty. It gives
// way to DDL that queues behind that lock, and starts again. Whatever work does not commit is rolled back.
func Pinned(ctx context.Context, s store.Sessions, view string, work func(context.Context, Moment) error) error {
	return store.RetryLocks(ctx, s.Source, nil, func(time.Duration) error { return pinOnce(ctx, s, view, work) })
}

func pinOnce(ctx context.Context, s store.Sessions, view string, work func(context.Context, Moment) error) error {
	defer s.Rollback()
	// A function could not take these locks, since calling it would take the snapshot.
	if err := s.Source.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK TABLE "+view+" IN ACCESS SHARE MODE NOWAIT"); err != nil {
		return err
	}
	var moment Moment
	if err := s.Source.QueryRow(ctx, "SELECT pg_current_snapshot()::text, now()").Scan(&moment.Snapshot, &moment.Clock); err != nil {
		return err
	}
	// A suspended process could not release its locks, so PostgreSQL ends an idle session. With a remote target, though, the
	// source's session may be idle for as long as the target works.
	opening := "SET LOCAL idle_in_transaction_session_timeout = '20s'"
	if s.Remote() {
		opening = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"
	}
	if err := s.Target.Do(ctx, opening); err != nil {
		return err
	}
	return store.GivingWay(ctx, s.Source, func(ctx context.Context) error { return work(ctx, moment) })
}

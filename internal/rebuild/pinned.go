package rebuild

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Moment is the snapshot and the clock of a transaction.
type Moment struct {
	Snapshot changes.Snapshot
	Clock    time.Time
}

var errGiveWay = errors.New("somebody is waiting to alter a source")

// Pinned runs work in one snapshot of the tables under a view, with a transaction open on the target too. The
// tables are locked against DDL first, because an older snapshot sees a rewritten table as empty. It gives
// way to DDL that queues behind that lock, since writers would queue behind the DDL, and starts again.
// Whatever work does not commit is rolled back.
func Pinned(ctx context.Context, s store.Sessions, view string, work func(context.Context, Moment) error) error {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := pinOnce(ctx, s, view, work)
		if !errors.Is(err, errGiveWay) && !database.Contended(err) || s.Source.IsClosed() || s.Target.IsClosed() {
			return err
		}
		if err := database.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func pinOnce(ctx context.Context, s store.Sessions, view string, work func(context.Context, Moment) error) error {
	defer s.Rollback()
	if err := s.Source.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK TABLE "+view+" IN ACCESS SHARE MODE NOWAIT"); err != nil {
		return err
	}
	var moment Moment
	var pid int32
	if err := s.Source.QueryRow(ctx, "SELECT pg_current_snapshot()::text, now(), pg_backend_pid()").Scan(&moment.Snapshot, &moment.Clock, &pid); err != nil {
		return err
	}
	// A frozen process could not give way, so PostgreSQL ends its session. While a remote target works, though,
	// the source's session is rightly silent for any length of time.
	opening := "SET LOCAL idle_in_transaction_session_timeout = '20s'"
	if s.Remote() {
		opening = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"
	}
	if err := s.Target.Do(ctx, opening); err != nil {
		return err
	}
	watched, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if awaitQueuedDDL(watched, s.Source.Address, pid) {
			cancel(errGiveWay)
		}
	}()
	err := work(watched, moment)
	cancel(nil)
	<-stopped
	if err != nil && errors.Is(context.Cause(watched), errGiveWay) {
		return errGiveWay
	}
	return err
}

// awaitQueuedDDL reports whether, before ctx ended, somebody came to wait for a table that pid only reads.
func awaitQueuedDDL(ctx context.Context, address database.Address, pid int32) bool {
	var conn *database.Conn
	defer func() {
		if conn != nil {
			conn.Close()
		}
	}()
	for database.Sleep(ctx, 100*time.Millisecond) == nil {
		if conn == nil || conn.IsClosed() {
			if conn, _ = address.Connect(ctx, "lookout"); conn == nil {
				continue // the build goes on unwatched until there is a connection to spare
			}
		}
		queued, _ := database.Value[bool](ctx, conn, `WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE locktype = 'relation')
			SELECT EXISTS (SELECT FROM locks w WHERE NOT granted AND mode = 'AccessExclusiveLock'
			AND (SELECT bool_and(mode = 'AccessShareLock') FROM locks WHERE pid = $1 AND relation = w.relation) AND $1 = ANY (pg_blocking_pids(pid)))`, pid)
		if queued {
			return true
		}
	}
	return false
}

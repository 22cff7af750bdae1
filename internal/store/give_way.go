package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Lookout helps long work to notice DDL that queues behind it.
type Lookout struct {
	// Borrow lends a connection to the source database, for when the role has none to spare.
	Borrow func(context.Context, func(context.Context, *database.Conn) error) error
}

type lookoutKey struct{}

// WithLookout returns a context under which GivingWay uses the Lookout.
func WithLookout(ctx context.Context, l Lookout) context.Context {
	return context.WithValue(ctx, lookoutKey{}, l)
}

const (
	lookEvery = 100 * time.Millisecond
	// longestUnwatched is well within deadlock_timeout's default.
	longestUnwatched = 600 * time.Millisecond
)

// GivingWay runs work in the connection's open transaction. It cancels it, and returns database.ErrGaveWay, when DDL
// queues behind that transaction's locks, since the application would queue behind the DDL. For work that ends
// within a moment it costs nothing.
func GivingWay(ctx context.Context, conn *database.Conn, work func(context.Context) error) error {
	watched, cancel := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		cancel(awaitQueuedDDL(watched, conn.Address, conn.PID))
	}()
	err := work(watched)
	cancel(nil)
	<-stopped
	if cause := context.Cause(watched); err != nil && ctx.Err() == nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

const ddlIsQueued = `SELECT EXISTS (SELECT FROM pg_locks w WHERE NOT granted AND locktype = 'relation' AND mode = 'AccessExclusiveLock'
	AND CASE WHEN NOT granted THEN $1 = ANY (pg_blocking_pids(pid)) END
	AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = w.pid AND application_name ^@ 'summaryctl '))`

// awaitQueuedDDL returns why the session pid has to let go of its locks, or nil once ctx has ended.
func awaitQueuedDDL(ctx context.Context, address database.Address, pid uint32) error {
	lookout, _ := ctx.Value(lookoutKey{}).(Lookout)
	var own *database.Conn
	defer func() {
		if own != nil {
			own.Close()
		}
	}()
	var queued, borrowing bool
	look := func(ctx context.Context, conn *database.Conn) error {
		return conn.QueryRow(ctx, ddlIsQueued, pid).Scan(&queued)
	}
	for lookedAt := time.Now(); database.Sleep(ctx, lookEvery) == nil; {
		// Let a running check finish when the work ends. A cancel request can crash PgBouncer 1.18.
		brief, cancel := database.CleanupContext(ctx)
		var err error
		if !borrowing && (own == nil || own.IsClosed()) {
			own, err = address.Connect(brief, "lookout")
			borrowing = err != nil && lookout.Borrow != nil
		}
		if borrowing {
			err = lookout.Borrow(context.WithoutCancel(ctx), look)
		} else if err == nil {
			err = look(brief, own)
		}
		cancel()
		switch {
		case ctx.Err() != nil:
		case queued:
			return database.ErrGaveWay
		case err == nil:
			lookedAt = time.Now()
		case time.Since(lookedAt) > longestUnwatched:
			return fmt.Errorf("long work needs a second connection, to detect when it blocks DDL: %w", err)
		}
	}
	return nil
}

// RetryLocks is database.RetryLockConflicts for a session that may hold a summary's apply lock. It gives up when a
// transaction that has locked tables waits for that lock, since each could wait for the other for ever.
func RetryLocks(ctx context.Context, conn *database.Conn, waiting func(), attempt func(lockTimeout time.Duration) error) error {
	return database.RetryLockConflicts(ctx, waiting, func(timeout time.Duration) error {
		err := attempt(timeout)
		if !database.IsLockConflict(err) || conn.IsClosed() {
			return err
		}
		awaited, _ := database.Value[bool](ctx, conn, `WITH locks AS MATERIALIZED (TABLE pg_locks)
			SELECT EXISTS (SELECT FROM locks w WHERE locktype = 'advisory' AND NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
			AND EXISTS (SELECT FROM locks h JOIN summaryctl_private.sources s ON h.relation = ANY (s.members) WHERE h.pid = w.pid AND h.mode <> 'AccessShareLock'))`)
		if awaited {
			return fmt.Errorf("%w: %s", ErrBusy, "a transaction that has locked a source is waiting for it; try again once that has ended")
		}
		return err
	})
}

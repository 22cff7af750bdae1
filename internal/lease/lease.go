// Package lease holds the advisory locks that say which process does what.
//
// They belong to one session, which PostgreSQL ends if it falls silent, so a process that dies, freezes or is
// cut off loses them all within seconds. Exactness does not rest on them: each commit checks its position.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/database"
)

const (
	heartbeat = time.Second
	silence   = 3500 * time.Millisecond
	// answerWithin is generous, since giving up a lease that is still held only interrupts work.
	answerWithin = 10 * time.Second
)

// Lease is a session that holds locks.
type Lease struct {
	// Holder names this process in positions and in pg_stat_activity, for as long as the lease lasts.
	Holder string

	mu   sync.Mutex
	conn *database.Conn
	lost context.CancelCauseFunc
}

// Hold runs work with a lease, and cancels it if the lease is lost.
func Hold(ctx context.Context, address database.Address, work func(context.Context, *Lease) error) error {
	l := &Lease{Holder: uuid.NewString()[:13]}
	var err error
	if l.conn, err = address.Connect(ctx, "lease "+l.Holder); err != nil {
		return err
	}
	defer l.conn.Close()
	if err := l.conn.Do(ctx, fmt.Sprintf("SET idle_session_timeout = %d; SET synchronous_commit = off; %s", silence.Milliseconds(), database.ShortLockTimeout)); err != nil {
		return err
	}
	held, lost := context.WithCancelCause(ctx)
	l.lost = lost
	var beating sync.WaitGroup
	beating.Go(func() {
		for database.Sleep(held, heartbeat) == nil {
			_ = l.Use(held, l.giveWay) // Use notices a lost session
		}
	})
	err = work(held, l)
	if cause := context.Cause(held); cause != nil {
		err = cause
	}
	lost(nil)
	beating.Wait()
	return err
}

// ErrDatabaseWanted ends a lease so that the process closes its sessions. New ones block until the command is over.
var ErrDatabaseWanted = errors.New("giving way to a command that drops, copies or renames the database")

// giveWay ends the lease if a command such as DROP DATABASE has locked the database. PostgreSQL gives the other sessions
// five seconds to disconnect before it fails that command.
func (l *Lease) giveWay(ctx context.Context, conn *database.Conn) error {
	wanted, err := database.Value[bool](ctx, conn, `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'object' AND classid = 'pg_database'::regclass
		AND objid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND mode IN ('ShareLock', 'AccessExclusiveLock'))`)
	if wanted {
		l.lost(ErrDatabaseWanted)
	}
	return err
}

// Use lends the session for a short query.
func (l *Lease) Use(ctx context.Context, query func(context.Context, *database.Conn) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	err := query(ctx, l.conn)
	if l.conn.IsClosed() {
		l.lost(fmt.Errorf("lost the session that holds this process's locks: %w", err))
	}
	return err
}

// Take tries to lock each id of a class, and returns those that it got.
func (l *Lease) Take(ctx context.Context, class int32, ids ...int32) (got []int32, err error) {
	err = l.Use(ctx, func(ctx context.Context, conn *database.Conn) (err error) {
		got, err = database.Values[int32](ctx, conn, "SELECT id FROM unnest($2::int[]) id WHERE pg_try_advisory_lock($1, id)", class, ids)
		return err
	})
	return got, err
}

// Release unlocks an id.
func (l *Lease) Release(ctx context.Context, class, id int32) error {
	return l.Use(ctx, func(ctx context.Context, conn *database.Conn) error {
		return conn.Do(ctx, "SELECT pg_advisory_unlock($1, $2)", class, id)
	})
}

// Await returns once it holds a lock, exclusive or shared. It calls standby once if it has to wait.
func (l *Lease) Await(ctx context.Context, class, id int32, shared bool, standby func()) error {
	standby = sync.OnceFunc(standby)
	for {
		var got bool
		err := l.Use(ctx, func(ctx context.Context, conn *database.Conn) error {
			return conn.QueryRow(ctx, "SELECT CASE WHEN $3 THEN pg_try_advisory_lock_shared($1, $2) ELSE pg_try_advisory_lock($1, $2) END", class, id, shared).Scan(&got)
		})
		if err != nil || got {
			return err
		}
		standby()
		if err := database.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

// Backoff paces the retries of something that keeps failing. The zero value is ready.
type Backoff struct {
	pause  time.Duration
	failed time.Time
	said   string
}

// After waits before the next try, and calls report unless it would repeat itself. It returns an error once
// ctx has ended.
func (b *Backoff) After(ctx context.Context, cause error, report func(text string)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if time.Since(b.failed) > 30*time.Second {
		*b = Backoff{}
	}
	if text := database.Explain(cause); text != b.said {
		b.said = text
		report(text)
	}
	b.pause, b.failed = min(2*b.pause+50*time.Millisecond, 2*time.Second), time.Now()
	return database.Sleep(ctx, b.pause)
}

package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
)

// ErrGaveWay ends long work that has let go of its locks, because DDL was queued behind them.
var ErrGaveWay = errors.New("it gave way to a session that is waiting to alter or truncate a source")

const (
	firstLockTimeout   = 50 * time.Millisecond
	longestLockTimeout = 500 * time.Millisecond
	// frozenAfter is how long an unresponsive process keeps the locks from WithLockTimeout before its session is ended.
	frozenAfter = 5 * time.Second
)

// ShortLockTimeout sets lock_timeout for a session that locks the application's tables. It is well under the default
// deadlock_timeout, so in a deadlock with the application our statement is the one that fails.
const ShortLockTimeout = "SET lock_timeout = '400ms'"

// LockRetries limits RetryLockConflicts, for a caller that has its own retry loop and needs to release its session between
// tries. The zero value is ready to use.
type LockRetries struct{ timeout time.Duration }

type lockRetriesKey struct{}

// Limit returns a context under which RetryLockConflicts returns a conflict that has lasted for half a second. The
// next call goes on from the lock timeout that this one reached.
func (r *LockRetries) Limit(ctx context.Context) context.Context {
	return context.WithValue(ctx, lockRetriesKey{}, r)
}

// RetryLockConflicts calls attempt until it returns something other than a lock conflict. Each attempt may wait
// a little longer for a lock, and is followed by a pause in which the writers that queued behind it go on.
func RetryLockConflicts(ctx context.Context, waiting func(), attempt func(lockTimeout time.Duration) error) error {
	retries, limited := ctx.Value(lockRetriesKey{}).(*LockRetries)
	if !limited {
		retries = &LockRetries{}
	}
	for started := time.Now(); ; {
		timeout := max(retries.timeout, firstLockTimeout)
		err := attempt(timeout)
		if !IsLockConflict(err) {
			return err
		}
		retries.timeout = min(timeout*3/2, longestLockTimeout)
		if limited && time.Since(started) > longestLockTimeout {
			return err
		}
		if waiting != nil {
			waiting()
		}
		if err := Sleep(ctx, 3*timeout); err != nil {
			return fmt.Errorf("a long transaction holds a lock on a table: %w", err)
		}
	}
}

// WithLockRetry runs a transaction that locks the application's tables. It waits only briefly for each lock, so
// that writers never queue behind it for long, and tries again until ctx ends.
func (c *Conn) WithLockRetry(ctx context.Context, waiting func(), work func() error) error {
	return RetryLockConflicts(ctx, waiting, func(timeout time.Duration) error { return c.WithLockTimeout(ctx, timeout, work) })
}

// WithLockTimeout runs a transaction that fails if it has to wait longer than timeout for a lock. The application may
// be queued behind the locks that it gets, so its session ends if this process freezes.
func (c *Conn) WithLockTimeout(ctx context.Context, timeout time.Duration, work func() error) error {
	return c.Transact(ctx, func() error {
		// Passing these as parameters would take a snapshot, and work may first need to set its isolation level or take locks.
		err := c.Do(ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
			timeout.Milliseconds(), frozenAfter.Milliseconds()))
		if err != nil {
			return err
		}
		return work()
	})
}

// Exclusively runs work that blocks readers, inside a transaction. It takes all its locks or none, so that nobody queues
// behind it for long.
func (c *Conn) Exclusively(ctx context.Context, waiting func(), work func() error) error {
	var outdated error
	err := RetryLockConflicts(ctx, waiting, func(timeout time.Duration) error {
		before, err := Value[string](ctx, c, "SHOW lock_timeout")
		if err == nil {
			err = c.Do(ctx, fmt.Sprintf("SAVEPOINT exclusive; SET LOCAL lock_timeout = %d", timeout.Milliseconds()))
		}
		if err != nil {
			return err
		}
		switch err := work(); {
		case HasCode(err, pgerrcode.SerializationFailure):
			outdated = err // every retry in this snapshot would fail too, so the caller has to take a new one
			return nil
		case err != nil:
			return errors.Join(err, c.Do(ctx, "ROLLBACK TO exclusive"))
		}
		return c.Do(ctx, "RELEASE exclusive; SET LOCAL lock_timeout = "+Literal(before))
	})
	return cmp.Or(err, outdated)
}

package database

import (
	"context"
	"time"
)

// Briefly is the old name of CleanupContext.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) { return CleanupContext(ctx) }

// Contended is the old name of IsLockConflict.
func Contended(err error) bool { return IsLockConflict(err) }

// Passing is the old name of IsTransient.
func Passing(err error) bool { return IsTransient(err) }

// Politely is the old name of WithLockRetry.
func (c *Conn) Politely(ctx context.Context, waiting func(), work func() error) error {
	return c.WithLockRetry(ctx, waiting, work)
}

// Within is the old name of WithLockTimeout.
func (c *Conn) Within(ctx context.Context, timeout time.Duration, work func() error) error {
	return c.WithLockTimeout(ctx, timeout, work)
}

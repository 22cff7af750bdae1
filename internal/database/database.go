// Package database opens connections that behave the same whatever the server's or the role's defaults are.
package database

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Conn is a connection. Unless a transaction says otherwise, only pg_catalog is on its search path.
type Conn struct {
	*pgx.Conn
	Address Address
	// PID is the backend's process id. Behind a pooler, PgConn().PID() is not.
	PID uint32
	// UserPath is the search path that the session started with.
	UserPath []string

	patient   bool // see Pool.Patient
	idleSince time.Time
	served    map[string]bool   // the summaries that it has been lent for
	prepared  map[string]string // statements' names, by their text
}

// CleanupContext returns a context for cleaning up, which outlives ctx but not for long.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

// Close ends the session.
func (c *Conn) Close() {
	ctx, cancel := CleanupContext(context.Background())
	defer cancel()
	_ = c.Conn.Close(ctx) // the server ends the session either way
}

// Rollback ends any open transaction, or else the session.
func (c *Conn) Rollback() {
	if c.IsClosed() || c.PgConn().TxStatus() == 'I' {
		return
	}
	ctx, cancel := CleanupContext(context.Background())
	defer cancel()
	if _, err := c.Exec(ctx, "ROLLBACK"); err != nil {
		c.Close()
	}
}

// Do runs a statement for its effect.
func (c *Conn) Do(ctx context.Context, sql string, args ...any) error {
	return c.outwait(ctx, func() error {
		_, err := c.Exec(ctx, sql, args...)
		return err
	})
}

// outwait runs a statement. On a patient session, one that is a transaction of its own is repeated after a lock timeout.
func (c *Conn) outwait(ctx context.Context, statement func() error) error {
	for {
		alone := c.patient && c.PgConn().TxStatus() == 'I'
		err := statement()
		if !alone || c.PgConn().TxStatus() != 'I' || !IsLockConflict(err) {
			return err
		}
		if err := Sleep(ctx, firstLockTimeout); err != nil {
			return err
		}
	}
}

type rowFunc func(...any) error

func (f rowFunc) Scan(into ...any) error { return f(into...) }

// QueryRow runs a query once its row is scanned.
func (c *Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return rowFunc(func(into ...any) error {
		return c.outwait(ctx, func() error { return c.Conn.QueryRow(ctx, sql, args...).Scan(into...) })
	})
}

// Each runs statements one by one, and stops at the first error.
func (c *Conn) Each(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := c.Do(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// Transact runs work in a READ COMMITTED transaction.
func (c *Conn) Transact(ctx context.Context, work func() error) error {
	defer c.Rollback()
	if err := c.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return c.Do(ctx, "COMMIT")
}

// Unprepared, as a query's first argument, runs it once instead of keeping it prepared.
const Unprepared = pgx.QueryExecModeExec

// Value returns the only column of the only row.
func Value[T any](ctx context.Context, c *Conn, sql string, args ...any) (T, error) {
	var value T
	err := c.QueryRow(ctx, sql, args...).Scan(&value)
	return value, err
}

// Values returns the only column of each row.
func Values[T any](ctx context.Context, c *Conn, sql string, args ...any) ([]T, error) {
	return collect(ctx, c, pgx.RowTo[T], sql, args)
}

// Structs returns each row as a struct whose fields are in the order of the columns.
func Structs[T any](ctx context.Context, c *Conn, sql string, args ...any) ([]T, error) {
	return collect(ctx, c, pgx.RowToStructByPos[T], sql, args)
}

func collect[T any](ctx context.Context, c *Conn, read pgx.RowToFunc[T], sql string, args []any) (all []T, err error) {
	err = c.outwait(ctx, func() (err error) {
		rows, _ := c.Query(ctx, sql, args...) // the error comes with the rows
		all, err = pgx.CollectRows(rows, read)
		return err
	})
	return all, err
}

// Quote returns a SQL name for the parts of an identifier.
func Quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// Literal quotes text for a statement that takes no parameters.
func Literal(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

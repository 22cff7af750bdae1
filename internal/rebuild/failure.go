package rebuild

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// planFailed is an error in the plan's own SQL. The user's query may still succeed.
type planFailed struct{ error }

func (e planFailed) Unwrap() error { return e.error }

// RowsFailed is an error that the query raises for some of its rows. It may have any SQLSTATE, and quote a row.
type RowsFailed struct{ Err error }

func (e *RowsFailed) Error() string { return e.Err.Error() }
func (e *RowsFailed) Unwrap() error { return e.Err }

// dependsOnRows reports whether a query that failed gets as far as reading its first row.
func (j Job) dependsOnRows(ctx context.Context, c *inspect.Compiled, err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || database.IsTransient(err) {
		return false
	}
	// A function's statements are parsed only when they are reached. Those of EXECUTE may be made from a row.
	if cause.InternalPosition > 0 && pgerrcode.IsSyntaxErrororAccessRuleViolation(cause.Code) && !strings.Contains(cause.Where, "EXECUTE") {
		return false
	}
	err = j.Source.WithLockTimeout(ctx, store.BatchLockTimeout, func() error {
		if err := j.Source.Do(ctx, store.UseSettings, c.RunsWith); err != nil {
			return err
		}
		return j.Source.Do(ctx, "EXPLAIN TABLE "+c.View())
	})
	return err == nil || database.IsTransient(err)
}

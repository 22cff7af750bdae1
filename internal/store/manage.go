package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/sql"
)

// InDependencyOrder returns the summaries, each after those that it reads.
func InDependencyOrder(ctx context.Context, conn *database.Conn, ids []int32) ([]int32, error) {
	return database.Values[int32](ctx, conn, "SELECT summary FROM summaryctl_private.with_upstream($1) WHERE summary = ANY ($1)", ids)
}

// Dependency says that one summary reads another. Both names are quoted and qualified.
type Dependency struct{ Reader, Read string }

// Dependencies lists every dependency between summaries.
func Dependencies(ctx context.Context, conn *database.Conn) ([]Dependency, error) {
	return database.Structs[Dependency](ctx, conn, `SELECT r.name, u.name FROM summaryctl_private.dependencies d
		JOIN summaryctl_private.named r ON r.id = d.summary JOIN summaryctl_private.named u ON u.id = d.upstream ORDER BY 1, 2`)
}

// SetPaused pauses or resumes a summary.
func SetPaused(ctx context.Context, conn *database.Conn, summary int32, paused bool) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.controls SET paused = $2 WHERE summary = $1", summary, paused)
}

// LockSummary takes a summary's apply lock until the end of the transaction.
func LockSummary(ctx context.Context, conn *database.Conn, uid string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.lock_summary($1::text::uuid)", uid)
}

// RemoveSummary removes a summary from the source database. Its capture is left for Tidy.
func RemoveSummary(ctx context.Context, conn *database.Conn, summary int32, discardFrozen bool) error {
	return conn.Do(ctx, "SELECT summaryctl_private.remove_summary($1, $2)", summary, discardFrozen)
}

// DropOutput drops a summary's table and state, in the database that holds them.
func DropOutput(ctx context.Context, conn *database.Conn, uid string, discardFrozen bool) error {
	return conn.Do(ctx, "SELECT summaryctl_private.drop_output($1::text::uuid, $2)", uid, discardFrozen)
}

// ReleaseOutput drops a summary's state, and leaves its table as a plain one.
func ReleaseOutput(ctx context.Context, conn *database.Conn, uid string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.remove_output($1::text::uuid, true)", uid)
}

// UninstallIfUnused removes a catalog that has no summary and holds no other database's.
func UninstallIfUnused(ctx context.Context, conn *database.Conn) error {
	return conn.WithLockRetry(ctx, nil, func() error {
		if err := conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, 0)", LockInstall); err != nil {
			return err
		}
		used, err := database.Value[bool](ctx, conn, "SELECT EXISTS (TABLE summaryctl_private.summaries) OR EXISTS (TABLE summaryctl_private.positions)")
		if err != nil || used {
			return err
		}
		return conn.Do(ctx, sql.Uninstall)
	})
}

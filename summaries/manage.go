package summaries

import (
	"context"
	"errors"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/sql"
)

// Rebuild fills the named summaries, or all, from their sources again, each after those that it reads. Only
// the rows that differ are written, and summaries over them receive those as ordinary changes.
func (c *Client) Rebuild(ctx context.Context, names ...string) error {
	return c.each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return c.locked(ctx, conn, summary, func(job rebuild.Job) error { return rebuildNow(ctx, job) })
	})
}

func rebuildNow(ctx context.Context, job rebuild.Job) error {
	if err := installTarget(ctx, job.Sessions); err != nil {
		return err
	}
	_, err := job.Run(ctx)
	return err
}

// Pause stops the named summaries, or all, at their present contents. Their changes gather in the outbox.
func (c *Client) Pause(ctx context.Context, names ...string) error {
	return c.each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		if err := store.SetPaused(ctx, conn, summary.ID, true); err != nil {
			return err
		}
		// A batch that is being applied began before the pause; any later one sees it.
		return store.LockSummary(ctx, conn, summary.UID)
	})
}

// Resume lets the named summaries, or all, catch up again.
func (c *Client) Resume(ctx context.Context, names ...string) error {
	return c.each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return store.SetPaused(ctx, conn, summary.ID, false)
	})
}

// Uninstall removes every trigger and schema of summaryctl's, and leaves the summaries as plain tables.
func (c *Client) Uninstall(ctx context.Context) error {
	err := c.each(ctx, nil, func(conn *database.Conn, summary store.Summary) error {
		if summary.Target == "" {
			return nil
		}
		return c.locked(ctx, conn, summary, func(job rebuild.Job) error {
			// Paused, it is not built again in the meantime.
			if err := store.SetPaused(ctx, conn, summary.ID, true); err != nil {
				return err
			}
			if errors.Is(store.Check(ctx, job.Target), store.ErrNotInstalled) {
				return nil
			}
			if err := store.ReleaseOutput(ctx, job.Target, summary.UID); err != nil {
				return err
			}
			return store.UninstallIfUnused(ctx, job.Target)
		})
	})
	if err != nil {
		return err
	}
	return c.ifInstalled(ctx, func(conn *database.Conn) error {
		return conn.WithLockRetry(ctx, c.waiting("summaryctl", "a lock"), func() error { return conn.Do(ctx, sql.Uninstall) })
	})
}

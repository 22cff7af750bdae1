// Package manage carries out the commands on summaries that exist: drop, rebuild, pause, freeze, exceptions and wait.
package manage

import (
	"context"
	"errors"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/sql"
)

// Manager carries out those commands.
type Manager struct{ *client.Client }

// Rebuild fills summaries from their sources again.
func (c Manager) Rebuild(ctx context.Context, names ...string) error {
	return c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error { return client.Rebuild(ctx, job) })
	})
}

// RebuildKey fills one key of a summary again. It returns why the whole summary had to be rebuilt instead, if it had.
func (c Manager) RebuildKey(ctx context.Context, name, value string) (wholeBecause string, err error) {
	err = c.Each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			key, err := store.ReadKey(ctx, conn, summary.ID, value)
			if err == nil {
				wholeBecause, err = client.RebuildKey(ctx, job, key)
			}
			return err
		})
	})
	return wholeBecause, err
}

// Pause stops summaries at their present contents.
func (c Manager) Pause(ctx context.Context, names ...string) error {
	return c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		if err := store.SetPaused(ctx, conn, summary.ID, true); err != nil {
			return err
		}
		// A batch that is being applied began before the pause; any later one sees it.
		return store.LockSummary(ctx, conn, summary.UID)
	})
}

// Resume lets summaries catch up again.
func (c Manager) Resume(ctx context.Context, names ...string) error {
	return c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return store.SetPaused(ctx, conn, summary.ID, false)
	})
}

// Uninstall removes all of summaryctl but the summaries' tables.
func (c Manager) Uninstall(ctx context.Context) error {
	err := c.Each(ctx, nil, func(conn *database.Conn, summary store.Summary) error {
		if summary.Target == "" {
			return nil
		}
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			// Pausing keeps it from being rebuilt in the meantime.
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
	return c.IfInstalled(ctx, func(conn *database.Conn) error {
		return conn.WithLockRetry(ctx, c.Waiting("summaryctl", "a lock"), func() error { return conn.Do(ctx, sql.Uninstall) })
	})
}

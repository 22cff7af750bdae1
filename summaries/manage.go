package summaries

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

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
	if job.Remote() {
		if err := job.Target.Transact(ctx, func() error { _, err := store.Ensure(ctx, job.Target); return err }); err != nil {
			return err
		}
	}
	_, err := job.Run(ctx)
	return err
}

// Pause stops the named summaries, or all, at their present contents. Their changes gather in the outbox.
func (c *Client) Pause(ctx context.Context, names ...string) error {
	return c.each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		if err := conn.Do(ctx, "UPDATE summaryctl_private.controls SET paused = true WHERE summary = $1", summary.ID); err != nil {
			return err
		}
		// A batch that is being applied began before the pause; any later one sees it.
		return conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, hashtext($2))", store.LockApply, summary.UID)
	})
}

// Resume lets the named summaries, or all, catch up again.
func (c *Client) Resume(ctx context.Context, names ...string) error {
	return c.each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return conn.Do(ctx, "UPDATE summaryctl_private.controls SET paused = false WHERE summary = $1", summary.ID)
	})
}

// DropOptions changes what Drop does.
type DropOptions struct {
	// Cascade also drops the summaries that read these.
	Cascade bool
	// Force forgets a summary whose target cannot be reached, and leaves its tables there.
	Force bool
}

// Drop removes summaries with their tables, their state, and the triggers that no other summary needs. It
// returns the names of those that it dropped.
func (c *Client) Drop(ctx context.Context, options DropOptions, names ...string) (dropped []string, err error) {
	if len(names) == 0 {
		return nil, errors.New("name the summaries to drop")
	}
	err = c.installed(ctx, func(conn *database.Conn) error {
		summaries, err := toDrop(ctx, conn, names, options.Cascade)
		if err != nil {
			return err
		}
		for _, summary := range slices.Backward(summaries) {
			if err := c.drop(ctx, conn, summary, options.Force); err != nil {
				if cause := (*pgconn.PgError)(nil); errors.As(err, &cause) && cause.Code == "2BP01" {
					cause.Hint = "Drop those first; --cascade drops only summaries."
				}
				return fmt.Errorf("drop %s: %w", summary.Name, err)
			}
			dropped = append(dropped, summary.Name)
		}
		return store.Tidy(ctx, conn, func() { c.progress(names[0], "waiting for a lock to remove triggers", 0, 1) })
	})
	return dropped, err
}

func toDrop(ctx context.Context, conn *database.Conn, names []string, cascade bool) ([]store.Summary, error) {
	for {
		summaries, err := named(ctx, conn, names)
		if err != nil {
			return nil, err
		}
		var ids []int32
		for _, s := range summaries {
			ids = append(ids, s.ID)
		}
		readers, err := database.Structs[struct{ Reader, Read string }](ctx, conn, `SELECT r.name, u.name FROM summaryctl_private.dependencies d
			JOIN summaryctl_private.named r ON r.id = d.summary JOIN summaryctl_private.named u ON u.id = d.upstream
			WHERE d.upstream = ANY ($1) AND d.summary <> ALL ($1) ORDER BY 1`, ids)
		if err != nil || len(readers) == 0 {
			return summaries, err
		}
		if !cascade {
			return nil, fmt.Errorf("the summary %s depends on %s; drop it first, or use --cascade", readers[0].Reader, readers[0].Read)
		}
		names = append(slices.Clone(names), readers[0].Reader)
	}
}

func (c *Client) drop(ctx context.Context, conn *database.Conn, summary store.Summary, force bool) error {
	waiting := func() { c.progress(summary.Name, "waiting for its readers", 0, 1) }
	remove := func(job rebuild.Job) error {
		if job.Remote() && !errors.Is(store.Check(ctx, job.Target), store.ErrNotInstalled) {
			err := job.Target.Politely(ctx, waiting, func() error {
				return job.Target.Do(ctx, "SELECT summaryctl_private.remove_output($1::text::uuid, false)", summary.UID)
			})
			if err != nil {
				return err
			}
		}
		return conn.Politely(ctx, waiting, func() error { return conn.Do(ctx, "SELECT summaryctl_private.remove_summary($1)", summary.ID) })
	}
	watches, err := database.Value[bool](ctx, conn, "SELECT EXISTS (SELECT FROM summaryctl_private.definitions WHERE summary = $1 AND watch <> '[]')", summary.ID)
	if err != nil {
		return err
	}
	err = c.locked(ctx, conn, summary, remove)
	if unreachable := (*database.Unreachable)(nil); summary.Target != "" && (errors.As(err, &unreachable) || c.targets[summary.Target] == nil) {
		if !force {
			return fmt.Errorf("%w; if the target is gone for good, use --force", err)
		}
		summary.Target = ""
		err = c.locked(ctx, conn, summary, remove)
	}
	if err != nil || !watches {
		return err
	}
	// Its consumer's temporary tables would keep the user from dropping a type next.
	_ = conn.Within(ctx, time.Second, func() error {
		return conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, $2)", store.LockConsumer, summary.ID)
	})
	return nil
}

// Uninstall removes every trigger and schema of summaryctl's, and leaves the summaries as plain tables.
func (c *Client) Uninstall(ctx context.Context) error {
	err := c.each(ctx, nil, func(conn *database.Conn, summary store.Summary) error {
		if summary.Target == "" {
			return nil
		}
		return c.locked(ctx, conn, summary, func(job rebuild.Job) error {
			// Paused, it is not built again in the meantime.
			if err := conn.Do(ctx, "UPDATE summaryctl_private.controls SET paused = true WHERE summary = $1", summary.ID); err != nil {
				return err
			}
			if errors.Is(store.Check(ctx, job.Target), store.ErrNotInstalled) {
				return nil
			}
			if err := job.Target.Do(ctx, "SELECT summaryctl_private.remove_output($1::text::uuid, true)", summary.UID); err != nil {
				return err
			}
			return uninstallIfUnused(ctx, job.Target)
		})
	})
	if err != nil {
		return err
	}
	return c.ifInstalled(ctx, func(conn *database.Conn) error {
		return conn.Politely(ctx, func() { c.progress("summaryctl", "waiting for a lock", 0, 1) }, func() error { return conn.Do(ctx, sql.Uninstall) })
	})
}

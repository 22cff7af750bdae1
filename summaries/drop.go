package summaries

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// DropOptions changes what Drop does.
type DropOptions struct {
	// Cascade also drops the summaries that read these.
	Cascade bool
	// Force forgets a summary whose target cannot be reached, and leaves its tables there.
	Force bool
	// DiscardFrozen drops a summary even though it has frozen rows.
	DiscardFrozen bool
}

// Drop removes summaries with their tables, their fresh views, their state, and the triggers that no other summary
// needs. It drops all of them or none, and returns their names.
func (c *Client) Drop(ctx context.Context, options DropOptions, names ...string) (dropped []string, err error) {
	if len(names) == 0 {
		return nil, errors.New("name the summaries to drop")
	}
	err = c.installed(ctx, func(conn *database.Conn) error {
		summaries, err := toDrop(ctx, conn, names, options.Cascade)
		if err != nil {
			return err
		}
		slices.Reverse(summaries)
		if err := lockAll(ctx, conn, summaries, func() error { return c.dropAll(ctx, conn, summaries, options) }); err != nil {
			if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.Code == pgerrcode.DependentObjectsStillExist {
				cause.Hint = "Drop those first; --cascade drops only summaries."
				return kindError{err, ErrRefused}
			}
			return err
		}
		for _, summary := range summaries {
			dropped = append(dropped, summary.Name)
		}
		return store.Tidy(ctx, conn, c.waiting(names[0], "a lock to remove triggers"))
	})
	return dropped, err
}

func toDrop(ctx context.Context, conn *database.Conn, names []string, cascade bool) ([]store.Summary, error) {
	dependencies, err := store.Dependencies(ctx, conn)
	if err != nil {
		return nil, err
	}
	for {
		summaries, err := named(ctx, conn, names)
		if err != nil {
			return nil, err
		}
		going := func(name string) bool {
			return slices.ContainsFunc(summaries, func(s store.Summary) bool { return s.Name == name })
		}
		at := slices.IndexFunc(dependencies, func(d store.Dependency) bool { return going(d.Read) && !going(d.Reader) })
		if at < 0 {
			return summaries, nil
		}
		if !cascade {
			return nil, errorf(ErrRefused, "the summary %s depends on %s; drop it first, or use --cascade", dependencies[at].Reader, dependencies[at].Read)
		}
		names = append(slices.Clone(names), dependencies[at].Reader)
	}
}

// lockAll runs work under the summaries' apply locks in the source database.
func lockAll(ctx context.Context, conn *database.Conn, summaries []store.Summary, work func() error) error {
	if len(summaries) == 0 {
		return work()
	}
	return store.Sessions{Source: conn, Target: conn}.Locked(ctx, summaries[0].UID, true, func() error { return lockAll(ctx, conn, summaries[1:], work) })
}

// dropAll drops summaries in one transaction. Two databases share none, so with targets it first tries every part
// and takes it back, and only then commits each.
func (c *Client) dropAll(ctx context.Context, conn *database.Conn, summaries []store.Summary, options DropOptions) error {
	waiting := c.waiting(summaries[0].Name, "its readers")
	endings := []string{"COMMIT"}
	if slices.ContainsFunc(summaries, func(s store.Summary) bool { return s.Target != "" }) {
		endings = []string{"ROLLBACK", "COMMIT"}
	}
	for _, ending := range endings {
		for _, summary := range summaries {
			if summary.Target == "" {
				continue
			}
			if err := c.dropInTarget(ctx, conn, summary, options, ending); err != nil {
				return fmt.Errorf("drop %s: %w", summary.Name, err)
			}
		}
		err := begin(ctx, conn, waiting, func() error {
			for _, summary := range summaries {
				if err := store.RemoveSummary(ctx, conn, summary.ID, options.DiscardFrozen); err != nil {
					return fmt.Errorf("drop %s: %w", summary.Name, err)
				}
			}
			return conn.Do(ctx, ending)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) dropInTarget(ctx context.Context, conn *database.Conn, summary store.Summary, options DropOptions, ending string) error {
	err := c.withTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
		if errors.Is(store.Check(ctx, s.Target), store.ErrNotInstalled) {
			return nil
		}
		return begin(ctx, s.Target, c.waiting(summary.Name, "its readers"), func() error {
			if err := store.LockSummary(ctx, s.Target, summary.UID); err != nil {
				return err
			}
			if err := store.DropOutput(ctx, s.Target, summary.UID, options.DiscardFrozen); err != nil {
				return err
			}
			return s.Target.Do(ctx, ending)
		})
	})
	switch {
	case !is[*database.Unreachable](err) && c.targets[summary.Target] != nil:
		return err
	case options.Force:
		return nil
	}
	return fmt.Errorf("%w; if the target is gone for good, use --force", err)
}

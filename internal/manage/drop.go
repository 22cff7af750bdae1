package manage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// DropOptions is documented as summaries.DropOptions.
type DropOptions struct {
	Cascade       bool
	Force         bool
	DiscardFrozen bool
}

// Drop removes all of the named summaries or none.
func (c Manager) Drop(ctx context.Context, options DropOptions, names ...string) (dropped []string, err error) {
	if len(names) == 0 {
		return nil, errors.New("name the summaries to drop")
	}
	err = c.Installed(ctx, func(conn *database.Conn) error {
		summaries, err := toDrop(ctx, conn, names, options.Cascade)
		if err != nil {
			return err
		}
		slices.Reverse(summaries)
		if err := client.LockAll(ctx, conn, summaries, func() error { return c.dropAll(ctx, conn, summaries, options) }); err != nil {
			if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.Code == pgerrcode.DependentObjectsStillExist {
				cause.Hint = "Drop those first; --cascade drops only summaries."
				return &client.Error{Kind: client.Refused, Err: err}
			}
			return err
		}
		for _, summary := range summaries {
			dropped = append(dropped, summary.Name)
		}
		return store.Tidy(ctx, conn, c.Waiting(names[0], "a lock to remove triggers"))
	})
	return dropped, err
}

func toDrop(ctx context.Context, conn *database.Conn, names []string, cascade bool) ([]store.Summary, error) {
	dependencies, err := store.Dependencies(ctx, conn)
	if err != nil {
		return nil, err
	}
	for {
		summaries, err := client.Named(ctx, conn, names)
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
			return nil, client.Errorf(client.Refused, "the summary %s depends on %s; drop it first, or use --cascade", dependencies[at].Reader, dependencies[at].Read)
		}
		names = append(slices.Clone(names), dependencies[at].Reader)
	}
}

// dropAll drops summaries in one transaction. A transaction cannot span databases, so with targets it first tries every
// drop and rolls it back, and only then commits each.
func (c Manager) dropAll(ctx context.Context, conn *database.Conn, summaries []store.Summary, options DropOptions) error {
	waiting := c.Waiting(summaries[0].Name, "its readers")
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
		err := client.Begin(ctx, conn, waiting, func() error {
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

func (c Manager) dropInTarget(ctx context.Context, conn *database.Conn, summary store.Summary, options DropOptions, ending string) error {
	err := c.WithTarget(ctx, conn, summary.Target, func(s store.Sessions) error {
		if errors.Is(store.Check(ctx, s.Target), store.ErrNotInstalled) {
			return nil
		}
		return client.Begin(ctx, s.Target, c.Waiting(summary.Name, "its readers"), func() error {
			if err := store.LockSummary(ctx, s.Target, summary.UID); err != nil {
				return err
			}
			if err := store.DropOutput(ctx, s.Target, summary.UID, options.DiscardFrozen); err != nil {
				return err
			}
			return s.Target.Do(ctx, ending)
		})
	})
	switch _, away := errors.AsType[*database.Unreachable](err); {
	case !away && c.Targets[summary.Target] != nil:
		return err
	case options.Force:
		return nil
	}
	return fmt.Errorf("%w; if the target is gone for good, use --force", err)
}

package create

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// replaceWithoutBuild changes a summary's fresh view and feed, and returns its name, if that is all that d changes.
func (c Creator) replaceWithoutBuild(ctx context.Context, d Definition) (done string, err error) {
	if !d.Replace || d.FreshView == nil && d.Feed == nil {
		return "", nil
	}
	err = c.Session(ctx, func(conn *database.Conn) error {
		name, err := SplitName(ctx, conn, d.Name)
		if err != nil {
			return err
		}
		existing, err := FindExactly(ctx, conn, name)
		if err != nil || existing == nil || !existing.Built {
			return err
		}
		if same, err := IsInstalled(ctx, conn, *existing, d); err != nil || !same {
			return err
		}
		// A replace is also how a summary takes on the settings of the caller's session.
		stored, err := store.LoadDefinition(ctx, conn, existing.Definition)
		if err != nil {
			return err
		}
		settings, err := store.UserSettings(ctx, conn)
		if err != nil {
			return err
		}
		if settings["search_path"] = stored.Settings["search_path"]; !maps.Equal(settings, stored.Settings) {
			return nil
		}
		done = existing.Name
		err = conn.WithLockRetry(ctx, c.Waiting(done, "its readers"), func() error { return store.NameFreshView(ctx, conn, existing.ID, d.FreshView) })
		if err != nil {
			return err
		}
		return c.SetFeed(ctx, conn, *existing, d.Feed)
	})
	return done, err
}

// SetFeed gives a summary a feed, or takes it away. Nil changes nothing.
func (c Creator) SetFeed(ctx context.Context, conn *database.Conn, summary store.Summary, wanted *bool) error {
	if wanted == nil || *wanted == summary.Feed {
		return nil
	}
	return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
		if err := client.InstallTarget(ctx, job.Sessions); err != nil {
			return err
		}
		return job.Target.WithLockRetry(ctx, c.Waiting(summary.Name, "its readers"), func() error {
			if err := store.WantFeed(ctx, job.Source, summary.ID, wanted); err != nil {
				return err
			}
			return store.SyncFeed(ctx, job.Sessions, summary)
		})
	})
}

// IsInstalled reports whether a summary already has the definition d, ignoring its fresh view and feed.
func IsInstalled(ctx context.Context, conn *database.Conn, s store.Summary, d Definition) (bool, error) {
	if s.Wanted != 0 || s.Target != d.Target {
		return false, nil
	}
	return store.IsSameDefinition(ctx, conn, s.Definition, store.Definition{Query: d.Query, Strategy: d.Strategy, Every: d.Every}, d.Key)
}

// redefine adds a definition to a summary, in a transaction that it leaves open.
func (c Creator) redefine(ctx context.Context, conn *database.Conn, summary store.Summary, d Definition) (compiled *inspect.Compiled, err error) {
	err = client.Begin(ctx, conn, c.Waiting(summary.Name, "a lock on a source"), func() (err error) {
		compiled, err = define(ctx, conn, summary.ID, d)
		return err
	})
	return compiled, err
}

func (c Creator) replace(ctx context.Context, job rebuild.Job, cr Request) (*Plan, error) {
	if err := client.InstallTarget(ctx, job.Sessions); err != nil {
		return nil, err
	}
	compiled, err := c.redefine(ctx, job.Source, job.Summary, cr.Definition)
	if err == nil {
		err = job.Source.Do(ctx, "COMMIT")
	}
	if err != nil {
		return nil, err
	}
	job.Definition = compiled.ID
	result, err := build(ctx, job, cr, compiled)
	return result, errors.Join(err, undo(ctx, job.Sessions, func(ctx context.Context, s store.Sessions) error {
		err := store.SettleReplace(ctx, s.Source, job.Summary.ID, job.Definition)
		// Capture that is no longer needed does no harm, and run removes it if the table is busy now.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = store.Tidy(brief, s.Source, nil)
		return err
	}))
}

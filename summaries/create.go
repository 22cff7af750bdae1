package summaries

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// creation is a Definition and what else its build has to do.
type creation struct {
	Definition
	replaces uint32 // a view or a materialized view
	takeOver takeOver
	finish   func(context.Context, *database.Conn) error
	rehearse bool // only check it, and change nothing
}

// Create installs or upgrades what it needs, builds the summary, and returns its plan once the table is filled.
// Writers and readers go on meanwhile. If it fails, or ctx ends, nothing is left behind and a summary that was to
// be replaced stays as it was. A replace that changes only the fresh view builds nothing.
func (c *Client) Create(ctx context.Context, d Definition) (*Plan, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	if err := c.upgrade(ctx); err != nil {
		return nil, err
	}
	if done, err := c.replaceFreshViewOnly(ctx, d); err != nil {
		return nil, err
	} else if done != "" {
		return c.Explain(ctx, done)
	}
	return c.create(ctx, creation{Definition: d})
}

// replaceFreshViewOnly changes a summary's fresh view, and returns its name, if that is all that d changes.
func (c *Client) replaceFreshViewOnly(ctx context.Context, d Definition) (done string, err error) {
	if !d.Replace || d.freshView() == nil {
		return "", nil
	}
	err = c.session(ctx, func(conn *database.Conn) error {
		name, err := splitName(ctx, conn, d.Name)
		if err != nil {
			return err
		}
		existing, err := findExactly(ctx, conn, name)
		if err != nil || existing == nil || !existing.Built {
			return err
		}
		stored, same, err := compareDefinition(ctx, conn, *existing, d)
		if err != nil || !same {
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
		return conn.WithLockRetry(ctx, c.waiting(done, "its readers"), func() error { return store.NameFreshView(ctx, conn, existing.ID, d.freshView()) })
	})
	return done, err
}

// compareDefinition reports whether a summary is sound and, but for its fresh view, what d means now.
func compareDefinition(ctx context.Context, conn *database.Conn, s store.Summary, d Definition) (stored store.Definition, same bool, err error) {
	stored, err = store.LoadDefinition(ctx, conn, s.Definition)
	if err != nil || s.State == store.Broken || s.Wanted != 0 || stored.Strategy != d.Strategy || stored.Every != d.Every || s.Target != d.Target {
		return stored, false, err
	}
	if s.Target == "" {
		if table, err := store.FindTable(ctx, conn, s); err != nil || table.OID == 0 {
			return stored, false, err
		}
	}
	same, err = store.MeansTheSame(ctx, conn, s.Definition, d.Query)
	return stored, same, err
}

func (c *Client) create(ctx context.Context, cr creation) (result *Plan, err error) {
	if err := cr.check(); err != nil {
		return nil, err
	}
	err = c.session(ctx, func(source *database.Conn) error {
		name, err := splitName(ctx, source, cr.Name)
		if err != nil {
			return err
		}
		existing, err := findExactly(ctx, source, name)
		switch {
		case err != nil:
			return err
		case existing == nil:
			return c.withTarget(ctx, source, cr.Target, func(s store.Sessions) (err error) {
				result, err = c.createNew(ctx, s, name, cr)
				return err
			})
		case !cr.Replace:
			return errorf(ErrAlreadyExists, "the summary %s already exists; use --replace to give it this query, or choose another name", existing.Name)
		case cr.Target != existing.Target:
			return errorf(ErrRefused, "%s lives in %s, and a summary cannot move; name that target, or drop it and create it again", existing.Name, describeTarget(existing.Target))
		case cr.rehearse:
			compiled, err := c.redefine(ctx, source, *existing, cr.Definition)
			if err == nil {
				result = describePlan(existing.Name, compiled.Plan, compiled.Tick)
			}
			return err
		}
		return c.locked(ctx, source, *existing, func(job rebuild.Job) (err error) {
			result, err = c.replace(ctx, job, cr)
			return err
		})
	})
	return result, err
}

func describeTarget(target string) string {
	if target == "" {
		return "the source database"
	}
	return "the target " + target
}

// checkName says why the table could not be created, before any work is done for it. It returns the plain table
// that is to be taken over, if there is one.
func checkName(ctx context.Context, conn *database.Conn, name tableName, cr creation) (table string, err error) {
	occupant, err := store.FindOccupant(ctx, conn, name.schema, name.table)
	switch {
	case err != nil:
		return "", err
	case occupant.Problem != "":
		return "", errorf(ErrRefused, "%s", occupant.Problem)
	case occupant.OID == 0 || occupant.OID == cr.replaces:
		return "", nil
	case occupant.Kind == "m" || occupant.Kind == "v":
		return "", errorf(ErrAlreadyExists, "%s already exists as a %s; summaryctl adopt turns it into a summary",
			occupant.Name, map[string]string{"m": "materialized view", "v": "view"}[occupant.Kind])
	case occupant.Kind == "r" && cr.takeOver != takeOverNothing:
		return occupant.Name, nil
	}
	return "", errorf(ErrAlreadyExists, "%s already exists; choose another name, or drop it first", occupant.Name)
}

func (c *Client) createNew(ctx context.Context, s store.Sessions, name tableName, cr creation) (result *Plan, err error) {
	table, err := checkName(ctx, s.Target, name, cr)
	if err != nil {
		return nil, err
	}
	defer s.Rollback()
	var summary store.Summary
	var installed bool
	var compiled *inspect.Compiled
	err = begin(ctx, s.Source, c.waiting(cr.Name, "a lock on a source"), func() (err error) {
		if summary.ID, installed, err = register(ctx, s.Source, name, cr.Target); err != nil {
			return err
		}
		if compiled, err = defineFor(ctx, s.Source, summary.ID, cr.Definition, cr.replaces); err != nil {
			return err
		}
		if table != "" {
			if err := cr.takeOver.check(ctx, s.Target, table, compiled.Columns); err != nil {
				return err
			}
		}
		summary, err = store.Load(ctx, s.Source, summary.ID)
		return err
	})
	if err != nil {
		return nil, err
	} else if cr.rehearse {
		return describePlan(summary.Name, compiled.Plan, compiled.Tick), nil
	}
	// The lock comes before the commit, or run would see an unbuilt summary and build it too.
	err = s.Locked(ctx, summary.UID, true, func() error {
		err := s.Source.Do(ctx, "COMMIT")
		if err == nil {
			err = installTarget(ctx, s)
		}
		if err == nil && table != "" {
			err = cr.takeOver.claim(ctx, s, summary, table, compiled.Columns, c.waiting(summary.Name, "its readers"))
		}
		if err == nil {
			result, err = build(ctx, c.job(s, summary), cr, compiled)
		}
		if err != nil {
			s.Rollback()
			err = errors.Join(err, undo(ctx, s, func(ctx context.Context, s store.Sessions) error {
				return discard(ctx, s, summary, table != "", installed)
			}))
		}
		return err
	})
	return result, err
}

func installTarget(ctx context.Context, s store.Sessions) error {
	if !s.Remote() {
		return nil
	}
	return store.Install(ctx, s.Target)
}

func build(ctx context.Context, job rebuild.Job, cr creation, compiled *inspect.Compiled) (*Plan, error) {
	job.Replaces = cr.replaces
	job.Finish = func(ctx context.Context) error {
		if !job.Remote() {
			if err := store.NameFreshView(ctx, job.Target, job.Summary.ID, cr.freshView()); err != nil {
				return err
			}
		}
		if cr.finish == nil {
			return nil
		}
		return cr.finish(ctx, job.Target)
	}
	// The job would compile once more only to find capture missing.
	_, err := store.Recover(ctx, job.Source)
	if err == nil {
		_, err = rebuild.Capture(ctx, job.Source, compiled, func() { job.Progress("waiting for a lock on a source", 0, 1) })
	}
	if err == nil {
		compiled, err = job.Run(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", job.Summary.Name, err)
	}
	return describePlan(job.Summary.Name, compiled.Plan, compiled.Tick), nil
}

// undoWithin bounds the cleaning up after a failure.
const undoWithin = 10 * time.Second

// undo cleans up after a build that failed, even if that was because ctx ended or the session was lost.
func undo(ctx context.Context, s store.Sessions, work func(context.Context, store.Sessions) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoWithin)
	defer cancel()
	if s.Source.IsClosed() {
		fresh, err := s.Source.Address.Connect(ctx, "client")
		if err != nil {
			return errors.New("it could not be cleaned up; summaryctl status shows what is left")
		}
		defer fresh.Close()
		if !s.Remote() {
			s.Target = fresh
		}
		s.Source = fresh
	}
	if err := work(ctx, s); err != nil {
		return fmt.Errorf("cleaning up failed too, and summaryctl run or drop will finish it: %w", err)
	}
	return nil
}

// discard removes a summary that was never built, and the catalog if it was installed for that one. A table that
// was to be taken over stays.
func discard(ctx context.Context, s store.Sessions, summary store.Summary, keepTable, uninstall bool) error {
	var err error
	switch {
	case store.Check(ctx, s.Target) != nil:
	case keepTable:
		err = store.ReleaseOutput(ctx, s.Target, summary.UID)
	case s.Remote():
		err = store.DropOutput(ctx, s.Target, summary.UID, false)
	}
	if err != nil {
		return err
	}
	if err := store.RemoveSummary(ctx, s.Source, summary.ID, false); err != nil {
		return err
	}
	if err := store.Tidy(ctx, s.Source, nil); err != nil || !uninstall {
		return err
	}
	return store.UninstallIfUnused(ctx, s.Source)
}

// redefine adds a definition to a summary, in a transaction that it leaves open.
func (c *Client) redefine(ctx context.Context, conn *database.Conn, summary store.Summary, d Definition) (compiled *inspect.Compiled, err error) {
	err = begin(ctx, conn, c.waiting(summary.Name, "a lock on a source"), func() (err error) {
		compiled, err = define(ctx, conn, summary.ID, d)
		return err
	})
	return compiled, err
}

func (c *Client) replace(ctx context.Context, job rebuild.Job, cr creation) (*Plan, error) {
	if err := installTarget(ctx, job.Sessions); err != nil {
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

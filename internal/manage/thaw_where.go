package manage

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// ThawWhere computes the frozen rows that meet a condition again, or only counts them.
func (c Manager) ThawWhere(ctx context.Context, name, condition string, dryRun bool) (thawed store.Thawed, err error) {
	err = c.Each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			waiting := c.Waiting(summary.Name, "a lock on a source")
			compiled, err := compileForKeys(ctx, job, waiting)
			if err != nil {
				return err
			}
			if job.Remote() {
				thawed, err = thawInTarget(ctx, job, compiled, condition, dryRun)
				return err
			}
			return conn.WithLockRetry(ctx, waiting, func() (err error) {
				thawed, err = store.ThawHere(ctx, conn, summary.ID, condition, compiled.Plan.PossibleKeys, dryRun)
				return err
			})
		})
	})
	return thawed, err
}

// compileForKeys finds the columns by which a summary's query divides, even if it is recomputed or not built.
func compileForKeys(ctx context.Context, job rebuild.Job, waiting func()) (compiled *inspect.Compiled, err error) {
	if err := store.Resolve(ctx, job.Source, job.Summary.Definition, waiting); err != nil {
		return nil, err
	}
	definition, err := store.LoadDefinition(ctx, job.Source, job.Summary.Definition)
	if err != nil {
		return nil, err
	}
	definition.Strategy = store.Auto
	defer job.Rollback()
	err = client.Begin(ctx, job.Source, waiting, func() (err error) {
		compiled, err = inspect.Compile(ctx, job.Source, definition, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("find the columns by which its query divides: %w", err)
	}
	return compiled, nil
}

func thawInTarget(ctx context.Context, job rebuild.Job, c *inspect.Compiled, condition string, dryRun bool) (thawed store.Thawed, err error) {
	if err := errors.Join(store.SettleBound(ctx, job.Sessions, job.Summary.UID), store.CatchUpInputs(ctx, job.Source, job.Summary.ID, nil)); err != nil {
		return thawed, err
	}
	err = rebuild.Pinned(ctx, job.Sessions, c.View(), func(ctx context.Context, _ rebuild.Moment) error {
		inQuery := columnNames(c.Columns)
		part, err := store.ThawedPart(ctx, job.Target, job.Summary.UID, condition, c.Plan.PossibleKeys, inQuery, c.Settings)
		if err != nil {
			return err
		}
		table, err := store.FindTable(ctx, job.Target, job.Summary)
		if err != nil {
			return err
		}
		columns, err := store.Columns(ctx, job.Target, table.Name)
		if err == nil {
			err = job.Source.Do(ctx, store.UseSettings, c.RunsWith)
		}
		if err != nil {
			return err
		}
		// The condition has the table's names for the columns, which the user may have changed.
		query := fmt.Sprintf("SELECT * FROM (SELECT * FROM %s q(%s) WHERE %s) q(%s)", c.View(), quoted(columnNames(columns)), part, quoted(inQuery))
		rows, err := rebuild.QueryRows(ctx, job.Sessions, c.View(), &builds.Build{Plan: c.Plan}, query)
		if err == nil {
			thawed, err = store.ThawPart(ctx, job.Target, job.Summary.UID, part, rows, c.Settings, dryRun)
		}
		if err != nil {
			return err
		}
		return job.Target.Do(ctx, "COMMIT")
	})
	return thawed, err
}

func columnNames(columns []store.Column) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

func quoted(names []string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = database.Quote(name)
	}
	return strings.Join(parts, ", ")
}

package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Verification is documented as summaries.Verification.
type Verification struct {
	Name         string
	Extra        int64
	Missing      int64
	ExtraRows    []string
	MissingRows  []string
	RebuiltFirst string
	Repaired     bool
	Behind       string
	Notes        []string
}

// Equal reports whether the summary was found equal to its query.
func (v Verification) Equal() bool { return v.Extra == 0 && v.Missing == 0 }

// VerifyOptions is documented as summaries.VerifyOptions.
type VerifyOptions struct {
	Repair bool
}

const shownRows = 40

// Verify compares summaries with their queries.
func (c Checker) Verify(ctx context.Context, options VerifyOptions, names ...string) ([]Verification, error) {
	results := []Verification{}
	err := c.Each(ctx, names, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			behind, err := store.Behind(ctx, conn, summary.ID)
			if err != nil {
				return err
			}
			result, err := verify(ctx, job)
			if result.RebuiltFirst == "" {
				result.Behind = behind
			}
			if err == nil && options.Repair && !result.Equal() {
				err, result.Repaired = client.Rebuild(ctx, job), true
			}
			if err == nil {
				results = append(results, result)
			}
			return err
		})
	})
	return results, err
}

func verify(ctx context.Context, job rebuild.Job) (Verification, error) {
	rebuiltFirst := ""
	for tries := 1; ; tries++ {
		result := Verification{Name: job.Summary.Name, ExtraRows: []string{}, MissingRows: []string{}, Notes: []string{}, RebuiltFirst: rebuiltFirst}
		var view string
		err := apply.Repair(ctx, job.Source, job.Summary)
		if err == nil {
			var definition store.Definition
			definition, err = store.LoadDefinition(ctx, job.Source, job.Summary.Definition)
			view = definition.View()
		}
		if err == nil {
			err = rebuild.Pinned(ctx, job.Sessions, view, func(ctx context.Context, _ rebuild.Moment) error { return compare(ctx, job, view, &result) })
		}
		if err == nil || database.IsTransient(err) || tries == 3 {
			return result, err
		}
		if job.Summary.Paused {
			return result, fmt.Errorf("it is paused, and needs a rebuild before it can be compared: %w", err)
		}
		rebuiltFirst = database.Explain(err)
		if err := client.Rebuild(ctx, job); err != nil {
			return result, err
		}
		if job.Summary, err = store.Load(ctx, job.Source, job.Summary.ID); err != nil {
			return result, err
		}
	}
}

// compare brings the summary to the open transaction's snapshot, and compares it with its view.
func compare(ctx context.Context, job rebuild.Job, view string, result *Verification) error {
	position, err := store.LoadPosition(ctx, job.Target, job.Summary.UID)
	if err != nil {
		return err
	}
	build, err := builds.Load(ctx, job.Target, position.Build)
	if err != nil || build == nil || position.Fingerprint == "" {
		return cmp.Or(err, errors.New("its state is not that of its table"))
	}
	lacking := false
	if !build.RunsQuery {
		err = apply.Backlog(ctx, job.Sessions, job.Summary)
		if lacking = errors.Is(err, apply.ErrRowsMissing); err != nil && !lacking {
			return err
		}
	}
	for _, conn := range job.All() {
		if err := build.UseSettings(ctx, conn); err != nil {
			return err
		}
	}
	p := build.Plan
	if build.RunsQuery {
		// The snapshot of its last run is gone, so compare the table with the checksum that the run stored.
		if intact, err := store.HasChecksum(ctx, job.Target, job.Summary.UID, p.Checksum()); err != nil || intact {
			return err
		}
	}
	oracle, err := rebuild.QueryRows(ctx, job.Sessions, view, build)
	if err != nil {
		return err
	}
	defer func() {
		if !result.Equal() {
			result.Notes = append(result.Notes, p.Ambiguities...)
		}
	}()
	var sign int
	var row string
	rows, _ := job.Target.Query(ctx, p.Mismatches(oracle, shownRows), pgx.QueryExecModeExec) // the error comes with the rows
	_, err = pgx.ForEachRow(rows, []any{&sign, &row, &result.Extra, &result.Missing}, func() error {
		if sign > 0 {
			result.ExtraRows = append(result.ExtraRows, row)
		} else {
			result.MissingRows = append(result.MissingRows, row)
		}
		return nil
	})
	if lacking && result.Equal() {
		// Applying the backlog hid the damage, but this transaction is rolled back.
		result.Missing, result.MissingRows = 1, []string{"at least one row that pending changes replace"}
	}
	return err
}

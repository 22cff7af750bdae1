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
	"github.com/summaryctl/summaryctl/internal/compile/plan"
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
	HeldKeys     int
}

// Equal reports whether the summary was found equal to its query.
func (v Verification) Equal() bool { return v.Extra == 0 && v.Missing == 0 }

// VerifyOptions is documented as summaries.VerifyOptions.
type VerifyOptions struct {
	Repair bool
	Key    *string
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
			var key store.Keys
			if options.Key != nil {
				if key, err = store.ReadKey(ctx, conn, summary.ID, *options.Key); err != nil {
					return err
				}
			}
			result, err := verify(ctx, job, key)
			if result.RebuiltFirst == "" {
				result.Behind = behind
			}
			if result.Repaired = err == nil && options.Repair && !result.Equal(); result.Repaired && options.Key != nil {
				_, err = client.RebuildKey(ctx, job, key)
			} else if result.Repaired {
				err = client.Rebuild(ctx, job)
			}
			if err == nil {
				results = append(results, result)
			}
			return err
		})
	})
	return results, err
}

// verify compares one key, or all that are not held if the set is empty.
func verify(ctx context.Context, job rebuild.Job, key store.Keys) (Verification, error) {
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
			err = rebuild.Pinned(ctx, job.Sessions, view, func(ctx context.Context, _ rebuild.Moment) error { return compare(ctx, job, view, key, &result) })
		}
		if _, held := errors.AsType[*rebuild.KeyIsHeld](err); held || err == nil || database.IsTransient(err) || tries == 3 {
			return result, err
		}
		// A row that has just gone bad is no reason to read the other keys.
		if tries == 1 && job.Summary.HasKey && !job.Summary.Paused && rebuild.MayBeOfKeys(err) {
			if _, err := job.SettleKeys(ctx, err); err == nil {
				continue
			}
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

func comparedKeys(backlog *apply.Backlog, key store.Keys) plan.KeyTest {
	if key.Values != nil {
		return key.Has
	} else if held := backlog.Position.Held; len(held) > 0 {
		return held.Keys(backlog.Compiled().Keyed.Type).Lacks
	}
	return nil
}

// compare brings the summary to the open transaction's snapshot, and compares it with its view.
func compare(ctx context.Context, job rebuild.Job, view string, key store.Keys, result *Verification) error {
	position, err := store.LoadPosition(ctx, job.Target, job.Summary.UID)
	if err != nil {
		return err
	}
	build, err := builds.Load(ctx, job.Target, position.Build)
	if err != nil || build == nil || position.Fingerprint == "" {
		return cmp.Or(err, errors.New("its state is not that of its table"))
	}
	if key.Values == nil {
		result.HeldKeys = len(position.Held)
	} else if err := rebuild.RefuseHeld(ctx, job.Source, position.Held, key); err != nil {
		return err
	}
	lacking := false
	var keys plan.KeyTest
	var query string
	if !build.RunsQuery {
		backlog, err := apply.OpenBacklog(ctx, job.Sessions, job.Summary, nil)
		if err != nil {
			return err
		}
		defer backlog.Close()
		if err = backlog.Apply(ctx); err != nil && !errors.Is(err, apply.ErrRowsMissing) {
			return err
		}
		lacking = err != nil
		if keys = comparedKeys(backlog, key); keys != nil {
			query = backlog.Compiled().KeyQuery(keys)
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
	oracle, err := rebuild.QueryRows(ctx, job.Sessions, view, build, query)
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
	rows, _ := job.Target.Query(ctx, p.Mismatches(oracle, keys, shownRows), pgx.QueryExecModeExec) // the error comes with the rows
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

package manage

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Frozen is documented as summaries.Frozen.
type Frozen struct {
	Name    string
	Column  string
	Before  string
	Warning string
}

// Freezing the other keys would let the user delete the source rows from which a held one has to heal.
var errHeld = client.Errorf(client.Refused, "nothing was frozen, because the rows of a held key are not current; summaryctl exceptions lists the keys, which heal once their rows are corrected")

// Freeze closes the rows of a summary whose column is less than a value.
func (c Manager) Freeze(ctx context.Context, name, column, before string) (result Frozen, err error) {
	err = c.Each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			job.KeepTables = true
			bound, err := store.NewBound(ctx, job.Sessions, job.Summary, column, before)
			if err != nil {
				return err
			}
			result = Frozen{Name: summary.Name, Column: bound.Column, Before: bound.Value}
			if result.Warning, err = store.FreezeWarning(ctx, conn, summary.ID, *bound); err != nil {
				return err
			}
			if same, err := hasBound(ctx, job, bound); err != nil || same {
				return err
			}
			if len(job.Summary.KeysBeneath) > 0 || job.Summary.Stalled {
				return errHeld
			}
			if err := store.CatchUpInputs(ctx, conn, summary.ID, c.Waiting(summary.Name, "the summaries that it reads")); err != nil {
				return err
			}
			if err := client.Rebuild(ctx, job); err != nil {
				return err
			}
			if position, err := store.LoadPosition(ctx, job.Target, summary.UID); err != nil {
				return err
			} else if len(position.Held) > 0 {
				return errHeld
			}
			return moveBound(ctx, job, bound)
		})
	})
	return result, err
}

// Thaw gives up a summary's frozen rows.
func (c Manager) Thaw(ctx context.Context, name string) error {
	return c.Each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.Locked(ctx, conn, summary, func(job rebuild.Job) error {
			if same, err := hasBound(ctx, job, nil); err != nil || same {
				return err
			}
			return moveBound(ctx, job, nil)
		})
	})
}

// hasBound reports whether each of a summary's databases has this bound already, or none if it is nil.
func hasBound(ctx context.Context, job rebuild.Job, bound *store.Bound) (bool, error) {
	for _, conn := range job.All() {
		if has, err := store.HasBound(ctx, conn, job.Summary.UID, bound); err != nil || !has {
			return false, err
		}
	}
	return true, nil
}

// moveBound stores a bound, and rebuilds the state for the rows that are not frozen.
func moveBound(ctx context.Context, job rebuild.Job, bound *store.Bound) (err error) {
	if err := store.SetBound(ctx, job.Sessions, job.Summary.UID, bound); err != nil {
		return err
	}
	if job.Summary, err = store.Load(ctx, job.Source, job.Summary.ID); err != nil {
		return err
	}
	return client.Rebuild(ctx, job)
}

package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Frozen says which rows of a summary are frozen: those whose Column is less than Before.
type Frozen struct {
	Name   string `json:"name"`
	Column string `json:"column"`
	Before string `json:"before"`
	// Warning says that later rows may depend on the frozen period, and is otherwise empty.
	Warning string `json:"warning"`
}

// Freeze closes the rows of a summary whose column is less than a value, which is read under the summary's settings.
// When it returns, those rows reflect everything that was committed before the call, and nothing changes them any
// more, so their source rows may be deleted. The bound only moves forward, and the same one again changes nothing.
func (c *Client) Freeze(ctx context.Context, name, column, before string) (result Frozen, err error) {
	err = c.each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.locked(ctx, conn, summary, func(job rebuild.Job) error {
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
			if err := store.CatchUpInputs(ctx, conn, summary.ID, c.waiting(summary.Name, "the summaries that it reads")); err != nil {
				return err
			}
			if err := rebuildNow(ctx, job); err != nil {
				return err
			}
			return moveBound(ctx, job, bound)
		})
	})
	return result, err
}

// Thaw gives up a summary's frozen rows, and computes it from what its sources still have.
func (c *Client) Thaw(ctx context.Context, name string) error {
	return c.each(ctx, []string{name}, func(conn *database.Conn, summary store.Summary) error {
		return c.locked(ctx, conn, summary, func(job rebuild.Job) error {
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
		present, err := store.LoadBound(ctx, conn, job.Summary.UID)
		if err != nil || (present == nil) != (bound == nil) || present != nil && present.Value != bound.Value {
			return false, err
		}
	}
	return true, nil
}

// moveBound stores a bound, and builds the state for the rows that it leaves.
func moveBound(ctx context.Context, job rebuild.Job, bound *store.Bound) (err error) {
	if err := store.SetBound(ctx, job.Sessions, job.Summary.UID, bound); err != nil {
		return err
	}
	if job.Summary, err = store.Load(ctx, job.Source, job.Summary.ID); err != nil {
		return err
	}
	return rebuildNow(ctx, job)
}

package rebuild

import (
	"context"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// commit stores a build and its position, and makes the summary live.
func (j Job) commit(ctx context.Context, c *inspect.Compiled, b *builds.Build, position store.Position, refilled bool) (err error) {
	if position.StateBytes, err = store.StoreBuild(ctx, j.Target, j.Summary.UID, b.Plan.Build, b, refilled); err != nil {
		return err
	}
	if j.Remote() {
		// The target must not commit a position that the source could still lose in a crash.
		position.Batch = uuid.NewString()
		if _, err := store.RecordBatch(ctx, j.Source, position.Batch, position.Snapshot); err != nil {
			return err
		}
	}
	if err := j.Target.Do(ctx, store.StorePosition, position.Args(j.Summary.UID)...); err != nil {
		return err
	}
	if b.RunsQuery {
		if err := store.StoreChecksum(ctx, j.Target, j.Summary.UID, b.Plan.Checksum()); err != nil {
			return err
		}
	}
	if j.Finish != nil {
		if err := j.Finish(ctx); err != nil {
			return err
		}
	}
	// The table may be a new one.
	if err := store.SyncFeed(ctx, j.Sessions, j.Summary); err != nil {
		return err
	}
	if j.Remote() {
		if err := store.SetKeyPlace(ctx, j.Target, j.Summary.UID, c.KeyPlace); err != nil {
			return err
		}
		if err := j.commitTarget(ctx, position); err != nil {
			return err
		}
	}
	note := ""
	if j.planFailure != nil {
		note = "it runs its query for each batch, because its plan fails: " + database.Explain(j.planFailure)
	}
	counted := !j.Routine && (j.Summary.Built || !j.Summary.Building)
	if err := store.MarkBuilt(ctx, j.Source, j.Summary, position.Definition, counted, note); err != nil {
		return err
	}
	if !j.Remote() {
		if err := j.storeFresh(ctx, c, b); err != nil {
			return err
		}
	}
	return j.Source.Do(ctx, "COMMIT")
}

// commitTarget commits a remote target's work, and begins the transaction that tells the source database.
func (j Job) commitTarget(ctx context.Context, position store.Position) error {
	if err := j.Target.Do(ctx, "COMMIT"); err != nil {
		return err
	}
	if err := j.Source.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	return store.Mirror(ctx, j.Source, j.Summary.UID, position)
}

func (j Job) storeFresh(ctx context.Context, c *inspect.Compiled, b *builds.Build) (err error) {
	if c.Strategy == store.Recompute {
		return store.UpdateFreshFunctions(ctx, j.Source, j.Summary.ID)
	}
	var readers []builds.Reader
	if !b.RunsQuery {
		if readers, err = builds.Readers(ctx, j.Source, c.Plan.Inputs, b.Sources); err != nil {
			return err
		}
	}
	return builds.StoreFresh(ctx, j.Source, j.Summary.ID, c, readers)
}

package consumer

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// errUnbuilt asks for the build of a summary that was defined in SQL, or whose builder was killed.
var errUnbuilt = errors.New("it is not built yet")

// replaceFailed starts the error of a summary that stays live under its old query.
const replaceFailed = "its new query was not built: "

// passing reports whether trying the same thing later may work.
func passing(err error) bool {
	return database.Passing(err) || errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrGone) ||
		errors.Is(err, apply.ErrDeposed) || errors.Is(err, apply.ErrCaptureChanged) || errors.Is(err, context.DeadlineExceeded)
}

// mend takes the summary past something that a plain batch could not: first by the outbox, then by a rebuild.
// A data error gets a rebuild too, since a delta can pair rows that never existed together.
func (w *worker) mend(ctx context.Context, cause error) error {
	if errors.Is(cause, apply.ErrGap) {
		cause = w.locked(ctx, func(s store.Sessions) error { return w.catchUp(ctx, s) })
	}
	if cause != nil && !passing(cause) {
		cause = w.rebuild(ctx, cause)
	}
	switch {
	case cause == nil:
		w.behind = false
		w.recovered()
		return nil
	case passing(cause) || ctx.Err() != nil:
		return cause
	}
	return w.fail(ctx, cause)
}

// catchUp applies all that the outbox has past the position.
func (w *worker) catchUp(ctx context.Context, s store.Sessions) error {
	summary := w.summary
	if summary.Building || !summary.Built {
		return errUnbuilt
	}
	if summary.Strategy == store.Recompute {
		return errDue
	}
	if err := apply.Repair(ctx, s.Source, summary); err != nil {
		return err
	}
	position, err := store.LoadPosition(ctx, s.Target, summary.UID)
	if err == nil && s.Remote() {
		err = w.checkRemote(ctx, s, position)
	}
	if err == nil {
		err = w.weigh(ctx, s.Source)
	}
	if err == nil {
		err = s.Source.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ")
	}
	if err != nil {
		return err
	}
	batch, err := apply.Read(ctx, s.Source, summary, position)
	if err != nil {
		s.Source.Rollback()
		return err
	}
	defer batch.Close()
	if s.Remote() {
		batch.ID = uuid.NewString()
		_, err = store.RecordBatch(ctx, s.Source, batch.ID, batch.To)
	}
	s.Source.Rollback()
	if err != nil {
		return err
	}
	w.applier.Heal = summary.State != store.Live || summary.Error != "" && !strings.HasPrefix(summary.Error, replaceFailed)
	_, err = w.applier.Apply(ctx, s, []apply.Batch{batch})
	w.applier.Heal = false
	return err
}

// checkRemote makes sure that a remote position lies in the past of the source database.
func (w *worker) checkRemote(ctx context.Context, s store.Sessions, position store.Position) error {
	known, err := database.Value[bool](ctx, s.Source, store.HasBatch, position.Batch)
	if err != nil {
		return err
	}
	if !known {
		return &apply.NeedsRebuild{Reason: "the source database does not know the target's position, so one of them was restored"}
	}
	if err := w.applier.CheckTarget(ctx, s, position); err != nil {
		return err
	}
	// The copy may be ahead of a restored target, and the outbox must be kept for the real one.
	return store.Mirror(ctx, s.Source, w.summary.UID, position)
}

// errDue asks for the scheduled run of a recomputed summary.
var errDue = errors.New("it is due")

func (w *worker) rebuild(ctx context.Context, cause error) error {
	if !w.trouble.mayRebuild() {
		return w.trouble.last
	}
	return w.build(ctx, func(job rebuild.Job) error {
		if errors.Is(cause, errUnbuilt) && job.Summary.Built && !job.Summary.Building && job.Summary.State == store.Live {
			return nil // the command that had the lock has finished it
		}
		job.Routine = errors.Is(cause, errDue)
		if !job.Routine && w.trouble.tries == 0 {
			w.log.Info("rebuilding", "reason", forLog(cause))
		}
		started := time.Now()
		_, err := job.Run(ctx)
		if err != nil && !passing(err) {
			w.trouble.rebuildFailed(err, time.Since(started))
		} else if err == nil && !job.Routine {
			w.log.Info("rebuilt", "seconds", time.Since(started).Seconds())
		}
		return err
	})
}

func (w *worker) build(ctx context.Context, work func(rebuild.Job) error) error {
	select {
	case w.rebuilds <- struct{}{}:
		defer func() { <-w.rebuilds }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return w.locked(ctx, func(s store.Sessions) error {
		err := work(rebuild.Job{Sessions: s, Summary: w.summary})
		// The temporary tables of the old plan may hold types that the user wants to drop next.
		if scratch := s.Target.Scratch[w.summary.UID]; err == nil && scratch != nil && len(scratch.Tables) > 0 {
			delete(s.Target.Scratch, w.summary.UID)
			err = s.Target.Do(ctx, "DROP TABLE IF EXISTS "+strings.Join(scratch.Tables, ", "))
		}
		return err
	})
}

// replace switches to the definition that summaryctl.define asked for. If that fails, the old one stays live.
func (w *worker) replace(ctx context.Context) error {
	return w.build(ctx, func(job rebuild.Job) error {
		if job.Definition = job.Summary.Wanted; job.Definition == 0 {
			return nil
		}
		w.log.Info("rebuilding", "reason", "it has a new query")
		_, cause := job.Run(ctx)
		if cause == nil || passing(cause) {
			return cause
		}
		w.log.Error("the new query was not built, and the old one stays", "error", forLog(cause))
		return job.Source.Do(ctx, `UPDATE summaryctl_private.summaries SET error = $3, errors = errors + 1
			FROM summaryctl_private.remove_definition($2) WHERE id = $1`, job.Summary.ID, job.Definition, replaceFailed+database.Explain(cause))
	})
}

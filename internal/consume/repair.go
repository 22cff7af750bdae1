package consume

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// catchUp applies all that the outbox has past the position.
func (w *worker) catchUp(ctx context.Context, s store.Sessions) error {
	summary := w.summary
	if summary.Building || !summary.Built {
		return errUnbuilt
	}
	if summary.Strategy == store.Recompute {
		return errDue
	}
	if summary.Stalled {
		return apply.GapHeldKeys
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
	if err != nil {
		return err
	}
	if len(position.Held)+len(summary.KeysBeneath) > 0 {
		return w.settleKeys(ctx, s, position.Held, nil)
	}
	if err = w.applyOutbox(ctx, s, position); summary.HasKey && rebuild.MayBeOfKeys(err) {
		return w.settleKeys(ctx, s, nil, err)
	}
	return err
}

func (w *worker) applyOutbox(ctx context.Context, s store.Sessions, position store.Position) error {
	summary := w.summary
	if err := s.Source.Do(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ"); err != nil {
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
	w.applier.Heal = summary.State != store.Live
	_, err = w.applier.Apply(ctx, s, []apply.Batch{batch})
	w.applier.Heal = false
	return err
}

// checkRemote checks that a target's position is one that the source database has had.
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

func (w *worker) rebuild(ctx context.Context, cause error) outcome {
	var took time.Duration
	err := w.build(ctx, func(ctx context.Context, job rebuild.Job) error {
		if errors.Is(cause, errUnbuilt) && job.Summary.Built && !job.Summary.Building && job.Summary.State == store.Live {
			return nil // the command that had the lock has finished it
		}
		job.Routine = errors.Is(cause, errDue)
		w.keyTries.at, w.keyTries.retries, w.keyTries.written = time.Now(), job.Summary.Retries, false
		if !job.Routine && !w.announced {
			w.announced = true
			w.log.Info("rebuilding", "reason", withoutValues(cause))
		}
		started := time.Now()
		_, err := job.Run(ctx)
		if took = time.Since(started); err == nil && !job.Routine {
			w.keyTries.at, w.keyTries.took = time.Now(), took
			w.log.Info("rebuilt", "seconds", took.Seconds())
		}
		return err
	})
	return outcomeOf(err, took)
}

func (w *worker) build(ctx context.Context, work func(context.Context, rebuild.Job) error) error {
	return w.locked(ctx, building, func(ctx context.Context, s store.Sessions) error {
		// A rebuild that is making progress is not stalled on locks or connections.
		if w.life.failures.tries == 0 && !w.failsLate {
			defer time.AfterFunc(5*time.Second, w.progress.Advanced).Stop()
		}
		return work(ctx, rebuild.Job{Sessions: s, Summary: w.summary, Log: w.log})
	})
}

// announceRepair follows any work that leaves the summary current.
func (w *worker) announceRepair() {
	if w.life.failures.tries > 0 {
		w.log.Info("the summary is live again")
	}
	w.announced, w.failsLate, w.lockRetries = false, false, database.LockRetries{}
	w.progress.Advanced()
	w.acknowledge()
}

// replace switches to the definition that summaryctl.define asked for. If that fails, the old one stays live.
func (w *worker) replace(ctx context.Context) error {
	return w.build(ctx, func(ctx context.Context, job rebuild.Job) error {
		if job.Definition = job.Summary.Wanted; job.Definition == 0 {
			return nil
		}
		w.log.Info("rebuilding", "reason", "it has a new query")
		_, cause := job.Run(ctx)
		if cause == nil || isTransient(cause) || ctx.Err() != nil {
			return cause
		}
		w.log.Error("the new query was not built, and the old one stays", "error", forLog(cause))
		return store.AbandonDefinition(ctx, job.Source, job.Summary.ID, job.Definition, cause)
	})
}

package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// A consumer that is behind applies several batches at once, within these bounds.
const (
	mergedBytes   = 512 << 10
	mergedBatches = 500
	mergeWait     = 10 * time.Millisecond
)

// earlyWait is how often a summary that has used up its share of the budget checks for a waiter.
const earlyWait = 25 * time.Millisecond

// targetCheckEvery is how often an idle summary's remote target is asked whether it still has its position.
const targetCheckEvery = 2 * time.Second

// weighAbove is the size of a backlog, in bytes, from which a rebuild is considered.
const weighAbove = 256 << 10

func (w *worker) subscribe(ctx context.Context) error {
	s := w.summary
	if w.inbox != nil && slices.Equal(w.inbox.sources, s.Sources) && w.inbox.generation == s.Generation {
		return nil
	}
	w.unsubscribe()
	channel, err := w.Stream.Channel(ctx, stream.Database{OwnStream: w.OwnStream, Generation: s.Generation})
	if err != nil {
		return err
	}
	subscription, err := channel.Subscribe(ctx, s.ID, s.Sources)
	if err == nil {
		w.inbox = &inbox{Subscription: subscription, sources: s.Sources, generation: s.Generation}
	}
	return err
}

func (w *worker) unsubscribe() {
	if w.inbox != nil {
		w.inbox.Close()
		w.inbox.dropReady()
		w.inbox.dropPartial()
		w.inbox = nil
	}
}

// follow applies batches as they come, until the summary's entry changes or something goes wrong.
func (w *worker) follow(ctx context.Context) outcome {
	if err := w.subscribe(ctx); err != nil {
		return interrupted{cause: &stream.Failure{Err: err}}
	}
	// With nothing to apply, only a subscription that stays up shows that an earlier failure is over.
	calm := time.After(time.Second)
	var targetCheck, keyCheck, merging <-chan time.Time
	if w.summary.HeldKeys > 0 {
		ticker := time.NewTicker(keyCheckEvery)
		defer ticker.Stop()
		keyCheck = ticker.C
	}
	if w.summary.Target != "" {
		ticker := time.NewTicker(targetCheckEvery)
		defer ticker.Stop()
		targetCheck = ticker.C
	}
	for in := w.inbox; ; {
		if merging == nil && in.waiting() {
			merging = time.After(mergeWait)
		}
		select {
		case <-ctx.Done():
			return done{}
		case <-w.changed:
			return done{}
		case err := <-in.Failed:
			w.unsubscribe()
			return interrupted{cause: &stream.Failure{Err: fmt.Errorf("receive from JetStream: %w", err)}}
		case <-calm:
			w.progress.Advanced()
			continue
		case <-keyCheck:
			if w.keysAreDue() {
				return gap{apply.GapHeldKeys}
			}
			continue
		case <-targetCheck:
			if err := w.with(ctx, bookkeeping, w.compareMirror); err != nil {
				return w.leaveStream(err)
			}
			continue
		case message := <-in.Messages:
			in.add(message)
			if !in.waiting() || !in.full() && (message.More || w.isEarly()) {
				continue
			}
		case <-merging:
			if w.isEarly() && !w.isAwaited(ctx) {
				merging = time.After(earlyWait)
				continue
			}
		}
		merging = nil
		err := w.applyReady(ctx)
		if errors.Is(err, store.ErrBusy) && !in.full() {
			return interrupted{cause: err}
		}
		if in.dropReady(); err != nil {
			return w.leaveStream(err)
		}
		w.progress.Advanced()
		w.acknowledge()
	}
}

// isEarly reports whether another batch would take more than the summary's share of the budget.
func (w *worker) isEarly() bool {
	return time.Since(w.appliedAt) < budget.Interval(w.batchSeconds, w.inbox.share)
}

// isAwaited also returns true on an error, so that the next batch runs and reports it.
func (w *worker) isAwaited(ctx context.Context) (awaited bool) {
	err := w.Lease.Use(ctx, func(ctx context.Context, conn *database.Conn) (err error) {
		awaited, err = store.IsAwaited(ctx, conn, []int32{w.summary.ID})
		return err
	})
	return awaited || err != nil
}

// leaveStream is the outcome of an error after which the outbox has to be read.
func (w *worker) leaveStream(err error) outcome {
	w.reached = changes.Snapshot{}
	if isTransient(err) {
		return interrupted{cause: err, lostBatch: true}
	}
	return outcomeOf(err, 0)
}

// acknowledge tells JetStream that the marks received so far have been dealt with.
func (w *worker) acknowledge() {
	in := w.inbox
	if in == nil || in.ack == nil || in.waiting() {
		return
	}
	if err := in.ack(); err != nil {
		w.log.Debug("an acknowledgement was lost", "error", err)
	}
	in.ack = nil
}

// applyBatches applies what is ready, and returns a Gap if a reminder says that there is more.
func (w *worker) applyBatches(ctx context.Context, s store.Sessions) error {
	in := w.inbox
	if in.bytes > weighAbove {
		if err := w.weigh(ctx, s.Source); err != nil {
			return err
		}
	}
	w.appliedAt = time.Now()
	position, err := w.applier.Apply(ctx, s, in.ready)
	if err != nil {
		return err
	}
	w.reached, w.batchSeconds, w.keyTries.written = position.Snapshot, position.BatchSeconds, true
	switch mark := in.reminder; {
	case mark == nil:
	case !position.Snapshot.Covers(mark.To) || mark.Tick && mark.Clock.After(position.Clock):
		return apply.GapMissedBatch
	case mark.Fingerprint != position.Fingerprint:
		return apply.GapCaptureChanged
	case s.Remote():
		return w.compareMirror(ctx, s)
	}
	return nil
}

func (w *worker) applyReady(ctx context.Context) error {
	if w.inbox.addsNothingTo(w.reached) {
		return nil
	}
	endTurn, err := w.turns.Take(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	return w.with(ctx, applying, w.applyBatches)
}

// weigh returns NeedsRebuild if the strategy allows a rebuild and the measured rates say that it is quicker.
func (w *worker) weigh(ctx context.Context, source *database.Conn) error {
	if w.summary.Strategy != store.Auto {
		return nil
	}
	reason, err := store.RebuildIsCheaper(ctx, source, w.summary.ID)
	if reason != "" {
		return &apply.NeedsRebuild{Reason: reason}
	}
	return err
}

// compareMirror returns a Gap if a target's position differs from the source database's record of it.
func (w *worker) compareMirror(ctx context.Context, s store.Sessions) error {
	var positions []store.Position
	for _, conn := range s.All() {
		position, err := store.LoadPosition(ctx, conn, w.summary.UID)
		if err != nil {
			return err
		}
		positions = append(positions, position)
	}
	if positions[0].Batch != positions[1].Batch {
		return apply.GapTargetMoved
	}
	return w.applier.CheckTarget(ctx, s, positions[1])
}

package consume

import (
	"context"
	"log/slog"
	"time"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// busyPause is how long a worker leaves a summary to the command that has locked it.
const busyPause = 100 * time.Millisecond

// kind is a kind of work that a worker borrows sessions for.
type kind int

const (
	bookkeeping kind = iota
	applying
	building
	kindsOfWork
)

// worker maintains one summary.
type worker struct {
	service.Env
	log            *slog.Logger
	source, target *sessions
	progress       *service.Progress
	changed        chan struct{}
	stop           func()
	told           store.Summary // what the supervisor last saw; only the supervisor uses this

	summary store.Summary
	applier apply.Applier
	inbox   *inbox
	life    lifecycle
	backoff lease.Backoff
	// announced is set once the reason for a rebuild has been logged. failsLate is set after a kind of error that may occur at
	// the end of a long rebuild.
	announced, failsLate bool
	// reached is the position after the last batch. A summary that reads its sources is often ahead of the stream.
	reached      changes.Snapshot
	appliedAt    time.Time // when that batch began
	batchSeconds float64
	keyTries     keyTries
	lockRetries  database.LockRetries
	locks        lockUse
	turns        budget.Turns
	// took says how long each kind of work last kept a session, in the source database and in the target.
	took [kindsOfWork]struct{ source, target time.Duration }
}

func (s *supervisor) start(ctx context.Context, summary store.Summary) *worker {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	w := &worker{
		Env: s.Env, log: s.Log.With("summary", summary.Name), source: s.pools[""], target: s.pools[summary.Target], progress: s.Stalls.Track(ctx, summary.ID),
		changed: make(chan struct{}, 1), stop: func() { cancel(); <-done }, told: summary,
		locks: lockUse{room: s.lockRoom}, turns: s.turns, summary: summary, applier: apply.Applier{Holder: s.Lease.Holder},
		// Only catching up checks a remote position.
		life: lifecycle{phase: reviewing, behind: summary.Target != ""},
	}
	s.running.Go(func() {
		defer close(done)
		w.run(ctx)
	})
	return w
}

func (w *worker) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// pause waits until the summary's entry changes, or for at most d.
func (w *worker) pause(ctx context.Context, d time.Duration) outcome {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-w.changed:
	case <-timer.C:
	}
	return done{}
}

func (w *worker) run(ctx context.Context) {
	defer w.unsubscribe()
	ctx = w.lockRetries.Limit(ctx)
	for ctx.Err() == nil {
		o := w.work(ctx)
		// Only catching up checks a position that may have changed while its target was away.
		if stopped, ok := o.(interrupted); ok && w.isTargetAway(stopped.cause) {
			stopped.lostBatch = true
			o = stopped
		}
		w.life = w.life.next(o, situation{entry: w.summary, now: time.Now(), mostTries: w.Tries})
	}
}

// work runs the current phase.
func (w *worker) work(ctx context.Context) outcome {
	switch cause := w.life.cause; w.life.phase {
	case paused:
		w.progress.Advanced()
		return w.pause(ctx, time.Hour)
	case claiming:
		return doneUnless(w.claim(ctx))
	case replacing:
		return doneUnless(w.replace(ctx))
	case following:
		return w.follow(ctx)
	case catchingUp:
		started := time.Now()
		err := w.locked(ctx, applying, w.catchUp)
		return outcomeOf(err, time.Since(started))
	case rebuilding:
		return w.rebuild(ctx, cause)
	case repaired:
		w.announceRepair()
		return done{}
	case recording:
		return doneUnless(w.record(ctx, cause))
	case waiting:
		return w.awaitRetry(ctx)
	case yielding:
		return w.yield(ctx, cause)
	case backingOff:
		return w.backOff(ctx, cause)
	}
	return w.review(ctx)
}

// review reloads the summary's entry, and has the plan compiled again if a fresh view needs that.
func (w *worker) review(ctx context.Context) outcome {
	var outdated bool
	err := w.withSource(ctx, bookkeeping, func(ctx context.Context, source *database.Conn) (err error) {
		if err = w.reload(ctx, source); err == nil {
			outdated, err = store.FreshIsOutdated(ctx, source, w.summary.ID)
		}
		return err
	})
	if !w.summary.Streaming() {
		w.unsubscribe()
	}
	if !outdated {
		return doneUnless(err)
	}
	w.applier.Recompile()
	return planOutdated{}
}

func (w *worker) reload(ctx context.Context, source *database.Conn) error {
	summary, err := store.Load(ctx, source, w.summary.ID)
	if err == nil {
		w.summary, w.applier.Summary = summary, summary
	}
	return err
}

func (w *worker) withSource(ctx context.Context, k kind, work func(context.Context, *database.Conn) error) error {
	return w.source.lend(ctx, w.summary.UID, w.progress, &w.took[k].source, func(ctx context.Context, conn *database.Conn) error {
		if w.progress.EndStep(); k != building {
			w.progress.Step(10*time.Second, store.Stall{Cause: store.StallSlow, Detail: "applying one batch has taken more than 10 s"})
		}
		return work(ctx, conn)
	})
}

// with lends the worker its sessions. It takes the target's first, so that waiting for a target that is down
// never ties up a session that other summaries need.
func (w *worker) with(ctx context.Context, k kind, work func(context.Context, store.Sessions) error) error {
	release, err := w.reserveLocks(ctx, k)
	if err != nil {
		return err
	}
	defer release()
	if w.summary.Feed && k != bookkeeping {
		defer w.Signals.Committed(w.summary.Name)
	}
	if w.source == w.target {
		return w.withSource(ctx, k, func(ctx context.Context, conn *database.Conn) error {
			return work(ctx, store.Sessions{Source: conn, Target: conn})
		})
	}
	return w.target.lend(ctx, w.summary.UID, w.progress, &w.took[k].target, func(ctx context.Context, target *database.Conn) error {
		probe, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if err := target.Ping(probe); err != nil {
			return &database.Unreachable{Address: target.Address, Err: err}
		}
		return w.withSource(ctx, k, func(ctx context.Context, source *database.Conn) error {
			return work(ctx, store.Sessions{Source: source, Target: target})
		})
	})
}

// locked runs work under the apply lock, with the summary's entry as it is under that lock.
func (w *worker) locked(ctx context.Context, k kind, work func(context.Context, store.Sessions) error) error {
	return w.with(ctx, k, func(ctx context.Context, s store.Sessions) error {
		return s.Locked(ctx, w.summary.UID, false, func() error {
			if err := w.reload(ctx, s.Source); err != nil {
				return err
			}
			return work(ctx, s)
		})
	})
}

// claim fences off the process that had the summary before. It terminates that process's sessions that hold the apply
// lock, and changes the position's holder so that its next commit is rejected.
func (w *worker) claim(ctx context.Context) error {
	// A process that resumes after being suspended must not reclaim a summary that it has lost.
	err := w.Lease.Use(ctx, func(ctx context.Context, conn *database.Conn) error { return conn.Ping(ctx) })
	if err != nil {
		return err
	}
	return w.with(ctx, bookkeeping, func(ctx context.Context, s store.Sessions) error {
		for _, conn := range s.All() {
			if err := store.EndOtherConsumers(ctx, conn, w.summary.UID); err != nil {
				return err
			}
		}
		return s.Locked(ctx, w.summary.UID, false, func() error {
			if s.Remote() {
				if err := store.Install(ctx, s.Target); err != nil {
					return err
				}
			}
			return store.SignPosition(ctx, s.Target, w.summary.UID, w.Lease.Holder)
		})
	})
}

package consumer

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// busyPause is how long a worker leaves a summary to the command that has locked it.
const busyPause = 100 * time.Millisecond

// worker maintains one summary.
type worker struct {
	service.Env
	log            *slog.Logger
	source, target *database.Pool
	rebuilds       chan struct{}
	changed        chan struct{}
	stop           func()
	told           store.Summary // what the supervisor last saw; only it touches this

	summary store.Summary
	applier apply.Applier
	inbox   *inbox
	claimed bool
	behind  bool // a batch was dropped, so the outbox has to be read
	trouble trouble
}

func (s *supervisor) start(ctx context.Context, summary store.Summary) *worker {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	w := &worker{
		Env: s.Env, log: s.Log.With("summary", summary.Name), source: s.pools[""], target: s.pools[summary.Target], rebuilds: s.rebuilds,
		changed: make(chan struct{}, 1), stop: func() { cancel(); <-done }, told: summary,
		summary: summary, applier: apply.Applier{Holder: s.Lease.Holder},
		// Only catching up checks a remote position, or clears the error that a predecessor left.
		behind: summary.Target != "" || summary.Error != "",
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
func (w *worker) pause(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-w.changed:
	case <-timer.C:
	}
}

func (w *worker) run(ctx context.Context) {
	defer w.unsubscribe()
	var backoff lease.Backoff
	for ctx.Err() == nil {
		switch err := w.turn(ctx); {
		case err == nil:
		case errors.Is(err, store.ErrBusy), errors.Is(err, store.ErrGone):
			w.pause(ctx, busyPause)
		default:
			// A target that was restored, or a predecessor's late commit, names another holder.
			w.claimed = false
			w.noteTargetAway(ctx, err)
			_ = backoff.After(ctx, err, func(text string) { w.log.Warn("the consumer will try again", "error", text) }) // the loop checks ctx
		}
	}
}

// noteTargetAway lets status say why a remote summary lags. Catching up clears the note.
func (w *worker) noteTargetAway(ctx context.Context, cause error) {
	var unreachable *database.Unreachable
	if w.source == w.target || !errors.As(cause, &unreachable) || unreachable.Address != w.target.Address {
		return
	}
	w.behind = true
	_ = w.source.With(ctx, w.summary.UID, func(conn *database.Conn) error { // the next try writes it, if this one cannot
		return conn.Do(ctx, "UPDATE summaryctl_private.summaries SET error = $2 WHERE id = $1 AND state = 'live' AND error IS NULL",
			w.summary.ID, "its target is away: "+database.Explain(cause))
	})
}

// turn does what the summary's entry calls for, until that entry changes or something goes wrong.
func (w *worker) turn(ctx context.Context) error {
	if err := w.source.With(ctx, w.summary.UID, func(conn *database.Conn) error { return w.reload(ctx, conn) }); err != nil {
		return err
	}
	s := w.summary
	if !s.Streaming() {
		w.unsubscribe()
	}
	if s.Paused {
		w.pause(ctx, time.Hour)
		return nil
	}
	if !w.claimed {
		if err := w.claim(ctx); err != nil {
			return err
		}
	}
	switch {
	case s.Wanted != 0:
		return w.replace(ctx)
	case s.State != store.Live || w.trouble.tries > 0:
		return w.retry(ctx)
	case s.Building || !s.Built:
		return w.mend(ctx, errUnbuilt)
	case w.behind:
		return w.mend(ctx, apply.ErrGap)
	}
	return w.follow(ctx)
}

func (w *worker) reload(ctx context.Context, source *database.Conn) error {
	summary, err := store.Load(ctx, source, w.summary.ID)
	if err == nil {
		w.summary, w.applier.Summary = summary, summary
	}
	return err
}

// with lends the worker its sessions. It takes the target's first, so that waiting for a target that is down
// never ties up a session that other summaries need.
func (w *worker) with(ctx context.Context, work func(store.Sessions) error) error {
	return w.target.With(ctx, w.summary.UID, func(target *database.Conn) error {
		if w.source == w.target {
			return work(store.Sessions{Source: target, Target: target})
		}
		probe, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if err := target.Ping(probe); err != nil {
			return err
		}
		return w.source.With(ctx, w.summary.UID, func(source *database.Conn) error {
			return work(store.Sessions{Source: source, Target: target})
		})
	})
}

// locked runs work under the apply lock, with the summary's entry as it is under that lock.
func (w *worker) locked(ctx context.Context, work func(store.Sessions) error) error {
	return w.with(ctx, func(s store.Sessions) error {
		return s.Locked(ctx, w.summary.UID, false, func() error {
			if err := w.reload(ctx, s.Source); err != nil {
				return err
			}
			return work(s)
		})
	})
}

// claim fences off the process that had the summary before: it ends any session of its that holds the apply
// lock, and signs the position so that its next commit is refused.
func (w *worker) claim(ctx context.Context) error {
	// A process that wakes from a freeze must not claim back what it has lost.
	err := w.Lease.Use(ctx, func(ctx context.Context, conn *database.Conn) error { return conn.Ping(ctx) })
	if err != nil {
		return err
	}
	err = w.with(ctx, func(s store.Sessions) error {
		for _, conn := range s.All() {
			err := conn.Do(ctx, `SELECT pg_terminate_backend(pid, 2000) FROM pg_locks JOIN pg_stat_activity USING (pid)
				WHERE locktype = 'advisory' AND classid = $1 AND objid = hashtext($2)::oid AND datname = current_database()
				AND application_name ^@ 'summaryctl consumer ' AND application_name <> current_setting('application_name')`, store.LockApply, w.summary.UID)
			if err != nil {
				return err
			}
		}
		return s.Locked(ctx, w.summary.UID, false, func() error {
			if err := store.Check(ctx, s.Target); errors.Is(err, store.ErrNotInstalled) {
				return s.Target.Transact(ctx, func() error { _, err := store.Ensure(ctx, s.Target); return err })
			}
			return s.Target.Do(ctx, "UPDATE summaryctl_private.positions SET holder = $2 WHERE uid = $1::text::uuid AND holder IS DISTINCT FROM $2", w.summary.UID, w.Lease.Holder)
		})
	})
	w.claimed = err == nil
	return err
}

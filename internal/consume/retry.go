package consume

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// record notes a failed try in the log, the status and the catalog.
func (w *worker) record(ctx context.Context, cause error) error {
	state, tries := w.life.failures.state, w.life.failures.tries
	if state == store.Live && tries == 1 {
		w.log.Warn("the summary's query failed, and will be tried again", "error", forLog(cause))
	} else if state != w.summary.State {
		w.log.Error("the summary cannot be brought up to date; summaryctl status says why", "state", state, "error", forLog(cause))
	}
	w.progress.Failed(store.Stall{Cause: store.StallQuery, Detail: database.Explain(cause)})
	w.acknowledge()
	return w.locked(ctx, bookkeeping, func(ctx context.Context, s store.Sessions) error {
		if state == store.Live {
			return store.CountError(ctx, s.Source, w.summary.ID)
		}
		if state == store.Broken && w.summary.State != store.Broken {
			if err := (rebuild.Job{Sessions: s, Summary: w.summary}).Orphaned(ctx); err != nil {
				w.log.Warn("could not empty the summary of a dropped source's rows", "error", withoutValues(err))
			}
		}
		return store.MarkFailed(ctx, s.Source, w.summary.ID, state, cause, tries)
	})
}

// awaitRetry waits until a failed query is due for another try. That is after the delay or, in the exception queue, when
// the sources change, when the user asks, and otherwise at growing intervals. Each try nets all changes since the
// position, so correcting a row fixes the summary and no change is skipped.
func (w *worker) awaitRetry(ctx context.Context) outcome {
	f := w.life.failures
	waited, asked := time.Since(f.triedAt), w.summary.Retries != f.retries
	// A batch that fails late would otherwise keep a core busy for as long as the sources are written.
	if least := max(w.RetryDelay, 2*f.took); !asked && waited < least {
		return w.pause(ctx, least-waited)
	}
	var now changes.Snapshot
	var written bool
	err := w.withSource(ctx, bookkeeping, func(ctx context.Context, conn *database.Conn) (err error) {
		now, written, err = store.WrittenSince(ctx, conn, w.summary.Sources, f.triedUpTo)
		return err
	})
	if err != nil {
		return interrupted{cause: err}
	}
	if longest := w.RetryDelay * time.Duration(min(max(f.tries-w.Tries, 1), 30)); !asked && !written && waited < longest {
		return w.pause(ctx, w.RetryDelay)
	}
	return retryDue{now}
}

// backOff reports in the log and the status why the summary lags, and waits.
func (w *worker) backOff(ctx context.Context, cause error) outcome {
	stall := service.StallOf(cause)
	if w.isTargetAway(cause) {
		stall = store.Stall{Cause: store.StallTarget, Detail: "its target is away: " + stall.Detail}
	}
	w.reached, w.failsLate = changes.Snapshot{}, stall.Cause == store.StallResources || errors.Is(cause, database.ErrGaveWay)
	w.progress.Failed(stall)
	_ = w.backoff.After(ctx, cause, func(text string) { w.log.Warn("the consumer will try again", "error", text) }) // the loop checks ctx
	return done{}
}

func (w *worker) isTargetAway(cause error) bool {
	unreachable, ok := errors.AsType[*database.Unreachable](cause)
	return ok && unreachable.Address != w.source.Address
}

func (w *worker) yield(ctx context.Context, cause error) outcome {
	if errors.Is(cause, store.ErrBusy) && w.summary.Built && !w.summary.Building {
		w.progress.Failed(service.StallOf(cause))
	}
	return w.pause(ctx, busyPause)
}

package consume

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// trouble is what a worker remembers of a summary whose query fails.
type trouble struct {
	tries     int
	last      error
	triedAt   time.Time
	triedUpTo changes.Snapshot
	retries   int32 // the operator's count of requests, at the last try
	rebuilds  int64 // the summary's count of them, at the last try
	rebuildAt time.Time
	failsLate bool // its last failure is of a kind that may come at the end of a long rebuild
	marked    bool // the summary was made failing or broken
	logged    bool // the log has said why it is being rebuilt
}

// rebuildFailed keeps a query that fails late in a long rebuild from taking more than a tenth of the time.
func (t *trouble) rebuildFailed(err error, took time.Duration) {
	t.last, t.rebuildAt = err, time.Now().Add(9*took)
}

func (t *trouble) mayRebuild() bool { return !time.Now().Before(t.rebuildAt) }

func (w *worker) recovered() {
	if w.trouble.tries > 0 {
		w.log.Info("the summary is live again")
	}
	w.trouble, w.lockRetries = trouble{}, database.LockRetries{}
	w.progress.Advanced()
}

// cannotRun reports whether the query fails whatever the data.
func cannotRun(err error) bool {
	var unsupported *query.Unsupported
	var forbidden *store.Forbidden
	if _, ofRows := errors.AsType[*rebuild.RowsFailed](err); ofRows {
		return false
	}
	return errors.As(err, &unsupported) || errors.As(err, &forbidden) || database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation,
		pgerrcode.IsFeatureNotSupported, pgerrcode.IsInvalidSchemaName, pgerrcode.IsDependentPrivilegeDescriptorsStillExist)
}

// forLog describes a rebuild's error without any row's value, which belongs in the database and not in a log.
func forLog(err error) string {
	if cannotRun(err) {
		return database.Explain(err)
	}
	return withoutValues(err)
}

// withoutValues describes an error that any row may have raised, whatever its SQLSTATE.
func withoutValues(err error) string {
	if code := database.Code(err); code != "" {
		return "SQLSTATE " + code
	}
	return database.Explain(err)
}

// fail records a failed try. After the last one, the summary goes to the exception queue.
func (w *worker) fail(ctx context.Context, cause error) error {
	t := &w.trouble
	if t.tries == 0 {
		t.retries = w.summary.Retries // earlier requests were about other failures
	}
	t.tries, t.triedAt, t.rebuilds = t.tries+1, time.Now(), w.summary.Rebuilds
	state := store.Live
	if cannotRun(cause) {
		state = store.Broken
	} else if t.tries >= w.Tries || w.summary.State == store.Failing {
		state = store.Failing
	}
	if state == store.Live && t.tries == 1 {
		w.log.Warn("the summary's query failed, and will be tried again", "error", forLog(cause))
	} else if state != w.summary.State {
		w.log.Error("the summary cannot be brought up to date; summaryctl status says why", "state", state, "error", forLog(cause))
	}
	w.progress.Failed(store.Stall{Cause: store.StallQuery, Detail: database.Explain(cause)})
	return w.locked(ctx, bookkeeping, func(ctx context.Context, s store.Sessions) error {
		if state == store.Live {
			return store.CountError(ctx, s.Source, w.summary.ID)
		}
		if state == store.Broken && w.summary.State != store.Broken {
			if err := (rebuild.Job{Sessions: s, Summary: w.summary}).Orphaned(ctx); err != nil {
				w.log.Warn("could not empty the summary of a dropped source's rows", "error", withoutValues(err))
			}
		}
		err := store.MarkFailed(ctx, s.Source, w.summary.ID, state, cause, t.tries)
		t.marked = err == nil
		return err
	})
}

// retry tries again after the delay. In the exception queue it does so when the sources have changed, when
// the operator asks, and otherwise ever more rarely. Each try nets all changes since the position, so
// correcting a row heals the summary, and none is skipped.
func (w *worker) retry(ctx context.Context) error {
	t, s := &w.trouble, w.summary
	if s.State == store.Live && (t.marked || s.Rebuilds != t.rebuilds) {
		w.recovered() // a command has rebuilt it
		return nil
	}
	waited := time.Since(t.triedAt)
	asked := s.Retries != t.retries
	if !asked && waited < w.RetryDelay {
		w.pause(ctx, w.RetryDelay-waited)
		return nil
	}
	var now changes.Snapshot
	var written bool
	err := w.withSource(ctx, bookkeeping, func(ctx context.Context, conn *database.Conn) (err error) {
		now, written, err = store.WrittenSince(ctx, conn, s.Sources, t.triedUpTo)
		return err
	})
	if err != nil {
		return err
	}
	longest := w.RetryDelay * time.Duration(min(max(t.tries-w.Tries, 1), 30))
	if !asked && !written && waited < longest {
		w.pause(ctx, w.RetryDelay)
		return nil
	}
	if asked {
		t.rebuildAt = time.Time{}
	}
	t.retries, t.triedUpTo = s.Retries, now
	if s.State == store.Broken {
		return w.repair(ctx, &apply.NeedsRebuild{Reason: "it was broken"})
	}
	return w.repair(ctx, apply.ErrGap)
}

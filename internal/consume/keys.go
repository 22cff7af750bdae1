package consume

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// keyTries paces the tries of a summary's held keys.
type keyTries struct {
	at      time.Time
	took    time.Duration
	idle    int   // tries in a row with no batch between them
	retries int32 // how many the user had requested by then
	// written is set once a batch has been applied since.
	written bool
}

// keyCheckEvery is how often a worker with held keys looks whether they are due.
const keyCheckEvery = 100 * time.Millisecond

// keysAreDue reports whether to try the held keys again: when the user asks, after the delay if the sources have changed,
// and otherwise at growing intervals. The tries take a tenth of the time at most.
func (w *worker) keysAreDue() bool {
	t := w.keyTries
	delay := w.RetryDelay
	if !t.written {
		delay *= time.Duration(min(t.idle+1, 30))
	}
	return t.retries != w.summary.Retries || time.Since(t.at) >= max(delay, 9*t.took)
}

// settleKeys catches up while it holds the keys that fail, and heals the others.
func (w *worker) settleKeys(ctx context.Context, s store.Sessions, before store.Held, failure error) error {
	if err := w.applier.Compile(ctx, s); err != nil {
		return err
	}
	started := time.Now()
	position, err := rebuild.Job{Sessions: s, Summary: w.summary, Applier: &w.applier}.SettleKeys(ctx, failure)
	if err != nil {
		return err
	}
	t := &w.keyTries
	t.at, t.took, t.retries = time.Now(), time.Since(started), w.summary.Retries
	if t.idle++; t.written {
		t.idle, t.written = 0, false
	}
	was, is := before.Keys(""), position.Held.Keys("")
	if healed := len(was.Minus(is).Values); healed > 0 {
		t.took = 0 // building them is not repeated
		w.log.Info("keys have healed", "keys", healed, "held", len(is.Values))
	}
	added := is.Minus(was).Values
	if len(added) == 0 {
		return nil
	}
	t.took, t.idle = 0, 0 // the search is not repeated
	w.log.Warn("keys are held; summaryctl exceptions says why", "keys", len(added), "held", len(is.Values), "sqlstate", position.Held.Find(added[0]).SQLState)
	return store.CountError(ctx, s.Source, w.summary.ID)
}

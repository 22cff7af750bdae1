package consume

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// A statement on a partitioned table locks each partition and index. The server's lock table is shared with the
// application, so work that runs side by side takes at most half of it, and work that needs more runs alone.
const (
	lockRoom = 500 // in thousandths of the table
	// fewLocks is about what PostgreSQL sets aside for each session.
	fewLocks        = 10
	countLocksEvery = 5 * time.Second
)

// lockUse is the share of the server's lock table needed to read all of a summary's sources.
type lockUse struct {
	room      *semaphore.Weighted
	needed    int64
	countedAt time.Time
}

var noLockRoom = store.Stall{Cause: store.StallLock, Detail: "it is waiting for room in the server's lock table; raise max_locks_per_transaction"}

// reserveLocks waits until there is room for the locks of some work.
func (w *worker) reserveLocks(ctx context.Context, k kind) (release func(), err error) {
	l := &w.locks
	// A batch that reads no source locks them only to compile its plan.
	if k == bookkeeping || k == applying && !w.summary.TopsUp && w.applier.IsCompiled() {
		return func() {}, nil
	}
	if k == building || time.Since(l.countedAt) > countLocksEvery {
		err := w.withSource(ctx, bookkeeping, func(ctx context.Context, conn *database.Conn) error {
			share, err := store.LockTableShare(ctx, conn, w.summary.Definition)
			l.needed = min(int64(share*1000), lockRoom)
			return err
		})
		if err != nil {
			return nil, err
		}
		l.countedAt = time.Now()
	}
	if l.needed <= fewLocks {
		return func() {}, nil
	}
	defer w.progress.EndStep()
	w.progress.Step(10*time.Second, noLockRoom)
	needed := l.needed
	return func() { l.room.Release(needed) }, l.room.Acquire(ctx, needed)
}

// Package consume keeps each summary equal to its query, with one worker for each.
//
// A worker applies the batches that JetStream delivers, and acknowledges them after the commit: a crash in
// between causes a redelivery, which the stored position discards. Whatever else goes wrong it answers in a
// fixed order. It reads the missing changes from the outbox; if deltas are not enough, it rebuilds; and if the
// query itself fails, the summary keeps its last exact contents and the worker tries again.
package consume

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/semaphore"

	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// watchEvery is how often the catalog is polled for summaries that were created, dropped or changed.
const watchEvery = 200 * time.Millisecond

type supervisor struct {
	service.Env
	pools    map[string]*sessions // by target; the source database has the empty name
	workers  map[int32]*worker
	feeds    feedKeepers
	running  sync.WaitGroup
	lockRoom *semaphore.Weighted
	turns    budget.Turns

	seen      changes.Snapshot
	revision  string
	summaries []store.Summary
	warned    map[string]bool
}

// Run consumes for every summary that no other process has taken, until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	s := &supervisor{
		Env: env, pools: map[string]*sessions{"": newSessions(env.Database, env.Lease.Holder, env.Connections)},
		workers: map[int32]*worker{}, warned: map[string]bool{}, lockRoom: semaphore.NewWeighted(lockRoom), turns: make(budget.Turns, 1),
	}
	for name, address := range env.Targets {
		s.pools[name] = newSessions(address, env.Lease.Holder, max(1, env.Connections/2))
	}
	s.feeds = newFeedKeepers(env)
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		s.running.Wait()
		s.feeds.close()
		for _, pool := range s.pools {
			pool.Close()
		}
	}()
	for {
		if err := s.Lease.Use(ctx, s.refresh); database.IsLockConflict(err) {
			s.seen, s.revision = changes.Snapshot{}, ""
		} else if err != nil {
			return err
		}
		if err := s.assign(ctx); err != nil {
			return err
		}
		s.feeds.follow(ctx, s.workers)
		if err := database.Sleep(ctx, service.UntilBeat(watchEvery)); err != nil {
			return err
		}
	}
}

// refresh reads the list of summaries, if it may have changed.
func (s *supervisor) refresh(ctx context.Context, conn *database.Conn) error {
	now, err := store.CurrentSnapshot(ctx, conn)
	if err != nil || s.seen.Covers(now) {
		return err
	}
	s.seen = now
	revision, err := store.Revision(ctx, conn)
	if err != nil || revision == s.revision {
		return err
	}
	// A catalog that is being restored, or that a newer release has taken over, ends this lease's work.
	if err := store.Check(ctx, conn); err != nil {
		return err
	}
	s.revision = revision
	summaries, err := store.Summaries(ctx, conn)
	if err != nil {
		return err
	}
	var chosen []int32
	for _, name := range s.Summaries {
		found, err := store.Find(ctx, conn, name)
		if database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation) {
			s.warnOnce("waiting for a summary that --summary names", "error", database.Explain(err))
		} else if err != nil {
			return err
		}
		chosen = append(chosen, found.ID)
	}
	s.summaries = slices.DeleteFunc(summaries, func(summary store.Summary) bool { return len(s.Summaries) > 0 && !slices.Contains(chosen, summary.ID) })
	return nil
}

func (s *supervisor) warnOnce(message, key, value string) {
	if !s.warned[value] {
		s.warned[value] = true
		s.Log.Warn(message, key, value)
	}
}

// assign starts a worker for each summary whose lock it can take, and stops those of summaries that are gone.
func (s *supervisor) assign(ctx context.Context) error {
	present := map[int32]store.Summary{}
	uids := map[string]bool{}
	var free []int32
	for _, summary := range s.summaries {
		present[summary.ID], uids[summary.UID] = summary, true
		switch w := s.workers[summary.ID]; {
		case s.pools[summary.Target] == nil:
			s.warnOnce("a summary's target is not in this process's settings; add it under targets, or set --target-url", "target", summary.Target)
		case w == nil:
			free = append(free, summary.ID)
		case !reflect.DeepEqual(w.told, summary):
			w.told = summary
			w.wake()
		}
	}
	var stopped []int32
	for id, w := range s.workers {
		if _, ok := present[id]; !ok {
			w.stop()
			delete(s.workers, id)
			stopped = append(stopped, id)
		}
	}
	for _, pool := range s.pools {
		pool.Expire(func(uid string) bool { return !uids[uid] })
	}
	for _, id := range stopped {
		if err := s.Lease.Release(ctx, store.LockConsumer, id); err != nil {
			return err
		}
	}
	if len(free) == 0 {
		return nil
	}
	taken, err := s.Lease.Take(ctx, store.LockConsumer, free...)
	for _, id := range taken {
		s.workers[id] = s.start(ctx, present[id])
	}
	return err
}

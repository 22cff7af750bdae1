// Package produce cuts the outboxes into batches, publishes them, and trims what has been applied.
//
// A sequence number is not commit order, so a batch is defined by two snapshots: it holds the changes of the
// transactions that the later one sees and the earlier one does not. A transaction that stays open holds
// nothing back, and is in the batch of its commit. The producer keeps nothing that matters: after any fault it
// starts again from the summaries' positions.
package produce

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// Run waits until this process is the database's one producer, and produces until ctx ends.
func Run(ctx context.Context, env service.Env) error {
	err := env.Lease.Await(ctx, store.LockLeader, store.LeaderProducer, false, func() { env.Log.Info("standing by: another process is the producer") })
	if err != nil {
		return err
	}
	env.Log.Info("producing batches")
	ctx, cancel := context.WithCancel(ctx)
	var tidying sync.WaitGroup
	defer tidying.Wait()
	defer cancel()
	tidying.Go(func() { keepTidy(ctx, env) })

	progress := env.Stalls.Track(ctx, store.Producer)
	var backoff lease.Backoff
	for {
		err := produce(ctx, env, progress)
		progress.EndStep()
		progress.Failed(service.StallOf(err))
		var unusable *stream.Unusable
		var failure *stream.Failure
		// An embedded server starts afresh with the next lease.
		if errors.As(err, &unusable) || errors.As(err, &failure) && env.Stream.Embedded() {
			return err
		}
		if err := backoff.After(ctx, err, func(text string) { env.Log.Warn("the producer will try again", "error", text) }); err != nil {
			return err
		}
	}
}

// follower is a summary that batches are sent to.
type follower struct {
	store.Summary
	// cursor is where the last mark sent to it ended. Its sources have had no change since, up to producer.from.
	cursor   changes.Snapshot
	markedAt time.Time
	clock    clockState
	spender  budget.Spender
}

type producer struct {
	service.Env
	conn      *database.Conn
	channel   *stream.Channel
	publisher *stream.Publisher

	from            changes.Snapshot // where the next batch starts
	revision        string
	sourcesRevision string
	unreadable      map[int32]time.Time // by source, until when its outbox is left to the consumers
	generation      string
	followers       []*follower
	sources         []changes.Source
	audit           audit
	budget          budget.Budget
	clocksAt        time.Time
	movedAt         time.Time // when a transaction was last seen to have ended
}

// sessionSettings keep the producer on the outboxes' indexes, however small those looked when a statement was
// planned, and keep it from waiting for any one of them.
const sessionSettings = `SET enable_seqscan = off; SET enable_bitmapscan = off; SET max_parallel_workers_per_gather = 0;
	SET plan_cache_mode = force_generic_plan; SET lock_timeout = '50ms'; SET idle_in_transaction_session_timeout = '1min'`

var slowStep = store.Stall{Cause: store.StallSlow, Detail: "cutting one batch has taken more than 5 s"}

func produce(ctx context.Context, env service.Env, progress *service.Progress) error {
	if err := env.Stream.Check(); err != nil {
		return &stream.Failure{Err: err}
	}
	conn, err := env.Database.Connect(ctx, "producer "+env.Lease.Holder)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := store.EndOtherProducers(ctx, conn, env.Lease.Holder); err != nil {
		return err
	}
	if err := conn.Do(ctx, sessionSettings); err != nil {
		return err
	}
	p := &producer{Env: env, conn: conn, budget: budget.Budget{Cores: env.Budget}, unreadable: map[int32]time.Time{}}
	pace := pace{least: env.PollInterval}
	for busy := false; ; {
		started := time.Now()
		progress.Step(5*time.Second, slowStep)
		if busy, err = p.step(ctx, busy); err != nil {
			return err
		}
		progress.EndStep()
		progress.Advanced()
		var pause time.Duration
		if busy {
			pause = pace.afterBatch(time.Since(started))
		} else {
			pause = pace.afterNothing(time.Since(p.movedAt))
		}
		if err := database.Sleep(ctx, pause); err != nil {
			return err
		}
		if err := budget.Hold(ctx, p.budget.Due(), p.isAwaited); err != nil {
			return err
		}
	}
}

// isAwaited reports whether somebody waits for a follower. If so, the budget's delay is cancelled.
func (p *producer) isAwaited(ctx context.Context) (bool, error) {
	awaited, err := store.IsAwaited(ctx, p.conn, p.followerIDs())
	if awaited {
		p.budget.Forgive()
	}
	return awaited, err
}

func (p *producer) followerIDs() (ids []int32) {
	for _, f := range p.followers {
		ids = append(ids, f.ID)
	}
	return ids
}

// step publishes what has happened since the last one, and reports whether that was anything.
func (p *producer) step(ctx context.Context, wasBusy bool) (busy bool, err error) {
	// Neither data nor catalog can change unless a transaction ends. After a batch, the producer's own has ended.
	moved := wasBusy
	if !moved {
		now, err := store.CurrentSnapshot(ctx, p.conn)
		if err != nil {
			return false, err
		}
		moved = !p.from.Covers(now)
	}
	ticking, err := p.dueClocks(ctx)
	if err != nil {
		return false, err
	}
	if moved || ticking {
		p.audit.stale, p.movedAt = true, time.Now()
		if busy, err = p.cut(ctx); errors.Is(err, errSetAside) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return busy, p.checkFollowers(ctx)
}

// follow brings the list of followers up to date, inside the transaction of a cut.
func (p *producer) follow(ctx context.Context, revision string, to changes.Snapshot) error {
	summaries, err := store.Summaries(ctx, p.conn)
	if err != nil {
		return err
	}
	if p.from.IsZero() {
		if p.from, err = p.slowestPosition(ctx, summaries, to); err != nil {
			return err
		}
	}
	known := map[int32]*follower{}
	for _, f := range p.followers {
		known[f.ID] = f
	}
	p.followers = nil
	for _, s := range summaries {
		if !s.Streaming() {
			continue
		}
		f := known[s.ID]
		if f == nil {
			f = &follower{cursor: p.from}
		}
		f.Summary, p.followers = s, append(p.followers, f)
		if s.Generation != p.generation {
			if p.generation != "" {
				return errors.New("the database was restored")
			}
			if p.channel, err = p.Stream.Channel(ctx, stream.Database{OwnStream: p.OwnStream, Generation: s.Generation}); err != nil {
				return &stream.Failure{Err: err}
			}
			p.generation, p.publisher = s.Generation, p.channel.Publisher()
		}
	}
	p.revision = revision
	return nil
}

func (p *producer) slowestPosition(ctx context.Context, summaries []store.Summary, slowest changes.Snapshot) (changes.Snapshot, error) {
	var ids []int32
	for _, s := range summaries {
		if s.Streaming() {
			ids = append(ids, s.ID)
		}
	}
	standings, err := store.Standings(ctx, p.conn, ids)
	for _, standing := range standings {
		slowest = changes.Earlier(slowest, standing.Position)
	}
	return slowest, err
}

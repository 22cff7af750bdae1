// Package producer cuts the outboxes into batches, publishes them, and trims what has been applied.
//
// A sequence number is not commit order, so a batch is defined by two snapshots: it holds the changes of the
// transactions that the later one sees and the earlier one does not. A transaction that stays open holds
// nothing back, and is in the batch of its commit. The producer keeps nothing that matters: after any fault it
// starts again from the summaries' positions.
//
// Programs run it through summaries.Client.Run, which supplies its Config.
package producer

import (
	"context"
	"errors"
	"sync"
	"time"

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

	var backoff lease.Backoff
	for {
		err := produce(ctx, env)
		var unusable *stream.Unusable
		var broken *streamError
		if errors.As(err, &unusable) || errors.As(err, &broken) && env.Stream.Embedded() {
			return err
		}
		if err := backoff.After(ctx, err, func(text string) { env.Log.Warn("the producer will try again", "error", text) }); err != nil {
			return err
		}
	}
}

// streamError is a failure of JetStream, as opposed to one of PostgreSQL.
type streamError struct{ error }

func (e *streamError) Unwrap() error { return e.error }

// follower is a summary that batches are sent to.
type follower struct {
	store.Summary
	// cursor is where the last mark sent to it ended. Its sources have had no change since, up to producer.from.
	cursor   changes.Snapshot
	markedAt time.Time
	clock    clockState
}

type producer struct {
	service.Env
	conn      *database.Conn
	channel   *stream.Channel
	publisher *stream.Publisher

	from       changes.Snapshot // where the next batch starts
	revision   string
	generation string
	followers  []*follower
	sources    []changes.Source
	audit      audit
	clocksAt   time.Time
	movedAt    time.Time // when a transaction was last seen to have ended
}

func produce(ctx context.Context, env service.Env) error {
	if err := env.Stream.Check(); err != nil {
		return err
	}
	conn, err := env.Database.Connect(ctx, "producer "+env.Lease.Holder)
	if err != nil {
		return err
	}
	defer conn.Close()
	// A frozen predecessor may hold a snapshot and a lock on an outbox.
	err = conn.Do(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name ~ '^summaryctl (producer|janitor) ' AND usename = session_user
		AND right(application_name, length($1)) <> $1`, env.Lease.Holder)
	if err == nil {
		err = conn.Do(ctx, "SET enable_seqscan = off; SET enable_bitmapscan = off; SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan")
	}
	if err != nil {
		return err
	}
	p := &producer{Env: env, conn: conn}
	pace := pace{least: env.PollInterval}
	for {
		started := time.Now()
		busy, err := p.step(ctx)
		if err != nil {
			return err
		}
		var pause time.Duration
		if busy {
			pause = pace.afterBatch(time.Since(started))
		} else {
			pause = pace.afterNothing(time.Since(p.movedAt))
		}
		if err := database.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// step publishes what has happened since the last one, and reports whether that was anything.
func (p *producer) step(ctx context.Context) (bool, error) {
	// Nothing can change, in the data or in the catalog, unless a transaction ends.
	now, err := database.Value[changes.Snapshot](ctx, p.conn, "SELECT pg_current_snapshot()::text")
	if err != nil {
		return false, err
	}
	ticking, err := p.dueClocks(ctx)
	if err != nil {
		return false, err
	}
	busy := false
	if !p.from.Covers(now) || ticking {
		p.audit.stale, p.movedAt = true, time.Now()
		busy, err = p.cut(ctx)
		// An outbox, or a column of one, was dropped after the snapshot. The next cut does not have it.
		if database.HasCode(err, "42P01", "42703") {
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
				return &streamError{err}
			}
			p.generation, p.publisher = s.Generation, p.channel.Publisher()
		}
	}
	p.revision = revision
	return nil
}

func (p *producer) slowestPosition(ctx context.Context, summaries []store.Summary, slowest changes.Snapshot) (changes.Snapshot, error) {
	var uids []string
	for _, s := range summaries {
		if s.Streaming() {
			uids = append(uids, s.UID)
		}
	}
	positions, err := database.Values[changes.Snapshot](ctx, p.conn, "SELECT snapshot::text FROM summaryctl_private.positions WHERE uid::text = ANY ($1)", uids)
	for _, position := range positions {
		slowest = changes.Earlier(slowest, position)
	}
	return slowest, err
}

package consume

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/feed/publish"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// feedKeepers look after the feeds of the summaries that this process consumes for. They have connections of their own,
// so that no batch waits for them.
type feedKeepers struct {
	service.Env
	pools   feed.Pools
	kept    map[int32]keptFeed
	running *sync.WaitGroup
}

type keptFeed struct {
	summary store.Summary
	stop    context.CancelCauseFunc
	done    chan struct{}
}

func newFeedKeepers(env service.Env) feedKeepers {
	k := feedKeepers{Env: env, pools: feed.Pools{"": database.NewPool(env.Database, "feed", 2)}, kept: map[int32]keptFeed{}, running: &sync.WaitGroup{}}
	for name, address := range env.Targets {
		k.pools[name] = database.NewPool(address, "feed", 2)
	}
	return k
}

func (k feedKeepers) close() {
	k.running.Wait()
	k.pools.Close()
}

// follow starts and stops keepers to match the workers. A summary in a target has one even with no feed, since
// summaryctl.define cannot reach its table.
func (k feedKeepers) follow(ctx context.Context, workers map[int32]*worker) {
	for id, kept := range k.kept {
		if w := workers[id]; w == nil || w.told.Feed != kept.summary.Feed || w.told.Name != kept.summary.Name || w.told.UID != kept.summary.UID {
			kept.stop(publish.ErrRemoved)
			select {
			case <-kept.done:
				delete(k.kept, id)
			default:
			}
		}
	}
	for id, w := range workers {
		if _, has := k.kept[id]; !has && (w.told.Feed || w.told.Target != "") {
			k.kept[id] = k.start(ctx, w.told)
		}
	}
	k.pools.Expire()
}

func (k feedKeepers) start(ctx context.Context, summary store.Summary) keptFeed {
	ctx, stop := context.WithCancelCause(ctx)
	kept, log := keptFeed{summary, stop, make(chan struct{})}, k.Log.With("summary", summary.Name)
	k.running.Go(func() {
		defer close(kept.done)
		var publishing sync.WaitGroup
		defer publishing.Wait()
		if summary.Feed && k.Feeds != nil {
			publishing.Go(func() {
				publish.Run(ctx, publish.Job{Summary: summary, Pools: k.pools, Stream: k.Feeds, Signals: k.Signals, Log: log})
			})
		}
		k.keepTidy(ctx, summary, log)
	})
	return kept
}

func (k feedKeepers) keepTidy(ctx context.Context, summary store.Summary, log *slog.Logger) {
	var backoff lease.Backoff
	for ctx.Err() == nil {
		switch err := k.tidy(ctx, summary); {
		case err == nil && !summary.Feed:
			return
		case err == nil:
			_ = database.Sleep(ctx, service.UntilBeat(min(max(k.FeedMaxAge/4, 100*time.Millisecond), 5*time.Second)))
		default:
			_ = backoff.After(ctx, err, func(text string) {
				// The worker reports a database that is away, and installs a target's catalog.
				if !errors.Is(err, store.ErrBusy) && !database.IsTransient(err) && summary.Built {
					log.Warn("the feed's upkeep will try again", "error", text)
				}
			})
		}
	}
}

// tidy keeps a feed's log within its bounds, and gives its table the triggers that it lacks.
func (k feedKeepers) tidy(ctx context.Context, summary store.Summary) error {
	return k.pools[summary.Target].With(ctx, "", func(target *database.Conn) error {
		if summary.Feed {
			if err := store.TrimFeed(ctx, target, summary.UID, k.FeedMaxBytes, k.FeedMaxAge); err != nil {
				return err
			}
		}
		if differs, err := store.FeedDiffers(ctx, target, summary); err != nil || !differs {
			return err
		}
		sync := func(source *database.Conn) error {
			s := store.Sessions{Source: source, Target: target}
			return s.Locked(ctx, summary.UID, false, func() error {
				return target.WithLockTimeout(ctx, store.BatchLockTimeout, func() error { return store.SyncFeed(ctx, s, summary) })
			})
		}
		if summary.Target == "" {
			return sync(target)
		}
		return k.pools[""].With(ctx, "", sync)
	})
}

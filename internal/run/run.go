// Package run starts and supervises the producer and the consumers of one process.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/consume"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/feed/sse"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/produce"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// Runner carries out run.
type Runner struct{ *client.Client }

// Options says what one process runs; summaries.RunOptions has the details.
type Options struct {
	service.Settings
	NATS  stream.Options
	Only  string
	Ready func(ready bool)
	// HTTP is where feeds are served, if it has an address.
	HTTP sse.Options

	once    bool
	signals *feed.Signals
}

// Run keeps the summaries current until ctx ends.
func (c Runner) Run(ctx context.Context, o Options) error {
	embedded := o.NATS.URL == ""
	switch {
	case o.Only != "" && o.Only != "producer" && o.Only != "consumer":
		return fmt.Errorf("--only takes producer or consumer, not %q", o.Only)
	case embedded && (o.Only != "" || len(o.Summaries) > 0):
		return errors.New("--only and --summary share the work with other processes, which an embedded JetStream cannot reach; add --nats-url")
	}
	if err := o.NATS.CheckFeedPort(); err != nil {
		return err
	}
	o.signals, o.NATS.FeedMaxAge = &feed.Signals{}, o.WithDefaults().FeedMaxAge
	if o.Ready == nil {
		o.Ready = func(bool) {}
	}
	if embedded {
		lock, err := lockDataDir(o.NATS.DataDir, c.Source.Address)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }() // the lock goes with the process anyway
		o.NATS.DataDir = filepath.Dir(lock.Path())
	}
	c.Log.Info("starting", "database", c.Source.Address.String())
	if o.HTTP.Listen == "" || o.once {
		return c.holdLeases(ctx, o, c.Source.Close)
	}
	server, err := sse.Listen(o.HTTP, c.Client, o.signals)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx) })
	group.Go(func() error { return c.holdLeases(ctx, o, func() { c.Source.Close(); server.CloseConnections() }) })
	return group.Wait()
}

// holdLeases works under one lease after another. It calls giveWay when a command needs the database to have no sessions.
func (c Runner) holdLeases(ctx context.Context, o Options, giveWay func()) error {
	log := c.Log
	var backoff lease.Backoff
	var streamFailedAt atomic.Int64
	for {
		err := lease.Hold(ctx, c.Source.Address, func(ctx context.Context, l *lease.Lease) error {
			err := c.term(ctx, l, o, &streamFailedAt)
			// A failure of the embedded JetStream releases the lease, so that a standby can take over with its own.
			if _, failed := errors.AsType[*stream.Failure](err); failed {
				service.ReportProducerFailure(ctx, l, err)
			}
			return err
		})
		o.Ready(false)
		if errors.Is(err, lease.ErrDatabaseWanted) {
			giveWay()
		}
		var unusable *stream.Unusable
		var unfit *store.Unfit
		if errors.As(err, &unusable) || errors.As(err, &unfit) || errors.Is(err, database.ErrPooler) {
			return err
		}
		if backoff.After(ctx, err, func(text string) { log.Warn("will try again", "error", text) }) != nil {
			log.Info("stopped")
			return nil
		}
	}
}

// term works for as long as one lease lasts.
func (c Runner) term(ctx context.Context, l *lease.Lease, o Options, streamFailedAt *atomic.Int64) error {
	env := service.Env{
		Database: c.Source.Address, Targets: map[string]database.Address{}, Lease: l, Log: c.Log,
		Stalls: &service.Stalls{}, StreamFailedAt: streamFailedAt, Signals: o.signals, Settings: o.WithDefaults(),
	}
	for name, pool := range c.Targets {
		env.Targets[name] = pool.Address
	}
	err := l.Use(ctx, func(ctx context.Context, conn *database.Conn) (err error) {
		if standby, err := database.Value[bool](ctx, conn, "SELECT pg_is_in_recovery()"); err != nil || standby {
			return cmp.Or(err, errors.New("the database is a standby; summaryctl works once it is promoted, or on the primary"))
		}
		env.OwnStream, err = store.OwnStream(ctx, conn)
		return err
	})
	if err != nil {
		return err
	}
	o.Ready(o.NATS.URL == "")
	err = l.Await(ctx, store.LockLeader, store.LeaderAll, o.NATS.URL != "", func() { env.Log.Info("standing by: another process is at work") })
	if err != nil {
		return err
	}
	if env.Stream, err = stream.Open(o.NATS, env.Log); err != nil {
		return err
	}
	defer env.Stream.Close()
	if feeds := env.Stream.Feeds(env.OwnStream); feeds != nil && !o.once {
		env.Feeds = feeds
		defer feeds.Close()
		// Its port opens before there is a feed. Whoever publishes one tries again.
		if env.Stream.Embedded() {
			if _, _, err := feeds.Open(ctx); err != nil {
				env.Log.Warn("feeds cannot be served over NATS yet", "error", err)
			}
		}
	}

	group, ctx := errgroup.WithContext(store.WithLookout(ctx, store.Lookout{Borrow: l.Use}))
	group.Go(func() error { return watchStream(ctx, env, o.Ready) })
	group.Go(func() error {
		if err := awaitCatalog(ctx, env); err != nil {
			return err
		}
		group.Go(func() error { env.Stalls.Report(ctx, l); return nil })
		if o.Only != "consumer" {
			group.Go(func() error { return produce.Run(ctx, env) })
		}
		if o.Only != "producer" {
			return consume.Run(ctx, env)
		}
		return nil
	})
	return group.Wait()
}

// watchStream reports readiness, and checks the server and any stream each time that NATS is reached.
func watchStream(ctx context.Context, env service.Env, ready func(bool)) error {
	for checked := false; ; {
		err := env.Stream.Check()
		if err == nil && !checked {
			_, _, err = env.Stream.Find(ctx, stream.Database{OwnStream: env.OwnStream})
		}
		if unusable := (*stream.Unusable)(nil); errors.As(err, &unusable) {
			return err
		}
		checked = err == nil
		ready(checked)
		if err := database.Sleep(ctx, service.UntilBeat(time.Second)); err != nil {
			return err
		}
	}
}

// awaitCatalog returns once the database has a complete catalog of this program's version, and the settings that it keeps.
func awaitCatalog(ctx context.Context, env service.Env) error {
	conn, err := env.Database.Connect(ctx, "upgrade")
	if err != nil {
		return err
	}
	defer conn.Close()
	for said := ""; ; {
		var waiting string
		switch err := store.Upgrade(ctx, conn); {
		case errors.Is(err, store.ErrNotInstalled):
			waiting = "waiting for the first summary"
		case errors.Is(err, store.ErrRestoring):
			waiting = "waiting for a restore to finish"
		case err == nil:
			return errors.Join(store.SetRecursionLimit(ctx, conn, env.RecursionMaxRows), store.SetMaxHeldKeys(ctx, conn, env.MaxHeldKeys))
		default:
			return err
		}
		if waiting != said {
			env.Log.Info(waiting)
			said = waiting
		}
		if err := database.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

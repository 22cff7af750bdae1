package summaries

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/internal/consume"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/produce"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

const defaultOutboxBytes = 4 << 30

// RunOptions changes what Run does. The zero value runs everything, on an embedded JetStream.
type RunOptions struct {
	// DataDir holds the embedded JetStream's files. Empty selects a folder in the user's cache.
	DataDir string
	NATS    NATSOptions
	// Only is "producer" or "consumer" to run just that, which needs NATS.URL. Empty runs both.
	Only string
	// Summaries names those to consume for, which needs NATS.URL. Empty selects all.
	Summaries []string
	// PollInterval is the shortest pause between batches while busy. Zero selects 2 ms.
	PollInterval time.Duration
	// Budget is the cores of the database server that small batches may take while nobody waits. Zero selects 0.5.
	Budget float64
	// OutboxMaxBytes is the size at which a source's outbox is cut short. Zero selects 4 GiB.
	OutboxMaxBytes int64
	// Connections bounds the consumers' connections to the source database. Zero selects 8.
	Connections int
	// Tries is how often a failing query is tried before it goes to the exception queue. Zero selects 5.
	Tries int
	// RetryDelay is the pause between those tries. Zero selects one second.
	RetryDelay time.Duration
	// Ready, if set, is told whenever the process gains or loses its connections. A standby is ready.
	Ready func(ready bool)
}

// NATSOptions says which JetStream to use.
type NATSOptions struct {
	// URL lists outside servers, separated by commas. Empty embeds a server.
	URL string
	// Stream is the stream's name. Empty selects one for the database, unless that is missing and "summaryctl" exists.
	Stream string
	// Credentials is the path of a .creds file, and Token a token; both may be empty.
	Credentials, Token string
	// CAFile, CertFile and KeyFile are the paths of PEM files for TLS; all may be empty.
	CAFile, CertFile, KeyFile string
	// Replicas is that of a stream that has to be created. Zero selects one.
	Replicas int
	// MaxBytes is the size of a stream that has to be created. Zero selects 1 GiB.
	MaxBytes int64
}

func (o NATSOptions) options(dataDir string) stream.Options {
	return stream.Options{
		URL: o.URL, DataDir: dataDir, Name: o.Stream, Credentials: o.Credentials, Token: o.Token, CAFile: o.CAFile, Cert: o.CertFile, KeyFile: o.KeyFile,
		Replicas: o.Replicas, MaxBytes: cmp.Or(o.MaxBytes, stream.DefaultMaxBytes),
	}
}

// Run keeps the summaries current until ctx ends, and then returns nil. It may start before any summary exists,
// reconnects for ever, and stands by while another process does the same work. It returns an error only for
// what no retry can put right.
func (c *Client) Run(ctx context.Context, o RunOptions) error {
	embedded := o.NATS.URL == ""
	switch {
	case o.Only != "" && o.Only != "producer" && o.Only != "consumer":
		return fmt.Errorf("--only takes producer or consumer, not %q", o.Only)
	case embedded && (o.Only != "" || len(o.Summaries) > 0):
		return errors.New("--only and --summary share the work with other processes, which an embedded JetStream cannot reach; add --nats-url")
	}
	if o.Ready == nil {
		o.Ready = func(bool) {}
	}
	if embedded {
		lock, err := lockDataDir(o.DataDir, c.source.Address)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }() // the lock goes with the process anyway
		o.DataDir = filepath.Dir(lock.Path())
	}
	log := c.config.Log
	log.Info("starting", "database", c.source.Address.String())
	var backoff lease.Backoff
	var streamFailedAt atomic.Int64
	for {
		err := lease.Hold(ctx, c.source.Address, func(ctx context.Context, l *lease.Lease) error {
			err := c.term(ctx, l, o, &streamFailedAt)
			// An embedded JetStream that fails takes the lease with it, so that a standby can try its own.
			if _, failed := errors.AsType[*stream.Failure](err); failed {
				service.ReportProducerFailure(ctx, l, err)
			}
			return err
		})
		o.Ready(false)
		if errors.Is(err, lease.ErrDatabaseWanted) {
			c.source.Close()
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

// lockDataDir locks the given folder, or else the first free default one, so that a standby needs no setting.
func lockDataDir(given string, address database.Address) (*flock.Flock, error) {
	for n := 1; ; n++ {
		dir := given
		if given == "" {
			cache, err := os.UserCacheDir()
			if err != nil {
				return nil, fmt.Errorf("%w; set --data-dir", err)
			}
			dir = filepath.Join(cache, "summaryctl", fmt.Sprintf("%.6x-%d", sha256.Sum256([]byte(address.String())), n))
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("%w; set --data-dir to a folder that this user may write", err)
		}
		lock := flock.New(filepath.Join(dir, "summaryctl.lock"))
		switch got, err := lock.TryLock(); {
		case err != nil:
			return nil, fmt.Errorf("lock the data directory: %w; set --data-dir to a folder that this user may write", err)
		case got:
			return lock, nil
		case given != "":
			return nil, fmt.Errorf("the data directory %s is in use by another summaryctl run; give a standby a --data-dir of its own", dir)
		}
	}
}

// term works for as long as one lease lasts.
func (c *Client) term(ctx context.Context, l *lease.Lease, o RunOptions, streamFailedAt *atomic.Int64) error {
	env := service.Env{
		Database: c.source.Address, Targets: map[string]database.Address{}, Lease: l, Log: c.config.Log, Summaries: o.Summaries,
		Stalls: &service.Stalls{}, StreamFailedAt: streamFailedAt,
		PollInterval: cmp.Or(o.PollInterval, 2*time.Millisecond), OutboxMaxBytes: cmp.Or(o.OutboxMaxBytes, defaultOutboxBytes),
		Budget: cmp.Or(o.Budget, 0.5), Connections: cmp.Or(o.Connections, 8), Tries: cmp.Or(o.Tries, 5), RetryDelay: cmp.Or(o.RetryDelay, time.Second),
	}
	for name, pool := range c.targets {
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
	if env.Stream, err = stream.Open(o.NATS.options(o.DataDir), env.Log); err != nil {
		return err
	}
	defer env.Stream.Close()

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

// awaitCatalog returns once the database has a whole catalog, and that is this program's.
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

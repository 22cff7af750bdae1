// Package summaries creates, maintains and checks summary tables. It is what the summaryctl command calls.
//
// A summary is a plain table that stays equal to a SELECT. [Client.Create] builds one, [Client.Run] keeps all
// of them current, and [Client.Wait] returns once they reflect what has been committed.
package summaries

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Config says where the databases are.
type Config struct {
	// DatabaseURL is the database that has the sources. What it leaves out comes from the PG* variables.
	DatabaseURL string
	// ConnConfig, if set, is used in place of DatabaseURL. It must come from pgx.ParseConfig.
	ConnConfig *pgx.ConnConfig
	// BeforeConnect, if set, may change the configuration of each new connection, to a target too. A login that
	// takes a short-lived token sets its Password here.
	BeforeConnect func(context.Context, *pgx.ConnConfig) error
	// Targets gives, by name, the URLs of other databases in which summaries may live.
	Targets map[string]string
	// Log receives what Run has to say. Nil selects slog.Default.
	Log *slog.Logger
	// Progress, if set, is told how far a build has come.
	Progress func(summary, step string, done, total int)
}

// Client works on one database's summaries. It is safe for concurrent use.
type Client struct {
	config  Config
	source  *database.Pool
	targets map[string]*database.Pool
}

// clientSessions bounds the connections that a Client's calls hold at once.
const clientSessions = 8

func newPool(address database.Address) *database.Pool {
	pool := database.NewPool(address, "client", clientSessions)
	pool.Patient = true
	return pool
}

// Open checks the configuration. Connections are made as they are needed.
func Open(config Config) (*Client, error) {
	if config.Log == nil {
		config.Log = slog.Default()
	}
	var address database.Address
	var err error
	if config.ConnConfig != nil {
		address, err = database.FromConfig(config.ConnConfig, config.BeforeConnect)
	} else {
		address, err = database.ParseWith(config.DatabaseURL, config.BeforeConnect)
	}
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, source: newPool(address), targets: map[string]*database.Pool{}}
	for name, url := range config.Targets {
		if address, err = database.ParseWith(url, config.BeforeConnect); err != nil {
			return nil, fmt.Errorf("target %s: %w", name, err)
		}
		c.targets[name] = newPool(address)
	}
	return c, nil
}

// Close closes the connections.
func (c *Client) Close() {
	c.source.Close()
	for _, pool := range c.targets {
		pool.Close()
	}
}

// session lends a connection to the source database.
func (c *Client) session(ctx context.Context, work func(*database.Conn) error) error {
	return classify(c.source.With(ctx, "", work))
}

// installed is session for work that needs the catalog.
func (c *Client) installed(ctx context.Context, work func(*database.Conn) error) error {
	return c.session(ctx, func(conn *database.Conn) error {
		if err := store.Check(ctx, conn); err != nil {
			return err
		}
		return work(conn)
	})
}

// ifInstalled is installed for work that has nothing to do in a database with no catalog.
func (c *Client) ifInstalled(ctx context.Context, work func(*database.Conn) error) error {
	if err := c.installed(ctx, work); !errors.Is(err, store.ErrNotInstalled) {
		return err
	}
	return nil
}

// withTarget adds a connection to the named target, if that is another database.
func (c *Client) withTarget(ctx context.Context, source *database.Conn, target string, work func(store.Sessions) error) error {
	if target == "" {
		return work(store.Sessions{Source: source, Target: source})
	}
	pool := c.targets[target]
	if pool == nil {
		return fmt.Errorf("the target %q is not in the settings; give its URL under targets, or as --target-url if it is the default one", target)
	}
	return pool.With(ctx, "", func(conn *database.Conn) error { return work(store.Sessions{Source: source, Target: conn}) })
}

// locked runs work under a summary's apply lock, with a job that would rebuild it as it then is.
func (c *Client) locked(ctx context.Context, source *database.Conn, summary store.Summary, work func(rebuild.Job) error) error {
	return c.withTarget(ctx, source, summary.Target, func(s store.Sessions) error {
		return s.Locked(ctx, summary.UID, true, func() (err error) {
			if summary, err = store.Load(ctx, source, summary.ID); err != nil {
				return err
			}
			return work(c.job(s, summary))
		})
	})
}

func (c *Client) job(s store.Sessions, summary store.Summary) rebuild.Job {
	return rebuild.Job{Sessions: s, Summary: summary, Progress: func(step string, done, total int) { c.progress(summary.Name, step, done, total) }}
}

func (c *Client) progress(summary, step string, done, total int) {
	if c.config.Progress != nil {
		c.config.Progress(summary, step, done, total)
	}
}

// waiting returns a function that reports a wait for a lock.
func (c *Client) waiting(summary, what string) func() {
	return func() { c.progress(summary, "waiting for "+what, 0, 1) }
}

// named returns the named summaries, or all if there are no names, each after those that it reads.
func named(ctx context.Context, conn *database.Conn, names []string) ([]store.Summary, error) {
	all, err := store.Summaries(ctx, conn)
	if err != nil {
		return nil, err
	}
	if len(names) > 0 {
		all = nil
	}
	for _, name := range names {
		found, err := store.Find(ctx, conn, name)
		if err != nil {
			return nil, err
		}
		all = append(all, found)
	}
	byID, ids := map[int32]store.Summary{}, []int32{}
	for _, s := range all {
		byID[s.ID], ids = s, append(ids, s.ID)
	}
	order, err := store.InDependencyOrder(ctx, conn, ids)
	ordered := make([]store.Summary, len(order))
	for i, id := range order {
		ordered[i] = byID[id]
	}
	return ordered, err
}

// each calls work for the named summaries, or for all, in the order of their dependencies.
func (c *Client) each(ctx context.Context, names []string, work func(*database.Conn, store.Summary) error) error {
	with := c.installed
	if len(names) == 0 {
		with = c.ifInstalled
	}
	return with(ctx, func(conn *database.Conn) error {
		summaries, err := named(ctx, conn, names)
		if err != nil {
			return err
		}
		for _, summary := range summaries {
			if err := work(conn, summary); err != nil {
				return fmt.Errorf("%s: %w", summary.Name, err)
			}
		}
		return nil
	})
}

// Package client lends commands their connections, and finds and locks the summaries that they name.
package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Client is what every command works through. It is safe for concurrent use.
type Client struct {
	Source  *database.Pool
	Targets map[string]*database.Pool
	Log     *slog.Logger
	// Progress is told how far a build has come.
	Progress func(summary, step string, done, total int)
}

// mostSessions bounds the connections to one database that a Client's calls hold at once.
const mostSessions = 8

// NewPool returns the connections to one of a Client's databases.
func NewPool(address database.Address) *database.Pool {
	pool := database.NewPool(address, "client", mostSessions)
	pool.Patient = true
	return pool
}

// Close closes the connections.
func (c *Client) Close() {
	c.Source.Close()
	for _, pool := range c.Targets {
		pool.Close()
	}
}

// Session lends a connection to the source database.
func (c *Client) Session(ctx context.Context, work func(*database.Conn) error) error {
	return c.Source.With(ctx, "", work)
}

// Installed is like Session, but fails if the catalog is not installed.
func (c *Client) Installed(ctx context.Context, work func(*database.Conn) error) error {
	return c.Session(ctx, func(conn *database.Conn) error {
		if err := store.Check(ctx, conn); err != nil {
			return err
		}
		return work(conn)
	})
}

// IfInstalled is like Installed, but does nothing in a database with no catalog.
func (c *Client) IfInstalled(ctx context.Context, work func(*database.Conn) error) error {
	if err := c.Installed(ctx, work); !errors.Is(err, store.ErrNotInstalled) {
		return err
	}
	return nil
}

// WithTarget adds a connection to the named target, if that is another database.
func (c *Client) WithTarget(ctx context.Context, source *database.Conn, target string, work func(store.Sessions) error) error {
	if target == "" {
		return work(store.Sessions{Source: source, Target: source})
	}
	pool := c.Targets[target]
	if pool == nil {
		return fmt.Errorf("the target %q is not in the settings; give its URL under targets, or as --target-url if it is the default one", target)
	}
	return pool.With(ctx, "", func(conn *database.Conn) error { return work(store.Sessions{Source: source, Target: conn}) })
}

// Locked runs work under a summary's apply lock, with a rebuild job for the summary as read under that lock.
func (c *Client) Locked(ctx context.Context, source *database.Conn, summary store.Summary, work func(rebuild.Job) error) error {
	return c.WithTarget(ctx, source, summary.Target, func(s store.Sessions) error {
		return s.Locked(ctx, summary.UID, true, func() (err error) {
			if summary, err = store.Load(ctx, source, summary.ID); err != nil {
				return err
			}
			return work(c.Job(s, summary))
		})
	})
}

// Job returns a job that rebuilds a summary.
func (c *Client) Job(s store.Sessions, summary store.Summary) rebuild.Job {
	return rebuild.Job{Sessions: s, Summary: summary, Log: c.Log, Progress: func(step string, done, total int) { c.Progress(summary.Name, step, done, total) }}
}

// Waiting returns a function that reports a wait for a lock.
func (c *Client) Waiting(summary, what string) func() {
	return func() { c.Progress(summary, "waiting for "+what, 0, 1) }
}

// Named returns the named summaries, or all if there are no names, each after those that it reads.
func Named(ctx context.Context, conn *database.Conn, names []string) ([]store.Summary, error) {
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

// Each calls work for the named summaries, or for all, in the order of their dependencies.
func (c *Client) Each(ctx context.Context, names []string, work func(*database.Conn, store.Summary) error) error {
	with := c.Installed
	if len(names) == 0 {
		with = c.IfInstalled
	}
	return with(ctx, func(conn *database.Conn) error {
		summaries, err := Named(ctx, conn, names)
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

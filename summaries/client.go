// Package summaries creates, maintains and checks summary tables. It is what the summaryctl command calls.
//
// A summary is a plain table that stays equal to a SELECT. [Client.Create] builds one, [Client.Run] keeps all
// of them current, and [Client.Wait] returns once they reflect what has been committed.
package summaries

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/check"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/create"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/files"
	"github.com/summaryctl/summaryctl/internal/manage"
	"github.com/summaryctl/summaryctl/internal/run"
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
	// Log receives Run's log messages. Nil selects slog.Default.
	Log *slog.Logger
	// Progress, if set, is told how far a build has come.
	Progress func(summary, step string, done, total int)
}

// Client works on one database's summaries. It is safe for concurrent use.
type Client struct{ inner *client.Client }

// Open checks the configuration. Connections are made as they are needed.
func Open(config Config) (*Client, error) {
	if config.Log == nil {
		config.Log = slog.Default()
	}
	if config.Progress == nil {
		config.Progress = func(string, string, int, int) {}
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
	c := &client.Client{Source: client.NewPool(address), Targets: map[string]*database.Pool{}, Log: config.Log, Progress: config.Progress}
	for name, url := range config.Targets {
		if address, err = database.ParseWith(url, config.BeforeConnect); err != nil {
			return nil, fmt.Errorf("target %s: %w", name, err)
		}
		c.Targets[name] = client.NewPool(address)
	}
	return &Client{c}, nil
}

// Close closes the connections.
func (c *Client) Close() { c.inner.Close() }

func (c *Client) creator() create.Creator { return create.Creator{Client: c.inner} }
func (c *Client) syncer() files.Syncer    { return files.Syncer{Client: c.inner} }
func (c *Client) manager() manage.Manager { return manage.Manager{Client: c.inner} }
func (c *Client) checker() check.Checker  { return check.Checker{Client: c.inner} }
func (c *Client) runner() run.Runner      { return run.Runner{Client: c.inner} }

// converted never returns nil, so that an empty list is [] in JSON and not null.
func converted[From, To any](items []From, convert func(From) To) []To {
	all := make([]To, len(items))
	for i, item := range items {
		all[i] = convert(item)
	}
	return all
}

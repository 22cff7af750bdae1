// Package fuzz checks summaries against PostgreSQL on random schemas, queries and transactions.
//
// A difference must always be the engine's fault, so every query is deterministic as text and cannot raise an
// error: order is total wherever it matters, and values that are equal but print differently never compete (see kind).
package fuzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	queriesPerScenario      = 10
	transactionsPerScenario = 6
)

// Engine keeps tables equal to queries. Its methods are called one at a time.
type Engine interface {
	// Create makes the table. If it fails it must leave nothing behind.
	Create(ctx context.Context, name, query string) error
	// Wait returns when every table reflects all that has committed. It must give up by itself.
	Wait(ctx context.Context) error
	// Rebuilds counts the times that a table was recomputed after its creation.
	Rebuilds(ctx context.Context, name string) (int, error)
	Drop(ctx context.Context, names ...string) error
}

// FreshEngine is an Engine whose tables have fresh views.
type FreshEngine interface {
	// FreshView returns the name of a table's, and whether it may answer by running the query.
	FreshView(name string) (view string, mayRunQuery bool)
}

// Constructs is the SQL that queries are drawn from. It is a flag.Value.
type Constructs int

const (
	// Relational is filters, joins, EXISTS and its kin, plain aggregates and set operations.
	Relational Constructs = iota
	// Any adds windows, LIMIT, LATERAL, scalar subqueries, grouping sets, set functions, recursion and the clock.
	// Each query has at least one of them.
	Any
	// Ordered is small queries over longer tables: frames, ranks, percentiles, joins on ranges and recursion. The indexes
	// that fit them are present, absent, or dropped midway.
	Ordered
)

// AllConstructs lists every set.
var AllConstructs = []Constructs{Relational, Any, Ordered}

func (c Constructs) String() string { return []string{"relational", "any", "ordered"}[c] }

// Set parses what String returns.
func (c *Constructs) Set(name string) error {
	for _, known := range AllConstructs {
		if name == known.String() {
			*c = known
			return nil
		}
	}
	return errors.New("want relational, any or ordered")
}

// Options configure Run.
type Options struct {
	// URL is the engine's database. The run creates and drops t0 to t3, v0, v1, s0 to s9 and two schemas in it,
	// so runs that go on at once need a database each.
	URL    string
	Engine Engine
	// Readers, if set, are two roles that the URL's can become, and whose names end in 1 and 2. Summaries then get policies.
	Readers []string
	// Seed draws the first schema and its ten queries, Seed+1 the next, and so on.
	Seed       uint64
	Queries    int
	Constructs Constructs
	// Keys gives a key to each query that can have one, and plants rows that fail. Only those queries count. It needs a KeyEngine.
	Keys bool
	// ShrinkFor is how long a failure is simplified. Zero selects one minute; a negative value, not at all.
	ShrinkFor time.Duration
	// Progress, if set, is called after each schema with the number of queries that have passed.
	Progress func(passed int)
}

// Failure is the error for an engine that refused a query, got it wrong, or rebuilt it.
type Failure struct {
	// Seed, as Options.Seed, meets the failure within the first ten queries.
	Seed       uint64
	Constructs Constructs
	Problem    string
	// Case is the smallest scenario found that fails the same way, as an acceptance case.
	Case string
}

// Error is itself an acceptance case, with the seed and the problem as its opening comment.
func (f *Failure) Error() string {
	return fmt.Sprintf("-- Seed %d, %s constructs: %s\n%s", f.Seed, f.Constructs, strings.ReplaceAll(f.Problem, "\n", "\n-- "), f.Case)
}

// Run tries queries until the first failure, which it shrinks and returns as a *Failure.
func Run(ctx context.Context, options Options) error {
	conn, err := connect(ctx, options.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	p := player{conn: conn, engine: options.Engine, readers: options.Readers}
	if options.Keys {
		p.withKey = new(int)
	}
	if _, err := conn.Exec(ctx, "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC"); err != nil {
		return err
	}

	for seed, passed := options.Seed, 0; passed < options.Queries; seed++ {
		s, err := p.draw(ctx, seed, options.Constructs)
		if err == nil && !options.Keys {
			s.summaries = s.summaries[:min(len(s.summaries), options.Queries-passed)]
		}
		if err == nil {
			err = p.play(ctx, s)
		}
		if found, ok := errors.AsType[*fault](err); ok && ctx.Err() == nil {
			s, found = shrink(ctx, p, s, found, cmp.Or(options.ShrinkFor, time.Minute))
			return &Failure{Seed: seed, Constructs: options.Constructs, Problem: found.Error(), Case: s.asCase(options.Constructs)}
		}
		if err != nil {
			return fmt.Errorf("seed %d, %s constructs: %w", seed, options.Constructs, err)
		}
		if passed += len(s.summaries); options.Keys {
			passed = *p.withKey
		}
		if options.Progress != nil {
			options.Progress(passed)
		}
	}
	return nil
}

// notices is the key under which a connection keeps what the server has said.
const notices = "notices"

func connect(ctx context.Context, url string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	// Tables that were never analysed look large, and compiling a query would take far longer than running it.
	config.RuntimeParams["jit"] = "off"
	config.RuntimeParams["max_parallel_workers_per_gather"] = "0"
	config.RuntimeParams["search_path"] = oracleSchema + ", public"
	config.RuntimeParams["statement_timeout"] = "60s"
	config.OnNotice = func(conn *pgconn.PgConn, notice *pgconn.Notice) {
		said, _ := conn.CustomData()[notices].(string)
		conn.CustomData()[notices] = said + notice.Message + "; "
	}
	return pgx.ConnectConfig(ctx, config)
}

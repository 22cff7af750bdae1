package summaries

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Definition describes a summary.
type Definition struct {
	// Name is a SQL name, with an optional schema.
	Name string
	// Query is one SELECT.
	Query string
	// Strategy is "auto", which may rebuild when that is quicker than a backlog; "incremental", which never
	// does; or "recompute", which runs the query on a schedule. Empty selects "auto".
	Strategy string
	// Every is how often the clock advances, or the query is recomputed. Zero selects a default.
	Every time.Duration
	// Target names one of Config.Targets. Empty keeps the summary beside its sources.
	Target string
	// Replace gives an existing summary this definition, where Create would otherwise fail.
	Replace bool
	// FreshView names a view that always equals the query, the reader's own uncommitted writes included. With no
	// schema it goes beside the summary. Empty makes none, and leaves a replaced summary the one that it has.
	FreshView string
	// DropFreshView takes away the fresh view of a replaced summary, if FreshView is empty.
	DropFreshView bool
}

func (d *Definition) check() (err error) {
	d.Strategy = cmp.Or(d.Strategy, store.Auto)
	if !slices.Contains([]string{store.Auto, store.Incremental, store.Recompute}, d.Strategy) {
		return errorf(ErrRefused, "the strategy %q is unknown; use auto, incremental or recompute", d.Strategy)
	}
	if d.Every < 0 {
		return errorf(ErrRefused, "the interval cannot be negative")
	}
	if d.Query, err = query.Select(d.Query); err != nil {
		return kindError{err, ErrRefused}
	}
	return nil
}

// freshView returns the name that the fresh view is to have, which is empty for none, or nil to leave it as it is.
func (d Definition) freshView() *string {
	if d.FreshView == "" && !d.DropFreshView {
		return nil
	}
	return &d.FreshView
}

type tableName struct{ schema, table string }

func (n tableName) String() string { return database.Quote(n.schema, n.table) }

// splitName reads a name before there may be a catalog, which then judges it.
func splitName(ctx context.Context, conn *database.Conn, name string) (tableName, error) {
	parts, err := database.Value[[]string](ctx, conn, "SELECT parse_ident($1)", name)
	switch {
	case database.InClass(err, pgerrcode.IsDataException) || len(parts) > 2:
		return tableName{}, errorf(ErrRefused, `%q is not a SQL name; write name or schema.name, with "double quotes" round a part that has other characters`, name)
	case err != nil:
		return tableName{}, err
	case len(parts) == 2:
		return tableName{parts[0], parts[1]}, nil
	case len(conn.UserPath) == 0:
		return tableName{}, errorf(ErrRefused, "the search path has no schema for %s; write it as schema.name", name)
	}
	return tableName{conn.UserPath[0], parts[0]}, nil
}

func findExactly(ctx context.Context, conn *database.Conn, name tableName) (*store.Summary, error) {
	if err := store.Check(ctx, conn); errors.Is(err, store.ErrNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return store.FindExactly(ctx, conn, name.schema, name.table)
}

// register adds a summary to the catalog, which it installs if need be, inside the caller's transaction.
func register(ctx context.Context, conn *database.Conn, name tableName, target string) (id int32, installed bool, err error) {
	return store.AddSummary(ctx, conn, name.schema, name.table, target)
}

// define adds a definition to a summary and compiles it, inside the caller's transaction.
func define(ctx context.Context, conn *database.Conn, summary int32, d Definition) (*inspect.Compiled, error) {
	return defineFor(ctx, conn, summary, d, 0)
}

// defineFor is define for a summary that is to take the place of a view, if that is not zero.
func defineFor(ctx context.Context, conn *database.Conn, summary int32, d Definition, view uint32) (*inspect.Compiled, error) {
	settings, err := store.UserSettings(ctx, conn)
	if err == nil {
		_, err = store.CheckFreshView(ctx, conn, summary, d.freshView())
	}
	if err == nil {
		err = conn.Do(ctx, store.UseSettings, settings)
	}
	if err != nil {
		return nil, err
	}
	// Sent on its own, the query's mistakes come back with their place in it.
	if _, err := conn.PgConn().Prepare(ctx, "", d.Query, nil); err != nil {
		if cause, ok := errors.AsType[*pgconn.PgError](err); ok && !database.IsTransient(err) {
			return nil, &query.TextError{Message: cause.Message, Hint: cause.Hint, Text: d.Query, Position: int(cause.Position)}
		}
		return nil, err
	}
	stored, err := store.AddDefinition(ctx, conn, summary, store.Definition{Query: strings.TrimSpace(d.Query), Settings: settings, Strategy: d.Strategy, Every: d.Every})
	if err != nil {
		return nil, err
	}
	if view != 0 {
		if obstacle, err := store.AdoptionObstacle(ctx, conn, view, stored.ID); err != nil {
			return nil, err
		} else if obstacle != "" {
			return nil, errorf(ErrRefused, "%s cannot be adopted: %s", d.Name, obstacle)
		}
	}
	return inspect.Compile(ctx, conn, stored, 0)
}

// begin does work in a transaction that it leaves open. Parsing a query locks its tables one by one, so it waits only
// briefly for each, and otherwise lets go of all and starts again: a migration never loses a deadlock to it.
func begin(ctx context.Context, conn *database.Conn, waiting func(), work func() error) error {
	return database.RetryLockConflicts(ctx, waiting, func(timeout time.Duration) error {
		err := conn.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED")
		if err == nil {
			err = conn.Do(ctx, "SELECT set_config('lock_timeout', $1::bigint::text, true)", timeout.Milliseconds())
		}
		if err == nil {
			err = work()
		}
		if err != nil {
			conn.Rollback()
		}
		return err
	})
}

// upgrade brings an earlier catalog up to date, if there is one.
func (c *Client) upgrade(ctx context.Context) error {
	return c.session(ctx, func(conn *database.Conn) error {
		if err := store.Upgrade(ctx, conn); !errors.Is(err, store.ErrNotInstalled) {
			return err
		}
		return nil
	})
}

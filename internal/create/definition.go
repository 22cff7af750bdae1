package create

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Definition is what a summary is to be; summaries.Definition has the details.
type Definition struct {
	Name, Query, Strategy, Target string
	Every                         time.Duration
	Replace                       bool
	// FreshView is the name that the fresh view is to have, which is empty for none, or nil to leave it as it is.
	FreshView *string
	// Key names the column that is to be the key, and is empty or nil in the same way.
	Key *string
	// Feed says whether it is to have a feed, or is nil to leave that as it is.
	Feed *bool
	// FromTable has an adopted tenant view read the table, and not its fresh rows.
	FromTable bool
}

// Check validates what it can without a database, and fills in the defaults.
func (d *Definition) Check() (err error) {
	d.Strategy = cmp.Or(d.Strategy, store.Auto)
	if !slices.Contains([]string{store.Auto, store.Incremental, store.Recompute}, d.Strategy) {
		return client.Errorf(client.Refused, "the strategy %q is unknown; use auto, incremental or recompute", d.Strategy)
	}
	if d.Every < 0 {
		return client.Errorf(client.Refused, "the interval cannot be negative")
	}
	if d.Query, err = query.Select(d.Query); err != nil {
		return &client.Error{Kind: client.Refused, Err: err}
	}
	return nil
}

// TableName is a summary's name, unquoted.
type TableName struct{ Schema, Table string }

func (n TableName) String() string { return database.Quote(n.Schema, n.Table) }

// SplitName parses a name without the catalog, which may not be installed yet and validates the name later.
func SplitName(ctx context.Context, conn *database.Conn, name string) (TableName, error) {
	parts, err := database.Value[[]string](ctx, conn, "SELECT parse_ident($1)", name)
	switch {
	case database.InClass(err, pgerrcode.IsDataException) || len(parts) > 2:
		return TableName{}, client.Errorf(client.Refused, `%q is not a SQL name; write name or schema.name, with "double quotes" round a part that has other characters`, name)
	case err != nil:
		return TableName{}, err
	case len(parts) == 2:
		return TableName{parts[0], parts[1]}, nil
	case len(conn.UserPath) == 0:
		return TableName{}, client.Errorf(client.Refused, "the search path has no schema for %s; write it as schema.name", name)
	}
	return TableName{conn.UserPath[0], parts[0]}, nil
}

// FindExactly returns the summary that has a name, or nil.
func FindExactly(ctx context.Context, conn *database.Conn, name TableName) (*store.Summary, error) {
	if err := store.Check(ctx, conn); errors.Is(err, store.ErrNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return store.FindExactly(ctx, conn, name.Schema, name.Table)
}

// define adds a definition to a summary and compiles it, inside the caller's transaction.
func define(ctx context.Context, conn *database.Conn, summary int32, d Definition) (*inspect.Compiled, error) {
	return defineFor(ctx, conn, summary, d, 0)
}

// defineFor is define for a summary that is to take the place of a view, if that is not zero.
func defineFor(ctx context.Context, conn *database.Conn, summary int32, d Definition, view uint32) (*inspect.Compiled, error) {
	settings, err := store.UserSettings(ctx, conn)
	if err == nil {
		_, err = store.CheckFreshView(ctx, conn, summary, d.FreshView)
	}
	if err == nil {
		err = conn.Do(ctx, store.UseSettings, settings)
	}
	if err != nil {
		return nil, err
	}
	// The query is sent on its own so that error positions refer to the user's text.
	if _, err := conn.PgConn().Prepare(ctx, "", d.Query, nil); err != nil {
		if cause, ok := errors.AsType[*pgconn.PgError](err); ok && !database.IsTransient(err) {
			return nil, &query.TextError{Message: cause.Message, Hint: cause.Hint, Text: d.Query, Position: int(cause.Position)}
		}
		return nil, err
	}
	stored, err := store.AddDefinition(ctx, conn, summary, store.Definition{Query: strings.TrimSpace(d.Query), Settings: settings, Strategy: d.Strategy, Every: d.Every}, d.Key)
	if err != nil {
		return nil, err
	}
	if view != 0 {
		if obstacle, err := store.AdoptionObstacle(ctx, conn, view, stored.ID); err != nil {
			return nil, err
		} else if obstacle != "" {
			return nil, client.Errorf(client.Refused, "%s cannot be adopted: %s", d.Name, obstacle)
		}
	}
	return inspect.Compile(ctx, conn, stored, 0)
}

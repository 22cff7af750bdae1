package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Raised returns the error with which one of summaryctl's own SQL functions turned a request down, or nil.
func Raised(err error) *pgconn.PgError {
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && cause.SchemaName == "summaryctl" {
		return cause
	}
	return nil
}

// IncompatibleDependent returns the summary whose query cannot be kept over another's new columns, if err is about one.
func IncompatibleDependent(err error) (summary int32, ok bool) {
	cause := Raised(err)
	if cause == nil || cause.TableName != "summaries" {
		return 0, false
	}
	id, err := strconv.ParseInt(cause.ColumnName, 10, 32)
	return int32(id), err == nil
}

// FindExactly returns the summary that has this schema and name, or nil.
func FindExactly(ctx context.Context, conn *database.Conn, schema, table string) (*Summary, error) {
	ids, err := database.Values[int32](ctx, conn, "SELECT id FROM summaryctl_private.named WHERE schema_name = $1 AND table_name = $2", schema, table)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	summary, err := Load(ctx, conn, ids[0])
	return &summary, err
}

// Occupant is the relation that has a name. Its OID is zero if there is none.
type Occupant struct {
	OID  uint32
	Kind string // pg_class.relkind
	// Name is quoted and qualified.
	Name string
	// Problem says why no summary can be made in that schema.
	Problem string
}

// FindOccupant looks at the name that a new summary is to have. It needs no catalog.
func FindOccupant(ctx context.Context, conn *database.Conn, schema, table string) (o Occupant, err error) {
	err = conn.QueryRow(ctx, `SELECT COALESCE(c.oid, 0), COALESCE(c.relkind::text, ''), format('%I.%I', $1::text, $2::text), CASE
		WHEN n.oid IS NULL THEN format('the schema %I does not exist; create it, or choose another', $1)
		WHEN n.nspname IN ('summaryctl', 'summaryctl_private') THEN format('the schema %I is summaryctl''s own; choose another', $1)
		WHEN NOT has_schema_privilege(n.oid, 'CREATE') THEN format('role %I may not create tables in schema %I; GRANT CREATE ON SCHEMA %2$I TO %1$I, or choose another', current_user, $1)
		WHEN NOT has_database_privilege(current_database(), 'TEMPORARY') THEN
			format('role %I may not create temporary tables; GRANT TEMPORARY ON DATABASE %I TO %1$I', current_user, current_database())
		ELSE '' END
		FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1 LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2`,
		schema, table).Scan(&o.OID, &o.Kind, &o.Name, &o.Problem)
	return o, err
}

// AddSummary adds a summary to the catalog, which it installs if need be, inside the caller's transaction.
func AddSummary(ctx context.Context, conn *database.Conn, schema, table, target string) (id int32, installed bool, err error) {
	if err := conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, 0)", LockInstall); err != nil {
		return 0, false, err
	}
	if installed, err = Ensure(ctx, conn); err != nil {
		return 0, false, err
	}
	id, err = database.Value[int32](ctx, conn, "SELECT summaryctl_private.add_summary($1, $2, $3)", schema, table, target)
	return id, installed, err
}

// UserPath returns the search path that a session started with, as the setting takes it.
func UserPath(conn *database.Conn) string {
	path := make([]string, len(conn.UserPath))
	for i, schema := range conn.UserPath {
		path[i] = database.Quote(schema)
	}
	return strings.Join(path, ", ")
}

// UserSettings returns the settings that a summary keeps, as the user's own session would have them.
func UserSettings(ctx context.Context, conn *database.Conn) (map[string]string, error) {
	return database.Value[map[string]string](ctx, conn, "SELECT summaryctl_private.session_settings() || jsonb_build_object('search_path', $1::text)", UserPath(conn))
}

// AddDefinition stores a definition and makes its view, and returns it with its ID, its view's name and its
// key. An empty key is none, and nil keeps the summary's.
func AddDefinition(ctx context.Context, conn *database.Conn, summary int32, d Definition, key *string) (Definition, error) {
	id, err := database.Value[int64](ctx, conn, "SELECT summaryctl_private.add_definition($1, $2, $3, $4, NULLIF($5::interval, '0'), $6)",
		summary, d.Query, d.Settings, d.Strategy, d.Every, key)
	switch {
	case database.HasCode(err, pgerrcode.DuplicateColumn):
		return d, &Forbidden{Reason: database.Explain(err) + "; give each column a name of its own with AS"}
	case database.HasCode(err, pgerrcode.InsufficientPrivilege):
		return d, fmt.Errorf("%w; connect as the owner of the tables that the query reads", err)
	case err != nil:
		return d, err
	}
	return LoadDefinition(ctx, conn, id)
}

// RefuseCycle fails if a definition reads its own summary.
func RefuseCycle(ctx context.Context, conn *database.Conn, definition int64) error {
	return conn.Do(ctx, "SELECT summaryctl_private.refuse_cycle($1)", definition)
}

// SettleReplace removes a definition that was not built. If it was built, it removes any earlier pending definition.
func SettleReplace(ctx context.Context, conn *database.Conn, summary int32, definition int64) error {
	return conn.Do(ctx, `SELECT summaryctl_private.remove_definition(d.id) FROM summaryctl_private.summaries s
		JOIN summaryctl_private.definitions d ON d.summary = s.id AND d.id <> s.definition
		WHERE s.id = $1 AND (d.id = $2 OR d.id < $2 AND s.definition = $2)`, summary, definition)
}

// ReleaseView drops a definition's view until the next rebuild makes it again.
func ReleaseView(ctx context.Context, conn *database.Conn, definition int64) error {
	return conn.Do(ctx, "SELECT summaryctl_private.release_view($1)", definition)
}

// MeansTheSame reports whether a query, read now along the user's search path, means what a definition does.
func MeansTheSame(ctx context.Context, conn *database.Conn, definition int64, query string) (same bool, err error) {
	err = conn.WithLockRetry(ctx, nil, func() error {
		same, err = database.Value[bool](ctx, conn, "SELECT summaryctl_private.means_the_same($1, $2, $3)", definition, query, UserPath(conn))
		return err
	})
	return same, err
}

// IsSameDefinition reports whether giving a summary the query, strategy and interval of d and a key, in place of one of
// its definitions, would change nothing.
func IsSameDefinition(ctx context.Context, conn *database.Conn, definition int64, d Definition, key *string) (same bool, err error) {
	err = conn.WithLockRetry(ctx, nil, func() error {
		same, err = database.Value[bool](ctx, conn, "SELECT summaryctl_private.is_same_definition($1, $2, $3, $4, NULLIF($5::interval, '0'), $6)",
			definition, d.Query, UserPath(conn), d.Strategy, d.Every, key)
		return err
	})
	return same, err
}

// IsSameQuery reports whether two definitions give the same rows.
func IsSameQuery(ctx context.Context, conn *database.Conn, one, other int64) (bool, error) {
	return database.Value[bool](ctx, conn, `SELECT count(DISTINCT (summaryctl_private.view_text(to_regclass(view_name)), settings - 'search_path')) = 1
		FROM summaryctl_private.definitions WHERE id IN ($1, $2)`, one, other)
}

// DefinitionText returns a definition's query with every name in full, or as it last was if its view is gone.
func DefinitionText(ctx context.Context, conn *database.Conn, definition int64) (string, error) {
	return database.Value[string](ctx, conn,
		"SELECT COALESCE(summaryctl_private.view_text(summaryctl_private.view_of($1)), summaryctl_private.query_of($1))", definition)
}

// CheckFreshView says why a summary cannot have a fresh view of this name, and otherwise whether NameFreshView would
// change anything.
func CheckFreshView(ctx context.Context, conn *database.Conn, summary int32, name *string) (differs bool, err error) {
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.fresh_view_differs($1, $2)", summary, name)
}

// NameFreshView gives a summary a fresh view of this name, or none if that is empty. Nil changes nothing.
func NameFreshView(ctx context.Context, conn *database.Conn, summary int32, name *string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.name_fresh_view($1, $2) WHERE summaryctl_private.fresh_view_differs($1, $2)", summary, name)
}

// FreshViewName returns the quoted and qualified name of a summary's fresh view, or nothing.
func FreshViewName(ctx context.Context, conn *database.Conn, summary int32) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.fresh_view_name($1), '')", summary)
}

// Applied returns the statements that apply last ran for a summary.
func Applied[T any](ctx context.Context, conn *database.Conn, summary int32) ([]T, error) {
	return database.Value[[]T](ctx, conn, "SELECT COALESCE(applied, 'null') FROM summaryctl_private.controls WHERE summary = $1", summary)
}

// SetApplied stores what Applied returns.
func SetApplied[T any](ctx context.Context, conn *database.Conn, summary int32, statements []T) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.controls SET applied = $2 WHERE summary = $1", summary, statements)
}

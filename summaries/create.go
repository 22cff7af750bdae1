package summaries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/rebuild"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/sql"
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
}

func (d *Definition) check() (err error) {
	d.Strategy = cmp.Or(d.Strategy, store.Auto)
	if !slices.Contains([]string{store.Auto, store.Incremental, store.Recompute}, d.Strategy) {
		return fmt.Errorf("the strategy %q is unknown; use auto, incremental or recompute", d.Strategy)
	}
	if d.Every < 0 {
		return errors.New("the interval cannot be negative")
	}
	d.Query, err = query.Select(d.Query)
	return err
}

// creation is a Definition and what else its build has to do.
type creation struct {
	Definition
	replaces uint32 // a materialized view
	finish   func(context.Context, *database.Conn) error
}

// Create installs what is missing, builds the summary, and returns its plan once the table is filled. Writers
// and readers go on meanwhile. If it fails, or ctx ends, nothing is left behind and a summary that was to be
// replaced stays as it was.
func (c *Client) Create(ctx context.Context, d Definition) (*Plan, error) {
	return c.create(ctx, creation{Definition: d})
}

func (c *Client) create(ctx context.Context, cr creation) (result *Plan, err error) {
	if err := cr.check(); err != nil {
		return nil, err
	}
	err = c.session(ctx, func(source *database.Conn) error {
		name, err := splitName(ctx, source, cr.Name)
		if err != nil {
			return err
		}
		existing, err := findExactly(ctx, source, name)
		switch {
		case err != nil:
			return err
		case existing == nil:
			return c.withTarget(ctx, source, cr.Target, func(s store.Sessions) (err error) {
				result, err = c.createNew(ctx, s, name, cr)
				return err
			})
		case !cr.Replace:
			return fmt.Errorf("the summary %s already exists; use --replace to give it this query, or choose another name", existing.Name)
		case cr.Target != existing.Target:
			return fmt.Errorf("%s lives in %s, and a summary cannot move; name that target, or drop it and create it again", existing.Name, describeTarget(existing.Target))
		}
		return c.locked(ctx, source, *existing, func(job rebuild.Job) (err error) {
			result, err = c.replace(ctx, job, cr)
			return err
		})
	})
	return result, err
}

func describeTarget(target string) string {
	if target == "" {
		return "the source database"
	}
	return "the target " + target
}

type tableName struct{ schema, table string }

func (n tableName) String() string { return database.Quote(n.schema, n.table) }

// longestName is PostgreSQL's limit, past which it would cut a name short.
const longestName = 63

func splitName(ctx context.Context, conn *database.Conn, name string) (tableName, error) {
	parts, err := database.Value[[]string](ctx, conn, "SELECT parse_ident($1)", name)
	switch {
	case database.HasCode(err, "22") || len(parts) > 2:
		return tableName{}, fmt.Errorf(`%q is not a SQL name; write name or schema.name, with "double quotes" round a part that has other characters`, name)
	case err != nil:
		return tableName{}, err
	case len(parts[0]) > longestName || len(parts[len(parts)-1]) > longestName:
		return tableName{}, fmt.Errorf("%s is longer than the %d bytes that PostgreSQL allows; choose a shorter name", name, longestName)
	case len(parts) == 2:
		return tableName{parts[0], parts[1]}, nil
	case len(conn.UserPath) == 0:
		return tableName{}, fmt.Errorf("the search path has no schema for %s; write it as schema.name", name)
	}
	return tableName{conn.UserPath[0], parts[0]}, nil
}

func findExactly(ctx context.Context, conn *database.Conn, name tableName) (*store.Summary, error) {
	if err := store.Check(ctx, conn); errors.Is(err, store.ErrNotInstalled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	summary, err := store.Find(ctx, conn, name.String())
	if database.HasCode(err, "42704") {
		return nil, nil
	}
	return &summary, err
}

// checkName says why the table could not be created, before any work is done for it.
func checkName(ctx context.Context, conn *database.Conn, name tableName, replaces uint32) error {
	problem, err := database.Value[string](ctx, conn, `SELECT CASE
		WHEN n.oid IS NULL THEN format('the schema %I does not exist; create it, or choose another', $1::text)
		WHEN n.nspname IN ('summaryctl', 'summaryctl_private') THEN format('the schema %I is summaryctl''s own; choose another', $1)
		WHEN c.relkind = 'm' THEN format('%I.%I already exists as a materialized view; summaryctl adopt turns it into a summary', $1, $2::text)
		WHEN c.oid IS NOT NULL THEN format('%I.%I already exists; choose another name, or drop it first', $1, $2)
		WHEN NOT has_schema_privilege(n.oid, 'CREATE') THEN format('role %I may not create tables in schema %I; GRANT CREATE ON SCHEMA %2$I TO %1$I, or choose another', current_user, $1)
		WHEN NOT has_database_privilege(current_database(), 'TEMPORARY') THEN
			format('role %I may not create temporary tables; GRANT TEMPORARY ON DATABASE %I TO %1$I', current_user, current_database())
		ELSE '' END
		FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1 LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2 AND c.oid <> $3`,
		name.schema, name.table, replaces)
	if err == nil && problem != "" {
		err = errors.New(problem)
	}
	return err
}

// register adds a summary to the catalog, which it installs if need be, inside the caller's transaction.
func register(ctx context.Context, conn *database.Conn, name tableName, target string) (id int32, installed bool, err error) {
	if err := conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, 0)", store.LockInstall); err != nil {
		return 0, false, err
	}
	if installed, err = store.Ensure(ctx, conn); err != nil {
		return 0, false, err
	}
	ids, err := database.Values[int32](ctx, conn, `SELECT summaryctl_private.add_summary($1, $2, $3)
		WHERE NOT EXISTS (SELECT FROM summaryctl_private.named WHERE schema_name = $1 AND table_name = $2)`, name.schema, name.table, target)
	if err != nil || len(ids) == 0 {
		return 0, false, cmp.Or(err, fmt.Errorf("the summary %s already exists; choose another name", name))
	}
	return ids[0], installed, nil
}

// userSettings returns the settings of the session as the user would have it.
func userSettings(ctx context.Context, conn *database.Conn) (map[string]string, error) {
	settings, err := database.Value[map[string]string](ctx, conn, "SELECT summaryctl_private.session_settings()")
	if err == nil {
		settings["search_path"] = userPath(conn)
	}
	return settings, err
}

func userPath(conn *database.Conn) string {
	path := make([]string, len(conn.UserPath))
	for i, schema := range conn.UserPath {
		path[i] = database.Quote(schema)
	}
	return strings.Join(path, ", ")
}

// define adds a definition to a summary and compiles it, inside the caller's transaction.
func define(ctx context.Context, conn *database.Conn, summary int32, d Definition) (*inspect.Compiled, error) {
	settings, err := userSettings(ctx, conn)
	if err == nil {
		err = conn.Do(ctx, store.UseSettings, settings)
	}
	if err != nil {
		return nil, err
	}
	// Sent on its own, the query's mistakes come back with their place in it.
	if _, err := conn.PgConn().Prepare(ctx, "", d.Query, nil); err != nil {
		if cause := (*pgconn.PgError)(nil); errors.As(err, &cause) {
			return nil, &query.TextError{Message: cause.Message, Hint: cause.Hint, Text: d.Query, Position: int(cause.Position)}
		}
		return nil, err
	}
	stored := store.Definition{Query: strings.TrimSpace(d.Query), Settings: settings, Strategy: d.Strategy, Every: d.Every}
	stored.ID, err = database.Value[int64](ctx, conn, "SELECT summaryctl_private.add_definition($1, $2, $3, $4, NULLIF($5::interval, '0'))",
		summary, stored.Query, settings, d.Strategy, d.Every)
	switch {
	case database.HasCode(err, "42701"):
		return nil, fmt.Errorf("%w; give each column a name of its own with AS", err)
	case database.HasCode(err, "42501"):
		return nil, fmt.Errorf("%w; connect as the owner of the tables that the query reads", err)
	case err != nil:
		return nil, err
	}
	return inspect.Compile(ctx, conn, stored, 0)
}

func (c *Client) createNew(ctx context.Context, s store.Sessions, name tableName, cr creation) (result *Plan, err error) {
	if err := checkName(ctx, s.Target, name, cr.replaces); err != nil {
		return nil, err
	}
	defer s.Rollback()
	if err := s.Source.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return nil, err
	}
	id, installed, err := register(ctx, s.Source, name, cr.Target)
	var compiled *inspect.Compiled
	if err == nil {
		compiled, err = define(ctx, s.Source, id, cr.Definition)
	}
	if err != nil {
		return nil, err
	}
	summary, err := store.Load(ctx, s.Source, id)
	if err != nil {
		return nil, err
	}
	// The lock comes before the commit, or run would see an unbuilt summary and build it too.
	err = s.Locked(ctx, summary.UID, true, func() error {
		err := s.Source.Do(ctx, "COMMIT")
		if err == nil && s.Remote() {
			err = s.Target.Transact(ctx, func() error { _, err := store.Ensure(ctx, s.Target); return err })
		}
		if err == nil {
			result, err = build(ctx, c.job(s, summary), cr, compiled)
		}
		if err != nil {
			s.Rollback()
			err = errors.Join(err, c.undo(ctx, s, func(ctx context.Context, s store.Sessions) error { return discard(ctx, s, summary, installed) }))
		}
		return err
	})
	return result, err
}

func build(ctx context.Context, job rebuild.Job, cr creation, compiled *inspect.Compiled) (*Plan, error) {
	if job.Replaces = cr.replaces; cr.finish != nil {
		job.Finish = func(ctx context.Context) error { return cr.finish(ctx, job.Target) }
	}
	// The job would compile once more only to find capture missing.
	_, err := store.Recover(ctx, job.Source)
	if err == nil {
		_, err = rebuild.Capture(ctx, job.Source, compiled, func() { job.Progress("waiting for a lock on a source", 0, 1) })
	}
	if err == nil {
		compiled, err = job.Run(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", job.Summary.Name, err)
	}
	return describePlan(job.Summary.Name, compiled.Plan, compiled.Tick), nil
}

// undoWithin bounds the cleaning up after a failure.
const undoWithin = 10 * time.Second

// undo cleans up after a build that failed, even if that was because ctx ended or the session was lost.
func (c *Client) undo(ctx context.Context, s store.Sessions, work func(context.Context, store.Sessions) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoWithin)
	defer cancel()
	if s.Source.IsClosed() {
		fresh, err := s.Source.Address.Connect(ctx, "client")
		if err != nil {
			return errors.New("it could not be cleaned up; summaryctl status shows what is left")
		}
		defer fresh.Close()
		if !s.Remote() {
			s.Target = fresh
		}
		s.Source = fresh
	}
	if err := work(ctx, s); err != nil {
		return fmt.Errorf("cleaning up failed too, and summaryctl run or drop will finish it: %w", err)
	}
	return nil
}

// discard removes a summary that was never built, and the catalog if it was installed for that one.
func discard(ctx context.Context, s store.Sessions, summary store.Summary, uninstall bool) error {
	if s.Remote() && store.Check(ctx, s.Target) == nil {
		if err := s.Target.Do(ctx, "SELECT summaryctl_private.remove_output($1::text::uuid, false)", summary.UID); err != nil {
			return err
		}
	}
	if err := s.Source.Do(ctx, "SELECT summaryctl_private.remove_summary($1)", summary.ID); err != nil {
		return err
	}
	if err := store.Tidy(ctx, s.Source, nil); err != nil || !uninstall {
		return err
	}
	return uninstallIfUnused(ctx, s.Source)
}

func uninstallIfUnused(ctx context.Context, conn *database.Conn) error {
	return conn.Politely(ctx, nil, func() error {
		if err := conn.Do(ctx, "SELECT pg_advisory_xact_lock($1, 0)", store.LockInstall); err != nil {
			return err
		}
		used, err := database.Value[bool](ctx, conn, "SELECT EXISTS (TABLE summaryctl_private.summaries) OR EXISTS (TABLE summaryctl_private.positions)")
		if err != nil || used {
			return err
		}
		return conn.Do(ctx, sql.Uninstall)
	})
}

func (c *Client) replace(ctx context.Context, job rebuild.Job, cr creation) (*Plan, error) {
	var compiled *inspect.Compiled
	err := job.Source.Transact(ctx, func() (err error) {
		if compiled, err = define(ctx, job.Source, job.Summary.ID, cr.Definition); err != nil {
			return err
		}
		return refuseCycle(ctx, job, compiled)
	})
	if err != nil {
		return nil, err
	}
	job.Definition = compiled.ID
	result, err := build(ctx, job, cr, compiled)
	return result, errors.Join(err, c.undo(ctx, job.Sessions, func(ctx context.Context, s store.Sessions) error {
		err := s.Source.Do(ctx, "SELECT summaryctl_private.remove_definition($2) FROM summaryctl_private.summaries WHERE id = $1 AND definition <> $2",
			job.Summary.ID, job.Definition)
		// Capture that is no longer needed does no harm, and run removes it if the table is busy now.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = store.Tidy(brief, s.Source, nil)
		return err
	}))
}

// refuseCycle fails if a new definition reads its own summary, directly or through others.
func refuseCycle(ctx context.Context, job rebuild.Job, compiled *inspect.Compiled) error {
	cyclic, err := database.Value[bool](ctx, job.Source, `SELECT $2 IN (SELECT summary FROM summaryctl_private.with_upstream(ARRAY(
		SELECT id FROM summaryctl_private.named WHERE relid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of($1))))))`,
		compiled.ID, job.Summary.ID)
	if err == nil && cyclic {
		err = fmt.Errorf("%s would read itself, directly or through another summary; give the new query another name", job.Summary.Name)
	}
	return err
}

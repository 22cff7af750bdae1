package suggest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// mostStatements bounds how many of the costliest SELECTs are looked at.
const mostStatements = 100

// usage is what pg_stat_statements has counted for one text. It is zero for a statement that the user gave.
type usage struct {
	Query   string
	Calls   int64
	Seconds float64
	Rows    int64
	Roles   []string
}

type writes struct{ statements, rows float64 }

// workload is what the database has been asked to do.
type workload struct {
	selects []usage
	// writes and refreshes are by relation.
	writes    map[uint32]writes
	refreshes map[uint32]usage
	// seconds is for how long the counts were kept.
	seconds float64
	hidden  bool // some texts are those of other roles
}

var errNoStatistics = client.Errorf(client.Refused, "suggest reads pg_stat_statements, which this database lacks. Add it to shared_preload_libraries and restart "+
	"the server (managed services mostly have), run CREATE EXTENSION pg_stat_statements, and let the application work for a while. "+
	"Or give the statements with --query or --file")

func readWorkload(ctx context.Context, conn *database.Conn) (*workload, error) {
	schemas, err := database.Values[string](ctx, conn, "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_stat_statements'")
	if err != nil || len(schemas) == 0 {
		return nil, cmp.Or(err, errNoStatistics)
	}
	w := &workload{writes: map[uint32]writes{}, refreshes: map[uint32]usage{}}
	err = conn.Transact(ctx, func() error {
		// The role that connects may be allowed more texts than the catalog's owner.
		if err := conn.Do(ctx, "SET LOCAL role TO DEFAULT"); err != nil {
			return err
		}
		// Our own statements all have our name in them.
		all, err := database.Structs[usage](ctx, conn, `SELECT query, sum(calls)::bigint, sum(total_exec_time + total_plan_time) / 1000, sum(rows)::bigint,
			ARRAY(SELECT rolname::text FROM pg_roles WHERE oid = ANY (array_agg(userid)) ORDER BY 1) FROM `+schemas[0]+`.pg_stat_statements
			WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND calls > 0 AND query !~ 'summaryctl' GROUP BY query ORDER BY 3 DESC, 1`)
		if err != nil {
			return err
		}
		w.seconds, err = database.Value[float64](ctx, conn, `SELECT extract(epoch FROM now() - COALESCE((SELECT stats_reset FROM `+schemas[0]+`.pg_stat_statements_info),
			pg_postmaster_start_time()))::float8`)
		for _, u := range all {
			if err == nil {
				err = w.add(ctx, conn, u)
			}
		}
		return err
	})
	if database.HasCode(err, pgerrcode.ObjectNotInPrerequisiteState) {
		return nil, errNoStatistics
	} else if database.HasCode(err, pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn) {
		return nil, errors.Join(err, errors.New("run ALTER EXTENSION pg_stat_statements UPDATE"))
	}
	return w, err
}

func (w *workload) add(ctx context.Context, conn *database.Conn, u usage) error {
	w.hidden = w.hidden || u.Query == "<insufficient privilege>"
	statements, err := query.Split(u.Query)
	if err != nil || len(statements) != 1 {
		return nil // not every statement with its constants hidden is SQL
	}
	n := cmp.Or(statements[0].Syntax.GetPrepareStmt().GetQuery(), statements[0].Syntax)
	copied := n.GetCopyStmt()
	if !copied.GetIsFrom() {
		copied = nil
	}
	// One INSERT or COPY that ran once is a load, and says nothing of the writes to come.
	loaded := cmp.Or(n.GetInsertStmt().GetRelation(), copied.GetRelation())
	written := cmp.Or(loaded, n.GetUpdateStmt().GetRelation(), n.GetDeleteStmt().GetRelation(), n.GetMergeStmt().GetRelation())
	var names []*pg.RangeVar
	switch {
	case n.GetRefreshMatViewStmt() != nil:
		names = append(names, n.GetRefreshMatViewStmt().Relation)
	case written != nil && (loaded == nil || u.Calls > 1):
		names = append(names, written)
	case n.GetSelectStmt() != nil && len(w.selects) < mostStatements:
		names = tablesOf(n)
	}
	found, err := usersRelations(ctx, conn, names)
	switch {
	case len(found) == 0:
	case n.GetSelectStmt() != nil:
		w.selects = append(w.selects, u)
	case written != nil:
		w.writes[found[0]] = writes{w.writes[found[0]].statements + float64(u.Calls), w.writes[found[0]].rows + float64(u.Rows)}
	default:
		w.refreshes[found[0]] = usage{Calls: w.refreshes[found[0]].Calls + u.Calls, Seconds: w.refreshes[found[0]].Seconds + u.Seconds}
	}
	return err
}

func tablesOf(n *pg.Node) (names []*pg.RangeVar) {
	for table := range query.Tables(n) {
		names = append(names, table.GetRangeVar())
	}
	return names
}

// usersRelations finds those of some names that are the user's own, along the user's search path.
func usersRelations(ctx context.Context, conn *database.Conn, names []*pg.RangeVar) ([]uint32, error) {
	var schemas, tables []string
	for _, name := range names {
		schemas, tables = append(schemas, name.Schemaname), append(tables, name.Relname)
	}
	if len(names) == 0 {
		return nil, nil
	}
	return database.Values[uint32](ctx, conn, `SELECT found.oid FROM unnest($1::text[], $2::text[]) wanted(schema, name), LATERAL (
			SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = name AND (nspname = schema OR schema = '' AND nspname = ANY ($3::text[]))
			ORDER BY array_position($3, nspname::text) LIMIT 1) found
		WHERE found.oid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = found.oid AND deptype = 'e') /* summaryctl */`,
		schemas, tables, conn.UserPath)
}

// written adds up the writes to some tables and their partitions. The tables' own counters also have those inside functions.
func (w *workload) written(ctx context.Context, conn *database.Conn, tables []uint32) (sum writes, err error) {
	members, err := database.Structs[struct {
		OID     uint32
		Changed float64
	}](ctx, conn, `WITH RECURSIVE member(id) AS (SELECT unnest($1::oid[]) UNION SELECT inhrelid FROM pg_inherits, member WHERE inhparent = id)
		SELECT id, (pg_stat_get_tuples_updated(id) + pg_stat_get_tuples_deleted(id)) * LEAST(1, $2::float8 / extract(epoch FROM now() - COALESCE(
			(SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()), pg_postmaster_start_time()))::float8) FROM member`, tables, w.seconds)
	counted := 0.0
	for _, m := range members {
		sum, counted = writes{sum.statements + w.writes[m.OID].statements, sum.rows + w.writes[m.OID].rows}, counted+m.Changed
	}
	sum.rows = max(sum.rows, counted)
	return sum, err
}

// Refreshed is documented as summaries.Refreshed.
type Refreshed struct {
	Name      string
	Refreshes int64
	Seconds   float64
}

// refreshed lists the materialized views that were refreshed more than once, the costliest first.
func (w *workload) refreshed(ctx context.Context, conn *database.Conn) ([]Refreshed, error) {
	views, err := store.Views(ctx, conn, "")
	var found []Refreshed
	for _, view := range views {
		if u := w.refreshes[view.OID]; u.Calls > 1 {
			found = append(found, Refreshed{view.Name, u.Calls, u.Seconds})
		}
	}
	slices.SortStableFunc(found, func(a, b Refreshed) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), strings.Compare(a.Name, b.Name))
	})
	return found, err
}

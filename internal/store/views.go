package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/summaryctl/summaryctl/internal/database"
)

// View is a view or a materialized view that may be adopted. Reading one needs no catalog.
type View struct {
	OID uint32
	// Name is quoted and qualified. Schema and Table are its parts, unquoted.
	Name, Schema, Table string
	// Plain is set unless it is materialized.
	Plain bool
	// Query is printed for the user's search path.
	Query string
	// Obstacle says why a table cannot replace the view.
	Obstacle string
}

const selectViews = `WITH RECURSIVE chosen AS (
  SELECT oid FROM pg_catalog.pg_class WHERE CASE $1 WHEN '' THEN relkind = 'm' ELSE oid = pg_catalog.to_regclass($1) AND relkind IN ('m', 'v') END
), under(top, relid, depth) AS (
  SELECT oid, oid, 0 FROM chosen
  UNION
  SELECT top, d.refobjid, depth + 1 FROM under JOIN pg_catalog.pg_rewrite r ON r.ev_class = relid AND r.rulename = '_RETURN'
  JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_catalog.pg_class'::regclass
  WHERE d.refobjid <> relid AND depth < 100
)
SELECT c.oid, pg_catalog.format('%I.%I', n.nspname, c.relname), n.nspname::text, c.relname::text, c.relkind = 'v', pg_catalog.pg_get_viewdef(c.oid), CASE
  WHEN EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid) OR EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN')
    THEN 'it takes writes through a trigger or a rule, and a summary takes none'
  ELSE '' END
FROM (SELECT top, max(depth) AS depth FROM under GROUP BY top) v JOIN pg_catalog.pg_class c ON c.oid = v.top
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace ORDER BY v.depth, 2`

// Views returns the view or materialized view of this name, or with no name every materialized view, each after
// those that it reads.
func Views(ctx context.Context, conn *database.Conn, name string) (views []View, err error) {
	err = conn.WithLockRetry(ctx, nil, func() error {
		if err := conn.Do(ctx, "SELECT set_config('search_path', $1, true)", UserPath(conn)); err != nil {
			return err
		}
		views, err = database.Structs[View](ctx, conn, selectViews, name)
		return err
	})
	return views, err
}

// AdoptionObstacle says why a view cannot become the summary that a definition describes. It is empty if it can.
func AdoptionObstacle(ctx context.Context, conn *database.Conn, view uint32, definition int64) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.adoption_obstacle($1::oid, $2), '')", view, definition)
}

// AssumeAdopted makes the compiler treat some materialized views as tables until the end of the transaction.
func AssumeAdopted(ctx context.Context, conn *database.Conn, views []uint32) error {
	return conn.Do(ctx, "SELECT set_config('summaryctl.adopted', $1, true)", "{"+strings.Trim(strings.ReplaceAll(fmt.Sprint(views), " ", ","), "[]")+"}")
}

// Routine is a function or a procedure of the user's, with the triggers that call it.
type Routine struct {
	Name, Signature, Body string
	Triggers              []struct{ Name, Arguments string }
}

// Routines lists the user's routines whose bodies are stored as text.
func Routines(ctx context.Context, conn *database.Conn) ([]Routine, error) {
	return database.Structs[Routine](ctx, conn, `SELECT proname::text, p.oid::regprocedure::text, prosrc,
		COALESCE((SELECT jsonb_agg(jsonb_build_object('Name', format('%I on %s', tgname, tgrelid::regclass), 'Arguments', replace(encode(tgargs, 'escape'), '\000', ' ')) ORDER BY oid)
			FROM pg_trigger WHERE tgfoid = p.oid AND tgparentid = 0), '[]')
		FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384 AND l.lanname NOT IN ('c', 'internal')
		AND pronamespace::regnamespace::text NOT IN ('summaryctl', 'summaryctl_private') ORDER BY 2`)
}

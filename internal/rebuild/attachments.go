package rebuild

import (
	"context"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// attachments are the indexes, constraints, grants, comments and views that hang on columns about to be
// dropped, as the statements that make them again.
type attachments struct {
	drop  []string
	again []attachment
}

type attachment struct {
	What, SQL string
	summary   int32
}

// Misfit says that something which hangs on a summary's table cannot be kept under its new columns.
type Misfit struct {
	What string
	// Summary is set if it is another summary's query.
	Summary int32
	Err     error
}

func (e *Misfit) Error() string {
	return fmt.Sprintf("%s does not fit the new query, so change or drop it first: %s", e.What, e.Err)
}

func (e *Misfit) Unwrap() error { return e.Err }

// $1 is a relation, $2 the columns that go (NULL for the whole relation), $3 those that will be there after.
const goingColumns = `going AS (SELECT attnum, attname FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
	AND ($2::name[] IS NULL OR attname = ANY ($2))), lost AS (SELECT attnum FROM going WHERE attname <> ALL ($3::name[]))`

const dependentViews = `WITH RECURSIVE ` + goingColumns + `, reader(id, depth) AS (
  SELECT r.ev_class, 1 FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
  WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = $1 AND r.ev_class <> $1 AND ($2 IS NULL OR d.refobjsubid IN (SELECT attnum FROM going))
  UNION
  SELECT r.ev_class, depth + 1 FROM reader JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = reader.id
  JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.ev_class <> reader.id WHERE depth < 100
)
SELECT c.oid, c.oid::regclass::text, kind, format('CREATE %s %s %s AS %s %s', kind, c.oid::regclass,
  (SELECT 'WITH (' || string_agg(o, ', ') || ')' FROM unnest(c.reloptions) o), rtrim(summaryctl_private.view_text(c.oid), ';'),
  CASE WHEN NOT c.relispopulated THEN 'WITH NO DATA' END), c.relowner::regrole::text,
  COALESCE('the summary ' || n.name, 'the view ' || c.oid::regclass), COALESCE(n.id, 0)
FROM reader JOIN pg_class c ON c.oid = reader.id
LEFT JOIN summaryctl_private.definitions f ON summaryctl_private.view_of(f.id) = c.oid LEFT JOIN summaryctl_private.named n ON n.id = f.summary,
LATERAL (SELECT CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END) k(kind)
GROUP BY c.oid, c.reloptions, c.relowner, c.relispopulated, kind, n.id, n.name ORDER BY max(depth), c.oid`

const ownAttachments = `WITH ` + goingColumns + `, hanging AS (
  SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = $1 GROUP BY 1, 2
  HAVING bool_or($2 IS NULL OR refobjsubid IN (SELECT attnum FROM going)) AND NOT bool_or(refobjsubid IN (SELECT attnum FROM lost))
), own_index AS (
  SELECT c.oid FROM hanging JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
  WHERE c.relkind = 'i' AND c.relname !~ '^summaryctl_[0-9a-f]{32}$'
), privilege AS (
  SELECT '' AS col, a.* FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner))) a WHERE oid = $1 AND $2 IS NULL
  UNION ALL
  SELECT format(' (%I)', c.attname), a.* FROM pg_attribute c JOIN going USING (attnum), aclexplode(c.attacl) a
  WHERE c.attrelid = $1 AND attnum NOT IN (SELECT attnum FROM lost)
)
SELECT 'the index ' || oid::regclass, pg_get_indexdef(oid) FROM own_index
UNION ALL
SELECT 'a comment', format('COMMENT ON INDEX %s IS %L', oid::regclass, note) FROM own_index, obj_description(oid, 'pg_class') note WHERE note IS NOT NULL
UNION ALL
SELECT 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM hanging JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND oid = objid WHERE conrelid = $1
UNION ALL
SELECT 'the trigger ' || tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = $1 AND $2 IS NULL AND NOT tgisinternal
UNION ALL
SELECT 'a grant', format('GRANT %s%s ON %s TO %s%s', privilege_type, col, $1::regclass, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM privilege
UNION ALL
SELECT 'a comment', format('COMMENT ON COLUMN %s.%I IS %L', $1::regclass, attname, note) FROM going, col_description($1, attnum) note
WHERE note IS NOT NULL AND attnum NOT IN (SELECT attnum FROM lost)
UNION ALL
SELECT 'a comment', format('COMMENT ON %s %s IS %L', $4::text, $1::regclass, note) FROM obj_description($1, 'pg_class') note WHERE note IS NOT NULL AND $2 IS NULL`

// saveAttachments describes what hangs on the named columns of a relation, or on all of it if they are nil.
func saveAttachments(ctx context.Context, conn *database.Conn, relation uint32, columns []string, after []store.Column) (attachments, error) {
	var kept attachments
	staying := []string{}
	for _, column := range after {
		staying = append(staying, column.Name)
	}
	// Names are printed in full. The summary's own path comes back afterwards, since its functions may need it.
	path, err := database.Value[string](ctx, conn, "SHOW search_path")
	if err == nil {
		err = conn.Do(ctx, "SET LOCAL search_path = pg_catalog, pg_temp")
	}
	if err != nil {
		return kept, err
	}
	views, err := database.Structs[struct {
		OID                             uint32
		Name, Kind, Create, Owner, What string
		Summary                         int32
	}](ctx, conn, dependentViews, relation, columns, staying)
	if err != nil {
		return kept, err
	}
	if kept.again, err = database.Structs[attachment](ctx, conn, ownAttachments, relation, columns, staying, "TABLE"); err != nil {
		return kept, err
	}
	for _, view := range views {
		names, err := database.Values[string](ctx, conn, "SELECT attname::text FROM pg_attribute WHERE attrelid = $1", view.OID)
		if err != nil {
			return kept, err
		}
		own, err := database.Structs[attachment](ctx, conn, ownAttachments, view.OID, nil, names, view.Kind)
		if err != nil {
			return kept, err
		}
		kept.drop = slices.Insert(kept.drop, 0, "DROP "+view.Kind+" "+view.Name)
		for _, statement := range []string{
			view.Create,
			fmt.Sprintf("SELECT summaryctl_private.make_private(%s::regclass)", database.Literal(view.Name)),
			fmt.Sprintf("ALTER %s %s OWNER TO %s", view.Kind, view.Name, view.Owner),
		} {
			kept.again = append(kept.again, attachment{view.What, statement, view.Summary})
		}
		kept.again = append(kept.again, own...)
	}
	return kept, conn.Do(ctx, "SELECT set_config('search_path', $1, true)", path)
}

func (a attachments) restore(ctx context.Context, conn *database.Conn) error {
	for _, item := range a.again {
		if err := conn.Do(ctx, item.SQL); err != nil {
			return &Misfit{item.What, item.summary, err}
		}
	}
	return nil
}

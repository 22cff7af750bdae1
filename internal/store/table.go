package store

import (
	"context"
	"encoding/json"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Table is a summary's table. Its OID is zero if it has none.
type Table struct {
	OID  uint32
	Name string // quoted and qualified
}

// FindTable returns a summary's table, in the database that holds it, even if its position is lost.
func FindTable(ctx context.Context, conn *database.Conn, s Summary) (t Table, err error) {
	err = conn.QueryRow(ctx, `SELECT COALESCE(min(oid), 0), COALESCE(min(format('%s.%I', relnamespace::regnamespace, relname)), '') FROM pg_class
		WHERE relkind = 'r' AND oid = COALESCE((SELECT relation FROM summaryctl_private.positions WHERE uid = $1::text::uuid),
		summaryctl_private.claimed_table($1::text::uuid, $2, $3))`, s.UID, s.Schema, s.Table).Scan(&t.OID, &t.Name)
	return t, err
}

// LockTable locks a table in a mode such as ACCESS EXCLUSIVE, or fails within the transaction's lock timeout.
func LockTable(ctx context.Context, conn *database.Conn, name, mode string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.lock_tables(ARRAY[$1::text::regclass::oid], $2)", name, mode)
}

// ClaimTable makes a table a summary's, and returns its OID. One that is not new keeps its grants.
func ClaimTable(ctx context.Context, conn *database.Conn, name, uid string, isNew bool) (oid uint32, err error) {
	err = conn.QueryRow(ctx, "SELECT r::oid, summaryctl_private.claim(r, $2::text::uuid, $3) FROM to_regclass($1) r", name, uid, isNew).Scan(&oid, nil)
	return oid, err
}

// Attachments are the indexes, constraints, grants, policies, comments and views that were taken off a relation.
type Attachments struct{ steps json.RawMessage }

func columnArrays(columns []Column) (names, types []string) {
	for _, column := range columns {
		names, types = append(names, column.Name), append(types, column.Type)
	}
	return names, types
}

// What it takes to give a summary's table the columns of its query.
const (
	TableCreate  = "create"
	TableUpdate  = "update"
	TableReshape = "reshape"
)

// TableChange returns one of the constants above, and the columns under the names that the table will give them.
func TableChange(ctx context.Context, conn *database.Conn, table Table, columns []Column, sameDefinition bool) (change string, named []Column, err error) {
	names, types := columnArrays(columns)
	err = conn.QueryRow(ctx, "SELECT names::text[], change FROM summaryctl_private.table_change(NULLIF($1::oid, 0), $2::text[]::name[], $3, $4)",
		table.OID, names, types, sameDefinition).Scan(&names, &change)
	for i, name := range names {
		named = append(named, Column{name, types[i]})
	}
	return change, named, err
}

// Detach takes everything off a view that a table with these columns is about to replace.
func Detach(ctx context.Context, conn *database.Conn, view uint32, columns []Column) (a Attachments, err error) {
	names, _ := columnArrays(columns)
	a.steps, err = database.Value[json.RawMessage](ctx, conn, "SELECT summaryctl_private.detach($1::oid, NULL, $2::text[]::name[], NULL)", view, names)
	return a, err
}

// Reshape gives a summary's table these columns, and empties it of all but its frozen rows.
func Reshape(ctx context.Context, conn *database.Conn, uid, table string, columns []Column) (a Attachments, err error) {
	names, types := columnArrays(columns)
	// This stops writers and autovacuum. Readers go on until the views above the table are locked.
	if err := LockTable(ctx, conn, table, "EXCLUSIVE"); err != nil {
		return a, err
	}
	a.steps, err = database.Value[json.RawMessage](ctx, conn,
		"SELECT summaryctl_private.reshape($1::text::uuid, $2::text::regclass, $3::text[]::name[], $4, current_setting('search_path'))", uid, table, names, types)
	return a, err
}

// KeyStatements returns the statements that drop and add the key by which a subscriber finds a table's rows. The key names
// columns that are unique and never NULL, or is nil.
func KeyStatements(ctx context.Context, conn *database.Conn, table uint32, key []string) (removal, addition []string, err error) {
	err = conn.QueryRow(ctx, "SELECT * FROM summaryctl_private.key_sql($1::oid, $2::text[]::name[])", table, key).Scan(&removal, &addition)
	return removal, addition, err
}

// Restore puts the attachments back.
func (a Attachments) Restore(ctx context.Context, conn *database.Conn) error {
	if a.steps == nil {
		return nil
	}
	return conn.Do(ctx, "SELECT summaryctl_private.reattach($1)", a.steps)
}

// FileStatements returns what a definition file can say about a table or a view: its indexes, row security, policies,
// grants and comments, in that order.
func FileStatements(ctx context.Context, conn *database.Conn, relation string) ([]string, error) {
	return database.Values[string](ctx, conn, `SELECT statement FROM pg_class c, LATERAL (
			SELECT category, statement FROM summaryctl_private.attachments(c.oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, NULL,
				(summaryctl_private.columns_of(c.oid)).names)
			UNION ALL SELECT 'security', format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', c.oid::regclass) WHERE relrowsecurity
			UNION ALL SELECT 'security', format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', c.oid::regclass) WHERE relforcerowsecurity) s,
		array_position('{index, security, policy, grant, comment}', category) place
		WHERE c.oid = to_regclass($1) AND place IS NOT NULL ORDER BY place, statement`, relation)
}

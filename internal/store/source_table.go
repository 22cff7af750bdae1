package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Input is a table, and the columns of it that a plan reads.
type Input struct {
	OID  uint32 // zero for a view, which is then found by its name
	Name string
	Only bool // without its inheritance children
	// Numbers has the attribute numbers of the columns, and Captured those of them that triggers have to capture.
	Numbers, Captured []int16
}

// SourceTable writes the SQL that reads an Input and its outbox, by the names that the table has now.
type SourceTable struct {
	Source int32 // zero if it is not captured
	// Relation is the table's name. It is empty if the table is gone.
	Relation    string
	ColumnNames []string
	ColumnTypes []uint32

	input          Input
	names          string
	hasMembers     bool
	outbox, change string
}

// FindSourceTable looks an input up. With a source of zero, only its rows can be read.
func FindSourceTable(ctx context.Context, conn *database.Conn, in Input, source int32) (SourceTable, error) {
	r := SourceTable{input: in}
	err := conn.QueryRow(ctx, `SELECT COALESCE((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation), ''),
		columns, types, COALESCE(summaryctl_private.column_names(relation, $4), ''), COALESCE(s.id, 0), COALESCE(s.by_row AND NOT s.alone, false)
		FROM COALESCE(NULLIF($1::oid, 0), to_regclass($2)::oid) relation
		LEFT JOIN summaryctl_private.sources s ON s.relid = relation AND s.alone = $5,
		LATERAL (SELECT array_agg(quote_ident(attname) ORDER BY ordinality), array_agg(atttypid ORDER BY ordinality)
			FROM unnest($3::int2[]) WITH ORDINALITY n JOIN pg_attribute ON attrelid = relation AND attnum = n) c(columns, types)`,
		in.OID, in.Name, in.Numbers, r.named(), in.Only).Scan(&r.Relation, &r.ColumnNames, &r.ColumnTypes, &r.names, &r.Source, &r.hasMembers)
	if err != nil || source == 0 {
		return r, err
	}
	r.Source = source
	err = conn.QueryRow(ctx, "SELECT summaryctl_private.outbox_sql($1), summaryctl_private.changes_sql($1, $2)", source, in.Captured).Scan(&r.outbox, &r.change)
	return r, err
}

// OID returns the table's OID.
func (r SourceTable) OID() uint32 { return r.input.OID }

// named lists the table itself, and the columns whose names its query holds.
func (r SourceTable) named() []int16 { return append(slices.Clone(r.input.Captured), 0) }

// From is the table as a FROM item with a WHERE clause. A partition attached after the snapshot would be scanned too.
func (r SourceTable) From() string {
	if r.hasMembers {
		return fmt.Sprintf("%s WHERE tableoid IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = %d) IS TRUE", r.Relation, r.Source)
	}
	return r.Lockable()
}

// Lockable names the table for LOCK.
func (r SourceTable) Lockable() string {
	if r.input.Only {
		return "ONLY " + r.Relation
	}
	return r.Relation
}

// LockSourceTables locks the tables against DDL, in a transaction that has its snapshot already. It fails as a lock
// conflict if one is busy, or was rewritten since and would seem empty.
func LockSourceTables(ctx context.Context, conn *database.Conn, readers []SourceTable) error {
	var tables []string
	var oids []uint32
	for _, r := range readers {
		if r.Relation != "" {
			tables, oids = append(tables, r.Lockable()), append(oids, r.input.OID)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	if err := conn.Do(ctx, "LOCK TABLE "+strings.Join(tables, ", ")+" IN ACCESS SHARE MODE NOWAIT"); err != nil {
		return err
	}
	rewritten, err := database.Value[bool](ctx, conn, "SELECT summaryctl_private.was_rewritten($1)", oids)
	if rewritten {
		return database.ErrGaveWay
	}
	return err
}

// unseen selects the outbox rows that the transaction sees, its own included, and the given snapshot does not.
func unseen(since string) string {
	return fmt.Sprintf("xid >= (SELECT summaryctl_private.first_unseen(%[1]s, pg_current_snapshot())) AND NOT pg_visible_in_snapshot(xid, %[1]s)", since)
}

// Changes is a FROM item of the changes after a snapshot that also meet a condition on part, in wire types.
func (r SourceTable) Changes(since, cond string) string {
	return "(SELECT * FROM (" + r.change + ") o WHERE " + unseen(since) + " AND " + cond + " OFFSET 0) o"
}

// Survey is a query for the number of changes past a snapshot, of at most limit outbox rows, and for the partitions
// that were truncated or detached or lost capture, with zero for the whole table.
func (r SourceTable) Survey(since, limit string) string {
	return fmt.Sprintf(`SELECT COALESCE(sum(n), 0) AS changes, array_agg(COALESCE(part, 0)) FILTER (WHERE removed IS NULL) AS stale
		FROM (SELECT n, part, removed FROM (%s) o WHERE %s LIMIT %s) o`, r.outbox, unseen(since), limit)
}

// Unrenamed is a condition that Rows still names the right table and columns.
func (r SourceTable) Unrenamed() string {
	numbers := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.named()), "[]"), " ", ",")
	return fmt.Sprintf("summaryctl_private.column_names(%d, '{%s}') IS NOT DISTINCT FROM %s", r.input.OID, numbers, database.Literal(r.names))
}

// MemberNames returns the names of those of the partitions that still belong to the source.
func (r SourceTable) MemberNames(ctx context.Context, conn *database.Conn, partitions []uint32) ([]string, error) {
	return database.Values[string](ctx, conn, `SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
		WHERE oid = ANY ($2) AND relkind = 'r' AND oid IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = $1) ORDER BY oid`, r.Source, partitions)
}

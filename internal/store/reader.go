package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
)

// Reader writes the SQL through which a plan reads one of its inputs, by the names that the table has now.
type Reader struct {
	plan.Input
	Source int32 // zero if it is not captured
	// Relation is the table's name. It is empty if the table is gone.
	Relation string
	Wires    []changes.Wire

	columns        []string
	names          string
	hasMembers     bool
	outbox, change string
}

// partitionWire is the outbox's own column part.
var partitionWire = changes.Wire{Type: "pg_catalog.oid", OID: pgtype.OIDOID, ArrayOID: pgtype.OIDArrayOID, Encode: "%s", Decode: "%s", DecodeInTarget: "%s"}

// CapturedColumns returns the attribute numbers that triggers have to capture for an input.
func CapturedColumns(in plan.Input) []int16 {
	return slices.DeleteFunc(append([]int16{}, in.Numbers...), func(number int16) bool { return number == algebra.PartitionColumn })
}

// Readers returns one for each of a plan's inputs. The sources are theirs, or nil if only rows are to be read.
func Readers(ctx context.Context, conn *database.Conn, inputs []plan.Input, sources []int32) ([]Reader, error) {
	readers := make([]Reader, len(inputs))
	for i, in := range inputs {
		r := &readers[i]
		r.Input = in
		var types []uint32
		err := conn.QueryRow(ctx, `SELECT COALESCE((SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = relation), ''),
			columns, types, COALESCE(summaryctl_private.column_names(relation, $4), ''), COALESCE(s.id, 0), COALESCE(s.by_row AND NOT s.alone, false)
			FROM COALESCE(NULLIF($1::oid, 0), to_regclass($2)::oid) relation
			LEFT JOIN summaryctl_private.sources s ON s.relid = relation AND s.alone = $5,
			LATERAL (SELECT array_agg(quote_ident(attname) ORDER BY ordinality), array_agg(atttypid ORDER BY ordinality)
				FROM unnest($3::int2[]) WITH ORDINALITY n JOIN pg_attribute ON attrelid = relation AND attnum = n) c(columns, types)`,
			in.Table.OID, in.Table.Name, in.Numbers, r.named(), in.Table.Only).Scan(&r.Relation, &r.columns, &types, &r.names, &r.Source, &r.hasMembers)
		if err == nil {
			r.Wires, err = Wires(ctx, conn, types)
		}
		if at := slices.Index(in.Numbers, algebra.PartitionColumn); at >= 0 && at < len(r.Wires) {
			r.Wires[at] = partitionWire
		}
		if err == nil && sources != nil {
			r.Source = sources[i]
			err = conn.QueryRow(ctx, "SELECT summaryctl_private.outbox_sql($1), summaryctl_private.changes_sql($1, $2)", r.Source, CapturedColumns(in)).Scan(&r.outbox, &r.change)
		}
		if err != nil {
			return nil, fmt.Errorf("look up %s: %w", in.Table.Name, err)
		}
	}
	return readers, nil
}

// named lists the table itself, and the columns whose names its query holds.
func (r Reader) named() []int16 { return append(CapturedColumns(r.Input), 0) }

func selectFrom(items []string, from string) string {
	return "SELECT " + strings.Join(items, ", ") + " FROM " + from
}

// from is the table as a FROM item with a WHERE clause. A partition attached after the snapshot would be scanned too.
func (r Reader) from() string {
	if r.hasMembers {
		return fmt.Sprintf("%s WHERE tableoid IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = %d) IS TRUE", r.Relation, r.Source)
	}
	return r.Lockable()
}

// Lockable names the table for LOCK.
func (r Reader) Lockable() string {
	if r.Table.Only {
		return "ONLY " + r.Relation
	}
	return r.Relation
}

// LockReaders locks the tables against DDL, in a transaction that has its snapshot already. It fails as a lock
// conflict if one is busy, or was rewritten since and would seem empty.
func LockReaders(ctx context.Context, conn *database.Conn, readers []Reader) error {
	var tables []string
	var oids []uint32
	for _, r := range readers {
		if r.Relation != "" {
			tables, oids = append(tables, r.Lockable()), append(oids, r.Table.OID)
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

// Rows is a query for the input's rows. A table that was dropped has none.
func (r Reader) Rows() string {
	if r.Relation == "" {
		return selectFrom(r.Select(slices.Repeat([]string{"NULL"}, len(r.Numbers))), "(SELECT) nothing LIMIT 0")
	}
	return selectFrom(r.Select(r.columns), r.from())
}

// RowsOf is a query for the rows of one partition, as inserts.
func (r Reader) RowsOf(partition string) string {
	return selectFrom(append([]string{"1 AS w"}, r.Select(r.columns)...), "ONLY "+partition)
}

// Encoded is a query for the input's rows as they travel, each with the weight 1.
func (r Reader) Encoded() string {
	values := []string{"1"}
	for i, wire := range r.Wires {
		values = append(values, fmt.Sprintf(wire.Encode, r.columns[i])+" AS "+plan.Column(r.Numbers[i]))
	}
	return selectFrom(values, r.from())
}

// WireColumns lists the names and the types of w and the input's columns, as they travel.
func (r Reader) WireColumns() (names, types []string) {
	names, types = []string{"w"}, []string{"pg_catalog.int4"}
	for i, wire := range r.Wires {
		names, types = append(names, plan.Column(r.Numbers[i])), append(types, wire.Type)
	}
	return names, types
}

// CreateStage is a statement that makes a temporary table for rows as they travel. It ends with its transaction.
func (r Reader) CreateStage() (table, statement string) {
	names, types := r.WireColumns()
	for i := range names {
		names[i] += " " + types[i]
	}
	table = "pg_temp." + r.Name + "_stage"
	return table, "CREATE TEMP TABLE " + table + " (" + strings.Join(names, ", ") + ") ON COMMIT DROP"
}

// Decoded is a query for w and the input's columns, from a FROM item that has them as they travel.
func (r Reader) Decoded(from string, inTarget bool) string {
	values := make([]string, len(r.Wires))
	for i, wire := range r.Wires {
		format := wire.Decode
		if inTarget {
			format = wire.DecodeInTarget
		}
		values[i] = fmt.Sprintf(format, plan.Column(r.Numbers[i]))
	}
	return selectFrom(append([]string{"w"}, r.Select(values)...), from)
}

// unseen selects the outbox rows that the transaction sees, its own included, and the given snapshot does not.
func unseen(since string) string {
	return fmt.Sprintf("xid >= (SELECT summaryctl_private.first_unseen(%[1]s, pg_current_snapshot())) AND NOT pg_visible_in_snapshot(xid, %[1]s)", since)
}

// Pending is a query for w and the input's columns, of the changes past a snapshot that also meet a condition on part.
func (r Reader) Pending(since, cond string) string {
	return r.Decoded("(SELECT * FROM ("+r.change+") o WHERE "+unseen(since)+" AND "+cond+" OFFSET 0) o", false)
}

// Survey is a query for the number of changes past a snapshot, of at most limit outbox rows, and for the partitions
// whose changes say too little, with zero for the whole table.
func (r Reader) Survey(since, limit string) string {
	return fmt.Sprintf(`SELECT COALESCE(sum(n), 0) AS changes, array_agg(COALESCE(part, 0)) FILTER (WHERE removed IS NULL) AS stale
		FROM (SELECT n, part, removed FROM (%s) o WHERE %s LIMIT %s) o`, r.outbox, unseen(since), limit)
}

// Unrenamed is a condition that Rows still names the right table and columns.
func (r Reader) Unrenamed() string {
	numbers := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.named()), "[]"), " ", ",")
	return fmt.Sprintf("summaryctl_private.column_names(%d, '{%s}') IS NOT DISTINCT FROM %s", r.Table.OID, numbers, database.Literal(r.names))
}

// MemberNames returns the names of those of the partitions that still belong to the source.
func (r Reader) MemberNames(ctx context.Context, conn *database.Conn, partitions []uint32) ([]string, error) {
	return database.Values[string](ctx, conn, `SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
		WHERE oid = ANY ($2) AND relkind = 'r' AND oid IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = $1) ORDER BY oid`, r.Source, partitions)
}

// HasIndexes reports whether every index through which joins read the table, or one as good, is still there.
func (r Reader) HasIndexes(ctx context.Context, conn *database.Conn) (bool, error) {
	if len(r.Indexed) == 0 {
		return true, nil
	}
	facts, err := DescribeSource(ctx, conn, r.Table.OID)
	return !slices.ContainsFunc(r.Indexed, func(numbers []int16) bool {
		return !slices.ContainsFunc(facts.Indexes, func(index algebra.Index) bool { return index.Starts(numbers) })
	}), err
}

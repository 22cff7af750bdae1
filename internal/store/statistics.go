package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Statistics are what a plan was chosen by, for each table. A build keeps them, so that compiling it again gives
// the same state.
type Statistics map[uint32]*TableStatistics

// TableStatistics are those of one table.
type TableStatistics struct {
	Rows            float64
	Unique, Indexes [][]int16
	Sorted          []Index `json:",omitempty"` // the indexes that have Options, without their names
	Distinct        map[int16]float64
	Selectivity     map[string]float64 // by condition
}

// Index is one that a join can use, with the attribute numbers of its columns.
type Index struct {
	Name    string
	Numbers []int16
	// Options has pg_index.indoption for each, if it is a b-tree in the order of their types.
	Options []int16 `json:",omitempty"`
}

// SourceFacts says how a join can read a table.
type SourceFacts struct {
	Summary                int32 // zero if the table is not a summary
	Partitioned, Inherited bool
	Indexes                []Index
}

// DescribeSource returns the facts of a table.
func DescribeSource(ctx context.Context, conn *database.Conn, table uint32) (f SourceFacts, err error) {
	err = conn.QueryRow(ctx, `SELECT COALESCE((SELECT s.id FROM summaryctl_private.positions p JOIN summaryctl_private.summaries s USING (uid)
			WHERE p.relation::oid = $1), 0), relkind = 'p', relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1),
		(SELECT jsonb_agg(jsonb_build_object('Name', name, 'Numbers', attnums, 'Options', options)) FROM summaryctl_private.join_indexes($1))
		FROM pg_class WHERE oid = $1`, table).Scan(&f.Summary, &f.Partitioned, &f.Inherited, &f.Indexes)
	return f, err
}

// ColumnType is a column's type, as a plan has to write it.
type ColumnType struct {
	Base   string
	Domain string // empty unless the type is a domain
}

// ColumnTypes lists the types of a relation's columns.
func ColumnTypes(ctx context.Context, conn *database.Conn, relation string) ([]ColumnType, error) {
	return database.Structs[ColumnType](ctx, conn,
		"SELECT base, CASE WHEN is_domain THEN declared ELSE '' END FROM summaryctl_private.fresh_columns($1::text::regclass)", relation)
}

// Frozen says which rows of a summary no plan touches: those whose Column is below Bound, a literal. The zero value is none.
type Frozen struct{ Column, Bound string }

// Outside is the condition that a value of the column is not frozen. As an OR, it can prune partitions and use an index.
func (f Frozen) Outside(value string) string {
	return value + " >= " + f.Bound + " OR " + value + " IS NOT DISTINCT FROM NULL"
}

// Placement says whether a definition's summary lives in another database, and which of its rows are frozen.
func Placement(ctx context.Context, conn *database.Conn, definition int64) (remote bool, frozen Frozen, err error) {
	err = conn.QueryRow(ctx, `SELECT s.target <> '', COALESCE(f.column_name, ''), COALESCE(f.bound, '')
		FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries s ON s.id = d.summary, summaryctl_private.frozen_bound(s.uid) f
		WHERE d.id = $1`, definition).Scan(&remote, &frozen.Column, &frozen.Bound)
	return remote, frozen, err
}

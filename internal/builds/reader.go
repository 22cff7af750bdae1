package builds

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
	"github.com/summaryctl/summaryctl/internal/store"
)

// Reader writes the SQL through which a plan reads one of its inputs.
type Reader struct {
	plan.Input
	store.SourceTable
	Wires []changes.Wire

	// only, if set, is a condition on the input's columns that narrows Encoded.
	only string
}

// OfKeys returns a reader whose Encoded leaves out the rows that matter to none of some keys.
func (r Reader) OfKeys(test plan.KeyTest) Reader {
	var ways []string
	for _, key := range r.Keys {
		ways = append(ways, test.On(key))
	}
	r.only = strings.Join(ways, " OR ")
	return r
}

// partitionWire is the outbox's own column part.
var partitionWire = changes.Wire{Type: "pg_catalog.oid", OID: pgtype.OIDOID, ArrayOID: pgtype.OIDArrayOID, Encode: "%s", Decode: "%s", DecodeInTarget: "%s"}

// CapturedColumns returns the attribute numbers that triggers have to capture for an input.
func CapturedColumns(in plan.Input) []int16 {
	return slices.DeleteFunc(append([]int16{}, in.Numbers...), func(number int16) bool { return number == algebra.PartitionColumn })
}

// InputOf describes a plan's input to the catalog.
func InputOf(in plan.Input) store.Input {
	return store.Input{OID: in.Table.OID, Name: in.Table.Name, Only: in.Table.Only, Numbers: in.Numbers, Captured: CapturedColumns(in)}
}

// Readers returns a Reader for each of a plan's inputs. sources has their source ids, or is nil if no outbox is read.
func Readers(ctx context.Context, conn *database.Conn, inputs []plan.Input, sources []int32) (_ []Reader, err error) {
	if sources == nil {
		sources = make([]int32, len(inputs))
	}
	readers := make([]Reader, len(inputs))
	for i, in := range inputs {
		r := &readers[i]
		r.Input = in
		if r.SourceTable, err = store.FindSourceTable(ctx, conn, InputOf(in), sources[i]); err == nil {
			r.Wires, err = store.Wires(ctx, conn, r.ColumnTypes)
		}
		if err != nil {
			return nil, fmt.Errorf("look up %s: %w", in.Table.Name, err)
		}
		if at := slices.Index(in.Numbers, algebra.PartitionColumn); at >= 0 && at < len(r.Wires) {
			r.Wires[at] = partitionWire
		}
	}
	return readers, nil
}

// Tables returns each reader's table.
func Tables(readers []Reader) (tables []store.SourceTable) {
	for _, r := range readers {
		tables = append(tables, r.SourceTable)
	}
	return tables
}

func selectFrom(items []string, from string) string {
	return "SELECT " + strings.Join(items, ", ") + " FROM " + from
}

// Rows is a query for the input's rows. A table that was dropped has none.
func (r Reader) Rows() string {
	if r.Relation == "" {
		return selectFrom(r.Select(slices.Repeat([]string{"NULL"}, len(r.Numbers))), "(SELECT) nothing LIMIT 0")
	}
	return selectFrom(r.Select(r.ColumnNames), r.From())
}

// NoChanges is a query for w and the input's columns that has no rows.
func (r Reader) NoChanges() string {
	return selectFrom(append([]string{"0 AS w"}, r.Select(slices.Repeat([]string{"NULL"}, len(r.Numbers)))...), "(SELECT) nothing WHERE false")
}

// RowsOf is a query for the rows of one partition, as inserts.
func (r Reader) RowsOf(partition string) string {
	return selectFrom(append([]string{"1 AS w"}, r.Select(r.ColumnNames)...), "ONLY "+partition)
}

// Encoded is a query for the input's rows in their wire types, each with the weight 1.
func (r Reader) Encoded() string {
	values := []string{"1"}
	for i, wire := range r.Wires {
		values = append(values, fmt.Sprintf(wire.Encode, r.ColumnNames[i])+" AS "+plan.Column(r.Numbers[i]))
	}
	if r.only == "" {
		return selectFrom(values, r.From())
	}
	// The keys name the columns as a plan does, so the encoded values get other names.
	var encoded []string
	for i, wire := range r.Wires {
		encoded = append(encoded, fmt.Sprintf("e%d", i))
		values[i+1] = fmt.Sprintf(wire.Encode, r.ColumnNames[i]) + " AS " + encoded[i]
	}
	return selectFrom(append([]string{"1"}, encoded...), "("+selectFrom(append(values, r.Select(r.ColumnNames)...), r.From())+") i WHERE "+r.only)
}

// WireColumns lists the names and wire types of the weight w and the input's columns.
func (r Reader) WireColumns() (names, types []string) {
	names, types = []string{"w"}, []string{"pg_catalog.int4"}
	for i, wire := range r.Wires {
		names, types = append(names, plan.Column(r.Numbers[i])), append(types, wire.Type)
	}
	return names, types
}

// CreateStage is a statement that creates a temporary table for rows in wire types. It ends with its transaction.
func (r Reader) CreateStage(holds string) (table, statement string) {
	names, types := r.WireColumns()
	for i := range names {
		names[i] += " " + types[i]
	}
	table = "pg_temp." + r.Name + "_" + holds
	return table, "CREATE TEMP TABLE " + table + " (" + strings.Join(names, ", ") + ") ON COMMIT DROP"
}

// Decoded is a query for the weight w and the input's columns, from a FROM item that has them in wire types.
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

// Pending is a query for w and the input's columns, of the changes past a snapshot that also meet a condition on part.
func (r Reader) Pending(since, cond string) string {
	return r.Decoded(r.Changes(since, cond), false)
}

// HasIndexes reports whether every index through which the plan reads the table, or an equivalent one, still exists.
func (r Reader) HasIndexes(ctx context.Context, conn *database.Conn) (bool, error) {
	if len(r.Indexes) == 0 {
		return true, nil
	}
	facts, err := store.DescribeSource(ctx, conn, r.Table.OID)
	return !slices.ContainsFunc(r.Indexes, func(used algebra.Index) bool {
		return !slices.ContainsFunc(facts.Indexes, func(index store.Index) bool { return algebra.Index(index).Serves(used) })
	}), err
}

package changes

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Source is a captured table.
type Source struct {
	ID      int32
	Trimmed Snapshot // changes that it sees may be gone
	ByRow   bool
	Slots   []int32
	Numbers []int16 // the attribute number that each slot holds
	Packed  []int32 // the slots that have an array column too
}

// SelectSources is a query for every Source.
const SelectSources = `SELECT s.id, s.trimmed::text, s.by_row,
	ARRAY(SELECT slot FROM summaryctl_private.slots WHERE source = s.id ORDER BY slot),
	ARRAY(SELECT attnum FROM summaryctl_private.slots WHERE source = s.id ORDER BY slot),
	ARRAY(SELECT slot FROM summaryctl_private.slots WHERE source = s.id AND packable)
	FROM summaryctl_private.sources s ORDER BY s.id`

// Outbox returns the name of a source's outbox.
func Outbox(source int32) string { return fmt.Sprintf("summaryctl_private.outbox_%d", source) }

// Copy writes a range of the source's outbox as binary COPY rows: the transaction id, a weight, the number of
// rows that are packed into this one, then each slot's value and its array. Weight zero says that deltas are not
// enough: the table was truncated, capture was lost, or the row is from a partition that has come and gone.
func (s Source) Copy(ctx context.Context, conn *database.Conn, r Range, to io.Writer) error {
	weight := "CASE op WHEN 'I' THEN 1 WHEN 'U' THEN 1 WHEN 'u' THEN -1 WHEN 'D' THEN -1 WHEN 'i' THEN 1 WHEN 'd' THEN -1 ELSE 0 END"
	if s.ByRow {
		weight = fmt.Sprintf("CASE WHEN part IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = %d) THEN %s ELSE 0 END", s.ID, weight)
	}
	var columns string
	for _, slot := range s.Slots {
		array := "NULL"
		if slices.Contains(s.Packed, slot) {
			array = fmt.Sprintf("p%d", slot)
		}
		columns += fmt.Sprintf(", s%d, %s", slot, array)
	}
	_, err := conn.PgConn().CopyTo(ctx, to, fmt.Sprintf("COPY (SELECT xid, %s, CASE WHEN op = 'i' OR op = 'd' THEN n END%s FROM %s WHERE %s) TO STDOUT (FORMAT binary)",
		weight, columns, Outbox(s.ID), r.Where()))
	return err
}

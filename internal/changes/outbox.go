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

// Copy writes a range of the source's changes as binary COPY rows: the transaction id, a weight, then the
// slots. Weight zero says that deltas are not enough: the table was truncated, capture was lost, or the row
// is from a partition that has come and gone.
func (s Source) Copy(ctx context.Context, conn *database.Conn, r Range, to io.Writer) error {
	weight := "CASE WHEN op = 'I' OR op = 'U' THEN 1 WHEN op = 'D' OR op = 'u' THEN -1 ELSE 0 END"
	if s.ByRow {
		weight = fmt.Sprintf("CASE WHEN part IN (SELECT unnest(members) FROM summaryctl_private.sources WHERE id = %d) THEN %s ELSE 0 END", s.ID, weight)
	}
	var columns, unpacked string
	for _, slot := range s.Slots {
		columns += fmt.Sprintf(", s%d", slot)
		if slices.Contains(s.Packed, slot) {
			unpacked += fmt.Sprintf(", unnest(p%d) AS s%[1]d", slot)
		} else {
			unpacked += fmt.Sprintf(", s%d", slot)
		}
	}
	// The series gives each packed row its count even if it was written before any of these slots existed.
	_, err := conn.PgConn().CopyTo(ctx, to, fmt.Sprintf(`COPY (SELECT xid, %[1]s%[2]s FROM %[4]s WHERE %[5]s AND op <> 'i' AND op <> 'd' UNION ALL
		SELECT xid, w%[2]s FROM (SELECT xid, CASE op WHEN 'i' THEN 1 ELSE -1 END AS w%[3]s, generate_series(1, n) FROM %[4]s WHERE %[5]s AND (op = 'i' OR op = 'd')) p
		) TO STDOUT (FORMAT binary)`, weight, columns, unpacked, Outbox(s.ID), r.Where()))
	return err
}

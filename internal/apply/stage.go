package apply

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/changes"
)

// filter writes an input's chunks as one binary COPY of netted rows.
func (r *run) filter(i int, to io.Writer) error {
	filter := &changes.Filter{Numbers: r.readers[i].Numbers}
	switch err := filter.Write(to, r.inputs[i].chunks); {
	case errors.Is(err, changes.ErrReset):
		return needsReload(r.readers[i])
	case errors.Is(err, changes.ErrDamaged):
		return fmt.Errorf("%w: %w", GapDamaged, err)
	case err != nil:
		return err
	case len(filter.Stale) > 0:
		return GapPartitionsChanged
	}
	r.changes += filter.Changes
	return nil
}

// stage copies chunks into temporary tables that are dropped at commit, if the run is staged.
func (r *run) stage(ctx context.Context) error {
	for i := range r.inputs {
		in := &r.inputs[i]
		if !r.staged || len(in.chunks) == 0 || in.stage != "" {
			continue
		}
		table, create := r.readers[i].CreateStage("stage")
		if err := r.conn.Do(ctx, create); err != nil {
			return err
		}
		// PostgreSQL takes the rows in while the rest are being filtered.
		reader, writer := io.Pipe()
		filtered := make(chan error, 1)
		go func() {
			filtered <- r.filter(i, writer)
			writer.CloseWithError(nil)
		}()
		err := changes.InServerEncoding(ctx, r.conn, func() error {
			tag, err := r.conn.PgConn().CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FORMAT binary)")
			in.stage, in.changed = table, tag.RowsAffected() > 0
			return err
		})
		reader.CloseWithError(err)
		if err = cmp.Or(err, <-filtered); err != nil {
			return err
		}
	}
	return nil
}

// arrays turns the rows of a binary COPY into an array for each column.
type arrays struct {
	columns []array
	rows    int
	unread  []byte
	started bool
}

type array struct {
	elementType, arrayType uint32
	elements               []byte // each with its length in front, as in COPY
}

func newArrays(reader builds.Reader) *arrays {
	a := &arrays{columns: []array{{elementType: pgtype.Int4OID, arrayType: pgtype.Int4ArrayOID}}}
	for _, wire := range reader.Wires {
		a.columns = append(a.columns, array{elementType: wire.OID, arrayType: wire.ArrayOID})
	}
	return a
}

// Write accepts a Filter's output, split at any byte.
func (a *arrays) Write(data []byte) (int, error) {
	const copyHeader, fieldCount = 19, 2
	a.unread = append(a.unread, data...)
	if !a.started && len(a.unread) >= copyHeader {
		a.unread, a.started = a.unread[copyHeader:], true
	}
	for ends := make([]int, len(a.columns)); a.started; a.rows++ {
		end := fieldCount
		for i := range ends {
			if len(a.unread) < end+4 {
				return len(data), nil
			}
			end += 4 + max(int(int32(binary.BigEndian.Uint32(a.unread[end:]))), 0)
			ends[i] = end
		}
		if len(a.unread) < end {
			break
		}
		start := fieldCount
		for i, end := range ends {
			a.columns[i].elements, start = append(a.columns[i].elements, a.unread[start:end]...), end
		}
		a.unread = a.unread[end:]
	}
	return len(data), nil
}

// encoded returns the array in PostgreSQL's binary form.
func (a array) encoded(length int) []byte {
	const dimensions, hasNulls, firstIndex = 1, 1, 1
	header := make([]byte, 0, 20+len(a.elements))
	for _, word := range []uint32{dimensions, hasNulls, a.elementType, uint32(length), firstIndex} {
		header = binary.BigEndian.AppendUint32(header, word)
	}
	return append(header, a.elements...)
}

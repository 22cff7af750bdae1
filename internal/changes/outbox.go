package changes

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Source is a captured table.
type Source struct {
	ID      int32
	Trimmed Snapshot // changes that it sees may be gone
	ByRow   bool
	Query   string  // selects the outbox's rows as a Filter reads them
	Numbers []int16 // the attribute numbers of the captured columns
	// For each captured column: which of the query's arrays holds it, and at which index. Both count from 1.
	Arrays, Places []int16
}

// Copy writes a range of the source's outbox in the format of a binary COPY, with text in the server's encoding.
func (s Source) Copy(ctx context.Context, conn *database.Conn, r Range, to io.Writer) error {
	out := bufio.NewWriter(to) // it keeps its error for Flush
	_, _ = out.Write(s.header())
	err := InServerEncoding(ctx, conn, func() error {
		args := append([]any{pgx.QueryResultFormats{pgx.BinaryFormatCode}}, r.Args()...)
		rows, _ := conn.Query(ctx, s.Query+" WHERE "+Condition, args...) // the error comes with the rows
		defer rows.Close()
		for rows.Next() {
			if err := writeRow(out, rows.RawValues()); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	if err != nil {
		return err
	}
	_, _ = out.Write(copyTrailer)
	return out.Flush()
}

// header says, in the extension area of a COPY's header, where each column is.
func (s Source) header() []byte {
	header := binary.BigEndian.AppendUint32([]byte(copySignature), uint32(4*len(s.Numbers)))
	for i := range s.Numbers {
		header = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(header, uint16(s.Arrays[i])), uint16(s.Places[i]))
	}
	return header
}

func writeRow(out *bufio.Writer, fields [][]byte) error {
	_, err := out.Write(binary.BigEndian.AppendUint16(out.AvailableBuffer(), uint16(len(fields))))
	for _, field := range fields {
		length := int32(len(field))
		if field == nil {
			length = -1
		}
		_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(length)))
		_, failed := out.Write(field)
		err = cmp.Or(err, failed)
	}
	return err
}

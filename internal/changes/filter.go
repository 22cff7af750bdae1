package changes

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrReset says that a change cannot be applied as a delta.
var ErrReset = errors.New("a source was truncated, or some of its changes were not captured")

// ErrDamaged says that the bytes are not what Source.Copy writes.
var ErrDamaged = errors.New("the changes are damaged")

// Chunk is what one Source.Copy wrote.
type Chunk struct {
	Source  int32
	Numbers []int16
	Data    *Spool
	Seen    Snapshot // the changes that it sees were applied already
}

var copyHeader = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")

// Netting stops at this many distinct rows or bytes, and starts afresh.
const (
	nettedRows  = 1 << 17
	nettedBytes = 4 << 20
)

// Filter turns chunks into one binary COPY of a weight and the wanted columns. It drops the changes that were
// applied already, and adds up the weights of rows that have the same bytes.
type Filter struct {
	Numbers []int16
	// Changes counts the rows that passed, before they were added up.
	Changes int64

	out     *bufio.Writer
	places  map[string]int
	rows    []string
	weights []int32
	bytes   int
	merged  int
	bypass  int // rows to pass straight through, after netting found next to nothing to merge
}

// Write filters the chunks to w.
func (f *Filter) Write(w io.Writer, chunks []Chunk) error {
	f.out, f.places = bufio.NewWriterSize(w, 32<<10), map[string]int{}
	_, _ = f.out.Write(copyHeader) // a bufio.Writer keeps its error for Flush
	for _, chunk := range chunks {
		if err := f.read(chunk); err != nil {
			return err
		}
	}
	f.flushRows()
	_, _ = f.out.Write([]byte{0xff, 0xff})
	return f.out.Flush()
}

func (f *Filter) read(chunk Chunk) error {
	wanted := make([]int, len(f.Numbers))
	for i, number := range f.Numbers {
		if wanted[i] = slices.Index(chunk.Numbers, number) + 2; wanted[i] < 2 {
			return fmt.Errorf("%w: column %d is missing", ErrDamaged, number)
		}
	}
	in := rowReader{in: bufio.NewReaderSize(chunk.Data.Reader(), 32<<10), left: chunk.Data.Len(), ends: make([]int, len(chunk.Numbers)+3)}
	if !in.take(len(copyHeader)) || !bytes.Equal(in.row, copyHeader) {
		return ErrDamaged
	}
	var kept []byte
	for {
		if more, err := in.next(); !more {
			return err
		}
		xid, weight := in.field(0), in.field(1)
		if len(xid) != 12 || len(weight) != 8 {
			return ErrDamaged
		}
		if chunk.Seen.Sees(binary.BigEndian.Uint64(xid[4:])) {
			continue
		}
		w := int32(binary.BigEndian.Uint32(weight[4:]))
		if w == 0 {
			return ErrReset
		}
		kept = kept[:0]
		for _, place := range wanted {
			kept = append(kept, in.field(place)...)
		}
		f.add(kept, w)
	}
}

func (f *Filter) add(row []byte, weight int32) {
	f.Changes++
	if f.bypass > 0 {
		f.bypass--
		f.emit(string(row), weight)
		return
	}
	if at, ok := f.places[string(row)]; ok && f.weights[at] < 1<<30 && f.weights[at] > -1<<30 {
		f.weights[at] += weight
		f.merged++
		return
	}
	key := string(row)
	f.places[key], f.rows, f.weights, f.bytes = len(f.rows), append(f.rows, key), append(f.weights, weight), f.bytes+len(row)
	if len(f.rows) >= nettedRows || f.bytes >= nettedBytes {
		if f.merged < len(f.rows)/4 {
			f.bypass = 16 * len(f.rows)
		}
		f.flushRows()
	}
}

func (f *Filter) flushRows() {
	for i, row := range f.rows {
		if f.weights[i] != 0 {
			f.emit(row, f.weights[i])
		}
	}
	clear(f.places)
	f.rows, f.weights, f.bytes, f.merged = f.rows[:0], f.weights[:0], 0, 0
}

func (f *Filter) emit(row string, weight int32) {
	head := binary.BigEndian.AppendUint16(f.out.AvailableBuffer(), uint16(len(f.Numbers)+1))
	head = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head, 4), uint32(weight))
	_, _ = f.out.Write(head)
	_, _ = f.out.WriteString(row)
}

// rowReader reads binary COPY rows: a count of fields, then each field's length and bytes.
type rowReader struct {
	in   *bufio.Reader
	left int64 // so that a damaged length cannot ask for more memory than there is data
	row  []byte
	ends []int
}

func (r *rowReader) take(n int) bool {
	if r.left -= int64(n); r.left < 0 {
		return false
	}
	start := len(r.row)
	r.row = slices.Grow(r.row, n)[:start+n]
	_, err := io.ReadFull(r.in, r.row[start:])
	return err == nil
}

func (r *rowReader) next() (bool, error) {
	r.row = r.row[:0]
	if !r.take(2) {
		return false, ErrDamaged
	}
	count := int(int16(binary.BigEndian.Uint16(r.row)))
	if count == -1 && r.left == 0 {
		return false, nil
	}
	if count != len(r.ends)-1 {
		return false, ErrDamaged
	}
	r.ends[0] = 2
	for i := range count {
		if !r.take(4) {
			return false, ErrDamaged
		}
		length := int(int32(binary.BigEndian.Uint32(r.row[len(r.row)-4:])))
		if length < -1 || length > 0 && !r.take(length) {
			return false, ErrDamaged
		}
		r.ends[i+1] = len(r.row)
	}
	return true, nil
}

// field returns a field with its length in front.
func (r *rowReader) field(i int) []byte { return r.row[r.ends[i]:r.ends[i+1]] }

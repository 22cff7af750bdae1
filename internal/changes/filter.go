package changes

import (
	"bufio"
	"bytes"
	"cmp"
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

// The fields of a row that Source.Copy writes. Each column takes two: its value and its array.
const (
	xidField = iota
	weightField
	packedField
	firstColumnField
)

// mostPacked is the most rows that capture packs into one.
const mostPacked = 1000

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
	row     []byte
	places  map[string]int
	rows    []string
	weights []int32
	bytes   int
	merged  int
	bypass  int // rows to pass straight through, after netting found next to nothing to merge
}

// Write filters the chunks to w. What it writes is a whole COPY even if it fails on a chunk.
func (f *Filter) Write(w io.Writer, chunks []Chunk) (err error) {
	f.out, f.places = bufio.NewWriterSize(w, 32<<10), map[string]int{}
	_, _ = f.out.Write(copyHeader) // a bufio.Writer keeps its error for Flush
	for _, chunk := range chunks {
		if err = f.read(chunk); err != nil {
			break
		}
	}
	f.flushRows()
	_, _ = f.out.Write(copyTrailer)
	return cmp.Or(err, f.out.Flush())
}

func (f *Filter) read(chunk Chunk) error {
	wanted := make([]int, len(f.Numbers))
	for i, number := range f.Numbers {
		at := slices.Index(chunk.Numbers, number)
		if at < 0 {
			return fmt.Errorf("%w: column %d is missing", ErrDamaged, number)
		}
		wanted[i] = firstColumnField + 2*at
	}
	fields := firstColumnField + 2*len(chunk.Numbers)
	in := &rowReader{in: bufio.NewReaderSize(chunk.Data.Reader(), int(min(chunk.Data.Len(), 32<<10))), left: chunk.Data.Len(), ends: make([]int, fields+1)}
	if !in.take(len(copyHeader)) || !bytes.Equal(in.row, copyHeader) {
		return ErrDamaged
	}
	for {
		if more, err := in.next(); !more {
			return err
		}
		xid, weight := in.field(xidField), in.field(weightField)
		if len(xid) != 12 || len(weight) != 8 {
			return ErrDamaged
		}
		if chunk.Seen.Sees(binary.BigEndian.Uint64(xid[4:])) {
			continue
		}
		switch w := int32(binary.BigEndian.Uint32(weight[4:])); {
		case w == 0:
			return ErrReset
		case bytes.Equal(in.field(packedField), nullField):
			f.row = f.row[:0]
			for _, place := range wanted {
				f.row = append(f.row, in.field(place)...)
			}
			f.add(f.row, w)
		case !f.unpack(in, wanted, w):
			return ErrDamaged
		}
	}
}

// unpack adds each row that is packed into the one just read, and reports whether that was whole.
func (f *Filter) unpack(in *rowReader, wanted []int, weight int32) (whole bool) {
	if len(in.field(packedField)) != 8 {
		return false
	}
	count := binary.BigEndian.Uint32(in.field(packedField)[4:])
	if count > mostPacked {
		return false
	}
	arrays := make([]elements, len(wanted))
	for i, place := range wanted {
		if arrays[i], whole = newElements(in.field(place+1), count); !whole {
			return false
		}
	}
	for range count {
		f.row = f.row[:0]
		for i := range arrays {
			element := arrays[i].next()
			if element == nil {
				return false
			}
			f.row = append(f.row, element...)
		}
		f.add(f.row, weight)
	}
	return true
}

func (f *Filter) add(row []byte, weight int32) {
	f.Changes++
	if f.bypass > 0 {
		f.bypass--
		f.emit(row, weight)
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
			f.emit([]byte(row), f.weights[i])
		}
	}
	clear(f.places)
	f.rows, f.weights, f.bytes, f.merged = f.rows[:0], f.weights[:0], 0, 0
}

func (f *Filter) emit(row []byte, weight int32) {
	head := binary.BigEndian.AppendUint16(f.out.AvailableBuffer(), uint16(len(f.Numbers)+1))
	head = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head, 4), uint32(weight))
	_, _ = f.out.Write(head)
	_, _ = f.out.Write(row)
}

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
	Seen    Snapshot // changes visible in this snapshot were applied already
}

// The fields of a row that Source.Copy writes. An array for each wire type in use follows them.
const (
	xidField = iota
	removedField
	countField
	partField
)

// PartColumn, which is the attribute number of tableoid, asks a Filter for the partition that a row is in.
const PartColumn = -6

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
	// Stale lists the partitions that were truncated or detached, or lost capture. Their other rows still pass. Unless
	// PartColumn is wanted, such a change returns ErrReset instead.
	Stale []uint32

	out     *bufio.Writer
	row     []byte
	places  map[string]int
	rows    []string
	weights []int32
	bytes   int
	merged  int
	bypass  int // rows to pass straight through, after netting found next to nothing to merge
}

// Write filters the chunks to w. The output is a complete COPY stream even if a chunk fails.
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

// location is where a column's values are in a row of a chunk. The place counts from 0.
type location struct{ field, place int }

// readHeader returns the location of each wanted column, and sets the number of fields that rows have.
func (f *Filter) readHeader(in *rowReader, numbers []int16) ([]location, error) {
	if !in.take(len(copyHeader)+4*len(numbers)) || !bytes.HasPrefix(in.row, []byte(copySignature)) ||
		int(binary.BigEndian.Uint32(in.row[len(copySignature):])) != 4*len(numbers) {
		return nil, ErrDamaged
	}
	all, fields := map[int16]location{PartColumn: {field: partField}}, partField+1
	for i, number := range numbers {
		entry := in.row[len(copyHeader)+4*i:]
		array, place := int(binary.BigEndian.Uint16(entry)), int(binary.BigEndian.Uint16(entry[2:]))
		if array == 0 || array > len(numbers) || place == 0 {
			return nil, ErrDamaged
		}
		all[number], fields = location{partField + array, place - 1}, max(fields, partField+array+1)
	}
	in.ends = make([]int, fields+1)
	wanted := make([]location, len(f.Numbers))
	for i, number := range f.Numbers {
		var found bool
		if wanted[i], found = all[number]; !found {
			return nil, fmt.Errorf("%w: column %d is missing", ErrDamaged, number)
		}
	}
	return wanted, nil
}

func (f *Filter) read(chunk Chunk) error {
	in := &rowReader{in: bufio.NewReaderSize(chunk.Data.Reader(), int(min(chunk.Data.Len(), 32<<10))), left: chunk.Data.Len()}
	wanted, err := f.readHeader(in, chunk.Numbers)
	if err != nil {
		return err
	}
	arrays := make([][][]byte, len(in.ends)-1)
	for {
		if more, err := in.next(); !more {
			return err
		}
		xid := in.field(xidField)
		if len(xid) != 12 {
			return ErrDamaged
		}
		if chunk.Seen.Sees(binary.BigEndian.Uint64(xid[4:])) {
			continue
		}
		removed, enough := in.number(removedField)
		part, partitioned := in.number(partField)
		switch {
		case enough:
			if !f.unpack(in, wanted, arrays, int(removed)) {
				return ErrDamaged
			}
		case !partitioned || !slices.Contains(f.Numbers, PartColumn):
			return ErrReset
		case !slices.Contains(f.Stale, part):
			f.Stale = append(f.Stale, part)
		}
	}
}

// unpack adds each row that is packed into the outbox row just read, and reports whether that was well formed.
func (f *Filter) unpack(in *rowReader, wanted []location, arrays [][][]byte, removed int) (whole bool) {
	count, _ := in.number(countField)
	if count == 0 || count > mostPacked {
		return false
	}
	for field := partField + 1; field < len(arrays); field++ {
		if arrays[field], whole = appendElements(arrays[field][:0], in.field(field), count); !whole {
			return false
		}
	}
	for i := range int(count) {
		f.row = f.row[:0]
		for _, column := range wanted {
			switch at := column.place*int(count) + i; {
			case column.field == partField:
				f.row = append(f.row, in.field(partField)...)
			case at < len(arrays[column.field]):
				f.row = append(f.row, arrays[column.field][at]...)
			default: // it was not captured when the row was written
				f.row = append(f.row, nullField...)
			}
		}
		if i < removed {
			f.add(f.row, -1)
		} else {
			f.add(f.row, 1)
		}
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

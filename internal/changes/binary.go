package changes

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
)

var (
	copyHeader  = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	copyTrailer = []byte{0xff, 0xff}
	nullField   = []byte{0xff, 0xff, 0xff, 0xff}
)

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

// elements reads a field that is a one-dimensional array. Its elements are laid out as fields are.
type elements struct {
	rest []byte
	null bool // the column was not captured when the row was written, so every element is NULL
}

func newElements(field []byte, count uint32) (elements, bool) {
	// The field's length, the number of dimensions, flags, the type, and the one dimension's size and first index.
	const header = 24
	if len(field) < header {
		return elements{null: true}, slices.Equal(field, nullField)
	}
	return elements{rest: field[header:]}, binary.BigEndian.Uint32(field[4:]) == 1 && binary.BigEndian.Uint32(field[16:]) == count
}

// next returns an element with its length in front, or nil if the array is cut short.
func (e *elements) next() (element []byte) {
	if e.null {
		return nullField
	}
	if len(e.rest) < 4 {
		return nil
	}
	length := int(int32(binary.BigEndian.Uint32(e.rest)))
	if length < -1 || length > len(e.rest)-4 {
		return nil
	}
	end := 4 + max(length, 0)
	element, e.rest = e.rest[:end], e.rest[end:]
	return element
}

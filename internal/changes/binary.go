package changes

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
)

// copySignature starts a binary COPY. The length of the header's extension follows it.
const copySignature = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00"

var (
	copyHeader  = []byte(copySignature + "\x00\x00\x00\x00")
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

// number returns a field that is an int4 or an oid.
func (r *rowReader) number(i int) (value uint32, present bool) {
	if field := r.field(i); len(field) == 8 {
		return binary.BigEndian.Uint32(field[4:]), true
	}
	return 0, false
}

// appendElements appends the elements of a field that is an array of count values for each column. They are laid out
// as fields are, and each keeps its length in front.
func appendElements(elements [][]byte, field []byte, count uint32) (_ [][]byte, whole bool) {
	// The field's length, the number of dimensions, flags and the type; then each dimension's size and first index.
	const header = 16
	if len(field) < header+8 {
		return elements, slices.Equal(field, nullField)
	}
	columns := uint64(binary.BigEndian.Uint32(field[header:]))
	switch dimensions := binary.BigEndian.Uint32(field[4:]); {
	case dimensions == 1 && count == 1:
		field = field[header+8:]
	case dimensions == 2 && len(field) >= header+16 && binary.BigEndian.Uint32(field[header+8:]) == count:
		field = field[header+16:]
	default:
		return elements, false
	}
	for range columns * uint64(count) {
		if len(field) < 4 {
			return elements, false
		}
		length := int(int32(binary.BigEndian.Uint32(field)))
		if length < -1 || length > len(field)-4 {
			return elements, false
		}
		end := 4 + max(length, 0)
		elements, field = append(elements, field[:end]), field[end:]
	}
	return elements, len(field) == 0
}

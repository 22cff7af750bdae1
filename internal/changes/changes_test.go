package changes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// history draws snapshots as one server would give them, each later than the one before.
func history(t *rapid.T) []Snapshot {
	now := Snapshot{Xmax: 1}
	var all []Snapshot
	for range 12 {
		now.Open = slices.DeleteFunc(slices.Clone(now.Open), func(uint64) bool { return rapid.Bool().Draw(t, "ends") })
		for range rapid.IntRange(0, 2).Draw(t, "begun") {
			now.Open, now.Xmax = append(now.Open, now.Xmax), now.Xmax+2
		}
		all = append(all, now)
	}
	return all
}

func TestCoversAgreesWithWhatIsSeen(t *testing.T) {
	for seed := range 200 {
		snapshots := rapid.Custom(history).Example(seed)
		for _, a := range snapshots {
			var parsed Snapshot
			if err := parsed.UnmarshalText([]byte(a.String())); err != nil || parsed.String() != a.String() {
				t.Fatalf("%s reads back as %s: %v", a, parsed, err)
			}
			for _, b := range snapshots {
				want := true
				for xid := range b.Xmax {
					want = want && (a.Sees(xid) || !b.Sees(xid))
				}
				if a.Covers(b) != want {
					t.Fatalf("%s covers %s: got %t", a, b, !want)
				}
			}
		}
	}
}

func appendFields(data []byte, fields [][]byte) []byte {
	for _, field := range fields {
		length := int32(len(field))
		if field == nil {
			length = -1
		}
		data = append(binary.BigEndian.AppendUint32(data, uint32(length)), field...)
	}
	return data
}

func copyOf(rows ...[][]byte) []byte {
	data := slices.Clone(copyHeader)
	for _, row := range rows {
		data = appendFields(binary.BigEndian.AppendUint16(data, uint16(len(row))), row)
	}
	return append(data, copyTrailer...)
}

func weight(w int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(w)) }

func change(xid uint64, w int32, first, second []byte) [][]byte {
	return [][]byte{binary.BigEndian.AppendUint64(nil, xid), weight(w), nil, first, nil, second, nil}
}

// packed is a change of count rows. With no values, its second column was not captured.
func packed(xid uint64, w, count int32, values ...[]byte) [][]byte {
	row := change(xid, w, nil, nil)
	row[packedField] = weight(count)
	if values != nil {
		const text = 25
		row[len(row)-1] = appendFields(slices.Concat(weight(1), weight(1), weight(text), weight(int32(len(values))), weight(1)), values)
	}
	return row
}

func filter(t *testing.T, data []byte, to io.Writer) error {
	t.Helper()
	chunk := Chunk{Numbers: []int16{3, 5}, Data: &Spool{}, Seen: Snapshot{Xmax: 10, Open: []uint64{7}}}
	defer chunk.Data.Close()
	if _, err := chunk.Data.Write(data); err != nil {
		t.Fatal(err)
	}
	return (&Filter{Numbers: []int16{5}}).Write(to, []Chunk{chunk})
}

func TestFilterDropsWhatWasSeenAndAddsUpTheRest(t *testing.T) {
	a, long := []byte("a"), bytes.Repeat([]byte("b"), 3*spoolMemory)
	var got bytes.Buffer
	err := filter(t, copyOf(
		change(6, 0, nil, nil), change(9, 1, a, a), change(7, 1, a, a), change(10, 1, long, a),
		change(11, 1, a, nil), change(11, -1, a, []byte{}), change(12, 1, a, long), change(13, -1, nil, long),
	), &got)
	if want := copyOf([][]byte{weight(2), a}, [][]byte{weight(1), nil}, [][]byte{weight(-1), {}}); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v; want %q", got.Bytes(), err, want)
	}
	if err := filter(t, copyOf(change(7, 0, nil, nil)), io.Discard); !errors.Is(err, ErrReset) {
		t.Errorf("an unseen truncation gave %v", err)
	}
}

func TestFilterUnpacksArrays(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	var got bytes.Buffer
	err := filter(t, copyOf(packed(9, 1, 1, b), packed(10, 1, 4, a, nil, a, b), packed(11, -1, 3), change(12, -1, nil, b)), &got)
	if want := copyOf([][]byte{weight(2), a}, [][]byte{weight(-2), nil}); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v; want %q", got.Bytes(), err, want)
	}
	for _, row := range [][][]byte{packed(10, 1, 3, a, b), packed(10, 1, 1, a, b), packed(10, 1, mostPacked+1)} {
		if err := filter(t, copyOf(row), io.Discard); !errors.Is(err, ErrDamaged) {
			t.Errorf("a wrong count gave %v", err)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(copyOf(change(11, 1, []byte("a"), nil), change(12, -1, nil, []byte("b")), packed(13, 1, 2, []byte("c"), nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		err := filter(t, data, io.Discard)
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrReset) {
			t.Fatal(err)
		}
		if err == nil && !errors.Is(filter(t, data[:len(data)-1], io.Discard), ErrDamaged) {
			t.Fatal("changes that were cut short were accepted")
		}
	})
}

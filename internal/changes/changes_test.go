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

func copyWith(header []byte, rows [][][]byte) []byte {
	data := slices.Clone(header)
	for _, row := range rows {
		data = appendFields(binary.BigEndian.AppendUint16(data, uint16(len(row))), row)
	}
	return append(data, copyTrailer...)
}

// twoTexts is a source whose columns 3 and 5 are text.
var twoTexts = Source{Numbers: []int16{3, 5}, Arrays: []int16{1, 1}, Places: []int16{1, 2}}

func outboxOf(rows ...[][]byte) []byte { return copyWith(twoTexts.header(), rows) }

func copyOf(rows ...[][]byte) []byte { return copyWith(copyHeader, rows) }

func int4(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

// change is an outbox row of count rows, whose values come column by column.
func change(xid uint64, removed, count int32, values ...[]byte) [][]byte {
	const text = 25
	array := slices.Concat(int4(2), int4(1), int4(text), int4(int32(len(values))/count), int4(1), int4(count), int4(1))
	if count == 1 {
		array = slices.Concat(int4(1), int4(1), int4(text), int4(int32(len(values))), int4(1))
	}
	return [][]byte{binary.BigEndian.AppendUint64(nil, xid), int4(removed), int4(count), nil, appendFields(array, values)}
}

func truncation(xid uint64, part []byte) [][]byte {
	return [][]byte{binary.BigEndian.AppendUint64(nil, xid), nil, int4(1), part, nil}
}

func through(t *testing.T, f *Filter, data []byte, to io.Writer) error {
	t.Helper()
	chunk := Chunk{Numbers: twoTexts.Numbers, Data: &Spool{}, Seen: Snapshot{Xmax: 10, Open: []uint64{7}}}
	defer chunk.Data.Close()
	if _, err := chunk.Data.Write(data); err != nil {
		t.Fatal(err)
	}
	return f.Write(to, []Chunk{chunk})
}

func filter(t *testing.T, data []byte, to io.Writer) error {
	t.Helper()
	return through(t, &Filter{Numbers: []int16{5}}, data, to)
}

func TestFilterDropsWhatWasSeenAndAddsUpTheRest(t *testing.T) {
	a, long := []byte("a"), bytes.Repeat([]byte("b"), 3*spoolMemory)
	var got bytes.Buffer
	err := filter(t, outboxOf(
		truncation(6, nil), change(9, 0, 1, a, a), change(7, 0, 1, a, a), change(10, 0, 1, long, a),
		change(11, 0, 1, a, nil), change(11, 1, 1, a, []byte{}), change(12, 0, 1, a, long), change(13, 1, 1, nil, long),
	), &got)
	if want := copyOf([][]byte{int4(2), a}, [][]byte{int4(1), nil}, [][]byte{int4(-1), {}}); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v; want %q", got.Bytes(), err, want)
	}
	if err := filter(t, outboxOf(truncation(7, nil)), io.Discard); !errors.Is(err, ErrReset) {
		t.Errorf("an unseen truncation gave %v", err)
	}
}

func TestFilterUnpacksArrays(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	var got bytes.Buffer
	// Three inserts, an update from b to a, and two deletes from before the second column was captured.
	err := filter(t, outboxOf(change(10, 0, 3, b, b, b, a, nil, b), change(11, 1, 2, a, a, b, a), change(12, 2, 2, a, a)), &got)
	if want := copyOf([][]byte{int4(2), a}, [][]byte{int4(-1), nil}); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %q, %v; want %q", got.Bytes(), err, want)
	}
	for _, count := range []int32{0, 1, 3, mostPacked + 1} {
		row := change(10, 0, 2, a, b, a, b)
		row[countField] = int4(count)
		if err := filter(t, outboxOf(row), io.Discard); !errors.Is(err, ErrDamaged) {
			t.Errorf("the wrong count %d gave %v", count, err)
		}
	}
}

func TestFilterNamesStalePartitionsToThoseWhoAsk(t *testing.T) {
	insert := change(10, 0, 1, nil, []byte("a"))
	insert[partField] = int4(41)
	data := outboxOf(insert, truncation(11, int4(42)), truncation(12, int4(42)))
	if err := filter(t, data, io.Discard); !errors.Is(err, ErrReset) {
		t.Errorf("without the part, a truncated partition gave %v", err)
	}
	var got bytes.Buffer
	f := &Filter{Numbers: []int16{PartColumn, 5}}
	err := through(t, f, data, &got)
	if want := copyOf([][]byte{int4(1), int4(41), []byte("a")}); err != nil || !bytes.Equal(got.Bytes(), want) || !slices.Equal(f.Stale, []uint32{42}) {
		t.Errorf("got %q, stale %v, %v; want %q", got.Bytes(), f.Stale, err, want)
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(outboxOf(change(11, 0, 1, []byte("a"), nil), change(12, 1, 1, nil, []byte("b")), change(13, 1, 2, []byte("c"), nil, nil, []byte("d"))))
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

// Package changes reads changes out of an outbox and filters them by snapshot.
package changes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Snapshot is a pg_snapshot: the set of transactions that had ended at some moment. The zero value sees none.
type Snapshot struct {
	Xmax uint64
	Open []uint64 // below Xmax, and still running; sorted
}

// UnmarshalText reads PostgreSQL's xmin:xmax:open form.
func (s *Snapshot) UnmarshalText(text []byte) error {
	bad := fmt.Errorf("%.60q is not a snapshot", text)
	fields := strings.Split(string(text), ":")
	if len(fields) != 3 {
		return bad
	}
	xmax, err := strconv.ParseUint(fields[1], 10, 64)
	if err != nil {
		return bad
	}
	*s = Snapshot{Xmax: xmax}
	for field := range strings.FieldsFuncSeq(fields[2], func(r rune) bool { return r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil || xid >= xmax || len(s.Open) > 0 && xid <= s.Open[len(s.Open)-1] {
			return bad
		}
		s.Open = append(s.Open, xid)
	}
	return nil
}

// MarshalText writes the form that UnmarshalText reads.
func (s Snapshot) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Scan reads a snapshot selected as text; NULL is the zero value.
func (s *Snapshot) Scan(value any) error {
	if text, ok := value.(string); ok {
		return s.UnmarshalText([]byte(text))
	}
	*s = Snapshot{}
	return nil
}

func (s Snapshot) String() string {
	xmin, open := s.Xmax, make([]string, len(s.Open))
	for i, xid := range s.Open {
		xmin, open[i] = min(xmin, xid), strconv.FormatUint(xid, 10)
	}
	return fmt.Sprintf("%d:%d:%s", xmin, s.Xmax, strings.Join(open, ","))
}

// IsZero reports whether there is no snapshot.
func (s Snapshot) IsZero() bool { return s.Xmax == 0 }

// Sees reports whether the transaction had ended.
func (s Snapshot) Sees(xid uint64) bool {
	_, open := slices.BinarySearch(s.Open, xid)
	return xid < s.Xmax && !open
}

// firstUnseen returns the lowest transaction id that later can see and s cannot. It skips transactions that are still
// open, so a long one does not widen the range that is scanned.
func (s Snapshot) firstUnseen(later Snapshot) uint64 {
	if at := slices.IndexFunc(s.Open, later.Sees); at >= 0 {
		return s.Open[at]
	}
	return s.Xmax
}

// Covers reports whether s sees all that earlier does.
func (s Snapshot) Covers(earlier Snapshot) bool { return s.firstUnseen(earlier) >= earlier.Xmax }

// Later returns the later of two snapshots.
func Later(a, b Snapshot) Snapshot {
	if a.Covers(b) {
		return a
	}
	return b
}

// Earlier returns the earlier of two snapshots.
func Earlier(a, b Snapshot) Snapshot {
	if a.Covers(b) {
		return b
	}
	return a
}

// Range is the transactions that ended between two snapshots.
type Range struct{ From, To Snapshot }

// Condition is Range.Where with the four values of Range.Args as parameters.
const Condition = "xid >= $1::text::xid8 AND xid < $2::text::xid8 AND NOT pg_visible_in_snapshot(xid, $3::text::pg_snapshot) AND pg_visible_in_snapshot(xid, $4::text::pg_snapshot)"

// Args returns the parameters of Condition.
func (r Range) Args() []any {
	from := r.From
	if from.IsZero() {
		from = Snapshot{Xmax: 1}
	}
	return []any{strconv.FormatUint(from.firstUnseen(r.To), 10), strconv.FormatUint(r.To.Xmax, 10), from.String(), r.To.String()}
}

// Where selects the outbox rows of the range. COPY takes no parameters; the values are digits and punctuation.
func (r Range) Where() string {
	return fmt.Sprintf("xid >= '%s' AND xid < '%s' AND NOT pg_visible_in_snapshot(xid, '%s') AND pg_visible_in_snapshot(xid, '%s')", r.Args()...)
}

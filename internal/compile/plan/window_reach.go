package plan

import (
	"slices"
	"strconv"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// The two sides of a row in its partition. They have the values of FrameBound.Side.
const (
	towardsStart = -1
	towardsEnd   = 1
)

// reach is how far from a row, on one side, the functions of a window look. Each item is SQL for a constant.
type reach struct{ Rows, Groups, Offsets []string }

func (r reach) none() bool { return len(r.Rows)+len(r.Groups)+len(r.Offsets) == 0 }

// addBound makes the reach include one end of a frame.
func (w *window) addBound(unit string, bound algebra.FrameBound) {
	if bound.Offset == "" {
		return
	}
	r, offset := w.reach[bound.Side], "("+bound.Offset+")"
	switch t := w.Order[0].Value; {
	case unit == "ROWS":
		r.Rows = withNew(r.Rows, offset)
	case unit == "GROUPS":
		r.Groups = withNew(r.Groups, offset)
	case t.Col != nil && (t.Col.Type.Timestamp() || t.Col.Type.Name == "date"):
		// Months and days vary in length, and PostgreSQL never moves a frame back, so earlier rows can push it on.
		r.Offsets = withNew(r.Offsets, offset+" * 1.2")
		if before := w.reach[towardsStart]; bound.Side == towardsEnd {
			before.Offsets = withNew(before.Offsets, offset+" * 0.2")
		}
	default:
		r.Offsets = withNew(r.Offsets, offset)
	}
}

func (w *window) addRows(side int, count int64) {
	if count < 0 {
		side, count = -side, -count
	}
	if count > 0 {
		w.reach[side].Rows = withNew(w.reach[side].Rows, strconv.FormatInt(count, 10))
	}
}

// addCall finds the rule for a call, and returns it as it runs on a stretch. It reports false if the call needs its
// whole partition.
func (w *window) addCall(call algebra.WindowCall) (string, bool) {
	frame, written := call.Frame.Spelled(true), over(call.Func.String(), call.Frame)
	switch call.Name {
	case "row_number", "rank", "dense_rank":
		return w.ranked(call), true
	case "lag", "lead":
		if call.Steps != nil {
			w.addRows(map[string]int{"lag": towardsStart, "lead": towardsEnd}[call.Name], *call.Steps)
		}
		return written, call.Steps != nil
	}
	picks := slices.Contains([]string{"first_value", "last_value", "nth_value"}, call.Name)
	if !picks && !call.Aggregate || picks && call.Steps == nil {
		return "", false
	}
	w.addBound(frame.Unit, frame.Start)
	w.addBound(frame.Unit, frame.End)
	// A function that picks a row counts from one end of its frame, and seldom gets to the other.
	side, near, far := towardsStart, frame.Start, frame.End
	if call.Name == "last_value" || !picks && frame.End.Unbounded() {
		side, near, far = towardsEnd, frame.End, frame.Start
	}
	switch {
	case !near.Unbounded() && !far.Unbounded():
		return written, true
	case !picks:
		return w.resumed(call, side, far.Unbounded())
	case frame.Exclude != "" || *call.Steps < 1:
		return "", false
	case near.Unbounded():
		return w.picked(call, side, written), far.Side != side
	}
	w.addRows(-side, *call.Steps)
	return written, near.Side != -side
}

// over is a call on the window of a stretch.
func over(function string, frame algebra.Frame) string {
	if frame.Unit == "" {
		return function + " OVER stretch"
	}
	return function + " OVER (stretch" + frame.SQL() + ")"
}

// ignoresTies reports whether a call gives the same whatever the order of the rows that tie.
func ignoresTies(call algebra.WindowCall) bool {
	if slices.Contains([]string{"rank", "dense_rank", "percent_rank", "cume_dist"}, call.Name) {
		return true
	}
	exact := call.Out.Type.Exact || call.Name != "min" && call.Name != "max" && slices.Contains([]string{"numeric", "interval"}, call.Out.Type.Name)
	return call.Frame.Unit != "ROWS" && exact && slices.Contains([]string{"count", "sum", "avg", "min", "max", "bool_and", "bool_or", "every"}, call.Name)
}

// ignoresPeers reports whether a call would be content with any further sort key.
func ignoresPeers(call algebra.WindowCall) bool {
	return slices.Contains([]string{"row_number", "lag", "lead"}, call.Name) ||
		call.Aggregate && call.Frame.Unit == "ROWS" && (call.Frame.Exclude == "" || call.Frame.Exclude == "CURRENT ROW")
}

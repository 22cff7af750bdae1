package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// carry is a running value that a window stores with each row: what the rows on one side, and its peers, amount to.
// A stretch goes on from the carry of the row before it, its seed. Past a change, rows differ until the carry is settled.
type carry struct {
	col  *algebra.Col
	side int
	// call computes it on a whole partition, and resumed on a stretch.
	call    algebra.WindowCall
	resumed string
	// measures are aggregates over the changes of one run, and then over the runs so far.
	measures []measure
	// settled holds where the changes so far have cancelled, and outweighed for a row s from which on they do not show.
	settled, outweighed string
	// probe, if set, gives its one measure from the run t, whose changes add up to t.gained.
	probe func(*statement) string
}

type measure struct{ name, ofRun, ofRuns string }

func peersFrame(side int) algebra.Frame {
	if side == towardsStart {
		return algebra.UpToPeers
	}
	return algebra.FromPeers
}

// carried returns the carry of a call, and whether it is new.
func (w *window) carried(side int, function *algebra.Expr, frame algebra.Frame, t algebra.Type) (*carry, bool) {
	if at := slices.IndexFunc(w.carries, func(c *carry) bool { return c.side == side && c.call.Frame == frame && c.call.Func.Equal(function) }); at >= 0 {
		return w.carries[at], false
	}
	c := &carry{col: w.newCol(function.Label(), t), side: side, call: algebra.WindowCall{Func: function, Frame: frame}}
	w.carries = append(w.carries, c)
	return c, true
}

// measured adds a measure, and returns its value over the runs up to t.
func (c *carry) measured(ofRun, ofRuns string) string {
	name := fmt.Sprintf("%s_%d", c.col.Name, len(c.measures)+1)
	c.measures = append(c.measures, measure{name, ofRun, ofRuns})
	return "t.all_" + name
}

// seeded is the carry in the seed, and another value in the other rows.
func (c *carry) seeded(carried, other string) string {
	return fmt.Sprintf("CASE WHEN seed = %d THEN %s ELSE %s END", c.side, carried, other)
}

// ranked counts on from the seed, which has the first rank in a stretch.
func (w *window) ranked(call algebra.WindowCall) string {
	from := func(c *carry) string {
		return over(call.Func.String(), algebra.Frame{}) + " + " + over("first_value("+c.seeded(c.col.Name+" - 1", "0")+")", algebra.Frame{})
	}
	if call.Name != "dense_rank" {
		c, _ := w.total("count", algebra.True(), towardsStart, algebra.Bigint)
		return from(c)
	}
	c, isNew := w.carried(towardsStart, call.Func, algebra.Frame{}, algebra.Bigint)
	if isNew {
		c.resumed, c.settled = from(c), c.measured("", "sum")+" = 0"
		c.probe = func(s *statement) string {
			r := w.from("t", 0)
			r.inclusive, r.limit = true, " LIMIT GREATEST(-t.gained, 0) + 1"
			return render("gainedRun", fields{"Rows": w.read(s, r), "Places": algebra.SortCols(w.places)})
		}
	}
	return c.resumed
}

// resumed is the rule for a count, a sum or an extreme of all the rows on one side.
func (w *window) resumed(call algebra.WindowCall, side int, bothSides bool) (string, bool) {
	t := call.Out.Type
	// PostgreSQL adds floats from the first row on, so only an earlier sum rounds as it does.
	if !call.Resumes || bothSides || !t.Comparable() || call.Name == "sum" && tolerances[t.Name] != "" && side == towardsEnd {
		return "", false
	}
	_, on := w.total(call.Name, call.Func.Args[0], side, t)
	return on(call.Frame), true
}

// total returns the carry of such an aggregate, and what computes that aggregate for a frame.
func (w *window) total(name string, arg *algebra.Expr, side int, t algebra.Type) (*carry, func(algebra.Frame) string) {
	c, isNew := w.carried(side, algebra.SQL("pg_catalog."+name+"(%s)", arg), peersFrame(side), t)
	value := "(" + arg.String() + ")"
	on := func(frame algebra.Frame) string {
		if name == "count" {
			return "COALESCE(" + over("sum("+c.seeded(c.col.Name, "num_nonnulls("+value+")")+")", frame) + ", 0)::bigint"
		}
		return "(" + over("pg_catalog."+name+"("+c.seeded(c.col.Name, value+"::"+t.Name)+")", frame) + ")::" + t.Name
	}
	if isNew {
		c.resumed = on(c.call.Frame)
		w.settle(c, name, arg, value)
	}
	return c, on
}

// settle says how far the changes to an aggregate's argument show.
func (w *window) settle(c *carry, name string, arg *algebra.Expr, value string) {
	t, stored := c.col.Type, "s."+c.col.Name
	counted := func() string { return c.measured("sum(w * num_nonnulls("+value+"))", "sum") + " = 0" }
	switch {
	case name == "count":
		c.settled = counted()
	case name == "sum" && (t.Integer() || t.Name == algebra.Numeric.Name):
		c.settled = c.measured("COALESCE(sum("+value+"::numeric * w), 0)", "sum") + " = 0"
		if t.Integer() || arg.FixedScale().Fixed {
			c.outweighed = "(" + counted() + " OR " + stored + " <> 0)" // or else the sum may become NULL
		} else {
			scale := "scale(" + value + "::numeric)"
			c.settled += " AND " + counted() + " AND " + c.measured("min("+scale+")", "min") + " IS NOT DISTINCT FROM " + c.measured("max("+scale+")", "max")
		}
	case name == "sum":
		w.compared = append(w.compared, &algebra.Col{Name: value, Type: t})
		c.settled = "NOT " + c.measured(moved, "bool_or")
	default:
		w.compared = append(w.compared, &algebra.Col{Name: value, Type: t})
		beyond := map[string]string{"min": " <", "max": " >"}[name]
		passes := func(rows, operator string) string {
			extreme := c.measured("CASE WHEN "+moved+" THEN pg_catalog."+name+"("+value+") FILTER (WHERE "+rows+") END", "pg_catalog."+name)
			return "(" + extreme + " IS NULL OR " + stored + operator + " " + extreme + ")"
		}
		if c.outweighed = passes("w < 0", beyond) + " AND "; t.Exact {
			beyond += "="
		}
		c.outweighed += passes("w > 0", beyond)
	}
}

// moved is an aggregate over the changes of a run. It is false if they only exchange rows that are alike in what is compared.
const moved = "(sum(w) <> 0 OR min(compared) <> max(compared))"

// picked is the rule for the n-th value from one end of the partition, which is the same for all rows past that one.
func (w *window) picked(call algebra.WindowCall, side int, written string) string {
	w.addRows(side, *call.Steps)
	c, isNew := w.carried(side, call.Func, algebra.WholePartition, call.Out.Type)
	atSeed := func(value string) string {
		return over(map[int]string{towardsStart: "first_value(", towardsEnd: "last_value("}[side]+value+")", algebra.WholePartition)
	}
	unlessSeeded := func(own string) string {
		return fmt.Sprintf("CASE WHEN %s = %d THEN %s ELSE %s END", atSeed("seed"), side, atSeed(c.col.Name), own)
	}
	if isNew {
		c.resumed, c.settled = unlessSeeded(over(call.Func.String(), algebra.WholePartition)), "NOT "+c.measured("", "bool_or")
		c.probe = func(s *statement) string {
			return fmt.Sprintf("(SELECT count(*) < %d FROM (SELECT FROM %s LIMIT %[1]d) i)", *call.Steps, subquery(w.read(s, w.from("t", side))))
		}
	}
	return unlessSeeded(written)
}

package query

import (
	"strconv"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// accumulators gathers the counts, totals and extremes from which a GROUP BY's aggregates are computed.
type accumulators struct {
	b     *binder
	node  *algebra.Aggregate
	cols  algebra.Cols    // the arguments
	exprs []*algebra.Expr // the keys, then the arguments
}

// A rule returns an aggregate's value in terms of accumulators, digit for digit as PostgreSQL computes it,
// or nil if it has none for the argument's type.
type accumulatorRule func(*accumulators, *algebra.Col) *algebra.Expr

var accumulatorRules = map[string]accumulatorRule{
	"count":       func(a *accumulators, x *algebra.Col) *algebra.Expr { return a.count(x) },
	"min":         func(a *accumulators, x *algebra.Col) *algebra.Expr { return a.add(algebra.Min, x.Expr(), x.Type) },
	"max":         func(a *accumulators, x *algebra.Col) *algebra.Expr { return a.add(algebra.Max, x.Expr(), x.Type) },
	"sum":         func(a *accumulators, x *algebra.Col) *algebra.Expr { return a.sum(x, false) },
	"avg":         func(a *accumulators, x *algebra.Col) *algebra.Expr { return a.sum(x, true) },
	"bool_and":    booleanRule("NOT %s", "= 0"),
	"every":       booleanRule("NOT %s", "= 0"),
	"bool_or":     booleanRule("%s", "> 0"),
	"var_pop":     varianceRule("0", false),
	"var_samp":    varianceRule("1", false),
	"variance":    varianceRule("1", false),
	"stddev_pop":  varianceRule("0", true),
	"stddev_samp": varianceRule("1", true),
	"stddev":      varianceRule("1", true),
}

func (a *accumulators) add(f algebra.Func, arg *algebra.Expr, t algebra.Type) *algebra.Expr {
	return a.addAt(f, algebra.Position{}, arg, t)
}

func (a *accumulators) addAt(f algebra.Func, position algebra.Position, arg *algebra.Expr, t algebra.Type) *algebra.Expr {
	args := a.exprs[len(a.node.Keys):]
	at := algebra.IndexOf(args, arg)
	if at < 0 {
		at, a.cols, a.exprs = len(args), append(a.cols, a.b.NewCol(arg.Label(), t)), append(a.exprs, arg)
		a.cols[at].Distinct = algebra.Uses(arg)[0].Distinct
	}
	for _, call := range a.node.Calls {
		if call.Func == f && call.Arg == a.cols[at] && call.Position == position {
			return call.Out.Expr()
		}
	}
	switch f {
	case algebra.Count:
		t = algebra.Bigint
	case algebra.Total:
		t = algebra.Numeric
	default:
	}
	out := a.b.NewCol(f.String()+"("+arg.Label()+")", t)
	a.node.Calls = append(a.node.Calls, algebra.Call{Func: f, Arg: a.cols[at], Out: out, Position: position})
	return out.Expr()
}

func (a *accumulators) count(x *algebra.Col) *algebra.Expr {
	return a.add(algebra.Count, x.Expr(), x.Type)
}

// of fills every %s of format with x.
func of(format string, x *algebra.Col) *algebra.Expr {
	e := algebra.StrictSQL(format)
	for range e.Parts[1:] {
		e.Args = append(e.Args, x.Expr())
	}
	return e
}

func (a *accumulators) countIf(test string, x *algebra.Col) *algebra.Expr {
	return a.add(algebra.Count, of("CASE WHEN "+test+" THEN true END", x), algebra.Bool)
}

func (a *accumulators) total(format string, x *algebra.Col) *algebra.Expr {
	if format == "%s" {
		return a.add(algebra.Total, x.Expr(), x.Type)
	}
	return a.add(algebra.Total, of(format, x), algebra.Numeric)
}

func booleanRule(test, verdict string) accumulatorRule {
	return func(a *accumulators, x *algebra.Col) *algebra.Expr {
		return algebra.SQL("CASE WHEN %s > 0 THEN %s "+verdict+" END", a.count(x), a.countIf(test, x))
	}
}

// tallyDigits is the width of each of the counters that a tally packs into one numeric total.
const tallyDigits = "12"

// tally counts NaN, Infinity and -Infinity in its three lowest counters, and each scale of finite values in one
// above. It is one accumulator where counts would be three, and a maximum of the scales would keep each of them.
const tally = "CASE WHEN %s = 'NaN' THEN 1 WHEN %s = 'Infinity' THEN 1e12 WHEN %s = '-Infinity' THEN 1e24"

// number is how the values of a numeric type are added up exactly.
type number struct {
	finite      string        // a value as numeric; NULL if it is not finite
	scale       *algebra.Expr // the digits after the point that a sum has; nil for floats
	nan         *algebra.Expr // the number of each special value; nil where the type has none
	plus, minus *algebra.Expr
	present     *algebra.Expr // positive if any value is not NULL; nil where only a count tells
}

func (a *accumulators) number(x *algebra.Col) (n number, ok bool) {
	var counters *algebra.Expr
	switch {
	case x.Type.Integer():
		return number{finite: "%s", scale: algebra.Text("0")}, true
	case x.Type.Scale.Fixed:
		return number{finite: "NULLIF(%s, 'NaN')", scale: algebra.Text(strconv.Itoa(x.Type.Scale.Digits)), nan: a.countIf("%s = 'NaN'", x)}, true
	case x.Type.Name == "numeric":
		counters = a.total(tally+" ELSE ('1e' || ("+tallyDigits+" * (scale(%s) + 3))::text)::numeric END", x)
		n.finite, n.present = "CASE WHEN scale(%s) IS NOT NULL THEN %s END", counters
		n.scale = algebra.SQL("(length(trunc(%s)::text) - 1) / "+tallyDigits+" - 3", counters)
	case x.Type.Name == "real" || x.Type.Name == "double precision":
		counters, n.finite = a.total(tally+" END", x), "summaryctl_private.exact(%s)"
	default:
		return n, false
	}
	counter := func(unit string) *algebra.Expr { return algebra.SQL("mod(div(%s, "+unit+"), 1e12)", counters) }
	n.nan, n.plus, n.minus = counter("1"), counter("1e12"), counter("1e24")
	return n, true
}

func (a *accumulators) sum(x *algebra.Col, average bool) *algebra.Expr {
	var value *algebra.Expr
	n, ok := a.number(x)
	switch {
	case ok && n.scale != nil:
		value = algebra.SQL("round(%s, %s)", a.total(n.finite, x), n.scale)
	case ok:
		value = algebra.SQL("%s::float8", a.total(n.finite, x))
	case x.Type.Name == "money":
		value = algebra.SQL("%s::money", a.total("%s::numeric", x))
	case x.Type.Name == "interval":
		part := func(format string) *algebra.Expr { return a.total("CASE WHEN isfinite(%s) THEN "+format+" END", x) }
		value = algebra.SQL("make_interval(months => %s::int, days => %s::int) + (round(%s)::text || ' microseconds')::interval",
			part("extract(year FROM %s) * 12 + extract(month FROM %s)"), part("extract(day FROM %s)"),
			part("extract(hour FROM %s) * 3600000000 + extract(minute FROM %s) * 60000000 + extract(microseconds FROM %s)"))
		n.plus, n.minus = a.countIf("NOT isfinite(%s) AND %s > '0'", x), a.countIf("NOT isfinite(%s) AND %s < '0'", x)
	default:
		return nil
	}
	value.Risky, value.OnlyOverflows = n.scale == nil, true
	count := n.present
	if average || count == nil {
		count = a.count(x)
	}
	if average {
		value = algebra.SQL("%s / %s", value, count)
	}
	kind := x.Type.Name
	if kind == "real" {
		kind = "float8"
	}
	if n.plus != nil {
		// The infinities are read at run time, since older servers have no infinite interval.
		infinity := func(count *algebra.Expr, sign string) *algebra.Expr {
			return algebra.SQL("(CASE WHEN %s > 0 THEN '"+sign+"infinity' ELSE '0' END)::"+kind, count)
		}
		value = algebra.SQL("CASE WHEN %s + %s > 0 THEN %s + %s ELSE %s END", n.plus, n.minus, infinity(n.plus, ""), infinity(n.minus, "-"), value)
	}
	if n.nan != nil {
		value = algebra.SQL("CASE WHEN %s > 0 THEN 'NaN' ELSE %s END", n.nan, value)
	}
	return algebra.SQL("CASE WHEN %s > 0 THEN %s END", count, value)
}

// varianceRule computes (N Σx² - (Σx)²) / (N (N - lost)).
func varianceRule(lost string, root bool) accumulatorRule {
	return func(a *accumulators, x *algebra.Col) *algebra.Expr {
		n, ok := a.number(x)
		if !ok {
			return nil
		}
		count, sum := a.count(x), a.total(n.finite, x)
		squares := a.total("("+n.finite+")::numeric * ("+n.finite+")", x)
		spread := algebra.SQL("%s * %s - %s * %s", count, squares, sum, sum)
		if n.scale != nil {
			spread = algebra.SQL("round(%s, 2 * %s)", spread, n.scale)
		}
		value := algebra.SQL("%s / (%s::numeric * (%s - "+lost+"))", spread, count, count)
		if root {
			// PostgreSQL gives the root the scale of the variance, which sqrt() alone would not.
			value = algebra.SQL("round(sqrt(round(%s, scale(%s) + 40)), scale(%s))", value, value, value)
		}
		value = algebra.SQL("CASE WHEN %s <= 0 THEN 0 ELSE %s END", spread, value)
		value.Risky, value.OnlyOverflows = n.scale == nil, true
		for _, special := range []*algebra.Expr{n.nan, n.plus, n.minus} {
			if special != nil {
				value = algebra.SQL("CASE WHEN %s > 0 THEN 'NaN' ELSE %s END", special, value)
			}
		}
		return algebra.SQL("CASE WHEN %s > "+lost+" THEN %s END", count, value)
	}
}

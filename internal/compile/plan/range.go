package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// rangeShare is the share of a side's rows that a range with two ends is taken to hold.
const rangeShare = 0.001

// rangeKey asks for the rows in which own is at most (<=) or at least (>=) a value.
func (c *compiler) rangeKey(own algebra.RangeEnd, operator string, sought algebra.RangeEnd) key {
	value := c.newCol("", sought.Type)
	cond := algebra.Compare(own.Expr, operator, value.Expr())
	if own.Open {
		cond = algebra.SQL("%s IS NULL OR %s", own.Expr, cond)
	}
	if sought.Open {
		cond = algebra.SQL("%s IS NULL OR %s", value.Expr(), cond)
	}
	return key{
		own: own.Expr, ownType: own.Type, value: value, sought: sought.Expr, cond: cond, collation: sought.Type.Collation,
		operator: operator, nullsMatch: own.Open, unlimited: sought.Open,
	}
}

func equalities(keys []key) []key {
	return keysWhere(keys, func(k key) bool { return k.operator == "" })
}

// span is the two range keys that narrow a probe most. If they are on one value of a row, a b-tree serves them. If they
// are on two, each row is an interval, and a GiST index does.
type span struct{ atLeast, atMost *key }

func spanOf(keys []key) (best span) {
	for i, low := range keys {
		for j, high := range keys {
			s := span{&keys[i], &keys[j]}
			if low.operator == ">=" && high.operator == "<=" && (!s.isInterval() || !best.indexable()) {
				best = s
			}
		}
	}
	return best
}

func (s span) bounded() bool { return s.atLeast != nil }

func (s span) indexable() bool { return s.bounded() && (!s.isInterval() || s.rangeType() != "") }

// onOneScale reports whether all four values can be compared with one another.
func (s span) onOneScale() bool {
	return s.indexable() || s.bounded() && typeName(s.atLeast.ownType) == typeName(s.atMost.ownType)
}

func (s span) isInterval() bool {
	return !s.atLeast.own.Equal(s.atMost.own) || s.atLeast.nullsMatch || s.atMost.nullsMatch
}

func (s span) has(k key) bool { return k.value == s.atLeast.value || k.value == s.atMost.value }

// rangeTypes lists, for each type of range, its element and the other types that convert to that in order.
var rangeTypes = [][]string{
	{"numrange", "numeric", "smallint", "integer", "bigint", "real", "double precision"},
	{"tsrange", "timestamp without time zone", "date"},
	{"tstzrange", "timestamp with time zone", "date"},
}

// hasType reports whether the type of any of its four values passes a test.
func (s span) hasType(test func(name string) bool) bool {
	return slices.ContainsFunc([]string{s.atLeast.ownType.Name, s.atLeast.value.Type.Name, s.atMost.ownType.Name, s.atMost.value.Type.Name}, test)
}

func (s span) family() []string {
	for _, family := range rangeTypes {
		if !s.hasType(func(name string) bool { return !slices.Contains(family[1:], name) }) {
			return family
		}
	}
	return []string{""}
}

func (s span) rangeType() string { return s.family()[0] }

// interval returns a range that holds both values, whichever is the greater. It is NULL if a value is and may not be.
func (s span) interval(low, high string, openLow, openHigh bool) string {
	element := s.family()[1]
	// A float goes through float8, so that both sides of a comparison round alike.
	if s.hasType(func(name string) bool { return tolerances[name] != "" }) {
		element = "float8::numeric"
	}
	return render("interval", fields{"Type": s.rangeType(), "Low": "(" + low + ")::" + element, "High": "(" + high + ")::" + element, "OpenLow": openLow, "OpenHigh": openHigh})
}

// rangeWays returns conditions of which one holds for the rows in the keys' ranges. An index serves each, which it would
// not if a NULL that sets no limit stood in an OR.
func rangeWays(keys []key, own func(key) string) [][]string {
	ways := [][]string{nil}
	for _, k := range keys {
		var more [][]string
		for _, way := range ways {
			if more = append(more, append(slices.Clone(way), own(k)+" "+k.operator+" "+k.value.Name)); k.unlimited {
				more = append(more, append(slices.Clone(way), k.value.Name+" IS NULL"))
			}
		}
		ways = more
	}
	return ways
}

// within returns conditions of which one holds for the rows of a span that have a hash, and adds the index for them.
func (t *table) within(s span, ownHash, soughtHash string) (ways [][]string) {
	h := t.derive("h", ownHash)
	if s.isInterval() {
		// Stock PostgreSQL has no GiST class for a bigint, so the hash is a range too.
		own := t.derive("span", s.interval(s.atMost.own.String(), s.atLeast.own.String(), s.atMost.nullsMatch, s.atLeast.nullsMatch))
		conds, columns := []string{"s." + own + " && " + s.interval(s.atLeast.value.Name, s.atMost.value.Name, s.atLeast.unlimited, s.atMost.unlimited)}, own
		if ownHash != hash(nil) {
			point := func(value string) string {
				return "numrange(" + value + ", " + value + ", '[]')"
			}
			conds, columns = append(conds, point("s."+h)+" && "+point(soughtHash)), point(h)+", "+own
		}
		t.indexes = withNew(t.indexes, "USING gist ("+columns+")")
		return [][]string{conds}
	}
	value := &algebra.Col{Name: "(" + s.atLeast.own.String() + ")", Type: s.atLeast.ownType}
	stored, read := "", s.atLeast.column()
	if read != nil {
		value, stored = read, t.stored(read)
	} else {
		stored = t.derive("v", value.Name+"::"+typeName(value.Type))
		read = &algebra.Col{Name: stored}
	}
	big := t.sortedIndex(h, []string{stored}, algebra.Cols{value})
	for _, way := range rangeWays([]key{*s.atLeast, *s.atMost}, func(key) string { return "s." + read.Name }) {
		ways = append(ways, append(way, "s."+h+" = "+soughtHash, "NOT s."+big))
	}
	if !value.Type.Bounded {
		ways = append(ways, []string{"s." + h + " = " + soughtHash, "s." + big})
	}
	return ways
}

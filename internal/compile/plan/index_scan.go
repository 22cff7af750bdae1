package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// indexed is a column of an index, as a reading scans it.
type indexed struct {
	column string
	algebra.Direction
	value string // that it has to equal, or start from
}

// scanIndex returns a reading of an index whose columns are fixed and then places. Each part of the result is one range of
// the index, and they follow one another. scan prints a part from its conditions and its ORDER BY.
func scanIndex(fixed, places []indexed, r reading, scan func(conds []string, order string) string) string {
	all := slices.Concat(fixed, places)
	for i := range all {
		if r.backward {
			all[i].Direction = all[i].Reversed()
		}
	}
	for i, value := range r.from {
		all[len(fixed)+i].value = value
	}
	order := ""
	if len(places) > 0 {
		order = " ORDER BY " + list(each(all, func(c indexed) string { return c.column + c.SQL() }))
	}
	var parts []string
	add := func(equal []indexed, ranges ...string) {
		for _, cond := range ranges {
			for _, conds := range equalTo(equal) {
				parts = append(parts, scan(append(conds, cond), order))
			}
		}
	}
	switch {
	case r.from != nil:
		last := len(fixed) + len(r.from) - 1
		for at := last; at >= len(fixed); at-- {
			add(all[:at], all[at].beyond(r.inclusive && at == last)...)
		}
	case r.notNull:
		add(fixed, places[0].column+" IS DISTINCT FROM NULL")
	default:
		add(fixed, "true")
	}
	return unionAll(parts...)
}

// equalTo returns conditions, of which one holds for the rows that have the columns' values. No index serves IS NOT
// DISTINCT FROM, so there is one for each column that may be the first to be NULL.
func equalTo(columns []indexed) (ways [][]string) {
	var equal []string
	for i, c := range columns {
		way := append(slices.Clone(equal), c.value+" IS NULL", c.column+" IS NULL")
		for _, later := range columns[i+1:] {
			way = append(way, later.column+" IS NOT DISTINCT FROM "+later.value)
		}
		ways, equal = append(ways, way), append(equal, c.column+" = "+c.value)
	}
	return append(ways, equal)
}

// beyond returns the ranges of the rows that come after the column's value, in their order.
func (c indexed) beyond(inclusive bool) []string {
	compared, nulls := c.column+" "+later(c.Direction), c.column+" IS NULL AND "+c.value
	if inclusive {
		compared += "="
	}
	compared += " " + c.value
	switch {
	case !c.NullsFirst && inclusive:
		return []string{compared, c.column + " IS NULL"}
	case !c.NullsFirst:
		return []string{compared, nulls + " IS NOT NULL"}
	case inclusive:
		return []string{nulls + " IS NULL", c.column + " IS NOT NULL AND " + c.value + " IS NULL", compared}
	}
	return []string{c.column + " IS NOT NULL AND " + c.value + " IS NULL", compared}
}

// later is the operator by which a value comes after another.
func later(d algebra.Direction) string {
	if d.Desc {
		return "<"
	}
	return ">"
}

// comesAfter says that the place a is later than the place b.
func comesAfter(a, b []string, order []algebra.SortKey) string {
	if len(order) == 0 {
		return "false"
	}
	null, other := a[0], b[0]
	if order[0].NullsFirst {
		null, other = other, null
	}
	first := "COALESCE(" + a[0] + " " + later(order[0].Direction) + " " + b[0] + ", " + null + " IS NULL AND " + other + " IS NOT NULL)"
	if len(order) == 1 {
		return first
	}
	return "(" + first + " OR " + a[0] + " IS NOT DISTINCT FROM " + b[0] + " AND " + comesAfter(a[1:], b[1:], order[1:]) + ")"
}

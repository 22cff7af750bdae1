package fuzz

import (
	"fmt"
	"slices"
)

// The tables of the Ordered constructs are longer, and have a column of many values. So a partition has stretches that a
// change leaves alone.
const (
	orderedKeyValues = 40
	placeColumn      = "at"
	placeValues      = 24
)

// orderedQuery is one being written over the table x.
type orderedQuery struct {
	*generator
	table     table
	keys      []column // of its partition or group
	order     []column // a prefix of a total order
	from      string
	direction []string
}

// ordered returns a small query around one construct that reads in an order, and an index that fits it.
func (g *generator) ordered() (sql string, indexes []string) {
	t := pick(g, g.tables)
	columns := canonicalOnly(where(t.attributes(), func(c column) bool { return c.kind != document }))
	q := &orderedQuery{generator: g, table: t, keys: sample(g, columns, pick(g, []int{0, 1, 1, 2})), from: " FROM " + t.name + " x"}
	q.order = sample(g, where(columns, func(c column) bool { return !slices.Contains(q.keys, c) }), pick(g, []int{1, 1, 2}))
	if place := (column{sql: placeColumn, kind: integer}); len(q.order) == 0 || g.chance(50) {
		q.order = []column{place}
	}
	for range len(q.order) + 1 {
		q.direction = append(q.direction, g.oneOf("", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"))
	}
	if g.chance(20) {
		q.from += optional(" WHERE " + g.predicate(flat(t.columns), 0))
	}
	index := sqlOf(q.keys)
	for i, c := range q.order {
		index = append(index, c.sql+q.direction[i])
	}
	indexes = []string{fmt.Sprintf("CREATE INDEX ON %s (%s)", t.name, commas(index))}
	return pick(g, []func() string{q.windows, q.windows, q.windows, q.windows, q.top, q.aggregates, q.aggregates, q.rangeJoin, q.nearest, q.recursion})(), indexes
}

func (q *orderedQuery) orderBy(total bool) string {
	var keys []string
	for i, c := range q.order {
		keys = append(keys, c.sql+q.direction[i])
	}
	if total {
		keys = append(keys, keyColumn+q.direction[len(q.order)])
	}
	return "ORDER BY " + commas(keys)
}

func (q *orderedQuery) partitionBy() string {
	if len(q.keys) == 0 {
		return ""
	}
	return "PARTITION BY " + commas(sqlOf(q.keys)) + " "
}

func (q *orderedQuery) frame(total bool) string {
	units := []string{"RANGE", "GROUPS"}
	if total {
		units = append(units, "ROWS", "ROWS")
	}
	unit, bounds := pick(q.generator, units), []string{"UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING", "UNBOUNDED FOLLOWING"}
	if unit == "RANGE" && (total || len(q.order) > 1 || !q.order[0].kind.isNumber()) {
		bounds = []string{bounds[0], bounds[3], bounds[6]}
	}
	start := q.IntN(len(bounds) - 1)
	end := q.between(max(start, 1), len(bounds)-1)
	return optional(fmt.Sprintf(" %s BETWEEN %s AND %s%s", unit, bounds[start], bounds[end], q.oneOf("", "", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES")))
}

func (q *orderedQuery) windows() string {
	total, items := q.chance(60), []string{}
	for i := range q.between(1, 3) {
		call, frame := q.plainAggregate(flat(q.table.columns), false).sql+q.filter(flat(q.table.columns)), q.frame(total)
		switch roll := q.IntN(100); {
		case roll < 20:
			call = q.oneOf("rank()", "dense_rank()", "percent_rank()", "cume_dist()")
		case roll < 60 && total:
			call = q.oneOf("row_number()", "ntile(3)", "lag(a)", "lead(a, 2, id)", "first_value(a)", "last_value(at)", "nth_value(id, 3)", "array_agg(a)")
		case roll > 85:
			frame = ""
		}
		items = append(items, fmt.Sprintf("%s OVER (%s%s%s) AS c%d", call, q.partitionBy(), q.orderBy(total), frame, i+1))
	}
	return "SELECT " + q.oneOf("id", "id", "at") + ", " + anyOf(items, ", ") + q.from
}

func (q *orderedQuery) top() string {
	count := q.between(1, 3)
	switch {
	case q.chance(40):
		ranked := q.oneOf("row_number() OVER ("+q.partitionBy()+q.orderBy(true), "rank() OVER ("+q.partitionBy()+q.orderBy(false))
		return fmt.Sprintf("SELECT * FROM (SELECT id, a, %s) AS nth%s) i WHERE nth %s %d", ranked, q.from, q.oneOf("<=", "<", "="), count)
	case len(q.keys) > 0:
		keys := commas(sqlOf(q.keys))
		return fmt.Sprintf("SELECT DISTINCT ON (%s) id, a%s ORDER BY %[1]s, %[3]s", keys, q.from, q.orderBy(true)[len("ORDER BY "):])
	}
	return "SELECT id, a" + q.from + " " + q.oneOf(fmt.Sprintf("%s LIMIT %d OFFSET %d", q.orderBy(true), count, q.IntN(2)),
		fmt.Sprintf("%s FETCH FIRST %d ROWS WITH TIES", q.orderBy(false), count), q.orderBy(true)+" OFFSET 2")
}

func (q *orderedQuery) aggregates() string {
	value, items := q.order[0].sql, []string{}
	for i := range q.between(1, 3) {
		fraction, within := q.oneOf("0", "0.1", "0.5", "0.75", "1", "ARRAY[0.2, 0.9]"), ") WITHIN GROUP (ORDER BY %s"+q.direction[i%2]+")"
		calls := []string{
			fmt.Sprintf("percentile_disc("+fraction+within, q.oneOf(placeColumn, keyColumn)), fmt.Sprintf("percentile_cont("+fraction+within, placeColumn),
			fmt.Sprintf("mode("+within, value), "count(DISTINCT " + value + ")", q.oneOf("min", "max") + "(at)", "array_agg(id " + q.orderBy(true) + ")",
			q.plainAggregate(flat(q.table.columns), false).sql,
		}
		items = append(items, fmt.Sprintf("%s%s AS c%d", pick(q.generator, calls), q.filter(flat(q.table.columns)), i+1))
	}
	if len(q.keys) == 0 {
		return "SELECT " + anyOf(items, ", ") + q.from
	}
	return fmt.Sprintf("SELECT %s, %s%s GROUP BY %[1]s", commas(sqlOf(q.keys)), anyOf(items, ", "), q.from)
}

func (q *orderedQuery) rangeJoin() string {
	other := pick(q.generator, q.tables).name
	on := q.oneOf("x.at BETWEEN y.at AND y.id", "x.at >= y.at AND x.at < y.at + 3", "x.at > y.id AND (y.at IS NULL OR x.at <= y.at)",
		"x.id < y.at AND y.id < x.at", "int4range(y.at, y.at + 2) @> x.id") + q.oneOf("", "", " AND x.a = y.a")
	if q.chance(25) {
		return fmt.Sprintf("SELECT x.id FROM %s x WHERE %sEXISTS (SELECT FROM %s y WHERE %s)", q.table.name, q.oneOf("", "NOT "), other, on)
	}
	return fmt.Sprintf("SELECT x.a, y.id, count(*) FROM %s x %s %s y ON %s GROUP BY 1, 2", q.table.name, q.oneOf("JOIN", "LEFT JOIN", "RIGHT JOIN"), other, on)
}

func (q *orderedQuery) nearest() string {
	operator, direction := q.oneOf("<", "<="), " DESC"
	if q.chance(40) {
		operator, direction = q.oneOf(">", ">="), ""
	}
	rows := fmt.Sprintf("FROM %s y WHERE y.at %s x.%s%s ORDER BY y.at%s, y.id%s", pick(q.generator, q.tables).name,
		operator, q.oneOf(placeColumn, keyColumn), q.oneOf("", " AND y.a = x.a", " AND y.a > 0"), direction, q.direction[0])
	if q.chance(50) {
		return fmt.Sprintf("SELECT x.id, (SELECT y.id + x.id %s LIMIT 1) AS c1 FROM %s x", rows, q.table.name)
	}
	return fmt.Sprintf("SELECT x.a, z.id FROM %s x %s LATERAL (SELECT y.id %s LIMIT %d) z ON true", q.table.name, q.oneOf("JOIN", "LEFT JOIN"), rows, q.between(1, 2))
}

// recursion follows each row's column at as a link to another row, forwards or backwards, through cycles.
func (q *orderedQuery) recursion() string {
	link := q.oneOf("y.id = w.at", "y.at = w.id") + q.oneOf("", "", " AND y.a <> 2", " AND NOT EXISTS (SELECT FROM t0 z WHERE z.id = y.id + 1 AND z.a = 0)")
	union, depth, ending := "UNION", "0", ")"
	switch q.IntN(3) {
	case 0:
		union, depth, ending = q.oneOf("UNION", "UNION ALL"), "w.depth + 1", " WHERE w.depth < 3)"
	case 1:
		union, depth, ending = "UNION ALL", "w.depth + 1", ") CYCLE id SET looped USING path"
	}
	return fmt.Sprintf("WITH RECURSIVE w AS (SELECT a, id, at, 0 AS depth%s %s SELECT w.a, y.id, y.at, %s FROM w JOIN %s y ON %s%s %s",
		q.from, union, depth, q.table.name, link, ending, q.oneOf("SELECT a, id, depth FROM w", "SELECT a, count(*), max(depth) FROM w GROUP BY 1"))
}

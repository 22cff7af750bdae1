package fuzz

import (
	"fmt"
	"strconv"
)

const (
	// sharedColumn is in every table. Any other name also has the same type wherever it appears, as USING needs.
	sharedColumn = "a"
	keyColumn    = "id"
)

var (
	commonColumns = []column{
		{sql: "b", kind: integer}, {sql: "n", kind: bigint}, {sql: "price", kind: decimal}, {sql: "qty", kind: numeric},
		{sql: "tag", kind: text}, {sql: "ok", kind: boolean}, {sql: "due", kind: date},
	}
	rareColumns = []column{
		{sql: "ratio", kind: float}, {sql: "took", kind: duration}, {sql: "term", kind: interval},
		{sql: "ids", kind: array}, {sql: "doc", kind: document},
	}
)

type table struct {
	name    string
	columns []column
	// keyed tables have keyColumn first, as their primary key.
	keyed   bool
	notNull map[string]bool
}

func (g *generator) table(name string) table {
	t := table{name: name, keyed: g.chance(50) || g.constructs == Ordered, notNull: map[string]bool{}}
	if t.keyed {
		t.columns = append(t.columns, column{sql: keyColumn, kind: integer})
	}
	t.columns = append(t.columns, column{sql: sharedColumn, kind: integer})
	if g.constructs == Ordered {
		t.columns = append(t.columns, column{sql: placeColumn, kind: integer})
	}
	t.columns = append(t.columns, sample(g, commonColumns, g.between(1, 4))...)
	t.columns = append(t.columns, sample(g, rareColumns, g.between(0, 2))...)
	for _, c := range t.columns {
		t.notNull[c.sql] = g.chance(15)
	}
	return t
}

func (t table) definition() string {
	var columns []string
	for _, c := range t.columns {
		definition := c.sql + " " + kinds[c.kind].sqlType
		if c.sql == keyColumn {
			definition += " PRIMARY KEY"
		} else if t.notNull[c.sql] {
			definition += " NOT NULL"
		}
		columns = append(columns, definition)
	}
	return commas(columns)
}

// attributes are the columns other than the primary key.
func (t table) attributes() []column {
	return where(t.columns, func(c column) bool { return c.sql != keyColumn })
}

func (g *generator) value(t table, c column) string {
	switch {
	case c.sql == keyColumn:
		return strconv.Itoa(g.IntN(g.keyValues))
	case !t.notNull[c.sql] && g.chance(15):
		return "NULL"
	case c.sql == placeColumn:
		return strconv.Itoa(g.IntN(placeValues))
	default:
		return pick(g, kinds[c.kind].values)
	}
}

// row returns a VALUES row; id is used only if the table has a key.
func (g *generator) row(t table, id int) string {
	var values []string
	if t.keyed {
		values = append(values, strconv.Itoa(id))
	}
	for _, c := range t.attributes() {
		values = append(values, g.value(t, c))
	}
	return "(" + commas(values) + ")"
}

// indexes leaves a table with none, gives it one on each column, or something between. A join reads a table through
// its index, and otherwise keeps a copy.
func (g *generator) indexes(t table) (statements []string) {
	share := pick(g, []int{0, 50, 100, 100})
	for _, c := range t.attributes() {
		if c.kind == document || !g.chance(share) {
			continue
		}
		columns := c.sql
		if other := pick(g, t.columns); other.kind != document && g.chance(25) {
			columns += ", " + other.sql
		}
		statements = append(statements, fmt.Sprintf("CREATE INDEX ON %s (%s)", t.name, columns))
	}
	return statements
}

// initialRows returns a statement per row and per index, so that the shrinker can drop each.
func (g *generator) initialRows(t table) []string {
	if g.chance(7) {
		return g.indexes(t)
	}
	var statements []string
	for id := range g.between(g.keyValues*2/5, g.keyValues-1) {
		if id > 0 && !t.keyed && g.chance(25) {
			statements = append(statements, pick(g, statements))
		} else {
			statements = append(statements, fmt.Sprintf("INSERT INTO %s VALUES %s", t.name, g.row(t, id)))
		}
	}
	if g.chance(30) {
		statements = append(statements, "ANALYZE "+t.name)
	}
	return append(statements, g.indexes(t)...)
}

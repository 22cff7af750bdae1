package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// table is a table of state. Its columns are s1, s2 and so on, whatever a compilation calls them, then a weight
// or a count w, then the derived ones, by which rows are found. Joins add to those until the plan is complete.
type table struct {
	name    string
	cols    algebra.Cols
	keys    algebra.Cols // h is their hash
	derived []derived
	indexes []string
	rows    string // what fills it, with w
	// Groups are updated in place, so their pages keep more room. A count may be zero, and a weight may not.
	groups bool
	count  float64
}

type derived struct{ name, value string }

// PostgreSQL's limits are 1,600 columns and 8,160 bytes a row. These leave room for our own columns.
const (
	mostColumns  = 1500
	mostRowBytes = 7900
	// toastPointer is what a value of variable length takes at most, once it is moved out of the row.
	toastPointer = 18
	// rowOverhead is a row's header, bookkeeping columns and index entry, in bytes.
	rowOverhead = 70
)

// TooWide says that an operator's state would not fit in a row.
type TooWide struct{ Columns, Bytes int }

func (e *TooWide) Error() string {
	return fmt.Sprintf("the query needs %d running values in one row, of up to %d bytes, and the limits are %d and %d; split it into several summaries",
		e.Columns, e.Bytes, mostColumns, mostRowBytes)
}

func (c *compiler) newTable(op *Operator, holds string, t *table) *table {
	t.name = fmt.Sprintf("%s.state_%d_%d", Schema, c.plan.Build, len(c.tables)+1)
	t.derived = []derived{{"h", groupHash("", t.keys)}}
	c.tables, c.fills = append(c.tables, t), append(c.fills, t.fill)
	typical, most := rowOverhead, 0
	for _, col := range t.cols {
		typical += col.Type.Width
		if col.Type.Bounded && col.Type.Name != algebra.Numeric.Name {
			most += col.Type.Width
		} else {
			most += toastPointer
		}
	}
	if len(t.cols) > mostColumns || t.groups && most > mostRowBytes {
		algebra.Abort(&TooWide{len(t.cols), most})
	}
	op.State = append(op.State, State{Holds: holds, Rows: t.count, Bytes: t.count * float64(typical)})
	return t
}

// from is the table as a FROM item, under the names of this compilation.
func (t *table) from() string { return t.name + " s" + aliases(t.cols) }

func (t *table) stored(col *algebra.Col) string {
	return fmt.Sprintf("s%d", slices.Index(t.cols, col)+1)
}

// hashColumn returns an indexed column that holds the given hash.
func (t *table) hashColumn(value string) string {
	at := slices.IndexFunc(t.derived, func(d derived) bool { return d.value == value })
	if at < 0 {
		at, t.derived = len(t.derived), append(t.derived, derived{fmt.Sprintf("h%d", len(t.derived)), value})
	}
	name := t.derived[at].name
	if !slices.Contains(t.indexes, "("+name+", r)") {
		t.indexes = withNew(t.indexes, "("+name+")")
	}
	return name
}

// values lists what a row stores, given its columns and its weight.
func (t *table) values(weight string) string {
	return list(typed(t.cols), weight+"::bigint", each(t.derived, func(d derived) string { return d.value }))
}

func (t *table) storedNames() string {
	return list(each(t.cols, t.stored), "w", each(t.derived, func(d derived) string { return d.name }))
}

func (t *table) shape() string {
	return fmt.Sprint(each(t.cols, func(col *algebra.Col) string { return typeName(col.Type) }), each(t.keys, t.stored), t.storedNames(), t.indexes, t.groups)
}

func (t *table) fill() Fill {
	f := fields{"Table": t.name, "Stored": t.storedNames(), "Groups": t.groups}
	indexes := each(t.indexes, func(index string) string { return "CREATE INDEX ON " + t.name + " " + index })
	return Fill{
		Table: t.name, Create: render("createState", f), Query: "SELECT " + t.values("w") + " FROM " + subquery(t.rows),
		Finish: append(indexes, render("checkState", f)),
	}
}

// find reads the rows, as they were before the batch, through a hash of the keys.
func (t *table) find(keys []key) *probe {
	weight := "w"
	if t.groups {
		weight = "1::bigint AS w"
	}
	// Keys that include the table's own are served by the index that it has.
	var own []key
	for _, col := range t.keys {
		if at := slices.IndexFunc(keys, func(k key) bool { return k.hashedAs(col) }); at >= 0 {
			own = append(own, keys[at])
		}
	}
	if len(own) == len(t.keys) && len(own) > 0 {
		keys = own
	}
	return &probe{rows: t.count / algebra.DistinctRows(ownCols(keys), t.count), scanned: t.count, use: func(*lookup) string {
		var conds []string
		if len(keys) > 0 {
			conds = append(valuesPresent(keys), "s."+t.hashColumn(hash(ownValues(keys)))+" = "+hash(soughtValues(keys)))
		}
		return "SELECT " + list(names(t.cols), weight) + " FROM " + t.from() + " WHERE " + conjunction(conds)
	}}
}

// ofPartitions is the condition that a row came from one of the partitions that a statement subtracts.
func (t *table) ofPartitions(part *algebra.Col) func(*statement) string {
	column := t.hashColumn(part.Name + "::bigint")
	return func(s *statement) string { return "s." + column + " = ANY (" + s.Partitions + "::bigint[])" }
}

// rowState is a table of weighted rows, each once.
type rowState struct {
	*table
	// orders are read through indexes. Rows too long for an index entry are marked big and read apart.
	orders [][]algebra.SortKey
	// sole is set when each row is known by h and the one column of its order, so one index serves both.
	sole bool
}

// indexEntryLimit is below the 2,704 bytes that a b-tree entry may have.
const indexEntryLimit = 2000

// maxSortKeys fit beside h among an index's 32 columns. Rows that tie on those are sorted when they are read.
const maxSortKeys = 31

// keep creates state that holds the given rows, found by keys.
func (c *compiler) keep(op *Operator, holds string, s rowState, cols, keys algebra.Cols, rows string, count float64) rowState {
	s.table = c.newTable(op, holds, &table{cols: cols, keys: keys, rows: net(cols, rows), count: algebra.DistinctRows(cols, count)})
	ordered := func(order []algebra.SortKey) string {
		return "(" + list("h", each(order[:min(len(order), maxSortKeys)], func(key algebra.SortKey) string { return s.stored(key.Col) + key.SQL() })) + ")"
	}
	if s.sole {
		s.indexes = []string{ordered(s.orders[0])}
		return s
	}
	s.derived = append(s.derived, derived{"r", rowHash(cols)})
	if len(s.orders) == 0 {
		s.indexes = []string{"(h, r)"}
		return s
	}
	// Partial indexes cannot be chosen, by mistake, to find one row.
	s.derived, s.indexes = append(s.derived, derived{"big", s.big()}), []string{"(r)"}
	for _, order := range s.orders {
		s.indexes = withNew(s.indexes, ordered(order)+" WHERE NOT big")
	}
	if len(s.unbounded()) > 0 {
		s.indexes = append(s.indexes, "(h) WHERE big")
	}
	return s
}

func (s rowState) unbounded() algebra.Cols {
	return algebra.SortCols(slices.Concat(s.orders...)).Where(func(col *algebra.Col) bool { return !col.Type.Bounded })
}

func (s rowState) big() string {
	sizes := each(images("", s.unbounded()), func(image string) string { return "octet_length(" + image + ")" })
	return fmt.Sprintf("%s > %d", strings.Join(append(sizes, "0"), " + "), indexEntryLimit)
}

// merge writes netted changes. It returns the name of those changes, with h, each row's tid, and its weight after.
func (s rowState) merge(st *statement, changes string) string {
	locator, hashes := "r", []string{s.derived[0].value + " AS h"}
	if s.sole {
		locator = s.orders[0][0].Col.Name
	} else {
		hashes = append(hashes, rowHash(s.cols)+" AS r")
	}
	f := fields{"Table": s.name, "From": s.from(), "Cols": s.cols, "Changes": changes, "Hashes": hashes, "Locator": locator, "Values": s.values("after")}
	merged := st.with("merged", render("findChangedRows", f))
	f["Merged"] = merged
	st.write(render("insertRows", f), render("reweighRows", f), render("deleteRows", f))
	return merged
}

// notAmong is the condition on a state row s that no merged change which meets cond is for it. The array hides
// the number of rows from the planner, which then always hashes them.
func notAmong(merged, cond string) string {
	return "s.ctid NOT IN (SELECT unnest(ARRAY(SELECT tid FROM " + merged + " WHERE tid IS NOT NULL AND " + cond + ")))"
}

// ofKey is the condition on a state row s that it belongs to the key that alias has.
func (t *table) ofKey(alias string) string {
	return "s.h = " + alias + ".h AND " + sameGroup("s", alias, t.keys)
}

// ordered returns the rows, as s, that meet cond, in the given order and up to a limit.
func (s rowState) ordered(cond string, order []algebra.SortKey, limit string) string {
	read := func(more string) string {
		return "SELECT " + list(of("s", s.cols), "s.w") + " FROM " + s.from() + " WHERE " + cond + more
	}
	tail := orderBy(order) + limit
	switch {
	case s.sole || len(s.orders) == 0:
		return read(tail)
	case len(s.unbounded()) == 0:
		return read(" AND NOT s.big" + tail)
	}
	return "SELECT * FROM " + subquery(unionAll(read(" AND NOT s.big"+tail), read(" AND s.big"))) + tail
}

// between returns the tids of the rows whose ordered value lies between an edge's old and new value. If only one of those
// is NULL, that is every row.
func (s rowState) between(value *algebra.Col, one, other string) string {
	return render("rowsBetween", fields{"From": s.from(), "Value": value.Name, "One": one, "Other": other, "Big": len(s.unbounded()) > 0})
}

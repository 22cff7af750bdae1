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
	c.register(op, holds, t)
	c.fills = append(c.fills, t.fill)
	return t
}

// register names a table, and checks that PostgreSQL can have it.
func (c *compiler) register(op *Operator, holds string, t *table) {
	t.name = fmt.Sprintf("%s.state_%d_%d", Schema, c.plan.Build, len(c.tables)+1)
	t.derived, c.tables = append([]derived{{"h", groupHash("", t.keys)}}, t.derived...), append(c.tables, t)
	typical, most := rowOverhead, 0
	for _, col := range t.cols {
		if col.Type.Pseudo {
			algebra.Abort(&algebra.NoRule{Construct: "a recursion whose column " + col.Label + " would have to be stored", InRecursion: true})
		}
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
}

// from is the table as a FROM item, under the names of this compilation.
func (t *table) from() string { return t.name + " s" + aliases(t.cols) }

func (t *table) stored(col *algebra.Col) string {
	return fmt.Sprintf("s%d", slices.Index(t.cols, col)+1)
}

// derive returns the column that holds a value, and adds it if need be.
func (t *table) derive(prefix, value string) string {
	if at := slices.IndexFunc(t.derived, func(d derived) bool { return d.value == value && strings.HasPrefix(d.name, prefix) }); at >= 0 {
		return t.derived[at].name
	}
	name := prefix
	if slices.ContainsFunc(t.derived, func(d derived) bool { return d.name == prefix }) {
		name += fmt.Sprint(len(t.derived))
	}
	t.derived = append(t.derived, derived{name, value})
	return name
}

// hashColumn returns an indexed column that holds the given hash.
func (t *table) hashColumn(value string) string {
	name := t.derive("h", value)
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
func (t *table) find(keys []key) *probe { return t.findWith(keys, nil) }

// findWith is find with more items in the select list.
func (t *table) findWith(wanted []key, more []string) *probe {
	keys, span := equalities(wanted), spanOf(wanted)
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
	p := &probe{rows: t.count / algebra.DistinctRows(ownCols(keys), t.count), scanned: t.count, use: func(*lookup) string {
		ways := [][]string{nil}
		if span.indexable() {
			ways = t.within(span, hash(ownValues(keys)), hash(soughtValues(keys)))
		} else if len(keys) > 0 {
			ways = [][]string{{"s." + t.hashColumn(hash(ownValues(keys))) + " = " + hash(soughtValues(keys))}}
		}
		return unionAll(each(ways, func(conds []string) string {
			return "SELECT " + list(more, names(t.cols), t.weight()) + " FROM " + t.from() + " WHERE " + conjunction(append(valuesPresent(keys), conds...))
		})...)
	}}
	if span.indexable() {
		p.rows *= rangeShare
	}
	return p
}

func (t *table) weight() string {
	if t.groups {
		return "1::bigint AS w"
	}
	return "w"
}

// replace takes the new rows of some part of the table, and that part's stored rows with negated weights and their tids.
// It writes the difference, in the given order, and returns it.
func (t *table) replace(s *statement, rows string, order ...algebra.SortKey) delta {
	differing := s.with("differing", netWith(t.cols, rows, "array_agg(tid) FILTER (WHERE tid IS NOT NULL) AS tids", "sum(w) FILTER (WHERE tid IS NULL) AS after"))
	f := fields{"Table": t.name, "Differing": differing, "Values": t.values("after"), "Order": sortKeys(order)}
	s.write(render("deleteDiffering", f), render("insertDiffering", f))
	return delta{selectFrom(t.cols, differing), true}
}

// ofKey is the condition on a state row s that it belongs to the key that alias has.
func (t *table) ofKey(alias string) string {
	return "s.h = " + alias + ".h AND " + sameGroup("s", alias, t.keys)
}

// ofPartitions is the condition that a row came from one of the partitions that a statement subtracts.
func (t *table) ofPartitions(part *algebra.Col) func(*statement) string {
	column := t.hashColumn(part.Name + "::bigint")
	return func(s *statement) string { return "s." + column + " = ANY (" + s.Partitions + "::bigint[])" }
}

package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// indexEntryLimit is below the 2,704 bytes that a b-tree entry may have.
const indexEntryLimit = 2000

// maxSortKeys fit beside h among an index's 32 columns. Rows that tie on those are sorted when they are read.
const maxSortKeys = 31

func unbounded(cols algebra.Cols) algebra.Cols {
	return cols.Where(func(col *algebra.Col) bool { return !col.Type.Bounded })
}

// sortedIndex adds an index on a hash and some columns, which hold the given values. It returns the column that marks
// the rows too long for an entry, which are read apart. Being partial, the index is never chosen to find one row.
func (t *table) sortedIndex(h string, columns []string, values algebra.Cols) (big string) {
	sizes := each(images("", unbounded(values)), func(image string) string { return "octet_length(" + image + ")" })
	big = t.derive("big", fmt.Sprintf("%s > %d", strings.Join(append(sizes, "0"), " + "), indexEntryLimit))
	if t.indexes = withNew(t.indexes, "("+list(h, columns)+") WHERE NOT "+big); len(sizes) > 0 {
		t.indexes = withNew(t.indexes, "("+h+") WHERE "+big)
	}
	return big
}

// inOrder adds an index, and returns what reads the table through it. Each row comes with its tid.
func (t *table) inOrder(keys algebra.Cols, order []algebra.SortKey) func(*statement, reading) string {
	h, sorted := t.derive("h", groupHash("", keys)), algebra.SortCols(order)
	big := t.sortedIndex(h, each(order, func(key algebra.SortKey) string { return t.stored(key.Col) + key.SQL() }), sorted)
	if len(unbounded(sorted)) == 0 {
		return t.through(h, keys, order, "NOT s."+big)
	}
	return t.through(h, keys, order, "NOT s."+big, "s."+big)
}

// through reads by an index that the table has. Its rows are in parts, each with a condition.
func (t *table) through(h string, keys algebra.Cols, order []algebra.SortKey, parts ...string) func(*statement, reading) string {
	return func(_ *statement, r reading) string {
		sought := make(algebra.Cols, len(keys))
		for i, col := range keys {
			sought[i] = &algebra.Col{Name: "(" + r.key[i] + ")", Type: col.Type}
		}
		ofKey := []string{"s." + h + " = " + groupHash("", sought)}
		if len(keys) > 0 {
			ofKey = append(ofKey, sameValues(qualified("s", keys), sought))
		}
		return scanIndex(nil, indexedAs(order), r, func(conds []string, order string) string {
			rows := each(parts, func(part string) string {
				return "SELECT " + list(names(t.cols), t.weight(), "s.ctid AS tid") + " FROM " + t.from() + " WHERE " +
					conjunction(slices.Concat(ofKey, conds, r.also, []string{part})) + order + r.limit
			})
			if len(rows) == 1 {
				return rows[0]
			}
			return "SELECT * FROM (" + unionAll(rows...) + ") s" + order + r.limit
		})
	}
}

// sort serves an operator above from the table itself.
func (t *table) sort(wanted sorting) *sorted {
	if len(wanted.order) == 0 || len(wanted.order) > maxSortKeys {
		return nil
	}
	return &sorted{places: len(wanted.order), use: func(*Operator) func(*statement, reading) string { return t.inOrder(wanted.keys, wanted.order) }}
}

// between adds an index, and returns what gives the tids of the rows whose value lies between an edge's old and new place. If only one of those is
// NULL, that is every row.
func (t *table) between(value *algebra.Col) func(one, other string) string {
	big := t.sortedIndex("h", []string{t.stored(value)}, algebra.Cols{value})
	return func(one, other string) string {
		return render("rowsBetween", fields{"From": t.from(), "Value": value.Name, "One": one, "Other": other, "Big": big, "HasBig": !value.Type.Bounded})
	}
}

package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// filteredScan is a source, and the conditions that its rows have to meet.
type filteredScan struct {
	*algebra.Scan
	rows  string // all of them
	conds []*algebra.Expr
	share float64 // of the rows that meet those
}

// indexFit says how an index gives a source's rows in an order.
type indexFit struct {
	index    algebra.Index
	fixed    algebra.Cols // its first columns, which have one value in a reading
	places   int
	backward bool
}

// pinned returns the columns that a condition compares with a constant.
func (s filteredScan) pinned() (cols algebra.Cols) {
	for _, cond := range s.conds {
		if used := algebra.Uses(cond); (cond.Op == "=" || cond.Against.Operator == "=") && len(used) == 1 && algebra.IndexOf(cond.Args, used[0].Expr()) >= 0 {
			cols = cols.Plus(used...)
		}
	}
	return cols
}

// fit returns the index that starts with all the keys and has most of the order. Without directed, the order may be any.
func (s filteredScan) fit(keys algebra.Cols, order []algebra.SortKey, directed bool) (best *indexFit) {
	for _, index := range s.Table.Sorted {
		f := indexFit{index: index, fixed: s.Leading(index.Numbers, keys.Plus(s.pinned()...).Minus(algebra.SortCols(order)))}
		for at := len(f.fixed); at < len(index.Numbers) && f.places < len(order) && s.Col(index.Numbers[at]) == order[f.places].Col; at++ {
			direction := index.Direction(at)
			if f.places == 0 {
				f.backward = direction != order[0].Direction
			}
			if f.backward {
				direction = direction.Reversed()
			}
			if directed && direction != order[f.places].Direction {
				break
			}
			f.places++
		}
		if f.fixed.Covers(keys) && (f.places > 0 || len(order) == 0) && (best == nil || f.places > best.places || f.places == best.places && len(f.fixed) > len(best.fixed)) {
			best = &f
		}
	}
	return best
}

// sortSource reads a source in the order of an index of its own.
func (c *compiler) sortSource(s filteredScan, wanted sorting) *sorted {
	cols := slices.Concat(wanted.keys, algebra.SortCols(wanted.order))
	if cols.Has(s.Col(algebra.PartitionColumn)) || !wanted.keys.Comparable() || len(algebra.Cols{}.Plus(cols...)) < len(wanted.keys)+len(wanted.order) {
		return nil
	}
	f, rows := s.fit(wanted.keys, wanted.order, true), max(s.Table.Rows, 1)
	switch {
	case s.share*wastefulIndex < 1 && (f == nil || len(f.fixed) == len(wanted.keys)):
		return nil // a reading would skip many rows, and a copy of the few that pass the filter is small
	case s.Table.CopiedBecause != "":
		return &sorted{missing: s.Table.CopiedBecause}
	case s.Table.Partitioned && wanted.seeks:
		return &sorted{missing: s.Table.Name + " is partitioned, and each reading would open every partition many times"}
	case f == nil || f.places < len(wanted.order) && rows > wastefulIndex*algebra.DistinctRows(cols[:len(wanted.keys)+f.places], rows):
		return &sorted{missing: s.createIndex(wanted.keys, wanted.order)}
	}
	places := wanted.order[:f.places]
	return &sorted{after: true, places: f.places, use: func(op *Operator) func(*statement, reading) string {
		op.Reads = withNew(op.Reads, c.useIndex(s.Scan, f.index, len(f.fixed)+f.places, true))
		return func(st *statement, r reading) string {
			st.reads = withNew(st.reads, c.input(s.Table))
			var fixed []indexed
			for at, col := range f.fixed {
				if i := slices.Index(wanted.keys, col); i >= 0 {
					fixed = append(fixed, indexed{"s." + col.Name, f.index.Direction(at), r.key[i]})
					if f.backward {
						fixed[len(fixed)-1].Direction = f.index.Direction(at).Reversed()
					}
				}
			}
			return scanIndex(fixed, indexedAs(places), r, func(conds []string, order string) string {
				return "SELECT * FROM (" + s.rows + ") s WHERE " + conjunction(append(conds, allOf(s.conds))) + order + r.limit
			})
		}
	}}
}

func indexedAs(order []algebra.SortKey) (columns []indexed) {
	for _, key := range order {
		columns = append(columns, indexed{column: "s." + key.Col.Name, Direction: key.Direction})
	}
	return columns
}

func (s filteredScan) createIndex(keys algebra.Cols, order []algebra.SortKey) string {
	if len(order) > 0 && order[0].Desc {
		order = reversed(order)
	}
	columns := append(each(keys, s.quoted), each(order, func(key algebra.SortKey) string { return s.quoted(key.Col) + key.SQL() })...)
	return "CREATE INDEX ON " + s.Table.Name + " (" + list(columns) + ") and a rebuild would save it"
}

func (s filteredScan) quoted(col *algebra.Col) string {
	return s.Table.Columns[s.Numbers[slices.Index(s.Out, col)]]
}

// useIndex notes that the plan needs the first columns of an index, and returns what explain says of that.
func (c *compiler) useIndex(n *algebra.Scan, index algebra.Index, columns int, inOrder bool) string {
	used := algebra.Index{Numbers: index.Numbers[:columns]}
	if inOrder {
		used.Options = index.Options[:columns]
	}
	if in := &c.plan.Inputs[c.input(n.Table)]; !slices.ContainsFunc(in.Indexes, func(other algebra.Index) bool { return other.Serves(used) }) {
		in.Indexes = append(in.Indexes, used)
	}
	return n.Table.Name + " by (" + list(each(used.Numbers, func(number int16) string { return n.Table.Columns[number] })) + ") through the index " + index.Name
}

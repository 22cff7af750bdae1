package algebra

import "slices"

// Table is a source. Its statistics steer the choice of a plan, and no result depends on them.
type Table struct {
	OID  uint32
	Name string // quoted and qualified
	Only bool   // without its inheritance children
	// Summary is its id, if it is a summary.
	Summary int32
	// Partitioned is set if its changes say which partition they are from.
	Partitioned bool
	// CopiedBecause is empty if a join may read the table itself, and otherwise says why not.
	CopiedBecause string

	Rows    float64
	Unique  [][]int16
	Indexes []Index
	Sorted  []Index          `json:",omitempty"` // those that have Options
	Columns map[int16]string // quoted names, by attribute number
	// Selectivity estimates the share of its rows that meet a condition on the columns a<number>. It may be nil.
	Selectivity func(cond string) float64 `json:"-"`
}

// Index finds the rows that have given values in its first columns.
type Index struct {
	Name    string
	Numbers []int16
	// Options has pg_index.indoption for each column, if the index gives its rows in the order of their types.
	Options []int16 `json:",omitempty"`
}

// Serves reports whether the index starts with the columns of another, in the same order if that has one.
func (i Index) Serves(other Index) bool {
	starts := func(all, first []int16) bool { return len(all) >= len(first) && slices.Equal(all[:len(first)], first) }
	return starts(i.Numbers, other.Numbers) && starts(i.Options, other.Options)
}

// Direction returns how the index sorts the column at a place.
func (i Index) Direction(at int) Direction {
	return Direction{Desc: i.Options[at]&1 != 0, NullsFirst: i.Options[at]&2 != 0}
}

// PartitionColumn is the attribute number of tableoid.
const PartitionColumn = -6

// Scan reads a source.
type Scan struct {
	Table   Table
	Out     Cols
	Numbers []int16 // the attribute number of each column
	Unique  []Cols  // its unique keys as they are now
	// Key, if set, gives the one key of the summary to which a row matters.
	Key *Expr
}

// Col returns the column that has an attribute number, or nil if the scan does not read it.
func (n *Scan) Col(number int16) *Col {
	if at := slices.Index(n.Numbers, number); at >= 0 {
		return n.Out[at]
	}
	return nil
}

// Keys returns those of Table.Unique whose columns the scan reads.
func (n *Scan) Keys() []Cols {
	var keys []Cols
	for _, numbers := range n.Table.Unique {
		if key := n.Leading(numbers, n.Out); len(key) == len(numbers) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Leading returns the first of the numbered columns, as far as they are among known.
func (n *Scan) Leading(numbers []int16, known Cols) Cols {
	var cols Cols
	for _, number := range numbers {
		if !known.Has(n.Col(number)) {
			break
		}
		cols = append(cols, n.Col(number))
	}
	return cols
}

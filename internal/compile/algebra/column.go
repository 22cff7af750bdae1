// Package algebra holds the operators that a query is made of.
//
// Every operator maps weighted rows to weighted rows. A column has one name in the whole tree, so an
// expression prints the same wherever it stands, and a correlated subquery is just a subtree that names
// a column which it does not produce.
package algebra

import (
	"slices"
	"strings"
)

// Type says what PostgreSQL can do with a value. Domains appear as their base type.
type Type struct {
	Name      string // as written in a cast, without modifiers
	Declared  string // with modifiers, such as numeric(7,2)
	Collation string // empty for the type's default
	Domain    string // the domain that the query sees in its place, if any
	Scale     Scale  // of a numeric
	Width     int    // typical bytes, for estimates

	Equality         bool // GROUP BY accepts it
	Exact            bool // equal values are spelled alike; false for 2.5 and 2.50
	Hashable         bool
	Collatable       bool
	Bounded          bool // always fits in a b-tree entry
	Pseudo           bool // no table can hold it
	Nondeterministic bool // its collation calls different strings equal
}

// The types that the compiler itself introduces.
var (
	Bool        = simpleType("boolean", 1)
	Int         = simpleType("integer", 4)
	Bigint      = simpleType("bigint", 8)
	Timestamptz = simpleType("timestamp with time zone", 8)
	Numeric     = Type{Name: "numeric", Declared: "numeric", Width: 8, Equality: true, Hashable: true}
	Bytea       = Type{Name: "bytea", Declared: "bytea", Width: 32, Equality: true, Exact: true, Hashable: true}
)

func simpleType(name string, width int) Type {
	return Type{Name: name, Declared: name, Width: width, Equality: true, Exact: true, Hashable: true, Bounded: true}
}

// Collate returns the type's COLLATE clause, if it needs one.
func (t Type) Collate() string {
	if t.Collation == "" {
		return ""
	}
	return " COLLATE " + t.Collation
}

// Integer reports whether the type is smallint, integer or bigint.
func (t Type) Integer() bool {
	return t.Name == "smallint" || t.Name == "integer" || t.Name == "bigint"
}

// Comparable reports whether < and = are those of ORDER BY under any search path, as they are for built-in types and enums.
func (t Type) Comparable() bool {
	return t.Equality && !t.Pseudo && (t.Exact || !strings.Contains(t.Name, "."))
}

// Timestamp reports whether the type is timestamp, with or without time zone.
func (t Type) Timestamp() bool {
	return t.Name == Timestamptz.Name || t.Name == "timestamp without time zone"
}

// Col is a column. Its identity is its pointer.
type Col struct {
	Name     string // generated, and safe to print unquoted
	Label    string // what explain calls it
	Type     Type
	Distinct float64 // estimated number of values; zero when unknown
}

// Cols is an ordered set of columns.
type Cols []*Col

// Has reports whether col is in the set.
func (cs Cols) Has(col *Col) bool { return slices.Contains(cs, col) }

// Covers reports whether every one of others is in the set.
func (cs Cols) Covers(others Cols) bool { return len(others.Minus(cs)) == 0 }

// Plus returns a new set with the columns of others that it lacks appended.
func (cs Cols) Plus(others ...*Col) Cols {
	all := slices.Clone(cs)
	for _, col := range others {
		if !all.Has(col) {
			all = append(all, col)
		}
	}
	return all
}

// Where returns the columns that pass the test.
func (cs Cols) Where(test func(*Col) bool) Cols {
	var kept Cols
	for _, col := range cs {
		if test(col) {
			kept = append(kept, col)
		}
	}
	return kept
}

// Minus returns the columns that are not in others.
func (cs Cols) Minus(others Cols) Cols { return cs.Where(func(c *Col) bool { return !others.Has(c) }) }

// And returns the columns that are also in others.
func (cs Cols) And(others Cols) Cols { return cs.Where(others.Has) }

// Loose returns the columns whose equal values may be spelled differently, or that have no equality.
func (cs Cols) Loose() Cols { return cs.Where(func(c *Col) bool { return !c.Type.Exact }) }

// Comparable reports whether the types of all the columns are.
func (cs Cols) Comparable() bool {
	return !slices.ContainsFunc(cs, func(c *Col) bool { return !c.Type.Comparable() })
}

// Exprs returns a reference to each column.
func (cs Cols) Exprs() []*Expr {
	exprs := make([]*Expr, len(cs))
	for i, col := range cs {
		exprs[i] = col.Expr()
	}
	return exprs
}

// Expr returns a reference to the column.
func (c *Col) Expr() *Expr { return &Expr{Col: c} }

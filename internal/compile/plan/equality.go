package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Rows are netted and matched by how they are written, which tells 2.5 from 2.50 and works for json. They are
// grouped and joined by their type's equality.

// binaryImages are the types whose text may lose digits, or is slow to print. They hold no characters, so their
// binary form does not depend on the client's encoding.
var binaryImages = []string{"numeric", "real", "double precision", "interval", "point", "line", "lseg", "box", "path", "polygon", "circle"}

// unhashed are the types that have no hash function, and whose equal values have the same text.
var unhashed = []string{"money", "bit", `"bit"`, "bit varying", "tsvector"}

func among(types []string, t algebra.Type) bool {
	return slices.Contains(types, strings.TrimSuffix(t.Name, "[]"))
}

// record casts each value to its base type, because a record also says the type and a domain would differ.
func record(alias string, cols algebra.Cols) string {
	values := of(alias, cols)
	for i, col := range cols {
		values[i] += "::" + col.Type.Name
	}
	return "ROW(" + list(values) + ")"
}

// images returns values that are equal exactly when the columns are written alike.
func images(alias string, cols algebra.Cols) (values []string) {
	binary := cols.Where(func(col *algebra.Col) bool { return among(binaryImages, col.Type) })
	if len(binary) > 0 {
		values = append(values, "record_send("+record(alias, binary)+")")
	}
	if rest := cols.Minus(binary); len(rest) > 0 {
		values = append(values, record(alias, rest)+`::text COLLATE "C"`)
	}
	return values
}

func conjunction(conds []string) string {
	if len(conds) == 0 {
		return "true"
	}
	return strings.Join(conds, " AND ")
}

// sameGroup says that GROUP BY would put two rows together.
func sameGroup(a, b string, cols algebra.Cols) string {
	return sameValues(qualified(a, cols), qualified(b, cols))
}

func sameValues(a, b algebra.Cols) string {
	var conds []string
	for i, col := range a {
		if col.Type.Exact {
			conds = append(conds, col.Name+" IS NOT DISTINCT FROM "+b[i].Name)
		}
	}
	if loose := a.Loose(); len(loose) > 0 {
		conds = append(conds, "record_eq("+record("", loose)+", "+record("", b.Loose())+")")
	}
	return conjunction(conds)
}

// identical says that two rows are written alike.
func identical(a, b string, cols algebra.Cols) string {
	conds, others := []string{}, images(b, cols.Loose())
	if exact := cols.Minus(cols.Loose()); len(exact) > 0 {
		conds = append(conds, sameGroup(a, b, exact))
	}
	for i, image := range images(a, cols.Loose()) {
		conds = append(conds, image+" = "+others[i])
	}
	return conjunction(conds)
}

// hashed is a value that goes into a hash.
type hashed struct {
	sql string
	algebra.Type
}

func hashedCols(alias string, cols algebra.Cols) []hashed {
	values := make([]hashed, len(cols))
	for i, name := range of(alias, cols) {
		values[i] = hashed{name, cols[i].Type}
	}
	return values
}

// hash folds values into one bigint, which an index can hold whatever their length, and which is the same for equal ones.
// A single integer is its own hash, which keeps neighbouring keys on one page.
func hash(values []hashed) string {
	var parts []string
	for _, value := range values {
		if value.Hashable {
			parts = append(parts, value.sql)
		} else if among(unhashed, value.Type) {
			parts = append(parts, "("+value.sql+")::text")
		}
	}
	switch {
	case len(parts) == 0:
		return "0::bigint"
	case len(values) == 1 && values[0].Integer():
		return "COALESCE((" + parts[0] + ")::bigint, -9223372036854775805)"
	}
	return "hash_record_extended(ROW(" + list(parts) + "), 0)"
}

func hashable(cols algebra.Cols) algebra.Cols {
	return cols.Where(func(col *algebra.Col) bool { return col.Type.Hashable })
}

// groupHash is the same for all rows of a group.
func groupHash(alias string, keys algebra.Cols) string { return hash(hashedCols(alias, keys)) }

// rowHash is the same for identical rows.
func rowHash(cols algebra.Cols) string {
	values := hashedCols("", hashable(cols))
	for _, image := range images("", cols.Minus(hashable(cols))) {
		values = append(values, hashed{image, algebra.Bytea})
	}
	return hash(values)
}

// newestFirst finds the rows whose indexed hash is h and that meet cond, by a backward scan. While a long
// transaction keeps dead versions from being removed, that meets the live one first. An equality would let
// the planner drop the order.
func newestFirst(indexed, h, cond string) string {
	return fmt.Sprintf("%[1]s >= %[2]s AND %[1]s <= %[2]s AND %[3]s ORDER BY %[1]s DESC", indexed, h, cond)
}

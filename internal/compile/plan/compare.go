package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// tolerances is how far a float may be from the query's, relative to its size. PostgreSQL's own sums depend on
// the order of the rows, and it adds up real in single precision.
var tolerances = map[string]string{"double precision": "1e-9", "real": "1e-3"}

// Mismatches returns a query that compares the summary's rows of some keys with a relation of the same columns. Each of
// its rows has a sign (+1 only in the summary, -1 only in the relation), the row as text, and the totals of both signs.
func (o Output) Mismatches(oracle string, keys KeyTest, limit int) string {
	cols := o.cols()
	floats := cols.Where(func(col *algebra.Col) bool { return tolerances[col.Type.Name] != "" })
	var lenient algebra.Cols
	if o.AnySpelling {
		lenient = hashable(cols.Minus(floats).Loose())
	}
	near := each(floats, func(col *algebra.Col) string {
		return render("nearFloats", fields{"Col": col.Name, "Tolerance": tolerances[col.Type.Name]})
	})
	return render("mismatches", fields{
		"Difference": o.Difference(o.Weighted(oracle), keys), "Cols": cols, "Floats": floats, "Limit": limit,
		"Exact": list(images("", cols.Minus(floats).Minus(lenient)), "0"), "Lenient": groupHash("", lenient), "Near": conjunction(near),
	})
}

// Checksum returns a query that digests the summary table.
func (o Output) Checksum() string {
	return "SELECT COALESCE(sum(hashtextextended(ROW(" + list(o.Columns) + ")::text, 0)), 0) FROM " + o.View
}

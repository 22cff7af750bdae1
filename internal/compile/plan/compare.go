package plan

import (
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// tolerances is how far a float may be from the query's, relative to its size. PostgreSQL's own sums depend on
// the order of the rows, and it adds up real in single precision.
var tolerances = map[string]string{"double precision": "1e-9", "real": "1e-3"}

// Mismatches returns a query that compares the summary with a relation of the same columns. Each of its rows
// has a sign (+1 only in the summary, -1 only in the relation), the row as text, and the totals of both signs.
func (o Output) Mismatches(oracle string, limit int) string {
	cols := o.cols()
	floats := cols.Where(func(col *algebra.Col) bool { return tolerances[col.Type.Name] != "" })
	var lenient algebra.Cols
	if o.Spelled {
		lenient = hashable(cols.Minus(floats).Loose())
	}
	near := each(floats, func(col *algebra.Col) string {
		return fmt.Sprintf("(a.%s IS NOT DISTINCT FROM b.%[1]s OR GREATEST(abs(a.%[1]s), abs(b.%[1]s)) < 'Infinity' AND "+
			"abs(a.%[1]s::numeric - b.%[1]s::numeric) <= %s * GREATEST(abs(a.%[1]s), abs(b.%[1]s), 1e-3)::numeric)", col.Name, tolerances[col.Type.Name])
	})
	aliases := ""
	if len(cols) > 0 {
		aliases = "(" + list(o.Columns) + ")"
	}
	floatOrder := ""
	if len(floats) > 0 {
		floatOrder = " ORDER BY " + list(of("", floats))
	}
	return fmt.Sprintf(`WITH differing AS (
SELECT *, row_number() OVER (PARTITION BY exact, lenient, w > 0%[6]s) AS place
FROM (SELECT *, %[2]s AS exact, %[3]s AS lenient, ROW(%[4]s)::text AS shown, generate_series(1, abs(w)) FROM (%[1]s) i) i),
unmatched AS (
SELECT v.* FROM (SELECT * FROM differing WHERE w < 0) a FULL JOIN (SELECT * FROM differing WHERE w > 0) b USING (exact, lenient, place),
LATERAL (VALUES (1, a.shown), (-1, b.shown)) v(sign, shown)
WHERE v.shown IS NOT NULL AND (a.w IS NULL OR b.w IS NULL OR (%[5]s) IS NOT TRUE))
SELECT sign, shown, count(*) FILTER (WHERE sign > 0) OVER (), count(*) FILTER (WHERE sign < 0) OVER () FROM unmatched ORDER BY shown LIMIT %[7]d`,
		o.Difference(fmt.Sprintf("SELECT *, 1::bigint AS w FROM %s q%s", oracle, aliases)), image("", cols.Minus(floats).Minus(lenient)),
		hashOf("", lenient), list(o.Columns), conjunction(near), floatOrder, limit)
}

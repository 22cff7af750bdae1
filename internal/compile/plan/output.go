package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Output is how a plan writes the summary table.
type Output struct {
	// View shows the summary table under the names in Columns, with ctid as tid, so that no statement has
	// to know what the user calls it.
	View    string
	Columns []string
	Types   []algebra.Type
	// Indexed lists the places of the columns whose hash finds a row of the summary.
	Indexed []int
	Changes string // the netted changes of a batch; empty if the result never changes
	// Spelled is set if the query may show any one of several spellings of a value, such as a group's key.
	Spelled bool
}

func (c *compiler) output(result flow, out algebra.Cols) {
	o := Output{View: Schema + "." + c.name("output"), Spelled: c.spelled}
	for i, col := range out {
		o.Columns, o.Types = append(o.Columns, fmt.Sprintf("o%d", i+1)), append(o.Types, col.Type)
	}
	// A unique key leaves the index alone when other columns change, which keeps updates HOT.
	indexed := result.key
	if len(indexed) == 0 || len(hashable(indexed)) < len(indexed) {
		indexed = out
	}
	for i, col := range out {
		if indexed.Has(col) {
			o.Indexed = append(o.Indexed, i)
		}
	}
	c.plan.Result = renaming(out, o.cols(), result.rows)
	if result.delta != "" {
		o.Changes = renaming(out, o.cols(), result.nettedDelta())
	}
	c.plan.Output = o
}

func (o Output) cols() algebra.Cols {
	cols := make(algebra.Cols, len(o.Columns))
	for i, name := range o.Columns {
		cols[i] = &algebra.Col{Name: name, Type: o.Types[i]}
	}
	return cols
}

// IndexKey returns the indexed expression, given each column's SQL.
func (o Output) IndexKey(columns []string) string {
	var values, spelled []string
	var types []algebra.Type
	for _, i := range o.Indexed {
		if o.Types[i].Hashable {
			values, types = append(values, columns[i]), append(types, o.Types[i])
		} else {
			spelled = append(spelled, columns[i])
		}
	}
	if len(spelled) > 0 {
		values, types = append(values, "summaryctl_private.spelling_hash(ROW("+list(spelled)+"))"), append(types, algebra.Bigint)
	}
	return hash(values, types)
}

// Rows returns the weighted rows of a query as plain rows, in the summary's column order.
func (o Output) Rows(weighted string) string { return spread(o.cols(), weighted) }

// Difference returns the netted changes that would turn the summary into the given weighted rows.
func (o Output) Difference(weighted string) string {
	return net(o.cols(), unionAll(weighted, fmt.Sprintf("SELECT %s FROM %s", list(o.Columns, "-1"), o.View)))
}

// Write returns the statement that applies netted changes to the summary. If inPlace, a row that leaves and
// one that comes with the same index key are one UPDATE; otherwise all deletes come first, which no unique
// index can object to. It gives the number of rows that should have been there to delete and were not.
func (o Output) Write(changes string, inPlace bool) string {
	cols := o.cols()
	pairing, assignments := "l.place = a.place", each(cols, func(col *algebra.Col) string { return col.Name + " = p." + col.Name })
	update := fmt.Sprintf("UPDATE %s s SET %s FROM paired p WHERE s.tid = p.tid AND p.comes", o.View, list(assignments))
	if !inPlace {
		pairing, update = "l.place = -a.place", "SELECT"
	}
	target := o.View + " (" + list(o.Columns) + ")"
	return fmt.Sprintf(`WITH changes AS MATERIALIZED (SELECT *, %[2]s AS h FROM (%[3]s) i),
leaving AS MATERIALIZED (SELECT m.tid, d.h, row_number() OVER (PARTITION BY d.h) AS place FROM changes d,
LATERAL (SELECT s.tid FROM %[1]s s WHERE %[4]s LIMIT GREATEST(-d.w, 0)) m WHERE d.w < 0),
arriving AS (SELECT *, row_number() OVER (PARTITION BY h) AS place FROM (SELECT *, generate_series(1, w) FROM changes WHERE w > 0) i),
paired AS MATERIALIZED (SELECT %[5]s FROM leaving l FULL JOIN arriving a ON l.h = a.h AND %[6]s),
deleted AS (DELETE FROM %[1]s WHERE tid = ANY (ARRAY(SELECT tid FROM paired WHERE NOT comes)) RETURNING 1),
updated AS (%[7]s),
inserted AS (INSERT INTO %[8]s SELECT %[9]s FROM paired WHERE tid IS NULL AND (SELECT count(*) FROM deleted) >= 0)
SELECT (SELECT COALESCE(sum(-w), 0) FROM changes WHERE w < 0)::bigint - (SELECT count(*) FROM leaving)`,
		o.View, o.IndexKey(o.Columns), changes, newestFirst(o.IndexKey(of("s", cols)), "d.h", identical("s", "d", cols)),
		list(slices.Concat(of("a", cols), []string{"l.tid", "a.h IS NOT NULL AS comes"})), pairing, update, target, list(o.Columns))
}

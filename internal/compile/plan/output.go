package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Output is how a plan writes the summary table.
type Output struct {
	// View shows the summary table under the names in Columns, with ctid as tid, so that no statement has
	// to know what the user calls it. It leaves out frozen rows.
	View    string
	Columns []string
	Types   []algebra.Type
	// Domains has the type of each column that is a domain, and nothing for the others.
	Domains []string
	// Indexed lists the places of the columns whose hash finds a row of the summary.
	Indexed []int
	// Unique is set if no two rows agree in those, as long as the sources keep their unique indexes.
	Unique bool
	// Key is the place of the summary's key among Columns, from 1. It is zero if there is none.
	Key int `json:",omitempty"`
	// Unit is set if every weight in Plan.Result is 1.
	Unit bool
	// AnySpelling is set if the query may write a value, such as a group's key, in any one of several ways.
	AnySpelling bool
}

// ViewName names a build's Output.View. The number is zero until the bound of the frozen rows moves.
func ViewName(build, number int64) string {
	return fmt.Sprintf("%s.output_%d_%d", Schema, build, number)
}

// maxIndexedColumns keeps the index's expression within a row of pg_index.
const maxIndexedColumns = 100

func (c *compiler) output(result flow, out algebra.Cols) {
	o := &c.plan.Output
	o.View, o.Unit, o.Domains = ViewName(c.plan.Build, 0), result.unit, make([]string, len(out))
	// A unique key leaves the index alone when other columns change, which keeps updates HOT.
	indexed := result.key
	if o.Unique = len(indexed) > 0 && len(hashable(indexed)) == len(indexed) && out.Covers(indexed); !o.Unique {
		indexed = slices.Clone(out)
		slices.SortStableFunc(indexed, func(a, b *algebra.Col) int { return cmp.Compare(b.Distinct, a.Distinct) })
		indexed = indexed[:min(len(indexed), maxIndexedColumns)]
	}
	for i, col := range out {
		o.Columns, o.Types = append(o.Columns, fmt.Sprintf("o%d", i+1)), append(o.Types, col.Type)
		if indexed.Has(col) {
			o.Indexed = append(o.Indexed, i)
		}
	}
	rename := renaming(out, o.cols())
	c.plan.Result = rename(result.rows)
	c.plan.changes = func(s *statement) string { return result.delta(s).net(result.cols).through(rename, true).sql }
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
	var values []hashed
	var others []string
	for _, i := range o.Indexed {
		if o.Types[i].Hashable {
			values = append(values, hashed{columns[i], o.Types[i]})
		} else {
			others = append(others, columns[i])
		}
	}
	if len(others) > 0 {
		values = append(values, hashed{"summaryctl_private.spelling_hash(ROW(" + list(others) + "))", algebra.Bigint})
	}
	return hash(values)
}

// HashCanChange reports whether DDL can change the hash of a row, as a composite type's new field does.
func (o Output) HashCanChange() bool {
	return slices.ContainsFunc(o.Indexed, func(i int) bool { return !o.Types[i].Exact && !among(binaryImages, o.Types[i]) })
}

// stored returns the values to write. A cast of NULL would fail for a NOT NULL domain, and an outer join can produce such
// a NULL.
func (o Output) stored(alias string) []string {
	values := of(alias, o.cols())
	for i, domain := range o.Domains {
		if domain != "" {
			values[i] = fmt.Sprintf("(SELECT %[1]s::%[2]s WHERE num_nonnulls(%[1]s) = 1)", values[i], domain)
		}
	}
	return values
}

// Rows returns the result as plain rows, in the summary's column order.
func (p *Plan) Rows() string {
	rows := p.Result
	if !p.Unit {
		rows = spread(p.cols(), rows)
	}
	return "SELECT " + list(p.stored("")) + " FROM " + subquery(rows)
}

// Weighted returns a query for the rows of a FROM item that has the summary's columns, each with the weight 1.
func (o Output) Weighted(rows string) string {
	return "SELECT *, 1::bigint AS w FROM " + rows + " q" + aliases(o.cols())
}

// Difference returns the netted changes that would turn the summary's rows of some keys into the given weighted rows.
func (o Output) Difference(weighted string, keys KeyTest) string {
	stored := "SELECT " + list(o.Columns, "-1") + " FROM " + o.View
	if keys != nil {
		stored += " WHERE " + o.onKey(keys)
	}
	return net(o.cols(), unionAll(weighted, stored))
}

// Write returns the statement that applies netted changes to the summary, all deletes first. It gives the number of
// rows that should have been there to delete and were not. The changes may read the given WITH items.
func (o Output) Write(items []string, changes string) string { return o.write(items, changes, true) }

func (o Output) changeFields(items []string, changes string) fields {
	cols := o.cols()
	return fields{
		"Items": withItems(items), "Changes": changes, "View": o.View, "Cols": cols, "Hash": o.IndexKey(o.Columns),
		"Stored": newestFirst(o.IndexKey(of("s", cols)), "d.h", identical("s", "d", cols)),
	}
}

func (o Output) write(items []string, changes string, deleteFirst bool) string {
	f := o.changeFields(items, changes)
	f["DeleteFirst"], f["Values"] = deleteFirst, o.stored("p")
	return render("writeSummary", f)
}

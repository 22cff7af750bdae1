package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// This file prints what every operator needs to say about rows: their lists, equality, hashes and netting.

func each[S ~[]T, T any](items S, print func(T) string) []string {
	printed := make([]string, len(items))
	for i, item := range items {
		printed[i] = print(item)
	}
	return printed
}

// list joins strings and slices of strings with commas.
func list(items ...any) string {
	var flat []string
	for _, item := range items {
		if many, ok := item.([]string); ok {
			flat = append(flat, many...)
		} else {
			flat = append(flat, item.(string))
		}
	}
	return strings.Join(flat, ", ")
}

func names(cols algebra.Cols) []string { return of("", cols) }

// of qualifies each column by an alias, if there is one.
func of(alias string, cols algebra.Cols) []string {
	if alias != "" {
		alias += "."
	}
	return each(cols, func(col *algebra.Col) string { return alias + col.Name })
}

func definitions(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return col.Name + " " + col.Type.Name + col.Type.Collate() })
}

// typed pins each column's type and collation, for a table that is created from a query.
func typed(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return algebra.Cast(col.Expr(), col.Type).String() + " AS " + col.Name })
}

func nulls(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return algebra.Null(col.Type).String() + " AS " + col.Name })
}

func selectFrom(cols algebra.Cols, table string) string {
	return fmt.Sprintf("SELECT %s FROM %s", list(names(cols), "w"), table)
}

// image is the exact spelling of some values, which tells 2.5 from 2.50 and works for json.
func image(alias string, cols algebra.Cols) string {
	return "record_send(" + record(alias, cols) + ")"
}

// record casts each value to its base type, because a record also says the type and a domain would differ.
func record(alias string, cols algebra.Cols) string {
	values := of(alias, cols)
	for i, col := range cols {
		values[i] += "::" + col.Type.Name
	}
	return "ROW(" + list(values) + ")"
}

func conjunction(conds []string) string {
	if len(conds) == 0 {
		return "true"
	}
	return strings.Join(conds, " AND ")
}

func matching(a, b string, cols algebra.Cols, compareLoose func(loose algebra.Cols) string) string {
	conds := each(cols.Minus(cols.Loose()), func(col *algebra.Col) string {
		return fmt.Sprintf("%s.%s IS NOT DISTINCT FROM %s.%[2]s", a, col.Name, b)
	})
	if loose := cols.Loose(); len(loose) > 0 {
		conds = append(conds, compareLoose(loose))
	}
	return conjunction(conds)
}

// identical says that two rows are spelled alike.
func identical(a, b string, cols algebra.Cols) string {
	return matching(a, b, cols, func(loose algebra.Cols) string { return image(a, loose) + " = " + image(b, loose) })
}

// sameGroup says that GROUP BY would put two rows together.
func sameGroup(a, b string, cols algebra.Cols) string {
	return matching(a, b, cols, func(loose algebra.Cols) string {
		return "record_eq(" + record(a, loose) + ", " + record(b, loose) + ")"
	})
}

// hash folds values into one bigint, which an index can hold whatever their length. A lone integer is its
// own hash, which keeps neighbouring keys on one page.
func hash(values []string, types []algebra.Type) string {
	switch {
	case len(values) == 0:
		return "0::bigint"
	case len(values) == 1 && types[0].Integer():
		return fmt.Sprintf("COALESCE(%s::bigint, -9223372036854775805)", values[0])
	}
	return "hash_record_extended(ROW(" + list(values) + "), 0)"
}

// newestFirst finds the rows whose indexed hash is h and that meet cond, by a backward scan. While a long
// transaction keeps dead versions from being removed, that meets the live one first. An equality would let
// the planner drop the order.
func newestFirst(indexed, h, cond string) string {
	return fmt.Sprintf("%[1]s >= %[2]s AND %[1]s <= %[2]s AND %[3]s ORDER BY %[1]s DESC", indexed, h, cond)
}

func hashOf(alias string, cols algebra.Cols) string {
	types := make([]algebra.Type, len(cols))
	for i, col := range cols {
		types[i] = col.Type
	}
	return hash(of(alias, cols), types)
}

func hashable(cols algebra.Cols) algebra.Cols {
	return cols.Where(func(col *algebra.Col) bool { return col.Type.Hashable })
}

// groupHash is the same for all rows of a group.
func groupHash(alias string, keys algebra.Cols) string { return hashOf(alias, hashable(keys)) }

// rowHash is the same for identical rows.
func rowHash(alias string, cols algebra.Cols) string {
	plain := hashable(cols)
	if len(plain) == len(cols) {
		return hashOf(alias, cols)
	}
	return "hash_record_extended(ROW(" + list(of(alias, plain), image(alias, cols.Minus(plain))) + "), 0)"
}

// net adds up the weights of identical rows and drops those that cancel. OFFSET 0 keeps a condition from
// above off the rows that cancel.
func net(cols algebra.Cols, query string) string {
	grouped := cols.Where(func(col *algebra.Col) bool { return col.Type.Exact || col.Type.Hashable })
	keys := names(grouped)
	if loose := cols.Loose(); len(loose) > 0 {
		keys = append(keys, image("", loose))
	}
	values := each(cols, func(col *algebra.Col) string {
		if grouped.Has(col) {
			return col.Name
		}
		return algebra.AnyValue + "(" + col.Name + ") AS " + col.Name
	})
	return fmt.Sprintf("SELECT %s FROM (%s) i%s HAVING sum(w) <> 0 OFFSET 0", list(values, "sum(w)::bigint AS w"), query, groupBy(keys))
}

func groupBy(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return " GROUP BY " + list(keys)
}

// nettedDelta returns the flow's changes with no row that came and went within the batch.
func (f flow) nettedDelta() string {
	if f.netted {
		return f.delta
	}
	return net(f.cols, f.delta)
}

// deltaFor returns changes on which exprs may be evaluated.
func (f flow) deltaFor(exprs ...*algebra.Expr) (delta string, netted bool) {
	if algebra.CanFail(exprs...) {
		return f.nettedDelta(), true
	}
	return f.delta, f.netted
}

// spread repeats each row as often as its weight says.
func spread(cols algebra.Cols, query string) string {
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM (%s) i) i", list(names(cols)), list(names(cols), "generate_series(1, w) AS copy"), query)
}

func orderBy(order []algebra.SortKey) string {
	if len(order) == 0 {
		return ""
	}
	return " ORDER BY " + list(sortItems(order))
}

func sortItems(order []algebra.SortKey) []string {
	return each(order, func(key algebra.SortKey) string { return key.Col.Name + key.Direction() })
}

func unionAll(queries ...string) string {
	queries = slices.DeleteFunc(slices.Clone(queries), func(q string) bool { return q == "" })
	if len(queries) <= 1 {
		return strings.Join(queries, "")
	}
	return "(" + strings.Join(queries, ") UNION ALL (") + ")"
}

// distinctRows estimates how many different values cols have among count rows.
func distinctRows(cols algebra.Cols, count float64) float64 {
	product := 1.0
	for _, col := range cols {
		switch {
		case col.Distinct > 0:
			product *= col.Distinct
		case col.Type.Name == "boolean":
			product *= 2
		default:
			product *= count
		}
	}
	return min(product, count)
}

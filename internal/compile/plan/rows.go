package plan

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// This file prints what every operator needs to say about rows: their lists, their order and their netting.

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

// qualified returns columns whose names have the alias in them.
func qualified(alias string, cols algebra.Cols) (named algebra.Cols) {
	for i, name := range of(alias, cols) {
		named = append(named, &algebra.Col{Name: name, Type: cols[i].Type})
	}
	return named
}

// aliases names the columns of a FROM item.
func aliases(cols algebra.Cols) string {
	if len(cols) == 0 {
		return ""
	}
	return "(" + list(names(cols)) + ")"
}

func typeName(t algebra.Type) string { return t.Name + t.Collate() }

func definitions(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return col.Name + " " + typeName(col.Type) })
}

// typed pins each column's type and collation.
func typed(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return col.Name + "::" + typeName(col.Type) })
}

func nulls(cols algebra.Cols) []string {
	return each(cols, func(col *algebra.Col) string { return "NULL::" + typeName(col.Type) + " AS " + col.Name })
}

func selectFrom(cols algebra.Cols, from string) string {
	return "SELECT " + list(names(cols), "w") + " FROM " + from
}

// subquery makes a FROM item of a query.
func subquery(query string) string { return "(" + query + ") i" }

func renaming(from, to algebra.Cols) func(query string) string {
	values := make([]string, len(from))
	for i, col := range from {
		values[i] = col.Name + " AS " + to[i].Name
	}
	return func(query string) string { return "SELECT " + list(values, "w") + " FROM " + subquery(query) }
}

// net adds up the weights of identical rows and drops those that cancel.
func net(cols algebra.Cols, query string) string { return netWith(cols, query) }

// netWith is net with more aggregates after w.
func netWith(cols algebra.Cols, query string, more ...string) string {
	grouped := cols.Where(func(col *algebra.Col) bool { return col.Type.Exact || col.Type.Hashable })
	values := each(cols, func(col *algebra.Col) string {
		if grouped.Has(col) {
			return col.Name
		}
		return algebra.AnyValue + "(" + col.Name + ") AS " + col.Name
	})
	return render("net", fields{"Values": values, "More": more, "Rows": query, "Keys": append(names(grouped), images("", cols.Loose())...)})
}

func groupBy(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return " GROUP BY " + list(keys)
}

// spread repeats each row as often as its weight says.
func spread(cols algebra.Cols, query string) string {
	return render("spread", fields{"Cols": cols, "Rows": query})
}

func orderBy(order []algebra.SortKey) string {
	if len(order) == 0 {
		return ""
	}
	return " ORDER BY " + list(sortKeys(order))
}

func sortKeys(order []algebra.SortKey) []string {
	return each(order, func(key algebra.SortKey) string { return key.Col.Name + key.SQL() })
}

func unionAll(queries ...string) string {
	queries = slices.DeleteFunc(slices.Clone(queries), func(q string) bool { return q == "" })
	if len(queries) <= 1 {
		return strings.Join(queries, "")
	}
	return "(" + strings.Join(queries, ")\nUNION ALL (") + ")"
}

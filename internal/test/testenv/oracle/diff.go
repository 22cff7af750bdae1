package oracle

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// tolerances are the relative errors allowed, by each name of the float types.
var tolerances = map[string]float64{"float8": 1e-9, "double precision": 1e-9, "float4": 1e-4, "real": 1e-4}

const shownRows, shownCharacters = 5, 200

// Diff describes how got, a table, differs from want, its query, or returns "" if it does not.
func Diff(got, want Result) string {
	if !slices.Equal(got.Columns, want.Columns) {
		return fmt.Sprintf("the table has columns %v, its query has %v", got.Columns, want.Columns)
	}
	extra, missing := cancelIdentical(got.Rows, want.Rows)
	extra, missing = cancelRounded(want.Columns, extra, missing)
	if len(extra)+len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("the table has %d rows, its query has %d; columns %v%s%s",
		len(got.Rows), len(want.Rows), want.Columns, list("extra", extra), list("missing", missing))
}

// String quotes each value, so that different rows never read the same.
func (r Row) String() string {
	values := make([]string, len(r))
	for i, value := range r {
		values[i] = "NULL"
		if value != nil {
			values[i] = strconv.Quote(*value)
		}
	}
	return "(" + strings.Join(values, ", ") + ")"
}

func cancelIdentical(got, want []Row) (extra, missing []Row) {
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row.String()]++
	}
	for _, row := range want {
		text := row.String()
		if surplus[text]--; surplus[text] < 0 {
			missing = append(missing, row)
		}
	}
	for _, row := range got {
		if text := row.String(); surplus[text] > 0 {
			surplus[text]--
			extra = append(extra, row)
		}
	}
	return extra, missing
}

// cancelRounded pairs off rows that differ only by the rounding of floats.
func cancelRounded(columns []Column, got, want []Row) (extra, missing []Row) {
	exactPart := func(row Row) string {
		row = slices.Clone(row)
		for i, column := range columns {
			if tolerances[column.Type] > 0 {
				row[i] = nil
			}
		}
		return row.String()
	}
	unpaired := map[string][]Row{}
	for _, row := range want {
		key := exactPart(row)
		unpaired[key] = append(unpaired[key], row)
	}
	for _, row := range got {
		key := exactPart(row)
		if i := slices.IndexFunc(unpaired[key], func(other Row) bool { return floatsAgree(columns, row, other) }); i >= 0 {
			unpaired[key] = slices.Delete(unpaired[key], i, i+1)
		} else {
			extra = append(extra, row)
		}
	}
	for _, rows := range unpaired {
		missing = append(missing, rows...)
	}
	return extra, missing
}

func floatsAgree(columns []Column, a, b Row) bool {
	for i, column := range columns {
		if tolerance := tolerances[column.Type]; tolerance > 0 && !within(tolerance, a[i], b[i]) {
			return false
		}
	}
	return true
}

func within(tolerance float64, a, b *string) bool {
	if a == nil || b == nil {
		return a == b
	}
	if *a == *b {
		return true
	}
	x, xErr := strconv.ParseFloat(*a, 64)
	y, yErr := strconv.ParseFloat(*b, 64)
	if xErr != nil || yErr != nil || math.IsInf(x, 0) {
		return false
	}
	return math.Abs(x-y) <= tolerance*min(math.Abs(x), math.Abs(y))
}

func list(label string, rows []Row) string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = fmt.Sprintf("\n  %s %.*s", label, shownCharacters, row.String())
	}
	slices.Sort(lines)
	if len(lines) > shownRows {
		lines = append(lines[:shownRows], fmt.Sprintf("\n  and %d more %s", len(rows)-shownRows, label))
	}
	return strings.Join(lines, "")
}

package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"text/tabwriter"
)

// sections are the generated parts of the page, by the name in their markers.
var sections = map[string]func(map[string]result) string{
	"targets": targetsSection, "figures": figuresSection, "runs": runsSection,
}

func measuredIn(results map[string]result) iter.Seq2[workload, result] {
	return func(yield func(workload, result) bool) {
		for _, w := range workloads {
			if r, measured := results[w.name]; measured && !yield(w, r) {
				return
			}
		}
	}
}

func markdownTable(rows [][]string, heads ...string) string {
	if len(rows) == 0 {
		return "Not measured yet.\n"
	}
	text := "| " + strings.Join(heads, " | ") + " |\n" + strings.Repeat("|---", len(heads)) + "|\n"
	for _, row := range rows {
		text += "| " + strings.Join(row, " | ") + " |\n"
	}
	return text
}

func targetsSection(results map[string]result) string {
	var rows [][]string
	var warning string
	for _, w := range workloads {
		r, measured := results[w.name]
		for _, g := range w.goals {
			rows = append(rows, g.row(r.Full))
		}
		if measured && r.Setting.Scale != 1 {
			warning = "**Some figures were measured with `--scale`, at other sizes than their rows name.**\n\n"
		}
	}
	rows = append(rows, memoryGoal.row(highestMemory(results)))
	return warning + markdownTable(rows, "Workload", "Figure", "Target", "Result")
}

func figureRows(f figures) (rows [][]string) {
	var previous string
	for _, s := range f.byMeasure() {
		row := []string{s.Measure, s.Contender, show(median(s.Samples)), ""}
		if s.Measure == previous {
			row[0] = ""
		}
		if len(s.Samples) > 1 {
			row[3] = show(slices.Min(s.Samples)) + " to " + show(slices.Max(s.Samples))
		}
		rows, previous = append(rows, row), s.Measure
	}
	return rows
}

func figuresSection(results map[string]result) string {
	var parts []string
	for w, r := range measuredIn(results) {
		parts = append(parts, fmt.Sprintf("### `%s`: %s\n", w.name, w.title))
		parts = append(parts, markdownTable(figureRows(r.Full), "Measure", "Contender", "Median", "Range"))
	}
	return cmp.Or(strings.Join(parts, "\n"), markdownTable(nil))
}

// runsSection has a row for each setting in which something was measured.
func runsSection(results map[string]result) string {
	var rows [][]string
	for w, r := range measuredIn(results) {
		s := r.Setting
		row := []string{r.Date, s.Hardware, s.Postgres, cmp.Or(s.PgIvm, "absent"), fmt.Sprint(s.Scale), fmt.Sprint(s.Rounds)}
		if at := slices.IndexFunc(rows, func(other []string) bool { return slices.Equal(other[1:], row) }); at >= 0 {
			rows[at][0] += ", `" + w.name + "`"
		} else {
			rows = append(rows, append([]string{"`" + w.name + "`"}, row...))
		}
	}
	return markdownTable(rows, "Workloads", "Date", "Hardware", "PostgreSQL", "pg_ivm", "Scale", "Rounds")
}

// describe is one workload's result for a terminal.
func describe(w workload, r result) string {
	var goals [][]string
	for _, g := range w.goals {
		goals = append(goals, g.row(r.Full))
	}
	plain := strings.NewReplacer("`", "", "**", "")
	var text strings.Builder
	for _, rows := range [][][]string{figureRows(r.Full), goals} {
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			_, _ = fmt.Fprintln(columns, "\t"+plain.Replace(strings.Join(row, "\t"))) // a Builder never fails
		}
		_ = columns.Flush()
		if len(rows) > 0 {
			text.WriteString("\n")
		}
	}
	return text.String() + fmt.Sprintf("  %s took %s s\n", w.name, show(r.Seconds))
}

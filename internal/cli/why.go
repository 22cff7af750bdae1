package cli

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) whyCommand() *cobra.Command {
	var limit int
	var nulls []string
	cmd := &cobra.Command{
		Use:     "why NAME COLUMN=VALUE...",
		Short:   "Show some rows of a summary, and the source rows that make them up",
		Example: "  summaryctl why bills org=7 month=2026-03-01\n  summaryctl why dept_counts --null deptno --limit 100",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			values, err := columnValues(args[1:], nulls)
			if err != nil {
				return err
			} else if limit < 0 {
				return usagef("--limit cannot be negative")
			}
			found, err := a.client.Why(ctx, args[0], values, limit)
			if err != nil {
				return err
			} else if a.json {
				return a.printJSON(found)
			}
			return a.printLineage(found)
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().IntVar(&limit, "limit", 10, "how many rows of each table to show")
	cmd.Flags().StringArrayVar(&nulls, "null", nil, "a column that is NULL in the wanted rows")
	return a.withJSON(cmd)
}

func columnValues(pairs, nulls []string) (map[string]*string, error) {
	values := map[string]*string{}
	for _, pair := range pairs {
		column, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("%q has no value; write COLUMN=VALUE, or --null COLUMN", pair)
		}
		values[column] = &value
	}
	for _, column := range nulls {
		values[column] = nil
	}
	if len(values) < len(pairs)+len(nulls) {
		return nil, usagef("a column is named twice; give each one value")
	}
	return values, nil
}

func (a *app) printLineage(found *summaries.Lineage) error {
	if err := a.printRows(found.Rows); err != nil {
		return err
	}
	for _, source := range found.Sources {
		a.print("")
		if err := a.printRows(source); err != nil {
			return err
		}
		a.print("To list them all:\n%s;", source.SQL)
	}
	for _, note := range found.Notes {
		a.print("\nNote: %s", note)
	}
	return nil
}

func (a *app) printRows(found summaries.Rows) error {
	a.print("%s: %s %s", found.Name, humanize.Comma(found.Count), english.PluralWord(int(found.Count), "row", ""))
	if len(found.Rows) == 0 {
		return nil
	}
	table := [][]string{append([]string{}, found.Columns...)}
	for _, row := range found.Rows {
		var cells []string
		for _, column := range found.Columns {
			if cells = append(cells, "NULL"); row[column] != nil {
				cells[len(cells)-1] = *row[column]
			}
		}
		table = append(table, cells)
	}
	return a.printTable(table)
}

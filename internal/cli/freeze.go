package cli

import (
	"context"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
)

func (a *app) freezeCommand() *cobra.Command {
	var column, before string
	cmd := &cobra.Command{
		Use:   "freeze NAME --column COLUMN --before VALUE",
		Short: "Keep a summary's rows before a bound as they are, even if their source rows change or are deleted",
		Long: `Freeze the rows whose COLUMN is less than VALUE. When it returns, they reflect everything committed before the
call and nothing changes them any more, so their source rows may be deleted. The bound only moves forward.`,
		Example: "  summaryctl freeze daily_sales --column day --before 2026-01-01",
		Args:    cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			frozen, err := a.client.Freeze(ctx, args[0], column, before)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(frozen)
			}
			a.print("%s is frozen where %s is before %s", frozen.Name, oneLine(frozen.Column), oneLine(frozen.Before))
			if frozen.Warning != "" {
				a.say("warning: %s", frozen.Warning)
			}
			return nil
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().StringVar(&column, "column", "", "the summary's column that bounds the frozen rows")
	cmd.Flags().StringVar(&before, "before", "", "the first value that is not frozen")
	_ = cmd.MarkFlagRequired("column") // the flags were just added
	_ = cmd.MarkFlagRequired("before")
	return a.withJSON(cmd)
}

func (a *app) thawCommand() *cobra.Command {
	var yes bool
	var where string
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:     "thaw NAME [--where CONDITION] --yes",
		Short:   "Give up a summary's frozen rows, and compute it from what its sources still have",
		Example: "  summaryctl thaw daily_sales --yes\n  summaryctl thaw bill --where 'org = 7' --yes",
		Args:    cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			if cmd.Flags().Changed("where") {
				return a.thawWhere(ctx, args[0], where, yes)
			}
			if !yes {
				return usagef("frozen rows whose source rows are gone would be lost for good; add --yes to go ahead")
			}
			if err := a.client.Thaw(ctx, args[0]); err != nil {
				return err
			}
			a.print("thawed %s", args[0])
			return nil
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead")
	cmd.Flags().StringVar(&where, "where", "", "compute only the frozen rows that meet this SQL condition again, and leave them frozen")
	return cmd
}

func (a *app) thawWhere(ctx context.Context, name, condition string, yes bool) error {
	thawed, err := a.client.ThawWhere(ctx, name, condition, !yes)
	if err != nil {
		return err
	}
	matched := english.Plural(int(thawed.Matched), "frozen row", "")
	if !yes {
		return usagef("this would give up %s of %s: %d would be removed or changed, and %d written; add --yes to go ahead", matched, name, thawed.Removed, thawed.Added)
	}
	a.print("computed %s of %s again: %d removed or changed, %d written", matched, name, thawed.Removed, thawed.Added)
	return nil
}

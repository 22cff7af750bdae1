package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) verifyCommand() *cobra.Command {
	var options summaries.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify [NAME...]",
		Short: "Compare summaries with their queries",
		Long: `Compare the named summaries, or all, with their queries at one snapshot, while writes go on.
It prints the rows that differ and exits 3, unless --repair has corrected them.`,
		Example: "  summaryctl verify\n  summaryctl verify dept_counts --repair",
		RunE: a.do(func(ctx context.Context, names []string) error {
			results, err := a.client.Verify(ctx, options, names...)
			if a.json {
				err = cmp.Or(err, a.printJSON(map[string]any{"summaries": results}))
			} else {
				for _, result := range results {
					a.printVerification(result)
				}
			}
			if err == nil && slices.ContainsFunc(results, func(v summaries.Verification) bool { return !v.Equal() && !v.Repaired }) {
				return errDifference
			}
			return err
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "rebuild a summary that differs")
	return a.withJSON(cmd)
}

func (a *app) printVerification(v summaries.Verification) {
	if v.RebuiltFirst != "" {
		a.say("note: %s had to be rebuilt first: %s", v.Name, v.RebuiltFirst)
	}
	if v.Behind != "" && !v.Repaired {
		a.say("warning: the table %s is behind its sources, and was compared as it will be once it has caught up: %s", v.Name, v.Behind)
	}
	if v.Equal() {
		a.print("%s equals its query", v.Name)
		return
	}
	a.print("%s differs from its query: %d extra rows, %d missing", v.Name, v.Extra, v.Missing)
	for _, row := range v.ExtraRows {
		a.print("  extra    %s", oneLine(row))
	}
	for _, row := range v.MissingRows {
		a.print("  missing  %s", oneLine(row))
	}
	a.sayNotes(v.Notes)
	if v.Repaired {
		a.print("%s was repaired", v.Name)
	} else {
		a.say("verify --repair rebuilds it. A query that leaves an order or a tie open can differ by chance; give it a full ORDER BY.")
	}
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) verifyCommand() *cobra.Command {
	var options summaries.VerifyOptions
	var keyOf func([]string) (*string, error)
	cmd := &cobra.Command{
		Use:   "verify [NAME...]",
		Short: "Compare summaries with their queries",
		Long: `Compare the named summaries, or all, with their queries at one snapshot, while writes go on.
It prints the rows that differ and exits 3, unless --repair has corrected them.`,
		Example: "  summaryctl verify\n  summaryctl verify dept_counts --repair",
		RunE: a.do(func(ctx context.Context, names []string) (err error) {
			if options.Key, err = keyOf(names); err != nil {
				return err
			}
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
			if at := slices.IndexFunc(results, func(v summaries.Verification) bool { return v.HeldKeys > 0 }); err == nil && at >= 0 {
				return fmt.Errorf("the query of %s fails for its held keys, which were not compared; summaryctl exceptions says why", results[at].Name)
			}
			return err
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "rebuild a summary that differs")
	keyOf = keyFlag(cmd, "compare, and repair, only this value of the key")
	return a.withJSON(cmd)
}

func (a *app) printVerification(v summaries.Verification) {
	if v.RebuiltFirst != "" {
		a.say("note: %s had to be rebuilt first: %s", v.Name, v.RebuiltFirst)
	}
	if v.Behind != "" && !v.Repaired {
		a.say("warning: the table %s is behind its sources, and was compared as it will be once it has caught up: %s", v.Name, v.Behind)
	}
	if v.Equal() && v.HeldKeys > 0 {
		a.print("%s equals its query, apart from its held keys", v.Name)
		return
	} else if v.Equal() {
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

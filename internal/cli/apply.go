package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) applyCommand() *cobra.Command {
	var options summaries.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply DIR",
		Short: "Create and update summaries to match a folder of NAME.sql files",
		Long: `Make the summaries what a folder says. Each NAME.sql holds a SELECT, or CREATE MATERIALIZED VIEW,
followed by any indexes, row security, policies, grants and comments. A comment such as
"-- summaryctl: strategy=incremental every=5m target=reports key=COLUMN fresh_view=NAME" sets its options.`,
		Example: "  summaryctl apply db/summaries --dry-run\n  summaryctl apply db/summaries --prune",
		Args:    cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			options.Target = a.settings.Target
			actions, err := a.client.Apply(ctx, args[0], options)
			if a.json {
				err = cmp.Or(err, a.printJSON(map[string]any{"actions": actions}))
			} else {
				for _, action := range actions {
					a.print("%s %s", action.Do, action.Name)
					a.sayNotes(action.Notes)
				}
			}
			switch {
			case err != nil:
				return err
			case len(actions) == 0:
				a.say("nothing to do")
			case options.DryRun:
				return errDifference
			default:
				a.warnIfNoRun(ctx)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print what would be done, and exit 3 if there is anything to do")
	cmd.Flags().BoolVar(&options.Prune, "prune", false, "drop the summaries that have no file")
	cmd.Flags().BoolVar(&options.DiscardFrozen, "discard-frozen", false, "let --prune drop a summary that has frozen rows")
	cmd.Flags().BoolVar(&options.TakeOver, "take-over", false, "replace the rows of a plain table that has a new summary's name and columns")
	return a.withJSON(cmd)
}

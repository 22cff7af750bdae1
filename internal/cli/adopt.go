package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) adoptCommand() *cobra.Command {
	var f definitionFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "adopt [VIEW]",
		Short:   "Turn a materialized view into a summary of the same name",
		Long:    "Turn a materialized view into a summary of the same name, with its indexes, grants, comments and readers.",
		Example: "  summaryctl adopt --dry-run\n  summaryctl adopt daily_sales",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			if f.Name = strings.Join(args, ""); dryRun {
				return a.listCandidates(ctx, &f)
			}
			if f.Name == "" {
				return usagef("name the materialized view to adopt, or list them all with --dry-run")
			}
			plan, err := a.client.Adopt(ctx, f.Definition)
			if err == nil && a.json {
				return a.printJSON(plan)
			} else if err == nil {
				a.reportBuilt(plan)
			}
			return err
		}),
	}
	f.addStrategy(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say how the view, or every one, would be maintained")
	return a.withJSON(cmd)
}

func (a *app) listCandidates(ctx context.Context, f *definitionFlags) error {
	candidates, err := a.client.Candidates(ctx, f.Definition)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(map[string]any{"views": candidates})
	}
	if len(candidates) == 0 {
		a.say("there are no materialized views")
		return nil
	}
	rows := [][]string{{"VIEW", "MAINTENANCE", "NOTES"}}
	for _, c := range candidates {
		if c.Plan == nil {
			rows = append(rows, []string{c.Name, "refused", c.Refusal})
		} else {
			rows = append(rows, []string{c.Name, c.Plan.Maintenance, strings.Join(c.Plan.Notes, "; ")})
		}
	}
	return a.printTable(rows)
}

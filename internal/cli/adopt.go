package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) adoptCommand() *cobra.Command {
	var f definitionFlags
	var dryRun, all bool
	cmd := &cobra.Command{
		Use:   "adopt (VIEW | --all)",
		Short: "Turn a view or a materialized view into a summary of the same name",
		Long: "Turn a view or a materialized view into a summary of the same name, with its indexes, grants, comments and readers.\n" +
			"A plain view that shows each tenant its own rows stays a view, over one summary for all tenants.",
		Example: "  summaryctl adopt --dry-run\n  summaryctl adopt daily_sales\n  summaryctl adopt --all",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			switch f.Name = strings.Join(args, ""); {
			case all && f.Name != "", !all && !dryRun && f.Name == "":
				return usagef("name the materialized view to adopt, or give --all; --dry-run lists them")
			case dryRun:
				candidates, err := a.client.Candidates(ctx, f.Definition)
				if err != nil {
					return err
				}
				return a.printCandidates(candidates)
			case all:
				return a.adoptAll(ctx, f.Definition)
			}
			plan, err := a.client.Adopt(ctx, f.Definition)
			if err == nil && a.json {
				return a.printJSON(plan)
			} else if err == nil {
				a.reportBuilt(ctx, plan)
			}
			return err
		}),
	}
	f.addStrategy(cmd)
	f.addFreshView(cmd)
	f.addKey(cmd)
	f.addFeed(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say how the view, or every materialized one, would be maintained")
	cmd.Flags().BoolVar(&all, "all", false, "adopt every materialized view that can be, each after those that it reads")
	cmd.MarkFlagsMutuallyExclusive("all", "fresh-view")
	cmd.Flags().BoolVar(&f.FromTable, "from-table", false, "have a tenant view read the summary's table, which is cheaper and milliseconds behind")
	cmd.MarkFlagsMutuallyExclusive("all", "key")
	return a.withJSON(cmd)
}

func (a *app) adoptAll(ctx context.Context, d summaries.Definition) error {
	candidates, err := a.client.AdoptAll(ctx, d)
	if err == nil || len(candidates) > 0 {
		err = cmp.Or(err, a.printCandidates(candidates))
	}
	if len(candidates) > 0 {
		a.warnIfNoRun(ctx)
	}
	if err == nil && slices.ContainsFunc(candidates, func(c summaries.Candidate) bool { return c.Plan == nil }) {
		return errors.New("the views that were refused stay as they are; adopt each by name once its cause is gone")
	}
	return err
}

func (a *app) printCandidates(candidates []summaries.Candidate) error {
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

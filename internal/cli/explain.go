package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) explainCommand() *cobra.Command {
	var f definitionFlags
	var showSQL bool
	cmd := &cobra.Command{
		Use:     "explain (NAME | --query SELECT | --file FILE)",
		Short:   "Show how a summary, or a query, is maintained and what state it keeps",
		Example: "  summaryctl explain dept_counts\n  summaryctl explain --file revenue.sql --sql",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.do(func(ctx context.Context, args []string) error {
			if f.hasQuery() == (len(args) > 0) {
				return usagef("give either a summary's name, or --query or --file")
			}
			return a.withDefinition(&f, func(d summaries.Definition) (err error) {
				var plan *summaries.Plan
				if len(args) > 0 {
					plan, err = a.client.Explain(ctx, args[0])
				} else {
					plan, err = a.client.ExplainQuery(ctx, d)
				}
				if err == nil && a.json {
					return a.printJSON(plan)
				} else if err == nil {
					a.printPlan(plan, showSQL)
				}
				return err
			})
		}),
		ValidArgsFunction: a.completeNames,
	}
	f.addQuery(cmd)
	cmd.Flags().BoolVar(&showSQL, "sql", false, "also print the statements")
	return a.withJSON(cmd)
}

func (a *app) printPlan(plan *summaries.Plan, showSQL bool) {
	bytes := a.printOperator(plan.Root, "", "")
	a.print("\nMaintenance: %s\nEstimated state: %s", plan.Maintenance, humanize.IBytes(uint64(bytes)))
	if plan.EverySeconds > 0 {
		a.print("Advances every: %s", time.Duration(plan.EverySeconds*float64(time.Second)))
	}
	a.print("A fresh view answers from: %s", map[string]string{"changes": "the pending changes", "query": "the query"}[plan.FreshFrom])
	a.print("Possible keys: %s", oneLine(cmp.Or(strings.Join(plan.PossibleKeys, ", "), "none")))
	if plan.DroppedPartition != "" {
		a.print("A dropped partition: %s", map[string]string{"subtract": "is subtracted", "rebuild": "takes a rebuild"}[plan.DroppedPartition])
	}
	for _, note := range plan.Notes {
		a.print("Note: %s", note)
	}
	if showSQL {
		a.printStatements("-- To build", plan.BuildSQL)
		a.printStatements("-- For each batch", plan.ApplySQL)
	}
}

func (a *app) printStatements(heading string, statements []string) {
	a.print("\n%s", heading)
	for _, statement := range statements {
		a.print("%s;", statement)
	}
}

// printOperator draws a subtree and returns the estimated size of its state.
func (a *app) printOperator(op *summaries.Operator, branch, indent string) (bytes int64) {
	a.print("%s%s [%s]", branch, oneLine(op.Name), op.Maintenance)
	stem := "  "
	if len(op.Inputs) > 0 {
		stem = "│ "
	}
	for _, read := range op.Reads {
		a.print("%s%s reads: %s", indent, stem, oneLine(read))
	}
	for _, s := range op.State {
		bytes += s.EstimatedBytes
		a.print("%s%s state: %s", indent, stem, fmt.Sprintf("%s, about %s rows, %s", oneLine(s.Holds), humanize.Comma(s.EstimatedRows), humanize.IBytes(uint64(s.EstimatedBytes))))
	}
	for i, in := range op.Inputs {
		if i < len(op.Inputs)-1 {
			bytes += a.printOperator(in, indent+"├─ ", indent+"│  ")
		} else {
			bytes += a.printOperator(in, indent+"└─ ", indent+"   ")
		}
	}
	return bytes
}

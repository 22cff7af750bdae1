package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) exceptionsCommand() *cobra.Command {
	cmd := a.withJSON(&cobra.Command{
		Use:   "exceptions",
		Short: "List, show and retry the summaries whose query fails",
		Long: `A summary whose query fails keeps its last exact contents and is listed here, and so is each held key.
No change is skipped: correct the row, and the summary heals by itself.`,
		Example: "  summaryctl exceptions\n  summaryctl exceptions show oven_load\n  summaryctl exceptions retry",
		Args:    cobra.NoArgs,
		RunE:    a.do(a.listExceptions),
	})
	cmd.AddCommand(
		a.withJSON(&cobra.Command{Use: "list", Short: "List the exception queue", Args: cobra.NoArgs, RunE: a.do(a.listExceptions)}),
		a.withJSON(&cobra.Command{
			Use: "show (ID | NAME)", Short: "Show an exception and the changes that cause it", Args: cobra.ExactArgs(1),
			RunE: a.do(a.showException), ValidArgsFunction: a.completeNames,
		}),
		&cobra.Command{
			Use: "retry [ID | NAME]...", Short: "Have summaryctl run try again now", ValidArgsFunction: a.completeNames,
			RunE: a.do(func(ctx context.Context, args []string) error {
				err := a.client.Retry(ctx, args...)
				if err == nil {
					a.say("summaryctl run will try again now; summaryctl wait says how it went")
				}
				return err
			}),
		},
	)
	return cmd
}

func (a *app) listExceptions(ctx context.Context, _ []string) error {
	exceptions, err := a.client.Exceptions(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(map[string]any{"exceptions": exceptions})
	case len(exceptions) == 0:
		a.say("there are no exceptions")
		return nil
	}
	rows := [][]string{{"ID", "SUMMARY", "KEY", "SINCE", "TRIES", "ERROR"}}
	for _, e := range exceptions {
		rows = append(rows, []string{fmt.Sprint(e.ID), e.Summary, heldKey(e), e.FailedAt.Format(time.RFC3339), fmt.Sprint(e.Tries), e.Error})
	}
	if !slices.ContainsFunc(exceptions, func(e summaries.Exception) bool { return e.Held }) {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 2, 3)
		}
	}
	return a.printTable(rows)
}

func heldKey(e summaries.Exception) string {
	switch {
	case e.Key != nil:
		return *e.Key
	case e.Held:
		return "NULL"
	}
	return ""
}

func (a *app) showException(ctx context.Context, args []string) error {
	e, changes, err := a.client.Exception(ctx, args[0])
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(map[string]any{"exception": e, "changes": changes})
	}
	a.print("Exception %d of %s, since %s, after %d tries\nError %s: %s", e.ID, e.Summary, e.FailedAt.Format(time.RFC3339), e.Tries, e.SQLState, oneLine(e.Error))
	if e.Held {
		a.print("It holds only the key %s; run the summary's query for that key to find the cause.", oneLine(heldKey(e)))
	} else if len(changes) == 0 {
		a.print("No single new row causes it; run the summary's query to find the cause.")
	}
	for _, change := range changes {
		var values []string
		for _, column := range slices.Sorted(maps.Keys(change.Row)) {
			value := "NULL"
			if text := change.Row[column]; text != nil {
				value = *text
			}
			values = append(values, column+" = "+value)
		}
		a.print("Caused by a row of %s with %s", change.Source, oneLine(strings.Join(values, ", ")))
	}
	return nil
}

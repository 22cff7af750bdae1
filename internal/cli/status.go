package cli

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/database"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show each summary's state, lag and size",
		Example: "  summaryctl status\n  summaryctl status --watch\n  summaryctl status --json",
		Args:    cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if !watch {
				return a.showStatus(ctx)
			}
			for {
				if isTerminal(a.stdout) && !a.json {
					a.print("\x1b[H\x1b[2J%s", time.Now().Format(time.TimeOnly))
				}
				if err := a.showStatus(ctx); err != nil && ctx.Err() == nil {
					a.say("summaryctl: %s", database.Explain(err))
				}
				if database.Sleep(ctx, time.Second) != nil {
					return nil
				}
			}
		}),
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "show it again every second, until interrupted")
	return a.withJSON(cmd)
}

func (a *app) showStatus(ctx context.Context) error {
	status, err := a.client.Status(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(status)
	case len(status.Summaries) == 0:
		a.say("there are no summaries; make one with summaryctl create")
		return nil
	}
	rows := [][]string{{"NAME", "STATE", "MAINTENANCE", "LAG", "PENDING", "REBUILDS", "STATE SIZE", "ERROR"}}
	for _, s := range status.Summaries {
		lag := time.Duration(s.LagSeconds * float64(time.Second)).Round(time.Millisecond)
		rows = append(rows, []string{
			s.Name, s.State, s.Maintenance, lag.String(), humanize.Comma(s.PendingChanges), fmt.Sprint(s.Rebuilds), humanize.IBytes(uint64(s.StateBytes)), s.Error,
		})
	}
	err = a.printTable(rows)
	for _, warning := range status.Warnings {
		a.say("warning: %s", warning)
	}
	return err
}

// printTable aligns rows. No cell can break its line or send a control code to the terminal.
func (a *app) printTable(rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = oneLine(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		a.print("%s", strings.TrimRight(line, " \n"))
	}
	return err
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

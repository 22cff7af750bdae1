package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:               "status [NAME]...",
		Short:             "Show each summary's state, lag and size",
		Example:           "  summaryctl status\n  summaryctl status --watch\n  summaryctl status revenue --json",
		ValidArgsFunction: a.completeNames,
		RunE: a.do(func(ctx context.Context, names []string) error {
			if !watch {
				return a.showStatus(ctx, names)
			}
			for {
				if isTerminal(a.stdout) && !a.json {
					a.print("\x1b[H\x1b[2J%s", time.Now().Format(time.TimeOnly))
				}
				if err := a.showStatus(ctx, names); err != nil && ctx.Err() == nil {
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

func (a *app) showStatus(ctx context.Context, names []string) error {
	status, err := a.client.StatusOf(ctx, names...)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(status)
	case len(status.Summaries) == 0:
		a.say("there are no summaries; make one with summaryctl create")
		return nil
	}
	rows := [][]string{{"NAME", "STATE", "MAINTENANCE", "LAG", "PENDING", "REBUILDS", "STATE SIZE", "BUSY", "ERROR"}}
	for _, s := range status.Summaries {
		lag := time.Duration(s.LagSeconds * float64(time.Second)).Round(time.Millisecond)
		busy := time.Duration(s.BusySeconds * float64(time.Second)).Round(time.Millisecond)
		rows = append(rows, []string{
			s.Name, s.State, s.Maintenance, lag.String(), humanize.Comma(s.PendingChanges), fmt.Sprint(s.Rebuilds), humanize.IBytes(uint64(s.StateBytes)),
			busy.String(), s.Error,
		})
	}
	addColumn(rows, "KEY", status, func(s summaries.SummaryStatus) string { return s.Key })
	addColumn(rows, "FRESH VIEW", status, func(s summaries.SummaryStatus) string { return s.FreshView })
	addColumn(rows, "FEED", status, func(s summaries.SummaryStatus) string { return map[bool]string{true: "yes"}[s.Feed] })
	addColumn(rows, "FROZEN", status, func(s summaries.SummaryStatus) string {
		if s.FrozenColumn == "" {
			return ""
		}
		return s.FrozenColumn + " < " + s.FrozenBefore
	})
	err = a.printTable(rows)
	for _, warning := range status.Warnings {
		a.say("warning: %s", warning)
	}
	return err
}

// addColumn puts a column before the last one, the error, if any summary has a value for it.
func addColumn(rows [][]string, title string, status *summaries.Status, value func(summaries.SummaryStatus) string) {
	cells := []string{title}
	for _, s := range status.Summaries {
		cells = append(cells, value(s))
	}
	if strings.Join(cells, "") == title {
		return
	}
	for i, row := range rows {
		rows[i] = slices.Insert(row, len(row)-1, cells[i])
	}
}

// warnIfNoRun warns if summaryctl run is not up. It ignores errors, which the command itself will report.
func (a *app) warnIfNoRun(ctx context.Context) {
	if running, err := a.client.Running(ctx); err == nil && !running {
		a.say("warning: summaryctl run is not up, and no summary advances until one is started")
	}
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

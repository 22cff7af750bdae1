package cli

import (
	"bufio"
	"context"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/summaries"
)

func (a *app) watchCommand() *cobra.Command {
	var options summaries.WatchOptions
	var keyOf func([]string) (*string, error)
	cmd := &cobra.Command{
		Use:   "watch NAME",
		Short: "Follow a summary's feed",
		Long: `Show a summary that has a feed as a live table, until interrupted. With --json it prints the feed's events, one
to a line. The role needs only SELECT on the summary.`,
		Example: "  summaryctl watch dept_counts\n  summaryctl watch bills --json --key 7\n  summaryctl watch bills --json --once --from \"$cursor\"",
		Args:    cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, names []string) (err error) {
			if options.Key, err = keyOf(names); err != nil {
				return err
			}
			if _, err := feed.ParseCursor(options.From); err != nil {
				return usagef("--from: %w", err)
			} else if options.From != "" && !a.json {
				return usagef("--from gives only changes, which make no table; add --json")
			}
			if a.json {
				err = a.printEvents(ctx, names[0], options)
			} else {
				err = a.showLiveTable(ctx, names[0], options)
			}
			if ctx.Err() != nil && !options.Once {
				return nil
			}
			return err
		}),
		ValidArgsFunction: a.completeNames,
	}
	keyOf = keyFlag(cmd, "follow only the rows that have this value of the key")
	cmd.Flags().StringVar(&options.From, "from", "", "start after this cursor, and not with the present rows")
	cmd.Flags().BoolVar(&options.Once, "once", false, "exit once it has all that the table showed at the start")
	return a.withJSON(cmd)
}

func (a *app) printEvents(ctx context.Context, name string, options summaries.WatchOptions) error {
	out := bufio.NewWriter(a.stdout)
	return a.client.Watch(ctx, name, options, func(event summaries.Event) error {
		line, err := event.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		if err == nil && event.Type == feed.Commit {
			err = out.Flush()
		}
		return err
	})
}

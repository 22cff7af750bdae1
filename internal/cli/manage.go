package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/summaries"
)

// The commands here take names and print little.

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	var keyOf func([]string) (*string, error)
	cmd := &cobra.Command{
		Use:     "wait [NAME...]",
		Short:   "Wait until summaries reflect all that is committed",
		Long:    "Return once the named summaries, or all, reflect everything committed before the call, and the clock at the call.",
		Example: "  summaryctl wait\n  summaryctl wait dept_counts --timeout 5s",
		RunE: a.do(func(ctx context.Context, names []string) error {
			key, err := keyOf(names)
			if err != nil {
				return err
			}
			return within(ctx, timeout, func(ctx context.Context) error {
				if a.warnIfNoRun(ctx); key == nil {
					return a.client.Wait(ctx, names...)
				}
				for _, name := range names {
					if err := a.client.WaitForKey(ctx, name, *key); err != nil {
						return err
					}
				}
				return nil
			})
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait; 0 is for ever")
	keyOf = keyFlag(cmd, "wait only for this value of the key; others may be held")
	return cmd
}

// within runs work under a --timeout, of which zero means none.
func within(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	if timeout < 0 {
		return usagef("--timeout cannot be negative")
	} else if timeout == 0 {
		return work(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	return work(ctx)
}

// namesCommand is a command that acts on named summaries, or on all when asked to.
func (a *app) namesCommand(verb, short, done string, act func(*summaries.Client, context.Context, ...string) error) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     verb + " (NAME... | --all)",
		Short:   short,
		Example: "  summaryctl " + verb + " dept_counts\n  summaryctl " + verb + " --all",
		RunE: a.do(func(ctx context.Context, names []string) error {
			if all == (len(names) > 0) {
				return usagef("name the summaries to %s, or give --all", verb)
			}
			if err := act(a.client, ctx, names...); err != nil {
				return err
			}
			if all {
				names = []string{"every summary"}
			}
			for _, name := range names {
				a.print("%s %s", done, name)
			}
			return nil
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().BoolVar(&all, "all", false, verb+" every summary")
	return cmd
}

func (a *app) rebuildCommand() *cobra.Command {
	var keyOf func([]string) (*string, error)
	cmd := a.namesCommand("rebuild", "Fill summaries from their sources again, writing only the difference", "rebuilt",
		func(client *summaries.Client, ctx context.Context, names ...string) error {
			key, err := keyOf(names)
			if err != nil {
				return err
			} else if key == nil {
				return client.Rebuild(ctx, names...)
			}
			for _, name := range names {
				if because, err := client.RebuildKey(ctx, name, *key); err != nil {
					return err
				} else if because != "" {
					a.say("note: all of %s had to be rebuilt: %s", name, because)
				}
			}
			return nil
		})
	keyOf = keyFlag(cmd, "fill only this value of the key")
	return cmd
}

func (a *app) pauseCommand() *cobra.Command {
	return a.namesCommand("pause", "Hold summaries at their present contents", "paused", (*summaries.Client).Pause)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.namesCommand("resume", "Let paused summaries catch up", "resumed", (*summaries.Client).Resume)
}

func (a *app) dropCommand() *cobra.Command {
	var options summaries.DropOptions
	cmd := &cobra.Command{
		Use:     "drop NAME...",
		Short:   "Remove summaries, their state, and the triggers that only they needed",
		Example: "  summaryctl drop dept_counts\n  summaryctl drop hourly --cascade",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.do(func(ctx context.Context, names []string) error {
			dropped, err := a.client.Drop(ctx, options, names...)
			for _, name := range dropped {
				a.print("dropped %s", name)
			}
			return err
		}),
		ValidArgsFunction: a.completeNames,
	}
	cmd.Flags().BoolVar(&options.Cascade, "cascade", false, "also drop the summaries that read these")
	cmd.Flags().BoolVar(&options.Force, "force", false, "forget a summary whose target cannot be reached")
	cmd.Flags().BoolVar(&options.DiscardFrozen, "discard-frozen", false, "drop a summary even though it has frozen rows")
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "uninstall --yes",
		Short:   "Remove every trigger and schema of summaryctl's, leaving the summaries as plain tables",
		Example: "  summaryctl uninstall --yes",
		Args:    cobra.NoArgs,
		RunE: a.do(func(ctx context.Context, _ []string) error {
			if !yes {
				return usagef("this stops every summary for good; add --yes to go ahead")
			}
			if err := a.client.Uninstall(ctx); err != nil {
				return err
			}
			a.print("uninstalled; any summaries are plain tables now")
			return nil
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead")
	return cmd
}

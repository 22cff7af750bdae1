package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/feed/sse"
)

func (a *app) tokenCommand() *cobra.Command {
	var grant sse.Grant
	var validFor time.Duration
	var keyOf func([]string) (*string, error)
	cmd := &cobra.Command{
		Use:     "token NAME [--key VALUE | --all]",
		Short:   "Print a token with which a browser can read a feed",
		Long:    "Print a JWT for a summary's feed, signed with the setting feed.secret. An application makes its own in the same way.",
		Example: "  summaryctl token bills --key 7\n  summaryctl token bills --all --valid-for 5m",
		Args:    cobra.ExactArgs(1),
		RunE: a.do(func(ctx context.Context, names []string) (err error) {
			secret := a.settings.Run.Feeds.Secret
			if err := sse.CheckSecret(secret); err != nil {
				return usageError{err}
			} else if validFor < time.Second {
				return usagef("--valid-for takes a duration of at least 1s")
			}
			if grant.Key, err = keyOf(names); err != nil {
				return err
			}
			status, err := a.client.StatusOf(ctx, names...)
			if err != nil {
				return err
			}
			summary := status.Summaries[0]
			grant.Summary, grant.Expires = summary.Name, time.Now().Add(validFor)
			if !summary.Feed {
				return fmt.Errorf("%s has no feed; give it one with summaryctl create --replace --feed", summary.Name)
			} else if err := grant.Check(summary.Key != "", false); err != nil {
				return fmt.Errorf("%w (--key, --all)", err)
			}
			token, err := grant.Sign(secret)
			if err == nil {
				a.print("%s", token)
			}
			return err
		}),
		ValidArgsFunction: a.completeNames,
	}
	keyOf = keyFlag(cmd, "allow only the rows that have this value of the key")
	cmd.Flags().BoolVar(&grant.All, "all", false, "allow all rows of a summary that has a key or policies")
	cmd.Flags().DurationVar(&validFor, "valid-for", time.Hour, "how long the token, and any stream opened with it, lasts")
	cmd.MarkFlagsMutuallyExclusive("key", "all")
	return cmd
}

package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

func (a *app) streamConfigCommand() *cobra.Command {
	var consumer, feeds bool
	cmd := &cobra.Command{
		Use:   "stream-config",
		Short: "Print the JetStream stream's configuration, as JSON for the nats command",
		Long: `Print the configuration of the stream, for an operator who makes it beforehand. It needs no connection.
summaryctl run makes its consumers itself; --consumer shows what they look like.`,
		Example: "  summaryctl stream-config --nats-replicas 3 > stream.json\n  nats stream add --config stream.json",
		Args:    cobra.NoArgs,
		RunE: a.do(func(context.Context, []string) error {
			nats := a.settings.Run.NATS
			name := cmp.Or(nats.Stream, stream.SharedName)
			options := stream.Options{
				Replicas: nats.Replicas, MaxBytes: cmp.Or(nats.MaxBytes, stream.DefaultMaxBytes), FeedMaxAge: cmp.Or(a.settings.Run.Feeds.MaxAge, store.DefaultFeedAge),
			}
			if feeds {
				return a.printJSON(stream.FeedsConfig(name+stream.FeedsSuffix, options))
			} else if consumer {
				return a.printJSON(stream.ExampleConsumer(name))
			}
			return a.printJSON(stream.Config(name, options))
		}),
	}
	cmd.Flags().String("nats-stream", "", "the stream's name (default summaryctl)")
	addStreamFlags(cmd)
	cmd.Flags().BoolVar(&consumer, "consumer", false, "print a consumer's configuration instead")
	cmd.Flags().BoolVar(&feeds, "feeds", false, "print the stream to which feeds are published instead")
	cmd.MarkFlagsMutuallyExclusive("consumer", "feeds")
	return cmd
}

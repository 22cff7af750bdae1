package cli

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/summaryctl/summaryctl/internal/feed/sse"
	"github.com/summaryctl/summaryctl/internal/stream"
	"github.com/summaryctl/summaryctl/internal/web"
	"github.com/summaryctl/summaryctl/summaries"
)

// memoryLimit makes Go's garbage collector work harder before the process grows; the embedded server caches eagerly.
const memoryLimit = 128 << 20

func (a *app) runCommand() *cobra.Command {
	var once bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Keep the summaries current",
		Long: `Keep the summaries current, until interrupted. It may start before any summary exists, and reconnects for
ever. A second run stands by, and takes over when the first one is gone.`,
		Example: `  summaryctl run
  summaryctl run --listen 9477 --log-format json
  summaryctl run --once
  summaryctl run --nats-url nats://localhost:4222 --only consumer --summary revenue`,
		RunE: a.do(func(ctx context.Context, more []string) error {
			options := a.settings.Run
			if len(more) > 0 && len(options.Summaries) == 0 {
				return usagef("run takes no arguments; to consume for some summaries only, put --summary before their names")
			}
			options.Summaries = append(options.Summaries, more...)
			if options.NATS.URL == "" && (options.Only != "" || len(options.Summaries) > 0) {
				return usagef("--only and --summary share the work with other processes, so they need --nats-url")
			}
			if err := checkFeedSettings(options); err != nil {
				return usageError{err}
			}
			if os.Getenv("GOMEMLIMIT") == "" {
				debug.SetMemoryLimit(memoryLimit)
			}
			if once {
				return within(ctx, timeout, func(ctx context.Context) error { return a.client.RunOnce(ctx, options) })
			}
			if a.settings.Listen != "" {
				return a.runAndServe(ctx, options)
			}
			return a.client.Run(ctx, options)
		}),
	}
	flags := cmd.Flags()
	flags.String("data-dir", "", "the folder of the embedded JetStream (default: one in the user's cache)")
	flags.String("listen", "", "serve metrics, health checks and a status page on this address; a bare port means loopback")
	flags.String("only", "", "run only the producer or only the consumer")
	flags.StringArray("summary", nil, "consume only for these summaries")
	flags.String("poll-interval", "", "the shortest pause between batches (default 2ms)")
	flags.String("budget", "", "the most cores of the database server that small batches may take while nobody waits (default 0.5)")
	flags.String("connections", "", "the most connections that the consumers use (default 8)")
	flags.String("outbox-max-bytes", "", "the size at which a source's outbox drops its oldest changes, forcing a rebuild (default 4GiB)")
	flags.String("recursion-max-rows", "", "the most rows that a recursive query may derive in one build or batch (default 10000000)")
	flags.String("exceptions-tries", "", "how many times a failing query is tried before it goes to the exception queue (default 5)")
	flags.String("exceptions-delay", "", "the pause between those tries (default 1s)")
	flags.String("exceptions-max-held-keys", "", "the most keys that a summary holds before it fails as a whole (default 100)")
	flags.String("feed-max-bytes", "", "the size of each feed's log (default 64MiB)")
	flags.String("feed-max-age", "", "how long a feed's log keeps a change (default 24h)")
	flags.String("feed-listen", "", "serve feeds as Server-Sent Events on this address; it needs the setting feed.secret")
	flags.String("feed-origins", "", "the origins whose pages may read feeds, separated by commas (default none)")
	flags.String("feed-max-subscribers", "", "the most subscribers over HTTP (default 2000)")
	flags.String("feed-nats-listen", "", "let NATS clients read feeds from the embedded server on this address; it needs the setting feed.nats_token")
	flags.String("log-format", "", "text or json (default text)")
	flags.String("log-level", "", "debug, info, warn or error (default info)")
	flags.BoolVar(&once, "once", false, "catch up, then exit; it opens no port")
	flags.DurationVar(&timeout, "timeout", 0, "with --once, how long to try; 0 is for ever")
	addNATSFlags(cmd)
	addStreamFlags(cmd)
	return cmd
}

func checkFeedSettings(o summaries.RunOptions) error {
	if o.Feeds.Listen != "" {
		if err := sse.CheckSecret(o.Feeds.Secret); err != nil {
			return err
		}
	}
	return stream.Options{URL: o.NATS.URL, FeedListen: o.Feeds.NATSListen, FeedToken: o.Feeds.NATSToken}.CheckFeedPort()
}

func (a *app) runAndServe(ctx context.Context, options summaries.RunOptions) error {
	server, err := web.Listen(a.settings.Listen, a.client, a.log)
	if err != nil {
		return err
	}
	options.Ready = server.SetReady
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx) })
	group.Go(func() error { return a.client.Run(ctx, options) })
	return group.Wait()
}

// addNATSFlags has no flag for the token, since other users can read a command line.
func addNATSFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("nats-url", "", "external NATS servers, separated by commas (default: an embedded one)")
	flags.String("nats-stream", "", "the stream's name (default: one for this database, unless only summaryctl exists)")
	flags.String("nats-credentials", "", "a NATS credentials file")
	flags.String("nats-ca-file", "", "the certificate of the authority that signed the servers' certificates")
	flags.String("nats-cert-file", "", "a client certificate")
	flags.String("nats-key-file", "", "the client certificate's key")
}

func addStreamFlags(cmd *cobra.Command) {
	cmd.Flags().String("nats-replicas", "", "the number of replicas of a new stream (default 1)")
	cmd.Flags().String("nats-max-bytes", "", "the size of a new stream (default 1GiB)")
}

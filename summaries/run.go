package summaries

import (
	"cmp"
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/feed/sse"
	"github.com/summaryctl/summaryctl/internal/run"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// RunOptions changes what Run does. The zero value runs everything, on an embedded JetStream.
type RunOptions struct {
	// DataDir holds the embedded JetStream's files. Empty selects a folder in the user's cache.
	DataDir string
	NATS    NATSOptions
	// Only is "producer" or "consumer" to run just that, which needs NATS.URL. Empty runs both.
	Only string
	// Summaries names those to consume for, which needs NATS.URL. Empty selects all.
	Summaries []string
	// PollInterval is the shortest pause between batches while busy. Zero selects 2 ms.
	PollInterval time.Duration
	// Budget is the most database server cores that small batches may take while nobody waits. Zero selects 0.5.
	Budget float64
	// OutboxMaxBytes is the size at which an outbox drops its oldest changes, forcing a rebuild. Zero selects 4 GiB.
	OutboxMaxBytes int64
	// RecursionMaxRows is the most rows that a recursive query may derive in one build or batch. Zero selects 10 million.
	RecursionMaxRows int64
	// Connections bounds the consumers' connections to the source database. Zero selects 8.
	Connections int
	// Tries is how many times a failing query is tried before it goes to the exception queue. Zero selects 5.
	Tries int
	// RetryDelay is the pause between those tries. Zero selects one second.
	RetryDelay time.Duration
	// MaxHeldKeys is the most keys that a summary holds before it fails as a whole. Zero selects 100.
	MaxHeldKeys int
	Feeds       FeedOptions
	// Ready, if set, is told whenever the process gains or loses its connections. A standby is ready.
	Ready func(ready bool)
}

// NATSOptions says which JetStream to use.
type NATSOptions struct {
	// URL lists outside servers, separated by commas. Empty embeds a server.
	URL string
	// Stream is the stream's name. Empty selects one for the database, unless that is missing and "summaryctl" exists.
	Stream string
	// Credentials is the path of a .creds file, and Token a token; both may be empty.
	Credentials, Token string
	// CAFile, CertFile and KeyFile are the paths of PEM files for TLS; all may be empty.
	CAFile, CertFile, KeyFile string
	// Replicas is the number of replicas of a stream that has to be created. Zero selects one.
	Replicas int
	// MaxBytes is the size of a stream that has to be created. Zero selects 1 GiB.
	MaxBytes int64
}

func (o NATSOptions) options() stream.Options {
	return stream.Options{
		URL: o.URL, Name: o.Stream, Credentials: o.Credentials, Token: o.Token, CAFile: o.CAFile, Cert: o.CertFile, KeyFile: o.KeyFile,
		Replicas: o.Replicas, MaxBytes: cmp.Or(o.MaxBytes, stream.DefaultMaxBytes),
	}
}

func (o RunOptions) options() run.Options {
	nats := o.NATS.options()
	nats.DataDir, nats.FeedListen, nats.FeedToken = o.DataDir, o.Feeds.NATSListen, o.Feeds.NATSToken
	http := sse.Options{Listen: o.Feeds.Listen, Secret: o.Feeds.Secret, Origins: o.Feeds.Origins, MaxSubscribers: o.Feeds.MaxSubscribers}
	return run.Options{NATS: nats, HTTP: http, Only: o.Only, Ready: o.Ready, Settings: service.Settings{
		Summaries: o.Summaries, PollInterval: o.PollInterval, Budget: o.Budget, OutboxMaxBytes: o.OutboxMaxBytes,
		RecursionMaxRows: o.RecursionMaxRows, Connections: o.Connections, Tries: o.Tries, RetryDelay: o.RetryDelay, MaxHeldKeys: o.MaxHeldKeys,
		FeedMaxBytes: o.Feeds.MaxBytes, FeedMaxAge: o.Feeds.MaxAge,
	}}
}

// Run keeps the summaries current until ctx ends, and then returns nil. It may start before any summary exists,
// reconnects for ever, and stands by while another process does the same work. It returns an error only for
// what no retry can put right.
func (c *Client) Run(ctx context.Context, o RunOptions) error {
	return classify(c.runner().Run(ctx, o.options()))
}

// RunOnce works until the summaries reflect all that was committed before the call, and returns. It leaves alone
// those that are paused or read one that is. If one is degraded, failing or broken, it fails once the
// others are up to date.
func (c *Client) RunOnce(ctx context.Context, o RunOptions) error {
	return classify(c.runner().RunOnce(ctx, o.options()))
}

// Trim deletes, once, the changes that every summary has applied, and the oldest changes of an outbox that is larger than
// outboxMaxBytes; zero selects 4 GiB. Run does so every second.
func (c *Client) Trim(ctx context.Context, outboxMaxBytes int64) error {
	return classify(c.runner().Trim(ctx, outboxMaxBytes))
}

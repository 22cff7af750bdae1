// Package consumer runs the half of summaryctl that applies batches from JetStream to the summaries. It is
// summaryctl run --only consumer, for a program to embed.
//
// Package producer is the other half, and [summaries.Client.Run] runs both in one process.
package consumer

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/summaries"
)

// Config says what the consumer reads and which summaries it keeps.
type Config struct {
	// Database says how to reach the database that has the sources and any targets, and where to log.
	Database summaries.Config
	// NATS names the JetStream that the producer publishes to. Its URL is required.
	NATS summaries.NATSOptions
	// Summaries names those to consume for. Empty selects all that no other process has taken.
	Summaries []string
	// Connections bounds the connections to the source database. Zero selects 8.
	Connections int
	// Tries is how many times a failing query is tried before it goes to the exception queue. Zero selects 5.
	Tries int
	// RetryDelay is the pause between those tries. Zero selects one second.
	RetryDelay time.Duration
	// Ready, if set, is told whenever the consumer gains or loses its connections.
	Ready func(ready bool)
}

// Run consumes until ctx ends, and then returns nil. It takes over the summaries of a consumer that is gone, and
// reconnects for ever. It returns an error only for what no retry can put right.
func Run(ctx context.Context, config Config) error {
	client, err := summaries.Open(config.Database)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Run(ctx, summaries.RunOptions{
		Only: "consumer", NATS: config.NATS, Summaries: config.Summaries, Connections: config.Connections,
		Tries: config.Tries, RetryDelay: config.RetryDelay, Ready: config.Ready,
	})
}

// Package producer runs the half of summaryctl that cuts a database's changes into batches and publishes them to
// JetStream. It is summaryctl run --only producer, for a program to embed.
//
// Package consumer is the other half, and [summaries.Client.Run] runs both in one process.
package producer

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/summaries"
)

// Config says where the producer reads and publishes.
type Config struct {
	// Database says how to reach the database that has the sources, and where to log.
	Database summaries.Config
	// NATS names the JetStream that the consumers read. Run needs its URL.
	NATS summaries.NATSOptions
	// PollInterval is the shortest pause between batches while busy. Zero selects 2 ms.
	PollInterval time.Duration
	// OutboxMaxBytes is the size at which an outbox drops its oldest changes, forcing a rebuild. Zero selects 4 GiB.
	OutboxMaxBytes int64
	// Ready, if set, is told whenever the producer gains or loses its connections.
	Ready func(ready bool)
}

// Run produces until ctx ends, and then returns nil. It stands by while another process is the database's
// producer, and reconnects for ever. It returns an error only for what no retry can put right.
func Run(ctx context.Context, config Config) error {
	client, err := summaries.Open(config.Database)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Run(ctx, summaries.RunOptions{
		Only: "producer", NATS: config.NATS, PollInterval: config.PollInterval, OutboxMaxBytes: config.OutboxMaxBytes, Ready: config.Ready,
	})
}

// Trim deletes, once, the changes that every summary has applied. Run does so every second.
func Trim(ctx context.Context, config Config) error {
	client, err := summaries.Open(config.Database)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Trim(ctx, config.OutboxMaxBytes)
}

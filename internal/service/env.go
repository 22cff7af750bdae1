// Package service is what the producer and the consumers of one process share.
package service

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// Env lasts as long as its Lease.
type Env struct {
	Database  database.Address
	Targets   map[string]database.Address
	Lease     *lease.Lease
	Stream    *stream.Conn
	OwnStream string
	Log       *slog.Logger
	Stalls    *Stalls
	// Feeds is nil if feeds are not published to NATS.
	Feeds   *stream.Feeds
	Signals *feed.Signals
	// StreamFailedAt is when a batch last could not be published, in Unix seconds. It outlasts the lease.
	StreamFailedAt *atomic.Int64

	Settings
}

// Settings are those that the producer and the consumers go by. docs/settings.md describes them.
type Settings struct {
	PollInterval, RetryDelay time.Duration
	Budget                   float64 // in cores
	OutboxMaxBytes           int64
	RecursionMaxRows         int64 // zero leaves it to the catalog
	MaxHeldKeys              int   // and so does this
	Connections, Tries       int
	FeedMaxBytes             int64
	FeedMaxAge               time.Duration
	// Summaries names those to consume for; empty selects all.
	Summaries []string
}

// WithDefaults returns the settings with a default in place of each zero.
func (s Settings) WithDefaults() Settings {
	s.PollInterval, s.RetryDelay = cmp.Or(s.PollInterval, 2*time.Millisecond), cmp.Or(s.RetryDelay, time.Second)
	s.Budget, s.OutboxMaxBytes = cmp.Or(s.Budget, 0.5), cmp.Or(s.OutboxMaxBytes, store.DefaultOutboxLimit)
	s.Connections, s.Tries = cmp.Or(s.Connections, 8), cmp.Or(s.Tries, 5)
	s.FeedMaxBytes, s.FeedMaxAge = cmp.Or(s.FeedMaxBytes, store.DefaultFeedLimit), cmp.Or(s.FeedMaxAge, store.DefaultFeedAge)
	return s
}

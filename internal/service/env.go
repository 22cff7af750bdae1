// Package service is what the producer and the consumers of one process share.
package service

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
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
	// StreamFailedAt is when a batch last could not be published, in Unix seconds. It outlasts the lease.
	StreamFailedAt *atomic.Int64

	PollInterval   time.Duration
	Budget         float64 // in cores
	OutboxMaxBytes int64
	Connections    int
	Tries          int
	RetryDelay     time.Duration
	// Summaries names those to consume for; empty selects all.
	Summaries []string
}

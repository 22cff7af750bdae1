// Package service is what the producer and the consumers of one process share.
package service

import (
	"log/slog"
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

	PollInterval   time.Duration
	OutboxMaxBytes int64
	Connections    int
	Tries          int
	RetryDelay     time.Duration
	// Summaries names those to consume for; empty selects all.
	Summaries []string
}

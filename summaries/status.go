package summaries

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/store"
)

// Status is the state of a database's summaries.
type Status struct {
	Summaries []SummaryStatus `json:"summaries"`
	Sources   []SourceStatus  `json:"sources"`
	// Running says whether some process is producing batches. A standby cannot tell, and reports true.
	Running  bool     `json:"running"`
	Warnings []string `json:"warnings"`
	// Standby says whether the database is a standby. The figures are then those that it has replayed.
	Standby bool `json:"standby"`
	// ProducerStallCause is a word for what keeps the producer from advancing, if anything does. A warning says more.
	ProducerStallCause string `json:"producer_stall_cause"`
}

// SummaryStatus is the state of one summary.
type SummaryStatus struct {
	Name string `json:"name"`
	// State is "building", "live", "degraded", "stalled", "paused", "failing" or "broken".
	State string `json:"state"`
	// Maintenance is that of the plan's most expensive operator: "delta", "keyed" or "full".
	Maintenance    string  `json:"maintenance"`
	Strategy       string  `json:"strategy"`
	Target         string  `json:"target"`
	LagSeconds     float64 `json:"lag_seconds"`
	PendingChanges int64   `json:"pending_changes"`
	AppliedChanges int64   `json:"applied_changes"`
	// Rebuilds leaves out the first build.
	Rebuilds   int64  `json:"rebuilds"`
	Errors     int64  `json:"errors"`
	StateBytes int64  `json:"state_bytes"`
	Error      string `json:"error"`
	// Sources names the captured tables that it reads, which may be summaries.
	Sources []string `json:"sources"`
	// StallCause is a word for what keeps a stalled summary from advancing: "lock", "connections", "slow", "resources",
	// "query", "database", "target", "nats", "no_consumer", "no_producer" or "upstream". Error says more.
	StallCause string `json:"stall_cause"`
	Query      string `json:"query"`
	// FreshView is the quoted name of its fresh view, or empty.
	FreshView string `json:"fresh_view"`
	// The rows whose FrozenColumn is less than FrozenBefore are frozen. Both are empty if none is.
	FrozenColumn string `json:"frozen_column"`
	FrozenBefore string `json:"frozen_before"`
	// BusySeconds is the time that the database has spent on all its batches and builds.
	BusySeconds float64 `json:"busy_seconds"`
	// Key names the column that is its key, or is empty. It is degraded while HeldKeys, their count, is not zero.
	Key      string `json:"key"`
	HeldKeys int64  `json:"held_keys"`
	// Feed says whether it has a feed.
	Feed bool `json:"feed"`
}

// SourceStatus is the state of one captured table.
type SourceStatus struct {
	Name        string `json:"name"`
	OutboxBytes int64  `json:"outbox_bytes"`
}

// Status reads the state of every summary. It needs no connection to any target, nor to NATS.
func (c *Client) Status(ctx context.Context) (*Status, error) { return c.StatusOf(ctx) }

// StatusOf is Status for the named summaries and their sources, or for all if there are no names.
func (c *Client) StatusOf(ctx context.Context, names ...string) (*Status, error) {
	s, err := c.checker().StatusOf(ctx, names...)
	return &Status{
		Summaries: converted(s.Summaries, func(s store.SummaryStatus) SummaryStatus { return SummaryStatus(s) }),
		Sources:   converted(s.Sources, func(s store.SourceStatus) SourceStatus { return SourceStatus(s) }),
		Running:   s.Running, Warnings: s.Warnings, Standby: s.Standby, ProducerStallCause: s.ProducerStallCause,
	}, classify(err)
}

// Running reports whether some Run is up for the database. It also returns true on a standby, which cannot tell, and in a
// database with no catalog, where Run has nothing to do.
func (c *Client) Running(ctx context.Context) (running bool, err error) {
	running, err = c.checker().Running(ctx)
	return running, classify(err)
}

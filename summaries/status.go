package summaries

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Status is the state of a database's summaries.
type Status struct {
	Summaries []SummaryStatus `json:"summaries"`
	Sources   []SourceStatus  `json:"sources"`
	// Running says whether some process is producing batches. A standby cannot tell, and supposes so.
	Running  bool     `json:"running"`
	Warnings []string `json:"warnings"`
	// Standby says whether the database is one. The figures are then those that it has replayed.
	Standby bool `json:"standby"`
	// ProducerStallCause is a word for what keeps the producer from advancing, if anything does. A warning says more.
	ProducerStallCause string `json:"producer_stall_cause"`
}

// SummaryStatus is the state of one summary.
type SummaryStatus struct {
	Name string `json:"name"`
	// State is "building", "live", "stalled", "paused", "failing" or "broken".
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
}

// SourceStatus is the state of one captured table.
type SourceStatus struct {
	Name        string `json:"name"`
	OutboxBytes int64  `json:"outbox_bytes"`
}

const (
	notRunning      = "summaryctl run is not up, so nothing is applied and nothing trims the outbox"
	producerStalled = "the producer is stalled: "
	stalled         = "stalled"
)

// staleAfter is the lag from which a summary's backlog is worth a warning.
const staleAfter = time.Minute

// Status reads the state of every summary. It needs no connection to any target, nor to NATS.
func (c *Client) Status(ctx context.Context) (*Status, error) { return c.StatusOf(ctx) }

// StatusOf is Status for the named summaries and their sources, or for all if there are no names.
func (c *Client) StatusOf(ctx context.Context, names ...string) (*Status, error) {
	with := c.installed
	if len(names) == 0 {
		with = c.ifInstalled
	}
	for tries := 1; ; tries++ {
		status := &Status{Summaries: []SummaryStatus{}, Sources: []SourceStatus{}, Warnings: []string{}}
		err := with(ctx, func(conn *database.Conn) error { return status.read(ctx, conn, names) })
		// An outbox may be dropped between being listed and being counted.
		if !database.HasCode(err, pgerrcode.UndefinedTable) || tries == 3 {
			return status, err
		}
	}
}

// Running reports whether some Run is up for the database. A standby cannot tell, and supposes so; with no catalog
// there is nothing for one to do, and the answer is yes too.
func (c *Client) Running(ctx context.Context) (running bool, err error) {
	running = true
	err = c.ifInstalled(ctx, func(conn *database.Conn) (err error) {
		running, err = store.Running(ctx, conn)
		return err
	})
	return running, err
}

func (s *Status) read(ctx context.Context, conn *database.Conn, names []string) error {
	wanted := map[string]bool{}
	for _, name := range names {
		found, err := store.Find(ctx, conn, name)
		if err != nil {
			return err
		}
		wanted[found.Name] = true
	}
	summaries, err := store.SummaryStatuses(ctx, conn)
	if err != nil {
		return err
	}
	var read []string
	for _, summary := range summaries {
		if len(names) == 0 || wanted[summary.Name] {
			s.Summaries, read = append(s.Summaries, SummaryStatus(summary)), append(read, summary.Sources...)
		}
	}
	sources, err := store.SourceStatuses(ctx, conn)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if len(names) == 0 || slices.Contains(read, source.Name) {
			s.Sources = append(s.Sources, SourceStatus(source))
		}
	}
	producer, err := store.ReadProducerStatus(ctx, conn)
	if err != nil {
		return err
	}
	s.Running, s.Standby, s.ProducerStallCause = producer.Running, producer.Standby, producer.Stall.Cause
	s.warn(producer)
	return nil
}

func (s *Status) warn(producer store.ProducerStatus) {
	if len(s.Summaries) > 0 && !s.Running {
		s.Warnings = append(s.Warnings, notRunning)
	}
	if producer.Stall.Cause != "" {
		s.Warnings = append(s.Warnings, producerStalled+producer.Stall.Detail)
	}
	outboxLimit := cmp.Or(producer.OutboxLimit, defaultOutboxBytes)
	for _, source := range s.Sources {
		if source.OutboxBytes > outboxLimit/2 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the outbox of %s has grown to %s, and outbox.max_bytes is %s",
				source.Name, humanize.IBytes(uint64(source.OutboxBytes)), humanize.IBytes(uint64(outboxLimit))))
		}
	}
	for _, summary := range s.Summaries {
		stuck := summary.State == "paused" || summary.State == store.Failing || summary.State == stalled || summary.LagSeconds > staleAfter.Seconds()
		if stuck && summary.PendingChanges > 0 {
			changes := humanize.Comma(summary.PendingChanges) + " " + english.PluralWord(int(summary.PendingChanges), "change", "")
			s.Warnings = append(s.Warnings, fmt.Sprintf("the outbox is growing: %s has %s pending", summary.Name, changes))
		}
	}
}

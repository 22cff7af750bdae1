// Package check carries out the commands that look at summaries: status, doctor and verify.
package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Checker carries out those commands.
type Checker struct{ *client.Client }

// Status is documented as summaries.Status.
type Status struct {
	Summaries          []store.SummaryStatus
	Sources            []store.SourceStatus
	Running            bool
	Warnings           []string
	Standby            bool
	ProducerStallCause string
}

const (
	notRunning      = "summaryctl run is not up, so nothing is applied and nothing trims the outbox"
	producerStalled = "the producer is stalled: "
	stalled         = "stalled"
)

// staleAfter is the lag from which a summary's backlog is worth a warning.
const staleAfter = time.Minute

// StatusOf reads the state of the named summaries, or of all.
func (c Checker) StatusOf(ctx context.Context, names ...string) (*Status, error) {
	with := c.Installed
	if len(names) == 0 {
		with = c.IfInstalled
	}
	for tries := 1; ; tries++ {
		status := &Status{Summaries: []store.SummaryStatus{}, Sources: []store.SourceStatus{}, Warnings: []string{}}
		err := with(ctx, func(conn *database.Conn) error { return status.read(ctx, conn, names) })
		// An outbox may be dropped between being listed and being counted.
		if !database.HasCode(err, pgerrcode.UndefinedTable) || tries == 3 {
			return status, err
		}
	}
}

// Running reports whether some run is up for the database.
func (c Checker) Running(ctx context.Context) (running bool, err error) {
	running = true
	err = c.IfInstalled(ctx, func(conn *database.Conn) (err error) {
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
			s.Summaries, read = append(s.Summaries, summary), append(read, summary.Sources...)
		}
	}
	sources, err := store.SourceStatuses(ctx, conn)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if len(names) == 0 || slices.Contains(read, source.Name) {
			s.Sources = append(s.Sources, source)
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
	outboxLimit := cmp.Or(producer.OutboxLimit, store.DefaultOutboxLimit)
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

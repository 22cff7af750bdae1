package summaries

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Status is the state of a database's summaries.
type Status struct {
	Summaries []SummaryStatus `json:"summaries"`
	Sources   []SourceStatus  `json:"sources"`
	// Running says whether some process is producing batches.
	Running  bool     `json:"running"`
	Warnings []string `json:"warnings"`
}

// SummaryStatus is the state of one summary.
type SummaryStatus struct {
	Name string `json:"name"`
	// State is "building", "live", "paused", "failing" or "broken".
	State string `json:"state"`
	// Maintenance is that of the plan's dearest operator: "delta", "keyed" or "full".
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
}

// SourceStatus is the state of one captured table.
type SourceStatus struct {
	Name        string `json:"name"`
	OutboxBytes int64  `json:"outbox_bytes"`
}

const notRunning = "summaryctl run is not up, so nothing is applied and nothing trims the outbox"

// staleAfter is the lag from which a summary's backlog is worth a warning.
const staleAfter = time.Minute

func running(ctx context.Context, conn *database.Conn) (bool, error) {
	return database.Value[bool](ctx, conn, `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = $1 AND objid = $2 AND granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`, store.LockLeader, store.LeaderProducer)
}

const sourceName = `COALESCE((SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = o.relid), 'dropped')`

// Status reads the state of every summary. It needs no connection to any target, nor to NATS.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	var status *Status
	read := func(conn *database.Conn) (err error) {
		status.Summaries, err = database.Structs[SummaryStatus](ctx, conn, `SELECT t.name, t.state, COALESCE(t.maintenance, ''), t.strategy, t.target,
			t.lag_seconds, t.pending_changes, t.applied_changes, t.rebuilds, t.errors, t.state_bytes, COALESCE(t.error, ''),
			ARRAY(SELECT DISTINCT `+sourceName+` FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id)
				JOIN summaryctl_private.reads r USING (definition) JOIN summaryctl_private.sources o ON o.id = r.source WHERE n.name = t.name ORDER BY 1)
			FROM summaryctl.status t ORDER BY 1`)
		if err != nil {
			return err
		}
		status.Sources, err = database.Structs[SourceStatus](ctx, conn, `SELECT `+sourceName+`,
			COALESCE(sum(pg_total_relation_size(to_regclass('summaryctl_private.outbox_' || o.id))), 0)::bigint FROM summaryctl_private.sources o GROUP BY 1 ORDER BY 1`)
		if err != nil {
			return err
		}
		if status.Running, err = running(ctx, conn); err != nil {
			return err
		}
		limit, err := database.Value[int64](ctx, conn, "SELECT COALESCE(outbox_max_bytes, $1) FROM summaryctl_private.meta", int64(defaultOutboxBytes))
		status.warn(limit)
		return err
	}
	for tries := 1; ; tries++ {
		status = &Status{Summaries: []SummaryStatus{}, Sources: []SourceStatus{}, Warnings: []string{}}
		// An outbox may be dropped between being listed and being counted.
		if err := c.ifInstalled(ctx, read); !database.HasCode(err, "42P01") || tries == 3 {
			return status, err
		}
	}
}

func (s *Status) warn(outboxLimit int64) {
	if len(s.Summaries) > 0 && !s.Running {
		s.Warnings = append(s.Warnings, notRunning)
	}
	for _, source := range s.Sources {
		if source.OutboxBytes > outboxLimit/2 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("the outbox of %s has grown to %s, and outbox.max_bytes is %s",
				source.Name, humanize.IBytes(uint64(source.OutboxBytes)), humanize.IBytes(uint64(outboxLimit))))
		}
	}
	for _, summary := range s.Summaries {
		stuck := summary.State == "paused" || summary.State == store.Failing || summary.LagSeconds > staleAfter.Seconds()
		if stuck && summary.PendingChanges > 0 {
			changes := humanize.Comma(summary.PendingChanges) + " " + english.PluralWord(int(summary.PendingChanges), "change", "")
			s.Warnings = append(s.Warnings, fmt.Sprintf("the outbox is growing: %s has %s pending", summary.Name, changes))
		}
	}
}

package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// SummaryStatus is a row of the status view, with the names of the summary's sources.
type SummaryStatus struct {
	Name, State, Maintenance, Strategy, Target                   string
	LagSeconds                                                   float64
	PendingChanges, AppliedChanges, Rebuilds, Errors, StateBytes int64
	Error                                                        string
	Sources                                                      []string
	StallCause, Query, FreshView, FrozenColumn, FrozenBefore     string
	BusySeconds                                                  float64
	Key                                                          string
	HeldKeys                                                     int64
	Feed                                                         bool
}

const sourceName = `COALESCE((SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = o.relid), 'dropped')`

// SummaryStatuses returns the status of every summary, ordered by name.
func SummaryStatuses(ctx context.Context, conn *database.Conn) ([]SummaryStatus, error) {
	return database.Structs[SummaryStatus](ctx, conn, `SELECT t.name, t.state, COALESCE(t.maintenance, ''), t.strategy, t.target,
		t.lag_seconds, t.pending_changes, t.applied_changes, t.rebuilds, t.errors, t.state_bytes, COALESCE(t.error, ''),
		ARRAY(SELECT DISTINCT `+sourceName+` FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id)
			JOIN summaryctl_private.reads r USING (definition) JOIN summaryctl_private.sources o ON o.id = r.source WHERE n.name = t.name ORDER BY 1),
		COALESCE(t.stall_cause, ''), COALESCE(t.query, ''), COALESCE(t.fresh_view, ''), COALESCE(t.frozen_column, ''), COALESCE(t.frozen_before, ''), t.busy_seconds,
		COALESCE(t.key, ''), t.held_keys, t.feed
		FROM summaryctl.status t ORDER BY 1`)
}

// SourceStatus is the size of a captured table's outbox.
type SourceStatus struct {
	Name        string
	OutboxBytes int64
}

// SourceStatuses returns the status of every source, ordered by name.
func SourceStatuses(ctx context.Context, conn *database.Conn) ([]SourceStatus, error) {
	return database.Structs[SourceStatus](ctx, conn, `SELECT `+sourceName+`, COALESCE(sum(summaryctl_private.outbox_size(o.id)), 0)::bigint
		FROM summaryctl_private.sources o GROUP BY 1 ORDER BY 1`)
}

// DefaultOutboxLimit is the default of the setting outbox.max_bytes.
const DefaultOutboxLimit = 4 << 30

// ProducerStatus is what the database knows of the producer.
type ProducerStatus struct {
	Standby     bool // the database is a standby, and cannot see whether the producer runs
	Running     bool
	Stall       Stall
	OutboxLimit int64 // zero if no producer has ever run
}

// ReadProducerStatus returns the producer's status.
func ReadProducerStatus(ctx context.Context, conn *database.Conn) (p ProducerStatus, err error) {
	err = conn.QueryRow(ctx, `SELECT pg_is_in_recovery(), running, COALESCE(t.cause, ''), COALESCE(t.detail, ''),
		COALESCE((SELECT outbox_max_bytes FROM summaryctl_private.meta), 0)
		FROM (SELECT pg_is_in_recovery() OR $1 = ANY (summaryctl_private.held_locks('leader'))) p(running)
		LEFT JOIN summaryctl_private.producer_stall() t ON true`, LeaderProducer).
		Scan(&p.Standby, &p.Running, &p.Stall.Cause, &p.Stall.Detail, &p.OutboxLimit)
	return p, err
}

// Running reports whether some summaryctl run is up. On a standby it assumes so.
func Running(ctx context.Context, conn *database.Conn) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT summaryctl_private.running()")
}

// Behind says why a summary does not reflect all that is committed, or returns nothing if it does. It leaves out held keys.
func Behind(ctx context.Context, conn *database.Conn, id int32) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.behind($1, pg_current_snapshot(), '-infinity', '{}'), '')", id)
}

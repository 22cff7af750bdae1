package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Each transaction also books its two legs as events, in a table that is partitioned by day and purged, and in a
// copy that never is. Writers use the two open days.
const eventsSchema = `
CREATE TABLE calendar AS SELECT 0 AS first_open;
CREATE TABLE events (day int NOT NULL, kind int NOT NULL, cents int NOT NULL, touches int NOT NULL, remark text) PARTITION BY LIST (day);
CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE all_events (LIKE events);
CREATE INDEX ON all_events (day);
ALTER TABLE calendar REPLICA IDENTITY FULL;
ALTER TABLE events_0 REPLICA IDENTITY FULL;
ALTER TABLE events_1 REPLICA IDENTITY FULL`

const (
	byDay = `SELECT day, count(*) AS n, sum(cents) AS cents, max(cents) AS largest, count(DISTINCT kind) AS kinds, sum(touches) AS touches
		FROM %s GROUP BY day`
	allTime = "SELECT sum(n) AS n, sum(cents) AS cents, max(largest) AS largest, sum(touches) AS touches FROM %s"
)

var eventSummaries = []summary{
	{
		name: "daily", strategy: "incremental", invariant: "bool_and(cents = 0) IS NOT FALSE",
		query: fmt.Sprintf(byDay, "events"), oracle: fmt.Sprintf(byDay, "all_events"),
	},
	{
		name: "all_time", strategy: "auto", invariant: "COALESCE(sum(cents), 0) = 0",
		query: fmt.Sprintf(allTime, "daily"), oracle: fmt.Sprintf(allTime, "("+fmt.Sprintf(byDay, "all_events")+") daily"),
	},
	{
		name: "recent", strategy: "incremental", invariant: "COALESCE(sum(cents), 0) = 0", purged: true,
		query: `SELECT kind, count(*) AS n, sum(cents) AS cents, min(cents) AS least, count(DISTINCT day) AS days, sum(touches) AS touches
			FROM events GROUP BY kind`,
	},
}

// bookEvents is a statement that books two legs which cancel out.
func bookEvents(day, kind, cents int) string {
	return fmt.Sprintf(`WITH booked AS (INSERT INTO events SELECT first_open + %d, %d, cents, 1 FROM calendar, (VALUES (%[3]d), (-%[3]d)) legs(cents) RETURNING *)
		INSERT INTO all_events TABLE booked`, day, kind, cents)
}

// These take the number of a day.
var (
	newDays = []string{
		"CREATE TABLE events_%d PARTITION OF events FOR VALUES IN (%[1]d)",
		`CREATE TABLE events_%d (LIKE events); INSERT INTO events_%[1]d VALUES (%[1]d, 9, 20000 + %[1]d, 0), (%[1]d, 9, -20000 - %[1]d, 0);
			ALTER TABLE events ATTACH PARTITION events_%[1]d FOR VALUES IN (%[1]d); INSERT INTO all_events TABLE events_%[1]d`,
	}
	purges = [][]string{
		{"DROP TABLE events_%d"},
		{"ALTER TABLE events DETACH PARTITION events_%d", "DROP TABLE events_%d"},
		{"ALTER TABLE events DETACH PARTITION events_%d CONCURRENTLY", "DROP TABLE events_%d"},
		{"TRUNCATE events_%d", "DROP TABLE events_%d"},
		{"DELETE FROM events WHERE day = %d", "DROP TABLE events_%d"},
	}
)

// rotate is the nightly job: it opens a day, closes and freezes the oldest one, and purges that. Something may go
// wrong between the freeze and the purge, and again before the purge has been followed.
func (w *world) rotate(ctx context.Context, afterFreeze, afterPurge func() error) error {
	var oldest int
	if err := w.queryRow(ctx, "SELECT first_open FROM calendar", &oldest); err != nil {
		return err
	}
	newDay := fmt.Sprintf(newDays[w.random.IntN(len(newDays))]+"; ALTER TABLE events_%[1]d REPLICA IDENTITY FULL", oldest+2)
	if err := w.changeSchema(ctx, func() error { return execute(ctx, w.source.url(), newDay) }); err != nil {
		return err
	}
	// No writer is in the middle of a transaction, so none is late for the day that closes.
	if err := w.migrate(ctx, "UPDATE calendar SET first_open = first_open + 1"); err != nil {
		return err
	}
	if err := w.call(ctx, "freeze", "daily", "--column", "day", "--before", strconv.Itoa(oldest+1)); err != nil {
		return err
	}
	if err := afterFreeze(); err != nil {
		return err
	}
	for _, purge := range purges[w.random.IntN(len(purges))] {
		if err := execute(ctx, w.source.url(), fmt.Sprintf(purge, oldest)); err != nil {
			return err
		}
	}
	// The readers of the summary that loses its rows cannot tell whether it keeps up.
	return errors.Join(afterPurge(), w.call(ctx, "wait", "recent", "--timeout", w.patience.String()), w.call(ctx, "verify", "recent"))
}

func (w *world) rotationFaults() []fault {
	nothing := func() error { return nil }
	crash := func() error { return w.source.outage(w.source.Crash, nothing) }
	return []fault{
		{"day purged", anyStream, func(ctx context.Context) error { return w.rotate(ctx, nothing, nothing) }},
		{"day purged after a crash", anyStream, func(ctx context.Context) error { return w.rotate(ctx, crash, nothing) }},
		{"day purged before a crash", anyStream, func(ctx context.Context) error { return w.rotate(ctx, nothing, crash) }},
		{"day purged while run is down", anyStream, func(ctx context.Context) error {
			i := w.anyRun()
			return w.rotate(ctx, func() error { w.runs[i].Kill(); return nil }, func() error { return w.startRun(i) })
		}},
		{"day purged, and a dump restored without summaryctl's data", anyStream, func(ctx context.Context) error {
			return w.rotate(ctx, nothing, func() error { return w.restore(ctx, "--exclude-table-data=summaryctl_private.*") })
		}},
		{"day purged, and a dump restored", anyStream, func(ctx context.Context) error {
			restore := func() error { return w.restore(ctx) }
			if w.random.IntN(2) == 0 {
				return w.rotate(ctx, restore, nothing)
			}
			return w.rotate(ctx, nothing, restore)
		}},
	}
}

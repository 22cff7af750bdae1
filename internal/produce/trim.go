package produce

import (
	"context"
	"slices"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// trim deletes the changes that every reader has applied. An outbox that outgrows its limit is trimmed
// further, and the readers that needed those changes rebuild.
func (j *janitor) trim(ctx context.Context) error {
	outboxes, err := store.OutboxUses(ctx, j.conn)
	if err != nil {
		return err
	}
	var jobs []func() error
	for _, o := range outboxes {
		jobs = append(jobs, func() error { return j.trimOutbox(ctx, o) })
	}
	return doAll(jobs)
}

// trimPoints lists, in order, the snapshots up to which the outbox could be trimmed. The first one loses nothing.
func trimPoints(o store.OutboxUse) []changes.Snapshot {
	points := []changes.Snapshot{o.Now}
	if o.Building {
		points = append(points, o.Trimmed)
	}
	for _, text := range o.Positions {
		var position changes.Snapshot
		if position.UnmarshalText([]byte(text)) == nil && position.Covers(o.Trimmed) {
			points = append(points, position)
		}
	}
	slices.SortFunc(points, func(a, b changes.Snapshot) int {
		switch {
		case !a.Covers(b):
			return -1
		case !b.Covers(a):
			return 1
		}
		return 0
	})
	return points
}

func (j *janitor) trimOutbox(ctx context.Context, o store.OutboxUse) error {
	points := trimPoints(o)
	for o.Bytes > j.OutboxMaxBytes && len(points) > 1 {
		// The size on disk includes dead rows and the index, so live rows of half the limit are enough to reach it.
		live, err := store.OutboxRowBytes(ctx, j.conn, o.Source, changes.Range{From: points[0], To: o.Now})
		if err != nil {
			return err
		}
		if live <= j.OutboxMaxBytes/2 {
			break
		}
		if points = points[1:]; !o.Trimmed.Covers(points[0]) {
			j.Log.Warn("an outbox reached outbox.max_bytes; its oldest changes are dropped, and the summaries that lack them will be rebuilt", "source", o.Source, "bytes", o.Bytes)
		}
	}
	if o.Trimmed.Covers(points[0]) {
		return nil
	}
	return store.TrimOutbox(ctx, j.conn, o.Source, changes.Range{From: o.Trimmed, To: points[0]})
}

// TidyOnce does what Run does in the background, for a process that is about to exit.
func TidyOnce(ctx context.Context, conn *database.Conn, env service.Env) error {
	j := &janitor{Env: env, conn: conn, vacuumed: map[string]string{}}
	err := doAll([]func() error{
		func() error { return store.SetOutboxLimit(ctx, conn, env.OutboxMaxBytes) },
		func() error { return j.trim(ctx) },
		// Vacuum goes by the statistics, which have to count what was just trimmed.
		func() error { return conn.Do(ctx, "SELECT pg_stat_force_next_flush()") },
		func() error { return j.chores(ctx) },
	})
	if isRetryable(err) {
		return nil
	}
	return err
}

// Trim deletes, once, the changes that every summary has applied. Run does so every second.
func Trim(ctx context.Context, conn *database.Conn, env service.Env) error {
	if err := (&janitor{Env: env, conn: conn}).trim(ctx); !isRetryable(err) {
		return err
	}
	return nil
}

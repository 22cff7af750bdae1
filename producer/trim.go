package producer

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/service"
)

// outbox is a source's outbox and how far its readers have come.
type outbox struct {
	Source    int32
	Trimmed   changes.Snapshot
	Now       changes.Snapshot
	Bytes     int64
	Building  bool // a reader is about to get a position
	Positions []string
}

// trim deletes the changes that every reader has applied. An outbox that outgrows its limit is trimmed
// further, and the readers that needed those changes rebuild.
func (j *janitor) trim(ctx context.Context) error {
	outboxes, err := database.Structs[outbox](ctx, j.conn, `SELECT o.id, o.trimmed::text, pg_current_snapshot()::text,
		COALESCE(pg_total_relation_size(to_regclass('summaryctl_private.outbox_' || o.id)), 0), COALESCE(bool_or(s.building AND s.state = 'live'), false),
		COALESCE(array_agg(p.snapshot::text) FILTER (WHERE p.snapshot IS NOT NULL AND s.state <> 'broken'), '{}')
		FROM summaryctl_private.sources o LEFT JOIN summaryctl_private.reads r ON r.source = o.id
		LEFT JOIN summaryctl_private.definitions d ON d.id = r.definition LEFT JOIN summaryctl_private.summaries s ON s.id = d.summary
		LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid GROUP BY o.id`)
	if err != nil {
		return err
	}
	var skipped error
	for _, o := range outboxes {
		// An outbox that was dropped or locked meanwhile must not keep the others from being trimmed.
		if err := j.trimOutbox(ctx, o); overtaken(err) {
			skipped = err
		} else if err != nil {
			return err
		}
	}
	return skipped
}

// stops lists, in order, the snapshots up to which the outbox could be trimmed. The first one loses nothing.
func (o outbox) stops() []changes.Snapshot {
	stops := []changes.Snapshot{o.Now}
	if o.Building {
		stops = append(stops, o.Trimmed)
	}
	for _, text := range o.Positions {
		var position changes.Snapshot
		if position.UnmarshalText([]byte(text)) == nil && position.Covers(o.Trimmed) {
			stops = append(stops, position)
		}
	}
	slices.SortFunc(stops, func(a, b changes.Snapshot) int {
		switch {
		case !a.Covers(b):
			return -1
		case !b.Covers(a):
			return 1
		}
		return 0
	})
	return stops
}

func (j *janitor) trimOutbox(ctx context.Context, o outbox) error {
	stops := o.stops()
	for o.Bytes > j.OutboxMaxBytes && len(stops) > 1 {
		// The files also hold dead rows and the index, so half of the limit in live rows is what fills it.
		live, err := database.Value[int64](ctx, j.conn, "SELECT COALESCE(sum(pg_column_size(o.*)), 0)::bigint FROM "+changes.Outbox(o.Source)+" o WHERE "+changes.Condition,
			changes.Range{From: stops[0], To: o.Now}.Args()...)
		if err != nil {
			return err
		}
		if live <= j.OutboxMaxBytes/2 {
			break
		}
		if stops = stops[1:]; !o.Trimmed.Covers(stops[0]) {
			j.Log.Warn("an outbox reached outbox.max_bytes; its oldest changes are dropped, and the summaries that lack them will be rebuilt", "source", o.Source, "bytes", o.Bytes)
		}
	}
	if o.Trimmed.Covers(stops[0]) {
		return nil
	}
	return j.conn.Within(ctx, briefLock, func() error {
		return j.conn.Do(ctx, "WITH gone AS (DELETE FROM "+changes.Outbox(o.Source)+" WHERE "+changes.Condition+` RETURNING 1)
			UPDATE summaryctl_private.sources SET trimmed = $4::text::pg_snapshot WHERE id = $5 AND (SELECT count(*) FROM gone) > 0`,
			append([]any{pgx.QueryExecModeExec}, append(changes.Range{From: o.Trimmed, To: stops[0]}.Args(), o.Source)...)...)
	})
}

// Trim deletes, once, the changes that every summary has applied. Run does so every second.
func Trim(ctx context.Context, conn *database.Conn, env service.Env) error {
	if err := (&janitor{Env: env, conn: conn}).trim(ctx); !overtaken(err) {
		return err
	}
	return nil
}

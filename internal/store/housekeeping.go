package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// choreLockTimeout is how long a chore waits for a lock before it leaves the work to its next round.
const choreLockTimeout = 100 * time.Millisecond

// SetOutboxLimit stores outbox.max_bytes, for status to warn by. The chores then write it into the triggers.
func SetOutboxLimit(ctx context.Context, conn *database.Conn, bytes int64) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.meta SET outbox_max_bytes = $1 WHERE outbox_max_bytes IS DISTINCT FROM $1", bytes)
}

// SetRecursionLimit stores recursion.max_rows, for every build, batch and fresh view in the database. Zero selects the default.
func SetRecursionLimit(ctx context.Context, conn *database.Conn, rows int64) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.meta SET recursion_max_rows = NULLIF($1::bigint, 0) WHERE recursion_max_rows IS DISTINCT FROM NULLIF($1::bigint, 0)", rows)
}

// CopyRecursionLimit gives a remote target the source database's recursion.max_rows.
func CopyRecursionLimit(ctx context.Context, s Sessions) error {
	rows, err := database.Value[int64](ctx, s.Source, "SELECT COALESCE(max(recursion_max_rows), 0) FROM summaryctl_private.meta")
	if err != nil {
		return err
	}
	return SetRecursionLimit(ctx, s.Target, rows)
}

// OutboxUse is a source's outbox and how far its readers have come.
type OutboxUse struct {
	Source    int32
	Trimmed   changes.Snapshot
	Now       changes.Snapshot
	Bytes     int64
	Building  bool // a reader is about to get a position
	Positions []string
}

// OutboxUses returns the OutboxUse of each source.
func OutboxUses(ctx context.Context, conn *database.Conn) ([]OutboxUse, error) {
	return database.Structs[OutboxUse](ctx, conn, `SELECT o.id, o.trimmed::text, pg_current_snapshot()::text,
		summaryctl_private.outbox_size(o.id), COALESCE(bool_or(s.building AND s.state = 'live'), false),
		COALESCE(array_agg(p.snapshot::text) FILTER (WHERE p.snapshot IS NOT NULL AND s.state <> 'broken'), '{}')
		FROM summaryctl_private.sources o LEFT JOIN summaryctl_private.reads r ON r.source = o.id
		LEFT JOIN summaryctl_private.definitions d ON d.id = r.definition LEFT JOIN summaryctl_private.summaries s ON s.id = d.summary
		LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid GROUP BY o.id`)
}

// OutboxRowBytes measures the rows of a range of a source's outbox.
func OutboxRowBytes(ctx context.Context, conn *database.Conn, source int32, r changes.Range) (bytes int64, err error) {
	err = conn.WithLockTimeout(ctx, choreLockTimeout, func() error {
		return conn.QueryRow(ctx, "SELECT COALESCE(sum(pg_column_size(o.*)), 0)::bigint FROM "+outboxName(source)+" o WHERE "+changes.Condition, r.Args()...).Scan(&bytes)
	})
	return bytes, err
}

// TrimOutbox deletes a range of a source's outbox, and records how far it has been trimmed.
func TrimOutbox(ctx context.Context, conn *database.Conn, source int32, r changes.Range) error {
	return conn.WithLockTimeout(ctx, choreLockTimeout, func() error {
		// It is planned each time, since a range may be ten rows or all of them.
		return conn.Do(ctx, "WITH gone AS (DELETE FROM "+outboxName(source)+" WHERE "+changes.Condition+` RETURNING 1)
			UPDATE summaryctl_private.sources SET trimmed = $4::text::pg_snapshot WHERE id = $5 AND (SELECT count(*) FROM gone) > 0`,
			append([]any{pgx.QueryExecModeExec}, append(r.Args(), source)...)...)
	})
}

var chores = []string{
	// A target's position can be validated only while its batch record is kept.
	`DELETE FROM summaryctl_private.batches b WHERE cut_at < now() - interval '1 minute'
		AND NOT EXISTS (SELECT FROM summaryctl_private.positions WHERE batch = b.id)`,
	`DELETE FROM summaryctl_private.stalls t WHERE summary <> 0 AND NOT EXISTS (SELECT FROM summaryctl_private.summaries WHERE id = t.summary)`,
	`SELECT summaryctl_private.restore_guards()`,
	// This wakes the consumer, which compiles the plan again.
	`UPDATE summaryctl_private.controls SET retries = retries + 1 WHERE summaryctl_private.fresh_is_outdated(summary)`,
}

// leftovers drop what a command left behind when it was killed, or while a dump was running.
var leftovers = []string{
	`SELECT summaryctl_private.remove_definition(d.id) FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries s ON s.id = d.summary
		JOIN summaryctl_private.controls c ON c.summary = s.id WHERE CASE WHEN d.id NOT IN (s.definition, COALESCE(c.wanted, 0))
		THEN NOT summaryctl_private.dump_is_running() AND ` + notBeingApplied + ` END`,
	`SELECT summaryctl_private.remove_builds(s.uid, s.build) FROM summaryctl_private.positions s
		WHERE CASE WHEN EXISTS (SELECT FROM summaryctl_private.builds b WHERE b.uid = s.uid AND b.id < s.build)
		THEN NOT summaryctl_private.dump_is_running() AND ` + notBeingApplied + ` END`,
}

// Chores lists small jobs that keep the catalog tidy. Each is a transaction that waits only briefly for a lock, and
// none depends on another.
func Chores(ctx context.Context, conn *database.Conn) (list []func() error, err error) {
	add := func(sql string) {
		list = append(list, func() error {
			return conn.WithLockTimeout(ctx, choreLockTimeout, func() error { return conn.Do(ctx, sql) })
		})
	}
	for _, chore := range chores {
		add(chore)
	}
	for _, drop := range leftovers {
		list = append(list, func() error {
			return conn.WithLockTimeout(ctx, choreLockTimeout, func() error { return dropUnlessDumping(ctx, conn, drop) })
		})
	}
	untidy, err := Untidy(ctx, conn)
	for _, source := range untidy {
		list = append(list, func() error { return TryReconcile(ctx, conn, source) })
	}
	add(`SELECT summaryctl_private.note_renames(d.id) FROM summaryctl_private.definitions d
		JOIN summaryctl_private.summaries s ON s.definition = d.id WHERE NOT s.building`)
	return list, err
}

// dropUnlessDumping checks for pg_dump again before the commit, since one that started meanwhile expects what was dropped.
func dropUnlessDumping(ctx context.Context, conn *database.Conn, drop string) error {
	dropped, err := conn.Exec(ctx, drop)
	if err != nil || dropped.RowsAffected() == 0 {
		return err
	}
	dumping, err := database.Value[bool](ctx, conn, "SELECT summaryctl_private.dump_is_running()")
	if dumping {
		return database.ErrGaveWay
	}
	return err
}

// Bloated is a table of ours with enough dead rows to vacuum.
type Bloated struct {
	Name    string
	Horizon string // the oldest running transaction
	Shrink  bool
}

// BloatedTables lists the tables to vacuum. An outbox near its limit is listed for any dead row.
func BloatedTables(ctx context.Context, conn *database.Conn, outboxLimit int64) ([]Bloated, error) {
	return database.Structs[Bloated](ctx, conn, `SELECT c.oid::regclass::text, pg_snapshot_xmin(pg_current_snapshot())::text, bytes > LEAST($1::bigint / 2, 64 << 20)
		FROM pg_class c LEFT JOIN summaryctl_private.sources o ON c.relname = 'outbox_' || o.id,
		LATERAL (SELECT CASE WHEN o.id IS NULL THEN 0 ELSE summaryctl_private.outbox_size(o.id) END) size(bytes)
		WHERE c.relnamespace = 'summaryctl_private'::regnamespace AND c.relkind = 'r'
		AND pg_stat_get_dead_tuples(c.oid) > CASE WHEN bytes > $1 / 2 THEN 0 ELSE 2000 + pg_stat_get_live_tuples(c.oid) / 5 END`, outboxLimit)
}

// Vacuum vacuums the table, unless it is locked.
func (b Bloated) Vacuum(ctx context.Context, conn *database.Conn) error {
	return conn.Do(ctx, fmt.Sprintf("VACUUM (SKIP_LOCKED, TRUNCATE %t) %s", b.Shrink, b.Name))
}

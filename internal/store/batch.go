package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// BatchLockTimeout is how long a batch waits for a lock. It is far below deadlock_timeout, so in a deadlock the batch
// fails and the application's transaction does not.
const BatchLockTimeout = 100 * time.Millisecond

// Opening is what the transaction of a batch starts with.
type Opening struct {
	Summary  Summary
	Settings map[string]string
	Batches  []string // the ids of those delivered
	TopUp    *TopUp
	// ReadsSummaries asks what those have held.
	ReadsSummaries bool
}

// TopUp asks for a snapshot of the transaction's own, and for what the outboxes have up to it.
type TopUp struct {
	Since  changes.Snapshot
	Tables []SourceTable
	Locks  []string // tables to keep from TRUNCATE and DDL
}

// Opened is what the transaction found.
type Opened struct {
	Position
	// Busy is set if the summary is paused, or somebody else has its apply lock.
	Busy bool
	// Known is false if this database has no record of a batch, as after a restore to an earlier point.
	Known   bool
	Outbox  Survey
	Beneath Beneath
}

// Survey is what the outboxes have past a snapshot.
type Survey struct {
	Snapshot    changes.Snapshot
	Fingerprint string
	Reaches     bool // none of those changes was trimmed
	Renamed     bool // a table or column no longer has the name that its SourceTable knows
	Sources     []SourceSurvey
}

// SourceSurvey is the result of SourceTable.Survey.
type SourceSurvey struct {
	Changes int64
	Stale   []uint32
}

const (
	// Setting a locale or a time zone costs more than looking whether it differs.
	setAndLock = `SELECT count(set_config(key, value, true)), set_config('lock_timeout', $2, true), pg_try_advisory_xact_lock($3, hashtext($4))
		FROM jsonb_each_text($1) WHERE current_setting(key, true) IS DISTINCT FROM value`
	proveBatches = `SELECT EXISTS (SELECT FROM summaryctl_private.controls WHERE summary = $1 AND paused),
		(SELECT count(*) FROM summaryctl_private.batches WHERE id = ANY ($2::text[]::uuid[]))`
)

// OpenBatch begins the target's transaction and reads the position under the apply lock, in one round trip.
func OpenBatch(ctx context.Context, s Sessions, o Opening) (opened Opened, err error) {
	opening, proof := &pgx.Batch{}, &pgx.Batch{}
	if o.TopUp == nil {
		opening.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	} else if opening.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ"); len(o.TopUp.Locks) > 0 {
		opening.Queue("LOCK TABLE " + strings.Join(o.TopUp.Locks, ", ") + " IN ACCESS SHARE MODE NOWAIT")
	}
	var locked, paused bool
	opening.Queue(setAndLock, o.Settings, fmt.Sprint(BatchLockTimeout.Milliseconds()), LockApply, o.Summary.UID).
		QueryRow(func(row pgx.Row) error { return row.Scan(nil, nil, &locked) })
	opening.Queue(SelectPosition, o.Summary.UID).QueryRow(func(row pgx.Row) (err error) {
		opened.Position, err = ScanPosition(row)
		return err
	})
	if o.TopUp != nil {
		o.TopUp.queue(opening, o.Summary.Definition, &opened.Outbox)
	}
	if !s.Remote() {
		proof = opening
	}
	ids := slices.Compact(slices.Sorted(slices.Values(o.Batches)))
	var known int
	proof.Queue(proveBatches, o.Summary.ID, ids).QueryRow(func(row pgx.Row) error { return row.Scan(&paused, &known) })
	if o.ReadsSummaries {
		proof.Queue(selectBeneath, o.Summary.Definition).QueryRow(func(row pgx.Row) error { return row.Scan(&opened.Beneath.Keys, &opened.Beneath.StalledBy) })
	}
	if s.Remote() {
		err = s.Source.SendBatch(ctx, proof).Close()
	}
	if err == nil {
		err = s.Target.SendBatch(ctx, opening).Close()
	}
	opened.Busy, opened.Known = paused || !locked, known == len(ids)
	return opened, err
}

func (t TopUp) queue(batch *pgx.Batch, definition int64, found *Survey) {
	found.Sources = make([]SourceSurvey, len(t.Tables))
	into := []any{&found.Snapshot, &found.Fingerprint, &found.Reaches, &found.Renamed}
	unrenamed, from := []string{"true"}, []string{"(SELECT) one"}
	for i, r := range t.Tables {
		into = append(into, &found.Sources[i].Changes, &found.Sources[i].Stale)
		unrenamed, from = append(unrenamed, r.Unrenamed()), append(from, fmt.Sprintf("(%s) source_%d", r.Survey("$2::text::pg_snapshot", "ALL"), i))
	}
	batch.Queue(`SELECT pg_current_snapshot()::text, COALESCE((SELECT fingerprint FROM summaryctl_private.fingerprints(ARRAY[$1::bigint])), ''),
		summaryctl_private.outbox_reaches($1, $2::text::pg_snapshot), NOT (`+strings.Join(unrenamed, " AND ")+"), * FROM "+strings.Join(from, ", "), definition, t.Since.String()).
		QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
}

// SurveyOutbox is the survey of OpenBatch, in a transaction that is open already.
func SurveyOutbox(ctx context.Context, conn *database.Conn, definition int64, t TopUp) (found Survey, err error) {
	batch := &pgx.Batch{}
	t.queue(batch, definition, &found)
	err = conn.SendBatch(ctx, batch).Close()
	return found, err
}

// CommitBatch stores the position and commits the target's transaction. With heal, it clears the summary's failure.
func CommitBatch(ctx context.Context, s Sessions, summary Summary, p Position, heal bool) error {
	closing := &pgx.Batch{}
	// Trimming commits later in the same WAL, so only a remote target has to flush.
	flush := "'off'"
	if s.Remote() {
		flush = "CASE current_setting('synchronous_commit') WHEN 'off' THEN 'on' ELSE current_setting('synchronous_commit') END"
	} else if heal {
		closing.Queue(MarkHealthy, summary.ID)
	}
	closing.Queue(`UPDATE summaryctl_private.positions SET snapshot = $2::text::pg_snapshot, batch = NULLIF($3, '')::uuid, clock = $4, holder = NULLIF($5, ''),
		changes = $6, seconds_per_change = NULLIF($7::float8, 0), state_bytes = $8, busy_seconds = $9, batch_seconds = $10, held = $11, applied_at = now()
		WHERE uid = $1::text::uuid RETURNING set_config('synchronous_commit', `+flush+", true)",
		summary.UID, p.Snapshot.String(), p.Batch, p.Clock, p.Holder, p.Changes, p.SecondsPerChange, p.StateBytes, p.BusySeconds, p.BatchSeconds, p.Held)
	closing.Queue("COMMIT")
	if err := s.Target.SendBatch(ctx, closing).Close(); err != nil || !s.Remote() {
		return err
	}
	if err := Mirror(ctx, s.Source, summary.UID, p); err != nil || !heal {
		return err
	}
	return s.Source.Do(ctx, MarkHealthy, summary.ID)
}

// Fingerprint returns what must stay the same for a definition's deltas to be enough. It is empty while capture needs repair.
func Fingerprint(ctx context.Context, conn *database.Conn, definition int64) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.fingerprint($1), '')", definition)
}

// Now is the state of a definition as one transaction sees it.
type Now struct {
	Snapshot    changes.Snapshot
	Clock       time.Time
	Fingerprint string
	Resolves    bool // it has its view
	Reaches     bool // the outboxes have every change past the given snapshot
}

// ReadNow returns the state of a definition, for a summary whose position is since.
func ReadNow(ctx context.Context, conn *database.Conn, definition int64, since changes.Snapshot) (n Now, err error) {
	err = conn.QueryRow(ctx, `SELECT pg_current_snapshot()::text, now(), COALESCE(summaryctl_private.fingerprint($1), ''),
		summaryctl_private.view_of($1) IS NOT NULL, summaryctl_private.outbox_reaches($1, NULLIF($2, '0:0:')::pg_snapshot)`, definition, since.String()).
		Scan(&n.Snapshot, &n.Clock, &n.Fingerprint, &n.Resolves, &n.Reaches)
	return n, err
}

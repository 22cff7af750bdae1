package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// Position is how far a summary has come. The zero value is that of one that was never built.
type Position struct {
	Relation         uint32 // the summary table; zero in the source database's copy
	Definition       int64
	Build            int64
	Generation       string
	Snapshot         changes.Snapshot
	Batch            string
	Fingerprint      string
	Clock            time.Time
	Holder           string
	Changes          int64
	BuildSeconds     float64
	BuildBytes       int64
	SecondsPerChange float64
	StateBytes       int64
	Fills            int64 // how often its state was filled
	BusySeconds      float64
	// BatchSeconds is what a batch costs however small it is.
	BatchSeconds float64
	Held         Held
}

// SelectPosition is the query that ScanPosition reads, for the summary whose uid is $1.
const SelectPosition = `SELECT COALESCE(relation::oid, 0), COALESCE(definition, 0), COALESCE(build, 0), COALESCE(generation::text, ''),
	snapshot::text, COALESCE(batch::text, ''), COALESCE(fingerprint, ''), COALESCE(clock, 'epoch'), COALESCE(holder, ''), changes,
	COALESCE(build_seconds, 0), COALESCE(build_bytes, 0), COALESCE(seconds_per_change, 0), COALESCE(state_bytes, 0), fills, busy_seconds, batch_seconds, held
	FROM summaryctl_private.positions WHERE uid = $1::text::uuid`

// ScanPosition reads the result of SelectPosition.
func ScanPosition(row pgx.Row) (Position, error) {
	var p Position
	err := row.Scan(&p.Relation, &p.Definition, &p.Build, &p.Generation, &p.Snapshot, &p.Batch, &p.Fingerprint, &p.Clock, &p.Holder,
		&p.Changes, &p.BuildSeconds, &p.BuildBytes, &p.SecondsPerChange, &p.StateBytes, &p.Fills, &p.BusySeconds, &p.BatchSeconds, &p.Held)
	if errors.Is(err, pgx.ErrNoRows) {
		return Position{}, nil
	}
	return p, err
}

// LoadPosition returns a summary's position as this database has it.
func LoadPosition(ctx context.Context, conn *database.Conn, uid string) (Position, error) {
	return ScanPosition(conn.QueryRow(ctx, SelectPosition, uid))
}

// StorePosition is the statement that Position.Args fills.
const StorePosition = `INSERT INTO summaryctl_private.positions (uid, relation, definition, build, generation, snapshot, batch, fingerprint,
	clock, holder, changes, build_seconds, build_bytes, seconds_per_change, state_bytes, fills, busy_seconds, batch_seconds, held, applied_at)
	VALUES ($1::text::uuid, NULLIF($2::oid, 0), $3, $4, $5::text::uuid, $6::text::pg_snapshot, NULLIF($7, '')::uuid, $8,
	$9, NULLIF($10, ''), $11, $12, $13, NULLIF($14::float8, 0), $15, $16, $17, $18, $19, now())
	ON CONFLICT (uid) DO UPDATE SET (relation, definition, build, generation, snapshot, batch, fingerprint, clock, holder, changes,
	build_seconds, build_bytes, seconds_per_change, state_bytes, fills, busy_seconds, batch_seconds, held, applied_at) = (excluded.relation, $3, $4,
	excluded.generation, excluded.snapshot, excluded.batch, $8, $9, excluded.holder, $11, $12, $13, excluded.seconds_per_change, $15, $16, $17, $18, $19, now())`

// Args returns the parameters of StorePosition.
func (p Position) Args(uid string) []any {
	return []any{
		uid, p.Relation, p.Definition, p.Build, p.Generation, p.Snapshot.String(), p.Batch, p.Fingerprint,
		p.Clock, p.Holder, p.Changes, p.BuildSeconds, p.BuildBytes, p.SecondsPerChange, p.StateBytes, p.Fills, p.BusySeconds, p.BatchSeconds, p.Held,
	}
}

// Mirror copies a position from a target to the source database, where it decides how far the outbox can be trimmed.
func Mirror(ctx context.Context, source *database.Conn, uid string, p Position) error {
	p.Relation = 0
	return source.Do(ctx, StorePosition, p.Args(uid)...)
}

// RecordBatch gives a snapshot an id and commits any open transaction. A synchronous commit makes all that the snapshot
// sees durable, and the id shows later whether this database ever had that snapshot.
func RecordBatch(ctx context.Context, conn *database.Conn, id string, snapshot changes.Snapshot) (number int64, err error) {
	batch := &pgx.Batch{}
	batch.Queue("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'")
	batch.Queue("INSERT INTO summaryctl_private.batches (id, snapshot) VALUES ($1::text::uuid, $2::text::pg_snapshot) RETURNING number", id, snapshot.String()).
		QueryRow(func(row pgx.Row) error { return row.Scan(&number) })
	if conn.PgConn().TxStatus() != 'I' {
		batch.Queue("COMMIT")
	}
	err = conn.SendBatch(ctx, batch).Close()
	return number, err
}

// HasBatch is a query that says whether the batch $1 was recorded in this database.
const HasBatch = "SELECT EXISTS (SELECT FROM summaryctl_private.batches WHERE id = NULLIF($1, '')::uuid)"

// SamePlace reports whether two positions belong to the same build, hold the same keys and have advanced equally far.
func (p Position) SamePlace(other Position) bool {
	return p.Build == other.Build && p.Fills == other.Fills && p.Fingerprint == other.Fingerprint && p.Clock.Equal(other.Clock) && p.Snapshot.String() == other.Snapshot.String() &&
		p.Held.Keys("").Equal(other.Held.Keys(""))
}

package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// CurrentSnapshot returns the transactions that have ended by now.
func CurrentSnapshot(ctx context.Context, conn *database.Conn) (changes.Snapshot, error) {
	return database.Value[changes.Snapshot](ctx, conn, "SELECT pg_current_snapshot()::text")
}

// Cut is the open transaction in which the producer reads one batch.
type Cut struct {
	changes.Range
	Clock time.Time
	// Revision is that of the summaries, and SourcesRevision changes whenever a source's entry does.
	Revision, SourcesRevision string
	// Changes has the number of changes of each source that has some, counted up to about LargeBatch.
	Changes map[int32]int64
}

// LargeBatch is the number of changes from which a batch is better read straight from the outbox.
const LargeBatch = 50000

const selectSourcesRevision = `SELECT COALESCE(sum(hashtextextended(xmin::text || ctid::text, 0)), 0)::text FROM (
	SELECT xmin, ctid FROM summaryctl_private.sources UNION ALL SELECT xmin, ctid FROM summaryctl_private.slots) entries`

// OpenCut takes a snapshot and counts the sources' changes since an earlier one, in one round trip. The transaction
// has written nothing by then, which matters: a snapshot does not list its own transaction as open.
func OpenCut(ctx context.Context, conn *database.Conn, from changes.Snapshot, sources []int32) (*Cut, error) {
	c := &Cut{Range: changes.Range{From: from}}
	batch := &pgx.Batch{}
	batch.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ")
	batch.Queue("SELECT pg_current_snapshot()::text, now(), (" + selectRevision + "), (" + selectSourcesRevision + ")").
		QueryRow(func(row pgx.Row) error { return row.Scan(&c.To, &c.Clock, &c.Revision, &c.SourcesRevision) })
	c.queueCount(batch, sources)
	return c, conn.SendBatch(ctx, batch).Close()
}

// Count counts the changes again, for other sources or from another start.
func (c *Cut) Count(ctx context.Context, conn *database.Conn, sources []int32) error {
	batch := &pgx.Batch{}
	c.queueCount(batch, sources)
	return conn.SendBatch(ctx, batch).Close()
}

func (c *Cut) queueCount(batch *pgx.Batch, sources []int32) {
	c.Changes = map[int32]int64{}
	if len(sources) == 0 {
		return
	}
	counts := make([]string, len(sources))
	for i, source := range sources {
		counts[i] = fmt.Sprintf(`SELECT %d, GREATEST(sum(n), count(*)) FROM (SELECT n FROM %s WHERE xid >= (SELECT low FROM bounds) AND xid < (SELECT high FROM bounds)
			AND NOT pg_visible_in_snapshot(xid, (SELECT since FROM bounds)) LIMIT %d) o HAVING count(*) > 0`, source, outboxName(source), LargeBatch)
	}
	batch.Queue(`WITH bounds AS MATERIALIZED (SELECT since, summaryctl_private.first_unseen(since, upto) AS low, pg_snapshot_xmax(upto) AS high
		FROM (SELECT $1::text::pg_snapshot, pg_current_snapshot()) s(since, upto)) `+strings.Join(counts, " UNION ALL "), c.From.String()).
		Query(func(rows pgx.Rows) error {
			var source int32
			var count int64
			_, err := pgx.ForEachRow(rows, []any{&source, &count}, func() error { c.Changes[source] = count; return nil })
			return err
		})
}

// Close returns the definitions' fingerprints as of the cut, records it as the batch with the given id unless that
// is empty, and commits, in one round trip.
//
// The record tells a consumer that this database has all that the batch saw. A summary in the source database commits
// later in the same WAL, so no flush is needed. A summary in a target needs the record flushed.
func (c *Cut) Close(ctx context.Context, conn *database.Conn, definitions []int64, id string, durable bool) (fingerprints map[int64]string, number int64, err error) {
	fingerprints = map[int64]string{}
	batch := &pgx.Batch{}
	if len(definitions) > 0 {
		batch.Queue("SELECT definition, COALESCE(fingerprint, '') FROM summaryctl_private.fingerprints($1)", definitions).Query(func(rows pgx.Rows) error {
			var definition int64
			var fingerprint string
			_, err := pgx.ForEachRow(rows, []any{&definition, &fingerprint}, func() error { fingerprints[definition] = fingerprint; return nil })
			return err
		})
	}
	if id != "" {
		batch.Queue(`INSERT INTO summaryctl_private.batches (id, snapshot) VALUES ($1::text::uuid, pg_current_snapshot()) RETURNING number,
			set_config('synchronous_commit', CASE WHEN $2 THEN COALESCE(NULLIF(current_setting('synchronous_commit'), 'off'), 'on') ELSE 'off' END, true)`, id, durable).
			QueryRow(func(row pgx.Row) error { return row.Scan(&number, nil) })
	}
	batch.Queue("COMMIT")
	err = conn.SendBatch(ctx, batch).Close()
	return fingerprints, number, err
}

// CheckOutbox returns the error, if any, that reading a source's outbox would start with.
func CheckOutbox(ctx context.Context, conn *database.Conn, source int32) error {
	return conn.Do(ctx, "SELECT xid FROM "+outboxName(source)+" LIMIT 0")
}

// Standing is how far a summary has come, and whether deltas can take it further.
type Standing struct {
	Position     changes.Snapshot
	Fingerprint  string
	Fits         bool
	BatchSeconds float64
}

// Standings returns the Standing of each summary, in the order given.
func Standings(ctx context.Context, conn *database.Conn, ids []int32) ([]Standing, error) {
	return database.Structs[Standing](ctx, conn, `SELECT p.snapshot::text, COALESCE(f.fingerprint, ''), COALESCE(f.fingerprint = p.fingerprint, s.id IS NULL),
		COALESCE(p.batch_seconds, 0)
		FROM unnest($1::int[]) WITH ORDINALITY i(id, place) LEFT JOIN summaryctl_private.summaries s ON s.id = i.id
		LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid
		LEFT JOIN summaryctl_private.fingerprints(ARRAY(SELECT definition FROM summaryctl_private.summaries WHERE id = ANY ($1))) f ON f.definition = s.definition
		ORDER BY place`, ids)
}

// Clock is a summary's clock beside the database's, and whether somebody waits for it to advance.
type Clock struct {
	At, Now time.Time
	Wanted  bool
}

// Clocks returns each summary's Clock, in the order given. Waiters signal by a shared lock, as they may be read-only.
func Clocks(ctx context.Context, conn *database.Conn, ids []int32) ([]Clock, error) {
	return database.Structs[Clock](ctx, conn, `SELECT
		COALESCE((SELECT p.clock FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p USING (uid) WHERE s.id = i.id), now()),
		now(), NOT pg_try_advisory_xact_lock($2, id) FROM unnest($1::int[]) WITH ORDINALITY i(id, place) ORDER BY place`, ids, LockClock)
}

package store

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
)

// The values of Summary.State and Definition.Strategy.
const (
	Live    = "live"
	Failing = "failing"
	Broken  = "broken"

	Auto        = "auto"
	Incremental = "incremental"
	Recompute   = "recompute"
)

// ErrGone says that a summary was dropped.
var ErrGone = errors.New("the summary was dropped")

// Summary is a summary's entry in the source database.
type Summary struct {
	ID            int32
	UID           string
	Name          string // quoted and qualified
	Schema, Table string
	Target        string // empty if it is in the source database
	Definition    int64
	Strategy      string
	Tick          time.Duration // zero if it has no clock
	State         string
	Error         string
	Building      bool
	Built         bool // it has a position
	Paused        bool
	Retries       int32
	Wanted        int64
	Sources       []int32
	Generation    string
	Rebuilds      int64
	View          string // of its definition; quoted and qualified
	TopsUp        bool   // its plan reads the sources, and checks the fingerprint at its own snapshot
	HasKey        bool
	HeldKeys      int
	// KeysBeneath are those that it has to hold because the summaries that it reads do. Stalled is set if it cannot.
	KeysBeneath []Key
	Stalled     bool
	Feed        bool // it is to have one
}

// Streaming reports whether batches are sent to the summary.
func (s Summary) Streaming() bool { return s.Built && !s.Paused && s.State == Live && !s.Stalled }

const selectSummaries = `SELECT s.id, s.uid::text, n.name, n.schema_name, n.table_name, s.target, s.definition, d.strategy,
	COALESCE(d.tick, '0'), s.state, COALESCE(s.error, ''), s.building,
	EXISTS (SELECT FROM summaryctl_private.positions p WHERE p.uid = s.uid AND p.snapshot IS NOT NULL),
	c.paused OR m.suspended, c.retries, COALESCE(c.wanted, 0),
	ARRAY(SELECT source FROM summaryctl_private.reads WHERE definition = d.id ORDER BY source), m.generation::text, s.rebuilds, d.view_name, COALESCE(d.tops_up, false),
	d.key IS NOT NULL, COALESCE((SELECT jsonb_array_length(held) FROM summaryctl_private.positions p WHERE p.uid = s.uid), 0), b.keys, b.stalled_by IS NOT NULL, c.feed
	FROM summaryctl_private.meta m, summaryctl_private.summaries s JOIN summaryctl_private.named n ON n.id = s.id
	JOIN summaryctl_private.controls c ON c.summary = s.id JOIN summaryctl_private.definitions d ON d.id = s.definition
	CROSS JOIN summaryctl_private.held_beneath(d.id) b`

// Revision returns a value that changes whenever the result of Summaries may have, except for a renamed table.
func Revision(ctx context.Context, conn *database.Conn) (string, error) {
	return database.Value[string](ctx, conn, selectRevision)
}

const selectRevision = `SELECT (COALESCE(sum(hashtextextended(xmin::text || ctid::text, 0)), 0) + (SELECT COALESCE(sum(
	hashtextextended(uid::text || jsonb_path_query_array(held, '$[*].key')::text, 0)), 0) FROM summaryctl_private.positions WHERE held IS NOT NULL))::text FROM (
	SELECT xmin, ctid FROM summaryctl_private.summaries UNION ALL SELECT xmin, ctid FROM summaryctl_private.controls
	UNION ALL SELECT xmin, ctid FROM summaryctl_private.reads UNION ALL SELECT xmin, ctid FROM summaryctl_private.meta) entries`

// Summaries lists every summary.
func Summaries(ctx context.Context, conn *database.Conn) ([]Summary, error) {
	return database.Structs[Summary](ctx, conn, selectSummaries+" ORDER BY s.id")
}

// Load returns one summary, or ErrGone.
func Load(ctx context.Context, conn *database.Conn, id int32) (Summary, error) {
	found, err := database.Structs[Summary](ctx, conn, selectSummaries+" WHERE s.id = $1", id)
	if err != nil {
		return Summary{}, err
	}
	if len(found) == 0 {
		return Summary{}, ErrGone
	}
	return found[0], nil
}

// Find returns the summary that a SQL name means.
func Find(ctx context.Context, conn *database.Conn, name string) (Summary, error) {
	id, err := database.Value[int32](ctx, conn, "SELECT summaryctl_private.find($1, $2)", name, conn.UserPath)
	if err != nil {
		return Summary{}, err
	}
	return Load(ctx, conn, id)
}

// UseSettings is a statement that sets a JSON object of settings for the rest of the transaction.
const UseSettings = "SELECT count(pg_catalog.set_config(key, value, true)) FROM pg_catalog.jsonb_each_text($1)"

// Sessions are the connections used to maintain a summary. Target is Source for a summary in the source database.
type Sessions struct{ Source, Target *database.Conn }

// Remote reports whether the summary lives in another database.
func (s Sessions) Remote() bool { return s.Source != s.Target }

// All returns each connection once.
func (s Sessions) All() []*database.Conn {
	if s.Remote() {
		return []*database.Conn{s.Source, s.Target}
	}
	return []*database.Conn{s.Source}
}

// Rollback ends any open transaction.
func (s Sessions) Rollback() {
	s.Source.Rollback()
	s.Target.Rollback()
}

// ErrBusy says that somebody else holds a summary's apply lock.
var ErrBusy = errors.New("the summary is paused, or being built, verified or dropped")

// Locked runs work under the summary's apply lock. Unless told to wait for it, it may return ErrBusy.
func (s Sessions) Locked(ctx context.Context, uid string, wait bool, work func() error) error {
	defer func() {
		s.Rollback()
		brief, cancel := database.CleanupContext(ctx)
		defer cancel()
		for _, conn := range s.All() {
			if conn.Do(brief, "SELECT pg_advisory_unlock($1, hashtext($2))", LockApply, uid) != nil {
				conn.Close()
			}
		}
	}()
	lock := "SELECT pg_try_advisory_lock($1, hashtext($2))"
	if wait {
		lock = "SELECT true FROM pg_advisory_lock($1, hashtext($2))"
	}
	for _, conn := range s.All() {
		if got, err := database.Value[bool](ctx, conn, lock, LockApply, uid); err != nil {
			return err
		} else if !got {
			return ErrBusy
		}
	}
	return work()
}

// MarkHealthy is a statement that clears the failure of summary $1, if it has one.
const MarkHealthy = `WITH cleared AS (DELETE FROM summaryctl_private.exceptions WHERE summary = $1)
	UPDATE summaryctl_private.summaries SET state = 'live', error = NULL WHERE id = $1 AND (state <> 'live' OR error IS NOT NULL)`

// MarkFailed makes a summary failing or broken. A failing one gets an entry in the exception queue.
func MarkFailed(ctx context.Context, conn *database.Conn, id int32, state string, cause error, tries int) error {
	return conn.Do(ctx, `WITH marked AS (
			UPDATE summaryctl_private.summaries SET state = $2, error = $3, errors = errors + 1
			WHERE id = $1 AND ($2 = 'failing' OR (state, error) IS DISTINCT FROM ($2, $3)) RETURNING id)
		INSERT INTO summaryctl_private.exceptions (summary, sqlstate, error, tries) SELECT id, $4, $3, $5 FROM marked WHERE $2 = 'failing'
		ON CONFLICT (summary) DO UPDATE SET sqlstate = $4, error = $3, tries = exceptions.tries + 1, tried_at = now()`,
		id, state, database.Explain(cause), database.Code(cause), tries)
}

// CountError counts a failure that leaves the summary live.
func CountError(ctx context.Context, conn *database.Conn, id int32) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.summaries SET errors = errors + 1 WHERE id = $1", id)
}

// AbandonDefinition drops a new query that could not be built, and notes why on the summary that keeps its old one.
func AbandonDefinition(ctx context.Context, conn *database.Conn, id int32, definition int64, cause error) error {
	return conn.Do(ctx, `UPDATE summaryctl_private.summaries SET error = $3, errors = errors + 1
		FROM summaryctl_private.remove_definition($2) WHERE id = $1`, id, definition, "its new query was not built: "+database.Explain(cause))
}

// Failure describes a summary that is failing or broken, or has held keys.
type Failure struct {
	Summary int32
	Text    string
	// Degraded is set if it only has held keys.
	Degraded bool
}

// Failures lists those that nobody is trying to bring forward right now. One with held keys is listed only once its other
// keys reflect the given snapshot.
func Failures(ctx context.Context, conn *database.Conn, upTo changes.Snapshot) ([]Failure, error) {
	return database.Structs[Failure](ctx, conn, `SELECT s.id, n.name || CASE WHEN s.state <> 'live' THEN ' is ' || s.state || ': ' || s.error
			ELSE ' is degraded: ' || summaryctl_private.held_note(jsonb_array_length(p.held)) END, s.state = 'live'
		FROM summaryctl_private.summaries s JOIN summaryctl_private.named n USING (id) JOIN summaryctl_private.controls c ON c.summary = s.id
		LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid
		WHERE CASE WHEN NOT c.paused AND (s.state <> 'live' OR p.held IS NOT NULL AND summaryctl_private.behind(s.id, $1::text::pg_snapshot, '-infinity', '{}') IS NULL)
		THEN `+notBeingApplied+` END`, upTo.String())
}

// notBeingApplied selects a summary s whose apply lock is free, and keeps it so until the transaction ends.
const notBeingApplied = "pg_try_advisory_xact_lock(summaryctl_private.lock_class('apply'), hashtext(s.uid::text))"

// WrittenSince returns the present snapshot, and whether any of the sources has changed since an earlier one.
func WrittenSince(ctx context.Context, conn *database.Conn, sources []int32, since changes.Snapshot) (now changes.Snapshot, written bool, err error) {
	err = conn.QueryRow(ctx, `SELECT pg_current_snapshot()::text, EXISTS (SELECT FROM unnest($1::int[]) source
		WHERE (summaryctl_private.pending(source, $2::text::pg_snapshot, pg_current_snapshot(), 1)).weighted > 0)`,
		sources, changes.Later(since, changes.Snapshot{Xmax: 1}).String()).Scan(&now, &written)
	return now, written, err
}

// RebuildIsCheaper says why a rebuild would be quicker than applying a summary's backlog, or returns nothing.
func RebuildIsCheaper(ctx context.Context, conn *database.Conn, id int32) (string, error) {
	return database.Value[string](ctx, conn, "SELECT COALESCE(summaryctl_private.rebuild_is_cheaper($1), '')", id)
}

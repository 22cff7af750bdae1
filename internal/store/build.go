package store

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

// BuildDigest returns what must stay the same in the database that runs a build.
func BuildDigest(ctx context.Context, conn *database.Conn, watch []Watched) (string, error) {
	return database.Value[string](ctx, conn, "SELECT summaryctl_private.identity() || summaryctl_private.watch_digest($1)", watch)
}

// LoadBuild returns a build, or nil if there is none whose plan has this format.
func LoadBuild[Build any](ctx context.Context, conn *database.Conn, id int64, format int) (*Build, error) {
	return database.Value[*Build](ctx, conn, "SELECT (SELECT content FROM summaryctl_private.builds WHERE id = $1 AND content #> '{Plan,Format}' = to_jsonb($2::int))", id, format)
}

// NewBuildID returns a number that no table name uses yet. A database loaded from a dump may have leftover tables.
func NewBuildID(ctx context.Context, conn *database.Conn) (int64, error) {
	for {
		id, err := database.Value[int64](ctx, conn, `SELECT COALESCE((SELECT id FROM nextval('summaryctl_private.builds_id_seq') id
			WHERE NOT EXISTS (SELECT FROM summaryctl_private.relations_of(id))), 0)`)
		if err != nil || id != 0 {
			return id, err
		}
	}
}

// StoreBuild stores a build, revokes other roles' access to its new tables and views, and returns their size.
func StoreBuild(ctx context.Context, conn *database.Conn, uid string, id int64, content any, refilled bool) (int64, error) {
	err := conn.Do(ctx, `INSERT INTO summaryctl_private.builds (id, uid, content) OVERRIDING SYSTEM VALUE VALUES ($1, $2::text::uuid, $3)
		ON CONFLICT (id) DO UPDATE SET content = $3`, id, uid, content)
	if err == nil {
		err = conn.Do(ctx, "SELECT summaryctl_private.make_private(oid) FROM summaryctl_private.relations_of($1) WHERE relkind = 'v' OR NOT $2", id, refilled)
	}
	if err == nil && !refilled {
		err = conn.Do(ctx, `SELECT summaryctl_private.identify_state(state) FROM unnest(ARRAY(SELECT oid FROM summaryctl_private.relations_of($1) WHERE relkind = 'r')) state`, id)
	}
	if err != nil {
		return 0, err
	}
	return StateBytes(ctx, conn, id)
}

// StateBytes returns the size of a build's tables.
func StateBytes(ctx context.Context, conn *database.Conn, build int64) (int64, error) {
	return database.Value[int64](ctx, conn, "SELECT summaryctl_private.state_bytes($1)", build)
}

// RemoveEarlierBuilds drops the state of a summary's other builds, and the indexes of ours on its table but one.
func RemoveEarlierBuilds(ctx context.Context, conn *database.Conn, uid string, build int64, index string) error {
	return conn.Do(ctx, "SELECT summaryctl_private.remove_earlier_builds($1::text::uuid, $2, $3)", uid, build, index)
}

// MarkBuilding says whether a summary is about to get a new position. Meanwhile the outbox is kept for it.
func MarkBuilding(ctx context.Context, conn *database.Conn, summary int32, building bool) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.summaries SET building = $2 WHERE id = $1 AND building <> $2", summary, building)
}

// CapturingSource returns the source that captures an input for a definition, or zero if there is none yet.
func CapturingSource(ctx context.Context, conn *database.Conn, definition int64, in Input) (int32, error) {
	return database.Value[int32](ctx, conn, `SELECT COALESCE(min(s.id), 0) FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source
		WHERE r.definition = $1 AND s.relid = $2 AND s.alone = $3 AND r.attnums = $4 AND NOT summaryctl_private.slots_differ(s)`,
		definition, in.OID, in.Only, in.Captured)
}

// CaptureInput installs what a definition needs on an input's table, and returns the statements that it ran.
func CaptureInput(ctx context.Context, conn *database.Conn, definition int64, in Input) ([]string, error) {
	return database.Value[[]string](ctx, conn, "SELECT summaryctl_private.capture($1, $2, $3, $4)", definition, in.OID, in.Only, in.Captured)
}

// Description is what the compiler has found out about a definition.
type Description struct {
	Watch        []Watched
	Tick         time.Duration
	Maintenance  string
	Plan         any
	Sources      []int32
	ReadsSources bool // its batches do
}

// DescribeDefinition stores what the compiler found, and notes on the position the fingerprint that results.
func DescribeDefinition(ctx context.Context, conn *database.Conn, definition int64, d Description, p *Position) error {
	err := conn.Do(ctx, `WITH unread AS (DELETE FROM summaryctl_private.reads WHERE definition = $1 AND source <> ALL (COALESCE($6::int[], '{}')))
		UPDATE summaryctl_private.definitions SET watch = $2, tick = NULLIF($3::interval, '0'), maintenance = $4, explanation = $5, tops_up = $7 WHERE id = $1`,
		definition, d.Watch, d.Tick, d.Maintenance, d.Plan, d.Sources, d.ReadsSources)
	if err != nil {
		return err
	}
	return conn.QueryRow(ctx, `SELECT COALESCE(summaryctl_private.fingerprint($1), ''), summaryctl_private.source_bytes($1), generation::text
		FROM summaryctl_private.meta`, definition).Scan(&p.Fingerprint, &p.BuildBytes, &p.Generation)
}

// Explanation returns the plan that a definition was last built with, or nil.
func Explanation[Plan any](ctx context.Context, conn *database.Conn, definition int64) (*Plan, error) {
	return database.Value[*Plan](ctx, conn, "SELECT explanation FROM summaryctl_private.definitions WHERE id = $1", definition)
}

// MarkBuilt makes a summary live under a definition. The note, if there is one, shows in its status.
func MarkBuilt(ctx context.Context, conn *database.Conn, s Summary, definition int64, counted bool, note string) error {
	err := conn.Do(ctx, `WITH cleared AS (DELETE FROM summaryctl_private.exceptions WHERE summary = $1)
		UPDATE summaryctl_private.summaries s SET definition = $2, building = false, state = 'live', error = NULLIF($4, ''), rebuilds = rebuilds + $3::bool::int,
		schema_name = n.schema_name, table_name = n.table_name FROM summaryctl_private.named n WHERE s.id = $1 AND n.id = $1`, s.ID, definition, counted, note)
	if err != nil || definition == s.Definition {
		return err
	}
	return conn.Do(ctx, `WITH granted AS (UPDATE summaryctl_private.controls SET wanted = NULL WHERE wanted = $2)
		SELECT summaryctl_private.remove_definition($1)`, s.Definition, definition)
}

// StoreChecksum notes the digest that a query gives of the summary table, by which verify checks a recomputed one.
func StoreChecksum(ctx context.Context, conn *database.Conn, uid, query string) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.positions SET checksum = ("+query+") WHERE uid = $1::text::uuid", uid)
}

// HasChecksum reports whether the summary table still has the digest that was stored.
func HasChecksum(ctx context.Context, conn *database.Conn, uid, query string) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT checksum = ("+query+") IS TRUE FROM summaryctl_private.positions WHERE uid = $1::text::uuid", uid)
}

// FrozenCondition returns the condition that a frozen row meets, in the names of the summary's table.
func FrozenCondition(ctx context.Context, conn *database.Conn, uid string) (string, error) {
	return database.Value[string](ctx, conn, "SELECT summaryctl_private.frozen_condition($1::text::uuid)", uid)
}

// AskForRetry has the consumer try a summary again at once.
func AskForRetry(ctx context.Context, conn *database.Conn, summary int32) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.controls SET retries = retries + 1 WHERE summary = $1", summary)
}

// StateIsPublished reports whether a subscriber may know our tables by their names.
func StateIsPublished(ctx context.Context, conn *database.Conn) (bool, error) {
	return database.Value[bool](ctx, conn, `SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables)
		OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnnspid = 'summaryctl_private'::regnamespace)`)
}

// LockTableShare returns the share of the server's lock table that reading all of a definition's tables takes.
func LockTableShare(ctx context.Context, conn *database.Conn, definition int64) (float64, error) {
	return database.Value[float64](ctx, conn, `SELECT (cardinality(tables) + (SELECT count(*) FROM pg_index WHERE indrelid = ANY (tables)))::float8
		/ current_setting('max_locks_per_transaction')::int / (current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int)
		FROM summaryctl_private.with_partitions(ARRAY(SELECT summaryctl_private.inputs_of($1))) tables`, definition)
}

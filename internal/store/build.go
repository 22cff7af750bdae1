package store

import (
	"context"
	"maps"
	"time"

	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
)

// Build is what is stored beside a summary's state.
type Build struct {
	Plan       *plan.Plan
	Statistics Statistics
	Frozen     Frozen
	// RunsQuery is set if it has no state, and every change makes it run the query again.
	RunsQuery bool
	Sources   []int32 // the source of each of the plan's inputs
	// Settings are those under which state is filled, and BatchSettings those of deltas.
	Settings, BatchSettings map[string]string
	Watch                   []Watched // in the database that runs them
	Digest                  string
}

// BatchSettings adds to a summary's settings those under which a delta probes its indexes, even where a table looked
// tiny when the statement was planned.
func BatchSettings(settings map[string]string, p *plan.Plan) map[string]string {
	all := map[string]string{
		"enable_seqscan": "off", "enable_bitmapscan": "off", "enable_memoize": "off", "enable_indexscan": "on", "enable_tidscan": "on",
		"enable_nestloop": "on", "enable_hashjoin": "on", "enable_hashagg": "on",
		"max_parallel_workers_per_gather": "0", "plan_cache_mode": "force_generic_plan", "jit": "off", "standard_conforming_strings": "on",
	}
	// Changes always look few, which makes sorting them look cheap. A SELECT that is run again is planned as the user's is.
	if p.Maintenance != plan.Full {
		all["enable_sort"] = "off"
	}
	maps.Copy(all, settings)
	return all
}

// UseBuildSettings sets those under which a build's query runs, in place of any under which its deltas do.
func UseBuildSettings(ctx context.Context, conn *database.Conn, b *Build) error {
	if err := conn.Do(ctx, "SELECT count(set_config(name, reset_val, true)) FROM pg_settings WHERE $1::jsonb ? name AND name ^@ 'enable_'", b.BatchSettings); err != nil {
		return err
	}
	return conn.Do(ctx, UseSettings, b.Settings)
}

// BuildDigest returns what must stay the same in the database that runs a build.
func BuildDigest(ctx context.Context, conn *database.Conn, watch []Watched) (string, error) {
	return database.Value[string](ctx, conn, "SELECT summaryctl_private.identity() || summaryctl_private.watch_digest($1)", watch)
}

// LoadBuild returns a build, or nil if there is none that this release can run.
func LoadBuild(ctx context.Context, conn *database.Conn, id int64) (*Build, error) {
	return database.Value[*Build](ctx, conn, "SELECT (SELECT content FROM summaryctl_private.builds WHERE id = $1 AND content #> '{Plan,Format}' = to_jsonb($2::int))", id, plan.Format)
}

// NewBuildID returns a number that no table's name has. A database that was loaded from a dump may have some to spare.
func NewBuildID(ctx context.Context, conn *database.Conn) (int64, error) {
	for {
		id, err := database.Value[int64](ctx, conn, `SELECT COALESCE((SELECT id FROM nextval('summaryctl_private.builds_id_seq') id
			WHERE NOT EXISTS (SELECT FROM summaryctl_private.relations_of(id))), 0)`)
		if err != nil || id != 0 {
			return id, err
		}
	}
}

// HasState reports whether all of a plan's tables, and its view of the summary, exist.
func HasState(ctx context.Context, conn *database.Conn, p *plan.Plan) (bool, error) {
	names := []string{p.View}
	for _, fill := range p.Fills {
		if !fill.Temporary {
			names = append(names, fill.Table)
		}
	}
	return database.Value[bool](ctx, conn, "SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest($1::text[]) name", names)
}

// StoreBuild stores a build, closes its new tables and views to others, and returns their size.
func StoreBuild(ctx context.Context, conn *database.Conn, uid string, b *Build, refilled bool) (int64, error) {
	err := conn.Do(ctx, `INSERT INTO summaryctl_private.builds (id, uid, content) OVERRIDING SYSTEM VALUE VALUES ($1, $2::text::uuid, $3)
		ON CONFLICT (id) DO UPDATE SET content = $3`, b.Plan.Build, uid, b)
	if err == nil {
		err = conn.Do(ctx, "SELECT summaryctl_private.make_private(oid) FROM summaryctl_private.relations_of($1) WHERE relkind = 'v' OR NOT $2", b.Plan.Build, refilled)
	}
	if err == nil && !refilled {
		err = conn.Do(ctx, `SELECT summaryctl_private.identify_state(id) FROM unnest(ARRAY(SELECT oid FROM summaryctl_private.relations_of($1) WHERE relkind = 'r')) id`, b.Plan.Build)
	}
	if err != nil {
		return 0, err
	}
	return StateBytes(ctx, conn, b.Plan.Build)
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
func CapturingSource(ctx context.Context, conn *database.Conn, definition int64, in plan.Input) (int32, error) {
	return database.Value[int32](ctx, conn, `SELECT COALESCE(min(s.id), 0) FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source
		WHERE r.definition = $1 AND s.relid = $2 AND s.alone = $3 AND r.attnums = $4 AND NOT summaryctl_private.slots_differ(s)`,
		definition, in.Table.OID, in.Table.Only, CapturedColumns(in))
}

// CaptureInput installs what a definition needs on an input's table, and returns the statements that it ran.
func CaptureInput(ctx context.Context, conn *database.Conn, definition int64, in plan.Input) ([]string, error) {
	return database.Value[[]string](ctx, conn, "SELECT summaryctl_private.capture($1, $2, $3, $4)", definition, in.Table.OID, in.Table.Only, CapturedColumns(in))
}

// DescribeDefinition stores what the compiler found, and notes on the position the fingerprint that results.
func DescribeDefinition(ctx context.Context, conn *database.Conn, definition int64, watch []Watched, tick time.Duration, b *Build, p *Position) error {
	err := conn.Do(ctx, `WITH unread AS (DELETE FROM summaryctl_private.reads WHERE definition = $1 AND source <> ALL (COALESCE($6::int[], '{}')))
		UPDATE summaryctl_private.definitions SET watch = $2, tick = NULLIF($3::interval, '0'), maintenance = $4, explanation = $5, tops_up = $7 WHERE id = $1`,
		definition, watch, tick, b.Plan.Maintenance, b.Plan, b.Sources, len(b.Plan.Reads) > 0)
	if err != nil {
		return err
	}
	return conn.QueryRow(ctx, `SELECT COALESCE(summaryctl_private.fingerprint($1), ''), summaryctl_private.source_bytes($1), generation::text
		FROM summaryctl_private.meta`, definition).Scan(&p.Fingerprint, &p.BuildBytes, &p.Generation)
}

// Explanation returns the plan that a definition was last built with, or nil.
func Explanation(ctx context.Context, conn *database.Conn, definition int64) (*plan.Plan, error) {
	return database.Value[*plan.Plan](ctx, conn, "SELECT explanation FROM summaryctl_private.definitions WHERE id = $1", definition)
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

// StoreChecksum notes a digest of the summary table, by which verify checks a recomputed one.
func StoreChecksum(ctx context.Context, conn *database.Conn, uid string, p *plan.Plan) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.positions SET checksum = ("+p.Checksum()+") WHERE uid = $1::text::uuid", uid)
}

// HasChecksum reports whether the summary table still has the digest that was stored.
func HasChecksum(ctx context.Context, conn *database.Conn, uid string, p *plan.Plan) (bool, error) {
	return database.Value[bool](ctx, conn, "SELECT checksum = ("+p.Checksum()+") IS TRUE FROM summaryctl_private.positions WHERE uid = $1::text::uuid", uid)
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

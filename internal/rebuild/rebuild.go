// Package rebuild fills a summary's state from its sources and writes the difference to its table.
//
// It is the one mechanism behind create, replace, TRUNCATE, lost changes and schema changes. Capture is
// committed before the snapshot is taken, so every change is either in that snapshot or in the outbox, and
// the snapshot becomes the summary's position in the same commit as its contents.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Job is one rebuild. The caller holds the summary's apply lock.
type Job struct {
	store.Sessions
	Summary store.Summary
	// Definition is the one to build; zero selects the summary's present one.
	Definition int64
	// Routine marks the scheduled run of a recomputed summary, which is not counted as a rebuild.
	Routine bool
	// Replaces is a materialized view whose name, indexes, grants and readers the summary takes over.
	Replaces uint32
	// Finish, if set, runs in the target's transaction once the table is written.
	Finish   func(ctx context.Context) error
	Progress func(step string, done, total int)
}

// errNeedsCapture ends an attempt whose sources are not yet captured as its plan needs.
var errNeedsCapture = errors.New("capture is not ready")

// Run rebuilds, and returns what it compiled.
func (j Job) Run(ctx context.Context) (compiled *inspect.Compiled, err error) {
	if j.Definition == 0 {
		j.Definition = j.Summary.Definition
	}
	if !j.Routine {
		// While this is set, the outbox is kept for the position to come.
		if err := j.Source.Do(ctx, "UPDATE summaryctl_private.summaries SET building = true WHERE id = $1 AND NOT building", j.Summary.ID); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil && !j.Summary.Building {
			j.Rollback()
			brief, cancel := database.Briefly(ctx)
			defer cancel()
			// If this fails too, run finds the flag and rebuilds.
			_ = j.Source.Do(brief, "UPDATE summaryctl_private.summaries SET building = false WHERE id = $1 AND building", j.Summary.ID)
		}
	}()
	for {
		if compiled, err = j.attempt(ctx); !errors.Is(err, errNeedsCapture) {
			break
		}
		if _, err := Capture(ctx, j.Source, compiled, func() { j.report("waiting for a lock on a source", 0, 1) }); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	j.sweep(ctx, compiled.Plan)
	return compiled, nil
}

func (j Job) report(step string, done, total int) {
	if j.Progress != nil {
		j.Progress(step, done, total)
	}
}

func (j Job) attempt(ctx context.Context) (compiled *inspect.Compiled, err error) {
	if _, err := store.Recover(ctx, j.Source); err != nil {
		return nil, err
	}
	if err := j.Source.Do(ctx, "SELECT summaryctl_private.resolve($1), summaryctl_private.note_renames($1)", j.Definition); err != nil {
		return nil, err
	}
	definition, err := store.LoadDefinition(ctx, j.Source, j.Definition)
	if err != nil {
		return nil, err
	}
	err = Pinned(ctx, j.Sessions, definition.View(), func(ctx context.Context, moment Moment) error {
		build, err := database.Value[int64](ctx, j.Target, "SELECT nextval('summaryctl_private.builds_id_seq')")
		if err != nil {
			return err
		}
		if compiled, err = inspect.Compile(ctx, j.Source, definition, build); err != nil {
			return err
		}
		return j.build(ctx, compiled, moment)
	})
	return compiled, err
}

func (j Job) build(ctx context.Context, c *inspect.Compiled, moment Moment) error {
	stored := &store.Build{Plan: c.Plan, Settings: c.RunsWith, Watch: c.Watch}
	position, err := store.LoadPosition(ctx, j.Target, j.Summary.UID)
	if err != nil {
		return err
	}
	same := position.Definition == c.ID
	if stored.Sources, err = j.describe(ctx, c, &position); err != nil {
		return err
	}
	if j.Remote() {
		if stored.Watch, err = checkTarget(ctx, j.Sessions, c); err != nil {
			return err
		}
	}
	if stored.Digest, err = database.Value[string](ctx, j.Target, store.BuildDigest, stored.Watch); err != nil {
		return err
	}

	started := time.Now()
	table := summaryTable{Job: j, plan: c.Plan, columns: c.Columns, relation: position.Relation, sameDefinition: same}
	if err := j.fill(ctx, stored, moment.Clock, table.write); err != nil {
		return err
	}
	if j.Finish != nil {
		if err := j.Finish(ctx); err != nil {
			return err
		}
	}
	if !same {
		position.SecondsPerChange = 0
	}
	position.Relation, position.Definition, position.Build = table.relation, c.ID, c.Plan.Build
	position.Snapshot, position.Clock, position.Batch, position.BuildSeconds = moment.Snapshot, moment.Clock, "", time.Since(started).Seconds()
	return j.commit(ctx, stored, position, c.Strategy == store.Recompute)
}

// describe stores what the compiler found, and notes on the position the fingerprint that results. It returns
// the source of each input, or errNeedsCapture.
func (j Job) describe(ctx context.Context, c *inspect.Compiled, position *store.Position) ([]int32, error) {
	var sources []int32
	for _, in := range captured(c) {
		found, err := database.Values[int32](ctx, j.Source, `SELECT s.id FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source
			WHERE r.definition = $1 AND s.relid = $2 AND s.alone = $3 AND r.attnums = COALESCE($4::int2[], '{}') AND NOT summaryctl_private.slots_differ(s)`,
			c.ID, in.Table.OID, in.Table.Only, in.Numbers)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, errNeedsCapture
		}
		sources = append(sources, found[0])
	}
	err := j.Source.Do(ctx, `WITH unread AS (DELETE FROM summaryctl_private.reads WHERE definition = $1 AND source <> ALL (COALESCE($6::int[], '{}')))
		UPDATE summaryctl_private.definitions SET watch = $2, tick = NULLIF($3::interval, '0'), maintenance = $4, explanation = $5 WHERE id = $1`,
		c.ID, c.Watch, c.Tick, c.Plan.Maintenance, c.Plan, sources)
	if err != nil {
		return nil, err
	}
	err = j.Source.QueryRow(ctx, `SELECT COALESCE(summaryctl_private.fingerprint($1), ''), summaryctl_private.source_bytes($1), generation::text
		FROM summaryctl_private.meta`, c.ID).Scan(&position.Fingerprint, &position.BuildBytes, &position.Generation)
	if err == nil && position.Fingerprint == "" {
		err = errNeedsCapture
	}
	return sources, err
}

func captured(c *inspect.Compiled) []plan.Input {
	if c.Strategy == store.Recompute {
		return nil
	}
	return c.Plan.Inputs
}

// Capture installs what a plan needs on each of its sources, and returns the statements that it ran. Each
// table is locked in a transaction of its own, unless the caller holds one.
func Capture(ctx context.Context, conn *database.Conn, c *inspect.Compiled, waiting func()) ([]string, error) {
	var all []string
	for _, in := range captured(c) {
		var steps []string
		install := func() (err error) {
			steps, err = database.Value[[]string](ctx, conn, "SELECT summaryctl_private.capture($1, $2, $3, COALESCE($4::int2[], '{}'))",
				c.ID, in.Table.OID, in.Table.Only, in.Numbers)
			return err
		}
		var err error
		if conn.PgConn().TxStatus() == 'I' {
			err = conn.Politely(ctx, waiting, install)
		} else {
			err = install()
		}
		if err != nil {
			return nil, fmt.Errorf("capture changes to %s: %w", in.Table.Name, err)
		}
		all = append(all, steps...)
	}
	return all, nil
}

func (j Job) commit(ctx context.Context, stored *store.Build, position store.Position, recomputed bool) error {
	err := j.Target.Do(ctx, "INSERT INTO summaryctl_private.builds (id, uid, content) OVERRIDING SYSTEM VALUE VALUES ($1, $2::text::uuid, $3)",
		position.Build, j.Summary.UID, stored)
	if err != nil {
		return err
	}
	if position.StateBytes, err = database.Value[int64](ctx, j.Target, "SELECT summaryctl_private.state_bytes($1)", position.Build); err != nil {
		return err
	}
	if j.Remote() {
		// The target must not keep a snapshot that the source could still lose.
		position.Batch = uuid.NewString()
		if _, err := store.RecordBatch(ctx, j.Source, position.Batch, position.Snapshot); err != nil {
			return err
		}
	}
	if err := j.Target.Do(ctx, store.StorePosition, position.Args(j.Summary.UID)...); err != nil {
		return err
	}
	if recomputed {
		store := "UPDATE summaryctl_private.positions SET checksum = (" + Checksum(stored.Plan) + ") WHERE uid = $1::text::uuid"
		if err := j.Target.Do(ctx, store, j.Summary.UID); err != nil {
			return err
		}
	}
	if j.Remote() {
		if err := j.Target.Do(ctx, "COMMIT"); err != nil {
			return err
		}
		if err := j.Source.Do(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
			return err
		}
		if err := store.Mirror(ctx, j.Source, j.Summary.UID, position); err != nil {
			return err
		}
	}
	return j.finishEntry(ctx, position)
}

// Checksum is a query that digests the summary table, by which verify checks a recomputed one.
func Checksum(p *plan.Plan) string {
	return fmt.Sprintf("SELECT COALESCE(sum(hashtextextended(ROW(%s)::text, 0)), 0) FROM %s", joined(p.Columns), p.View)
}

func (j Job) finishEntry(ctx context.Context, position store.Position) error {
	counted := 0
	if !j.Routine && (j.Summary.Built || !j.Summary.Building) {
		counted = 1
	}
	err := j.Source.Do(ctx, `WITH cleared AS (DELETE FROM summaryctl_private.exceptions WHERE summary = $1)
		UPDATE summaryctl_private.summaries s SET definition = $2, building = false, state = 'live', error = NULL, rebuilds = rebuilds + $3,
		schema_name = n.schema_name, table_name = n.table_name FROM summaryctl_private.named n WHERE s.id = $1 AND n.id = $1`,
		j.Summary.ID, position.Definition, counted)
	if err != nil {
		return err
	}
	if position.Definition != j.Summary.Definition {
		err := j.Source.Do(ctx, `WITH granted AS (UPDATE summaryctl_private.controls SET wanted = NULL WHERE wanted = $2)
			SELECT summaryctl_private.remove_definition($1)`, j.Summary.Definition, position.Definition)
		if err != nil {
			return err
		}
	}
	return j.Source.Do(ctx, "COMMIT")
}

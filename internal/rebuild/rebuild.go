// Package rebuild fills a summary's state from its sources and writes the difference to its table.
//
// It is the one mechanism behind create, replace, TRUNCATE, lost changes and schema changes. Capture is
// committed before the snapshot is taken, so every change is either in that snapshot or in the outbox, and
// the snapshot becomes the summary's position in the same commit as its contents.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/builds"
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
	// KeepTables prefers the plan that the state was built for to one that today's statistics favour.
	KeepTables bool
	// New is set if the table has had no exact rows yet. The build then fails instead of holding a key.
	New bool
	// Replaces is a materialized view whose name, indexes, grants and readers the summary takes over.
	Replaces uint32
	// Finish, if set, runs in the target's transaction once the table is written.
	Finish   func(ctx context.Context) error
	Progress func(step string, done, total int)
	// Applier, if set, spares SettleKeys compiling the plan.
	Applier *apply.Applier
	// Log receives the compiler's faults.
	Log *slog.Logger

	// planFailure is why the plan could not be filled. If it is set, the query is run instead.
	planFailure error
	// suspects are the keys that are tried before the plan is filled. rejected is set once a constraint was violated.
	suspects suspects
	rejected bool
}

// errNeedsCapture ends an attempt whose sources are not yet captured as its plan needs.
var errNeedsCapture = errors.New("capture is not ready")

// Run rebuilds, and returns what it compiled.
func (j Job) Run(ctx context.Context) (compiled *inspect.Compiled, err error) {
	if j.Definition == 0 {
		j.Definition = j.Summary.Definition
	}
	if !j.Routine {
		if err := store.MarkBuilding(ctx, j.Source, j.Summary.ID, true); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil && !j.Summary.Building {
			j.Rollback()
			brief, cancel := database.CleanupContext(ctx)
			defer cancel()
			_ = store.MarkBuilding(brief, j.Source, j.Summary.ID, false) // if this fails too, run finds the flag and rebuilds
		}
	}()
	for {
		compiled, err = j.attempt(ctx)
		failure, ofPlan := errors.AsType[planFailed](err)
		switch {
		case errors.Is(err, errNeedsCapture):
			if _, err := Capture(ctx, j.Source, compiled, j.waitingForSource); err != nil {
				return nil, err
			}
		case ofPlan && compiled.Keyed != nil && MayBeOfKeys(err) && (j.suspects != allKeys || isRejection(err) && !j.rejected):
			j.suspects, j.rejected = allKeys, isRejection(err)
		case ofPlan && !compiled.RunsQuery() && database.Code(err) != "" && !database.IsTransient(err):
			j.planFailure = failure.error
		case ofPlan && j.dependsOnRows(ctx, compiled, err):
			return nil, &RowsFailed{err}
		case err != nil:
			return nil, err
		default:
			j.removeEarlierBuilds(ctx, compiled.Plan)
			j.logFaults(compiled.Plan)
			return compiled, nil
		}
	}
}

// logFaults logs compiler faults, but only once for a summary that runs its query for each change.
func (j Job) logFaults(p *plan.Plan) {
	if j.planFailure != nil && j.Summary.Error != "" {
		return
	}
	for _, fault := range p.Faults {
		j.Log.Warn("a bug in summaryctl gave the summary a slower plan; please report it", "fault", fault)
	}
}

func (j Job) waitingForSource() { j.report("waiting for a lock on a source", 0, 1) }

func (j Job) report(step string, done, total int) {
	if j.Progress != nil {
		j.Progress(step, done, total)
	}
}

func (j Job) attempt(ctx context.Context) (compiled *inspect.Compiled, err error) {
	if _, err := store.Recover(ctx, j.Source); err != nil {
		return nil, err
	}
	if err := store.SettleBound(ctx, j.Sessions, j.Summary.UID); err != nil {
		return nil, err
	}
	if err := store.Resolve(ctx, j.Source, j.Definition, j.waitingForSource); err != nil {
		return nil, err
	}
	definition, err := store.LoadDefinition(ctx, j.Source, j.Definition)
	if err != nil {
		return nil, err
	}
	err = Pinned(ctx, j.Sessions, definition.View(), func(ctx context.Context, moment Moment) error {
		position, err := store.LoadPosition(ctx, j.Target, j.Summary.UID)
		if err != nil {
			return err
		}
		earlier, err := builds.Load(ctx, j.Target, position.Build)
		if err != nil {
			return err
		}
		if compiled, err = j.compile(ctx, definition, position, earlier); err != nil {
			return err
		}
		return j.build(ctx, compiled, position, earlier, moment)
	})
	return compiled, err
}

func (j Job) build(ctx context.Context, c *inspect.Compiled, position store.Position, earlier *builds.Build, moment Moment) error {
	same := position.Definition == c.ID
	refill, err := j.chooseTables(ctx, c, earlier, same)
	if err != nil {
		return err
	}
	b, err := j.describe(ctx, c, &position)
	if err != nil {
		return err
	}
	// A summary that runs its query for each change is not counted as rebuilt.
	j.Routine = j.Routine || same && b.RunsQuery && earlier != nil && earlier.RunsQuery

	started := time.Now()
	before := position.Held
	if position.Held, err = j.heldKeys(ctx, c, position, earlier); err != nil {
		return err
	}
	// Nor is one that can hold and heal its keys in no other way.
	j.Routine = j.Routine || same && len(before)+len(position.Held) > 0 && (b.RunsQuery || earlier != nil && earlier.RunsQuery)
	table := summaryTable{Job: j, plan: c.Plan, columns: c.Columns, relation: position.Relation, sameDefinition: same}
	if table.key, err = c.RowKey(ctx, j.Source); err != nil {
		return err
	}
	table.rehash = earlier != nil && earlier.Digest != b.Digest
	part := coveredBy(c, position.Held)
	table.keys = part.keys
	if err := j.fill(ctx, b, part, moment.Clock, refill, &table.items, table.write); err != nil {
		return err
	}
	if !same {
		position.SecondsPerChange, position.BatchSeconds = 0, 0
	}
	position.Relation, position.Definition, position.Build = table.relation, c.ID, c.Plan.Build
	position.Snapshot, position.Clock, position.Batch, position.BuildSeconds = moment.Snapshot, moment.Clock, "", time.Since(started).Seconds()
	position.Fills, position.BusySeconds = position.Fills+1, position.BusySeconds+position.BuildSeconds
	// Only now is it certain that the plan was at fault, and not the query.
	if len(c.Plan.Faults) > 0 && c.FaultsAreFatal {
		return inspect.FatalFault(c.Plan.Faults)
	}
	return j.commit(ctx, c, b, position, refill)
}

// describe stores what the compiler found, and notes on the position the fingerprint that results. It may return errNeedsCapture.
func (j Job) describe(ctx context.Context, c *inspect.Compiled, position *store.Position) (b *builds.Build, err error) {
	b = &builds.Build{
		Plan: c.Plan, Statistics: c.Statistics, Frozen: c.Frozen, RunsQuery: c.RunsQuery(), Watch: c.Watch,
		Settings: c.RunsWith, BatchSettings: builds.BatchSettings(c.RunsWith, c.Plan),
	}
	for _, in := range c.Captured {
		source, err := store.CapturingSource(ctx, j.Source, c.ID, builds.InputOf(in))
		if err != nil || source == 0 {
			return nil, cmp.Or(err, errNeedsCapture)
		}
		b.Sources = append(b.Sources, source)
	}
	found := store.Description{Watch: c.Watch, Tick: c.Tick, Maintenance: c.Plan.Maintenance, Plan: c.Plan, Sources: b.Sources, ReadsSources: len(c.Plan.Reads) > 0}
	if err := store.DescribeDefinition(ctx, j.Source, c.ID, found, position); err != nil || position.Fingerprint == "" {
		return nil, cmp.Or(err, errNeedsCapture)
	}
	if err := builds.NoteKeys(ctx, j.Source, c); err != nil {
		return nil, err
	}
	if j.Remote() {
		if b.Watch, err = checkTarget(ctx, j.Sessions, c); err != nil {
			return nil, err
		}
		if err := store.CopyRecursionLimit(ctx, j.Sessions); err != nil {
			return nil, err
		}
	}
	b.Digest, err = store.BuildDigest(ctx, j.Target, b.Watch)
	return b, err
}

// Capture installs what a plan needs on each of its sources, and returns the statements that it ran. Each
// table is locked in a transaction of its own, unless the caller holds one.
func Capture(ctx context.Context, conn *database.Conn, c *inspect.Compiled, waiting func()) ([]string, error) {
	var all []string
	for _, in := range c.Captured {
		var steps []string
		install := func() (err error) {
			steps, err = store.CaptureInput(ctx, conn, c.ID, builds.InputOf(in))
			return err
		}
		var err error
		if conn.PgConn().TxStatus() == 'I' {
			err = store.RetryLocks(ctx, conn, waiting, func(timeout time.Duration) error { return conn.WithLockTimeout(ctx, timeout, install) })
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

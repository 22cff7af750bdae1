package apply

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Backlog is all the pending changes that the source's open transaction sees. It writes in the target's open transaction.
type Backlog struct {
	// Position is where the summary stands before them.
	Position store.Position

	sessions store.Sessions
	summary  store.Summary
	program  *program
	batch    Batch
	staged   bool
	started  time.Time
	applied  *run
}

// OpenBacklog compiles a summary's plan and finds its backlog. The caller has opened a transaction in each database, whose
// settings this changes, and has locked the definition's view. An applier, if given, lends the plan of a summary with a key.
func OpenBacklog(ctx context.Context, s store.Sessions, summary store.Summary, applier *Applier) (*Backlog, error) {
	return openBacklog(ctx, s, summary, applier, s.Remote())
}

func openBacklog(ctx context.Context, s store.Sessions, summary store.Summary, applier *Applier, staged bool) (_ *Backlog, err error) {
	b := &Backlog{sessions: s, summary: summary, staged: staged, started: time.Now()}
	if b.Position, err = store.LoadPosition(ctx, s.Target, summary.UID); err != nil {
		return nil, err
	}
	if b.batch, err = read(ctx, s.Source, summary, b.Position, staged); err != nil {
		return nil, err
	}
	if applier != nil && applier.program != nil && applier.program.serves(b.Position) {
		var resolves bool
		if resolves, err = applier.program.stillResolves(ctx, s.Source, b.Position); resolves {
			b.program = applier.program
		} else {
			applier.Recompile()
		}
	}
	if b.program == nil && err == nil {
		b.program, err = newProgram(ctx, s, b.Position)
	}
	if err == nil {
		err = store.LockSourceTables(ctx, s.Source, builds.Tables(b.program.readers))
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close frees the changes.
func (b *Backlog) Close() { b.batch.Close() }

// Compiled returns the summary's definition.
func (b *Backlog) Compiled() *inspect.Compiled { return b.program.compiled }

// Build returns the summary's build.
func (b *Backlog) Build() *builds.Build { return b.program.Build }

// Sources returns the source of each of the plan's inputs.
func (b *Backlog) Sources() []int32 { return b.program.Sources }

// next returns a run over the changes, or over none once they have been applied.
func (b *Backlog) next(ctx context.Context) (*run, error) {
	s := b.sessions
	if err := s.Target.Do(ctx, store.UseSettings, b.program.BatchSettings); err != nil {
		return nil, err
	}
	r := b.program.newRun(s, b.Position)
	r.topsUp, r.staged, r.inOutbox = false, b.staged, !b.staged
	to := store.Position{Snapshot: b.batch.To, Clock: b.batch.Clock}
	if earlier := b.applied; earlier != nil {
		r.since, r.earlier, r.held, r.changes, r.staged = to.Snapshot, to.Clock, earlier.held, earlier.changes, true
		return r, r.deliver(nil, to)
	}
	if err := r.deliver(b.batch.Chunks, to); err != nil {
		return nil, err
	}
	if b.staged {
		return r, r.stage(ctx)
	}
	found, err := store.SurveyOutbox(ctx, s.Source, b.Position.Definition, store.TopUp{Since: r.since, Tables: builds.Tables(b.program.readers)})
	if err != nil {
		return nil, err
	}
	return r, r.addOutbox(ctx, found, b.Position)
}

// Apply applies the changes of the keys that are not held.
func (b *Backlog) Apply(ctx context.Context) error { return b.Move(ctx, b.Position.Held, nil) }

// Move applies the changes, if that has not been done, and makes these the held keys. rows gives a query, for the target,
// of the rows that a reader reads.
func (b *Backlog) Move(ctx context.Context, held store.Held, rows func(builds.Reader) (string, error)) (err error) {
	r, err := b.next(ctx)
	if err != nil {
		return err
	}
	before := r.keys()
	if r.held = held; !before.Equal(r.keys()) {
		if r.move, err = r.moveFrom(before, rows); err != nil {
			return err
		}
	}
	b.applied = r
	return r.apply(ctx, true)
}

func (r *run) moveFrom(before store.Keys, rows func(builds.Reader) (string, error)) (_ *plan.Move, err error) {
	after := r.keys()
	leaving, coming := after.Minus(before), before.Minus(after)
	// Equal keys may be spelled differently, so each test looks at the other set too.
	move := &plan.Move{
		Before: before.Others(), Rows: make([]string, len(r.readers)),
		Leaving: func(key string) string { return "(" + leaving.Has(key) + ") AND " + before.Lacks(key) },
		Coming:  func(key string) string { return "(" + coming.Has(key) + ") AND " + after.Lacks(key) },
	}
	either := store.Keys{Type: after.Type, Values: append(leaving.Values, coming.Values...)}
	for i, reader := range r.readers {
		if len(reader.Keys) == 0 {
			continue
		}
		if r.remote {
			reader = reader.OfKeys(either.Has)
		}
		if move.Rows[i], err = rows(reader); err != nil {
			return nil, err
		}
	}
	return move, nil
}

// Commit stores the position after the changes, commits, and clears the summary's failure.
func (b *Backlog) Commit(ctx context.Context) (store.Position, error) {
	s, p := b.sessions, b.Position
	p.Snapshot, p.Clock, p.Batch, p.Held = b.batch.To, b.batch.Clock, "", b.applied.held
	p.Changes, p.BusySeconds = p.Changes+b.applied.changes, p.BusySeconds+time.Since(b.started).Seconds()
	if s.Remote() {
		p.Batch = uuid.NewString()
		if _, err := store.RecordBatch(ctx, s.Source, p.Batch, p.Snapshot); err != nil {
			return p, err
		}
	}
	return p, store.CommitBatch(ctx, s, b.summary, p, b.summary.State != store.Live)
}

// Package apply runs a summary's plan over batches of changes.
//
// The stored position decides what counts: a change that it sees is dropped, and a batch that does not reach
// back to it is refused. State, summary and position change in one transaction, so a batch that is delivered
// twice, late or out of order is never applied twice or in part.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Batch is the changes of the transactions that ended between two snapshots.
type Batch struct {
	ID string // empty for one that was read from the outbox just now
	changes.Range
	Clock       time.Time
	Tick        bool // the summary's clock moves to Clock
	Fingerprint string
	Chunks      []changes.Chunk
}

// Close frees the batch's data.
func (b Batch) Close() {
	for _, chunk := range b.Chunks {
		chunk.Data.Close()
	}
}

var (
	// ErrGap says that the batches do not lead on from the position. The outbox can fill the gap.
	ErrGap = errors.New("the batch does not follow the summary's position")
	// ErrRowsMissing says that the summary table was edited behind its guard.
	ErrRowsMissing = errors.New("its table lacks rows that it should have")
	// ErrDeposed says that another process has taken the summary over.
	ErrDeposed = errors.New("another process consumes for the summary now")
)

// NeedsRebuild says why deltas cannot bring a summary forward.
type NeedsRebuild struct{ Reason string }

func (e *NeedsRebuild) Error() string { return e.Reason }

// Applier applies batches to one summary.
type Applier struct {
	Summary store.Summary
	// Holder is this process's name in the position.
	Holder string
	// Heal clears the summary's failure along with the next commit.
	Heal bool
	// Apart deletes rows before it inserts others, for a unique index that objects to an update in place.
	Apart bool

	build *store.Build
	// stateBytes is the last measured size of a remote summary's state.
	stateBytes int64
}

// measurable is the fewest changes whose cost says more about each change than about the batch.
const measurable = 5000

// Apply applies the batches that are newer than the position, in one transaction, and returns the position.
func (a *Applier) Apply(ctx context.Context, s store.Sessions, batches []Batch) (store.Position, error) {
	position, err := a.applyOnce(ctx, s, batches)
	if database.HasCode(err, "23505", "23P01") && !a.Apart {
		a.Apart = true
		return a.applyOnce(ctx, s, batches)
	}
	return position, err
}

func (a *Applier) applyOnce(ctx context.Context, s store.Sessions, batches []Batch) (store.Position, error) {
	defer s.Rollback()
	started := time.Now()
	position, err := a.begin(ctx, s, batches)
	if err != nil {
		return position, err
	}
	next, chunks, err := advance(position, batches)
	if err != nil || next.Snapshot.String() == position.Snapshot.String() && next.Clock.Equal(position.Clock) && !a.Heal {
		return position, err
	}
	run, err := a.Start(ctx, s.Target, position)
	if err != nil {
		return position, err
	}
	if err := run.Stage(ctx, chunks, next.Clock); err != nil {
		return position, err
	}
	if err := run.Steps(ctx); err != nil {
		return position, err
	}
	if next.Changes += run.changes; run.changes >= measurable {
		rate := time.Since(started).Seconds() / float64(run.changes)
		if next.SecondsPerChange > 0 {
			rate = (rate + next.SecondsPerChange) / 2
		}
		next.SecondsPerChange = rate
	}
	return next, a.commit(ctx, s, run, &next)
}

// begin opens the transaction and reads the position under the apply lock.
func (a *Applier) begin(ctx context.Context, s store.Sessions, batches []Batch) (position store.Position, err error) {
	var locked bool
	known := true
	opening, proof := &pgx.Batch{}, &pgx.Batch{}
	opening.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	opening.Queue("SELECT pg_try_advisory_xact_lock($1, hashtext($2))", store.LockApply, a.Summary.UID).
		QueryRow(func(row pgx.Row) error { return row.Scan(&locked) })
	opening.Queue(store.SelectPosition, a.Summary.UID).QueryRow(func(row pgx.Row) (err error) {
		position, err = store.ScanPosition(row)
		return err
	})
	if !s.Remote() {
		proof = opening
	}
	var paused bool
	proof.Queue("SELECT EXISTS (SELECT FROM summaryctl_private.controls WHERE summary = $1 AND paused)", a.Summary.ID).
		QueryRow(func(row pgx.Row) error { return row.Scan(&paused) })
	// The stream may hold batches from a past that the database, restored since, never had.
	for _, batch := range batches {
		if batch.ID != "" {
			proof.Queue(store.HasBatch, batch.ID).QueryRow(func(row pgx.Row) error {
				var has bool
				err := row.Scan(&has)
				known = known && has
				return err
			})
		}
	}
	if s.Remote() {
		if err := s.Source.SendBatch(ctx, proof).Close(); err != nil {
			return position, err
		}
	}
	switch err := s.Target.SendBatch(ctx, opening).Close(); {
	case err != nil:
		return position, err
	case !locked || paused:
		return position, store.ErrBusy
	case position.Holder != "" && position.Holder != a.Holder:
		return position, ErrDeposed
	case !known || position.Snapshot.IsZero():
		return position, ErrGap
	}
	return position, nil
}

// advance returns the position after the batches, and their chunks with what each may skip.
func advance(p store.Position, batches []Batch) (store.Position, []changes.Chunk, error) {
	var chunks []changes.Chunk
	for _, batch := range batches {
		ticks := batch.Tick && batch.Clock.After(p.Clock)
		if p.Snapshot.Covers(batch.To) && (!ticks || !batch.To.Covers(p.Snapshot)) {
			continue
		}
		if !p.Snapshot.Covers(batch.From) || batch.Fingerprint != p.Fingerprint {
			return p, nil, ErrGap
		}
		for _, chunk := range batch.Chunks {
			chunk.Seen = p.Snapshot
			chunks = append(chunks, chunk)
		}
		if p.Snapshot, p.Batch = batch.To, batch.ID; ticks {
			p.Clock = batch.Clock
		}
	}
	return p, chunks, nil
}

func (a *Applier) commit(ctx context.Context, s store.Sessions, run *Run, next *store.Position) error {
	closing := &pgx.Batch{}
	run.queueCleanup(closing)
	next.Holder, next.StateBytes = a.Holder, cmp.Or(a.stateBytes, next.StateBytes)
	closing.Queue(store.StorePosition, next.Args(a.Summary.UID)...)
	if s.Remote() {
		// The outbox is trimmed on the word of this commit.
		closing.Queue("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'")
	} else if a.Heal {
		closing.Queue(store.MarkHealthy, a.Summary.ID)
	}
	closing.Queue("COMMIT")
	if err := s.Target.SendBatch(ctx, closing).Close(); err != nil {
		return err
	}
	run.committed()
	if s.Remote() {
		if err := a.Mirror(ctx, s.Source, *next); err != nil {
			return err
		}
	}
	a.Heal = false
	return nil
}

// Mirror tells the source database how far a remote summary has come.
func (a *Applier) Mirror(ctx context.Context, source *database.Conn, p store.Position) error {
	if err := store.Mirror(ctx, source, a.Summary.UID, p); err != nil || !a.Heal {
		return err
	}
	return source.Do(ctx, store.MarkHealthy, a.Summary.ID)
}

func (a *Applier) load(ctx context.Context, conn *database.Conn, id int64) error {
	if a.build != nil && a.build.Plan.Build == id {
		return nil
	}
	build, err := store.LoadBuild(ctx, conn, id)
	if err != nil {
		return fmt.Errorf("load the plan: %w", err)
	}
	if build.Plan.Format != plan.Format {
		return &NeedsRebuild{"its plan was compiled by another version of summaryctl"}
	}
	a.build = build
	return nil
}

// CheckTarget returns NeedsRebuild if something that the plan uses has changed in a remote target, and otherwise
// measures the state, for the next commit to report.
func (a *Applier) CheckTarget(ctx context.Context, s store.Sessions, p store.Position) error {
	if err := a.load(ctx, s.Target, p.Build); err != nil {
		return err
	}
	var digest string
	var size int64
	err := s.Target.QueryRow(ctx, "SELECT ("+store.BuildDigest+"), summaryctl_private.state_bytes($2)", a.build.Watch, p.Build).Scan(&digest, &size)
	if err != nil {
		return err
	}
	if digest != a.build.Digest {
		return &NeedsRebuild{"the target was restored, or a function or type that the summary uses was changed there"}
	}
	a.stateBytes = size
	return nil
}

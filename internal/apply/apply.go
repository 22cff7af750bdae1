// Package apply runs a summary's plan over batches of changes.
//
// The stored position decides what is applied: a change that is visible in its snapshot is skipped, and a batch that
// starts after it is rejected. State, summary and position change in one transaction, so a batch that is delivered twice,
// late or out of order is never applied twice or in part.
//
// A join that reads its sources sees them as of the transaction's own snapshot. So it tops up what was delivered
// with the later outbox rows, and moves to that snapshot.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/changes"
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
	// InOutbox says that the batch has no chunks, so the plan reads its changes from the outbox.
	InOutbox bool
}

// Close frees the batch's data.
func (b Batch) Close() {
	for _, chunk := range b.Chunks {
		chunk.Data.Close()
	}
}

// Applier applies batches to one summary.
type Applier struct {
	Summary store.Summary
	// Holder is this process's name in the position.
	Holder string
	// Heal clears the summary's failure along with the next commit.
	Heal bool

	// deleteFirst is set once an update in place has caused a unique violation.
	deleteFirst bool
	program     *program
	// position is the one that the next batch is expected to find.
	position store.Position
	// stateBytes is the last measured size of a remote summary's state.
	stateBytes int64
}

const (
	// measurable is the smallest batch from which the cost per change can be estimated.
	measurable   = 5000
	mostAttempts = 6
)

// Apply applies the batches that are newer than the position, in one transaction, and returns the position.
func (a *Applier) Apply(ctx context.Context, s store.Sessions, batches []Batch) (store.Position, error) {
	var locks []string
	for range mostAttempts {
		position, err := a.attempt(ctx, s, batches, &locks)
		switch {
		case database.HasCode(err, pgerrcode.UniqueViolation, pgerrcode.ExclusionViolation) && !a.deleteFirst:
			a.deleteFirst = true
		case errors.Is(err, errAgain):
		case err != nil:
			if database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation) && a.program != nil && a.program.used {
				a.program = nil // a source was renamed
				continue
			}
			return position, err
		default:
			return position, nil
		}
	}
	return a.position, fmt.Errorf("%w: %w", store.ErrBusy, errAgain)
}

// attempt opens a transaction based on what the last one found. If that is outdated, it records why and returns errAgain.
func (a *Applier) attempt(ctx context.Context, s store.Sessions, batches []Batch, locks *[]string) (position store.Position, err error) {
	defer s.Rollback()
	started := time.Now()
	if a.program == nil || !a.program.serves(a.position) {
		if err := a.load(ctx, s); err != nil {
			return a.position, err
		}
	}
	next, r, expected := a.program.expect(a.position, batches, s)
	opened, err := a.open(ctx, s, batches, r, locks)
	if err != nil {
		return a.position, err
	}
	stale := !a.position.SamePlace(opened.Position)
	switch a.position = opened.Position; {
	case stale:
		return a.position, errAgain
	case expected != nil:
		return a.position, expected
	case r.topsUp:
		if err := a.topUp(ctx, r, opened, &next, locks); err != nil {
			return a.position, err
		}
	}
	if next.SamePlace(a.position) && !a.Heal {
		return a.position, nil
	}
	if err := r.apply(ctx, a.deleteFirst); err != nil {
		return a.position, err
	}
	moved := a.position
	moved.Snapshot, moved.Batch, moved.Clock, moved.Changes = next.Snapshot, next.Batch, next.Clock, moved.Changes+r.changes
	if r.changes >= measurable {
		rate := time.Since(started).Seconds() / float64(r.changes)
		moved.SecondsPerChange = (rate + cmp.Or(moved.SecondsPerChange, rate)) / 2
	}
	took := time.Since(started).Seconds()
	if moved.BusySeconds += took; a.program.used {
		moved.BatchSeconds = budget.FixedCost(moved.BatchSeconds, took, r.changes)
	}
	moved.Holder, moved.StateBytes = a.Holder, cmp.Or(a.stateBytes, moved.StateBytes)
	if err := store.CommitBatch(ctx, s, a.Summary, moved, a.Heal); err != nil {
		return a.position, err
	}
	a.position, a.Heal, a.program.used = moved, false, true
	return moved, nil
}

// open begins the transaction, and reads the position under the apply lock.
func (a *Applier) open(ctx context.Context, s store.Sessions, batches []Batch, r *run, locks *[]string) (store.Opened, error) {
	opening := store.Opening{Summary: a.Summary, Settings: a.program.BatchSettings, ReadsSummaries: a.program.compiled.OverFreshRows != ""}
	for _, batch := range batches {
		if batch.ID != "" {
			opening.Batches = append(opening.Batches, batch.ID)
		}
	}
	if r.topsUp {
		*locks = r.expectedLocks(*locks)
		opening.TopUp = &store.TopUp{Since: r.since, Tables: builds.Tables(a.program.readers), Locks: *locks}
	}
	opened, err := store.OpenBatch(ctx, s, opening)
	switch {
	case err != nil:
		return opened, err
	case opened.Busy:
		return opened, store.ErrBusy
	case opened.Holder != "" && opened.Holder != a.Holder:
		return opened, ErrDeposed
	case !opened.Known:
		return opened, GapUnknownBatch
	case opened.Snapshot.IsZero():
		return opened, GapNoPosition
	case !opened.Beneath.IsHeldBy(opened.Held):
		return opened, GapHeldKeys
	}
	return opened, nil
}

// topUp adds the later outbox rows to a run, and moves next to the transaction's own snapshot.
func (a *Applier) topUp(ctx context.Context, r *run, opened store.Opened, next *store.Position, locks *[]string) error {
	if opened.Outbox.Renamed {
		a.program = nil
		return errAgain
	}
	if err := r.addOutbox(ctx, opened.Outbox, a.position); err != nil {
		return err
	}
	// A lock taken after the snapshot does not protect against a TRUNCATE in between.
	if needed := r.locks(*locks); len(needed) > len(*locks) {
		*locks = needed
		return errAgain
	}
	if r.changed() || !next.SamePlace(a.position) {
		next.Snapshot = opened.Outbox.Snapshot
	}
	return a.program.checkIndexes(ctx, r.conn)
}

// expect returns the position after the batches, and the run that applies them.
func (p *program) expect(from store.Position, batches []Batch, s store.Sessions) (store.Position, *run, error) {
	r := p.newRun(s, from)
	next := from
	var chunks []changes.Chunk
	for _, batch := range batches {
		ticks := batch.Tick && batch.Clock.After(next.Clock)
		// A plan that tops up has passed the batch's snapshot, but still takes its clock.
		if next.Snapshot.Covers(batch.To) && (!ticks || !r.topsUp && !batch.To.Covers(next.Snapshot)) {
			continue
		}
		if !next.Snapshot.Covers(batch.From) {
			return from, r, GapMissedBatch
		} else if !r.topsUp && batch.Fingerprint != next.Fingerprint {
			return from, r, GapCaptureChanged
		}
		for _, chunk := range batch.Chunks {
			chunk.Seen = next.Snapshot
			chunks = append(chunks, chunk)
		}
		if next.Snapshot, next.Batch = changes.Later(next.Snapshot, batch.To), batch.ID; ticks {
			next.Clock = batch.Clock
		}
		r.inOutbox = r.inOutbox || batch.InOutbox
	}
	return next, r, r.deliver(chunks, next)
}

// CheckTarget returns NeedsRebuild if something that the plan uses has changed in a remote target, and otherwise
// measures the state, for the next commit to report.
func (a *Applier) CheckTarget(ctx context.Context, s store.Sessions, p store.Position) (err error) {
	build, err := loadBuild(ctx, s.Target, p)
	if err == nil {
		err = checkDigest(ctx, s.Target, build)
	}
	if err == nil {
		a.stateBytes, err = store.StateBytes(ctx, s.Target, p.Build)
	}
	return err
}

package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// ErrCaptureChanged says that capture needs repair, or was changed while it was being read. Trying again helps.
var ErrCaptureChanged = errors.New("capture was changed while the outbox was being read")

// checkFingerprint returns the reason, if any, why deltas cannot be applied from a position.
func checkFingerprint(ctx context.Context, source *database.Conn, p store.Position) error {
	switch fingerprint, err := store.Fingerprint(ctx, source, p.Definition); {
	case err != nil:
		return err
	case fingerprint == "":
		return GapCaptureChanged // catching up starts with Repair
	case fingerprint != p.Fingerprint:
		return errChanged
	}
	return nil
}

var errChanged = &NeedsRebuild{"its sources, their triggers, or something else that it uses changed in a way that fires no trigger"}

// Read returns the batch from a position to the snapshot of the source's open REPEATABLE READ transaction. For a
// summary in another database it copies the changes out of the outboxes. The caller closes it.
func Read(ctx context.Context, source *database.Conn, summary store.Summary, p store.Position) (Batch, error) {
	return read(ctx, source, summary, p, summary.Target != "")
}

func read(ctx context.Context, source *database.Conn, summary store.Summary, p store.Position, copied bool) (batch Batch, err error) {
	batch = Batch{Range: changes.Range{From: p.Snapshot}, Tick: summary.Tick > 0, InOutbox: !copied}
	now, err := store.ReadNow(ctx, source, summary.Definition, p.Snapshot)
	switch batch.To, batch.Clock, batch.Fingerprint = now.Snapshot, now.Clock, now.Fingerprint; {
	case err != nil:
		return batch, err
	case p.Snapshot.IsZero() || p.Generation != summary.Generation || !batch.To.Covers(p.Snapshot):
		return batch, &NeedsRebuild{"a database was restored, upgraded or promoted"}
	case now.Fingerprint == "" && p.Fingerprint != "" && now.Resolves:
		return batch, ErrCaptureChanged
	case p.Fingerprint != now.Fingerprint || p.Fingerprint == "" || p.Definition != summary.Definition:
		return batch, errChanged
	case !now.Reaches:
		return batch, &NeedsRebuild{"the outbox no longer has all the changes since its position"}
	case !copied:
		return batch, nil
	}
	sources, err := store.Sources(ctx, source)
	for _, s := range sources {
		if err == nil && slices.Contains(summary.Sources, s.ID) {
			chunk := changes.Chunk{Source: s.ID, Numbers: s.Numbers, Data: &changes.Spool{}, Seen: p.Snapshot}
			batch.Chunks, err = append(batch.Chunks, chunk), s.Copy(ctx, source, batch.Range, chunk.Data)
		}
	}
	if err == nil {
		return batch, nil
	}
	batch.Close()
	if database.HasCode(err, pgerrcode.UndefinedColumn, pgerrcode.UndefinedTable) {
		return batch, ErrCaptureChanged
	}
	return batch, fmt.Errorf("read the outbox: %w", err)
}

// Repair repairs the capture of a summary's sources if its fingerprint says so.
func Repair(ctx context.Context, source *database.Conn, summary store.Summary) error {
	fingerprint, err := store.Fingerprint(ctx, source, summary.Definition)
	if err != nil || fingerprint != "" {
		return err
	}
	if restored, err := store.Recover(ctx, source); err != nil {
		return err
	} else if restored {
		return &NeedsRebuild{"the database was restored, upgraded or promoted"}
	}
	return store.Reconcile(ctx, source, summary.Sources, nil)
}

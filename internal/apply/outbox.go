package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// ErrCaptureChanged says that an outbox was altered while it was being read. Reading again mends it.
var ErrCaptureChanged = errors.New("capture was changed while the outbox was being read")

// Read returns the batch from a position to the snapshot of the source's open REPEATABLE READ transaction,
// straight from the outboxes. The caller closes it.
func Read(ctx context.Context, source *database.Conn, summary store.Summary, p store.Position) (batch Batch, err error) {
	defer func() {
		if err != nil {
			batch.Close()
		}
	}()
	batch = Batch{Range: changes.Range{From: p.Snapshot}, Tick: summary.Tick > 0}
	err = source.QueryRow(ctx, "SELECT pg_current_snapshot()::text, now(), COALESCE(summaryctl_private.fingerprint($1), '')", summary.Definition).
		Scan(&batch.To, &batch.Clock, &batch.Fingerprint)
	if err != nil {
		return batch, err
	}
	switch {
	case p.Snapshot.IsZero() || p.Generation != summary.Generation || !batch.To.Covers(p.Snapshot):
		return batch, &NeedsRebuild{"a database was restored, upgraded or promoted"}
	case p.Fingerprint != batch.Fingerprint || p.Definition != summary.Definition:
		return batch, &NeedsRebuild{"its sources, their triggers, or something else that it uses changed in a way that fires no trigger"}
	}
	sources, err := database.Structs[changes.Source](ctx, source, changes.SelectSources)
	if err != nil {
		return batch, err
	}
	sources = slices.DeleteFunc(sources, func(s changes.Source) bool { return !slices.Contains(summary.Sources, s.ID) })
	if slices.ContainsFunc(sources, func(s changes.Source) bool { return !p.Snapshot.Covers(s.Trimmed) }) {
		return batch, &NeedsRebuild{"the outbox no longer has all the changes since its position"}
	}
	for _, s := range sources {
		chunk := changes.Chunk{Source: s.ID, Numbers: s.Numbers, Data: &changes.Spool{}, Seen: p.Snapshot}
		batch.Chunks = append(batch.Chunks, chunk)
		if err := s.Copy(ctx, source, batch.Range, chunk.Data); database.HasCode(err, "42703", "42P01") {
			return batch, ErrCaptureChanged
		} else if err != nil {
			return batch, fmt.Errorf("read the outbox: %w", err)
		}
	}
	return batch, nil
}

// Repair mends the capture of a summary's sources if its fingerprint says so.
func Repair(ctx context.Context, source *database.Conn, summary store.Summary) error {
	whole, err := database.Value[bool](ctx, source, "SELECT summaryctl_private.fingerprint($1) IS NOT NULL", summary.Definition)
	if err != nil || whole {
		return err
	}
	if restored, err := store.Recover(ctx, source); err != nil {
		return err
	} else if restored {
		return &NeedsRebuild{"the database was restored, upgraded or promoted"}
	}
	return store.Reconcile(ctx, source, summary.Sources, nil)
}

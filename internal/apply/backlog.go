package apply

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/builds"
	"github.com/summaryctl/summaryctl/internal/store"
)

// backlog returns a run over all pending changes that the source's open transaction sees. The caller has locked the
// sources and opened a transaction on the target. This changes that transaction's settings.
func backlog(ctx context.Context, s store.Sessions, summary store.Summary, staged bool) (*run, error) {
	position, err := store.LoadPosition(ctx, s.Target, summary.UID)
	if err != nil {
		return nil, err
	}
	batch, err := read(ctx, s.Source, summary, position, staged)
	if err != nil {
		return nil, err
	}
	defer batch.Close()
	p, err := newProgram(ctx, s, position)
	if err == nil {
		err = s.Target.Do(ctx, store.UseSettings, p.BatchSettings)
	}
	if err != nil {
		return nil, err
	}
	r := p.newRun(s, position)
	r.topsUp, r.staged, r.inOutbox = false, staged, !staged
	if err := r.deliver(batch.Chunks, store.Position{Snapshot: batch.To, Clock: batch.Clock}); err != nil {
		return nil, err
	}
	if staged {
		return r, r.stage(ctx)
	}
	found, err := store.SurveyOutbox(ctx, s.Source, position.Definition, store.TopUp{Since: r.since, Tables: builds.Tables(p.readers)})
	if err != nil {
		return nil, err
	}
	return r, r.addOutbox(ctx, found, position)
}

// Backlog applies all pending changes that the source's open transaction sees. It writes in the target's open transaction,
// which the caller must roll back. The caller has locked the sources.
func Backlog(ctx context.Context, s store.Sessions, summary store.Summary) error {
	r, err := backlog(ctx, s, summary, s.Remote())
	if err != nil {
		return err
	}
	return r.apply(ctx, true)
}

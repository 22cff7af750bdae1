package produce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/budget"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

const (
	// mostBytes is the most that is sent of one source in a batch. Sending more would hold up the other sources.
	mostBytes = 32 << 20
	// fewBytes takes its place for a minute after a failure, whose cause may be a small disk under the stream.
	fewBytes = 64 << 10
)

const streamFull = "the stream is full or too small for a batch, so consumers will read the outbox instead; a larger nats.max_bytes avoids this"

type batch struct {
	*store.Cut
	id       string
	contents map[int32]stream.Contents
}

// recipient is a follower that a batch concerns.
type recipient struct {
	*follower
	direct bool // it is to read the outbox itself, or rebuild
}

// cut publishes the changes since the last cut, and reports whether there were any.
func (p *producer) cut(ctx context.Context) (bool, error) {
	defer p.conn.Rollback()
	started := time.Now()
	b, err := p.openBatch(ctx)
	if err != nil {
		return false, err
	}
	recipients := p.recipients(b)
	if len(recipients) == 0 {
		p.from = b.To
		return false, nil
	}
	for _, source := range p.sources {
		if err := p.send(ctx, b, source, recipients); err != nil {
			return false, p.setAside(source.ID, err)
		}
	}
	var id string
	var durable bool
	var definitions []int64
	for _, r := range recipients {
		if !r.direct {
			id, durable = b.id, durable || r.Target != ""
		}
		if r.direct || !r.TopsUp {
			definitions = append(definitions, r.Definition)
		}
	}
	fingerprints, number, err := b.Close(ctx, p.conn, definitions, id, durable)
	if err != nil {
		return false, err
	}
	p.charge(b, recipients, time.Since(started))
	for _, r := range recipients {
		p.publisher.Mark(ctx, r.ID, p.mark(b, number, r, fingerprints[r.Definition]))
		r.cursor, r.markedAt = b.To, time.Now()
		r.clock.sent(b.Clock)
	}
	p.from = b.To
	return len(b.Changes) > 0, p.flush(ctx)
}

// charge counts a batch against the budget.
func (p *producer) charge(b *batch, recipients []recipient, took time.Duration) {
	var size int64
	for _, count := range b.Changes {
		size += count
	}
	var spenders []*budget.Spender
	for _, r := range recipients {
		if !r.direct {
			spenders = append(spenders, &r.spender)
		}
	}
	p.budget.Charge(time.Now(), took.Seconds(), size, spenders)
}

// send publishes a source's changes, if some recipient takes them from the stream. If they prove too large, their
// readers go to the outbox instead.
func (p *producer) send(ctx context.Context, b *batch, source changes.Source, recipients []recipient) error {
	reads := func(r recipient) bool { return !r.direct && slices.Contains(r.Sources, source.ID) }
	if b.Changes[source.ID] == 0 || !slices.ContainsFunc(recipients, reads) {
		return nil
	}
	limit := int64(mostBytes)
	if time.Since(time.Unix(p.StreamFailedAt.Load(), 0)) < time.Minute {
		limit = fewBytes
	}
	parts := p.publisher.Parts(ctx, b.id, source.ID, source.Numbers, min(limit, p.channel.BatchRoom()))
	if err := source.Copy(ctx, p.conn, b.Range, parts); err != nil {
		return fmt.Errorf("read an outbox: %w", err)
	}
	contents, whole := parts.Finish()
	if !whole && p.channel.BatchRoom() < limit {
		p.Log.Warn(streamFull)
	}
	b.contents[source.ID] = contents
	for i, r := range recipients {
		recipients[i].direct = r.direct || !whole && reads(r)
	}
	return nil
}

// flush waits for JetStream. A full stream is emptied; the audit then sends its consumers to the outbox.
func (p *producer) flush(ctx context.Context) error {
	err := p.publisher.Flush(ctx)
	if err != nil {
		p.StreamFailedAt.Store(time.Now().Unix())
	}
	if errors.Is(err, stream.ErrFull) && time.Since(p.audit.emptiedAt) > 100*time.Millisecond {
		p.Log.Warn(streamFull, "error", err)
		for _, f := range p.followers {
			f.markedAt = time.Time{}
		}
		err, p.audit.emptiedAt, p.audit.at = p.channel.Empty(ctx), time.Now(), time.Time{}
	}
	if err != nil {
		return &stream.Failure{Err: fmt.Errorf("publish to JetStream: %w", err)}
	}
	return nil
}

// openBatch takes the snapshot, and finds the sources that changed.
func (p *producer) openBatch(ctx context.Context) (*batch, error) {
	counted := p.readableSources()
	cut, err := store.OpenCut(ctx, p.conn, p.from, counted)
	if err != nil {
		return nil, p.findUnreadable(ctx, counted, err)
	}
	if cut.SourcesRevision != p.sourcesRevision {
		if p.sources, err = store.Sources(ctx, p.conn); err != nil {
			return nil, err
		}
		p.sourcesRevision = cut.SourcesRevision
	}
	if cut.Revision != p.revision {
		if err := p.follow(ctx, cut.Revision, cut.To); err != nil {
			return nil, err
		}
	}
	if readable := p.readableSources(); !slices.Equal(readable, counted) {
		cut.From = p.from
		if err := cut.Count(ctx, p.conn, readable); err != nil {
			return nil, p.findUnreadable(ctx, readable, err)
		}
		counted = readable
	}
	// Whatever was not counted is taken to have changed, by too much to send.
	for _, source := range p.followedSources() {
		if !slices.Contains(counted, source) {
			cut.Changes[source] = store.LargeBatch
		}
	}
	return &batch{Cut: cut, id: uuid.NewString(), contents: map[int32]stream.Contents{}}, nil
}

func (p *producer) recipients(b *batch) (recipients []recipient) {
	for _, f := range p.followers {
		var size int64
		for _, source := range f.Sources {
			size += b.Changes[source]
		}
		if size > 0 || f.clock.due {
			recipients = append(recipients, recipient{follower: f, direct: f.Strategy == store.Recompute || size >= store.LargeBatch})
		}
	}
	return recipients
}

// start returns the snapshot that a follower's position must have reached for the next batch to leave no gap.
func (p *producer) start(f *follower) changes.Snapshot {
	from := f.cursor
	for _, source := range p.sources {
		if slices.Contains(f.Sources, source.ID) {
			from = changes.Later(from, source.Trimmed)
		}
	}
	return from
}

func (p *producer) mark(b *batch, number int64, r recipient, fingerprint string) stream.Mark {
	mark := stream.Mark{From: b.To, To: b.To, Clock: b.Clock, Tick: r.clock.due, Fingerprint: fingerprint}
	if r.direct {
		return mark
	}
	mark.Share = r.spender.Share
	mark.Batch, mark.Number, mark.From = b.id, number, p.start(r.follower)
	for _, source := range r.Sources {
		if contents, ok := b.contents[source]; ok {
			mark.Sources = append(mark.Sources, contents)
		}
	}
	return mark
}

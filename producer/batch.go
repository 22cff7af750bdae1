package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// largeBatch is the number of outbox rows from which a rebuild may be quicker than a delta.
const largeBatch = 10000

type batch struct {
	id string
	changes.Range
	clock    time.Time
	sizes    map[int32]int64 // of each source that changed, up to about largeBatch
	contents map[int32]stream.Contents
}

// recipient is a follower that a batch concerns.
type recipient struct {
	*follower
	fingerprint string
	direct      bool // it is to read the outbox itself, or rebuild
}

// cut publishes the changes since the last cut, and reports whether there were any.
func (p *producer) cut(ctx context.Context) (bool, error) {
	defer p.conn.Rollback()
	b, err := p.openBatch(ctx)
	if err != nil {
		return false, err
	}
	recipients, err := p.recipients(ctx, b)
	if err != nil || len(recipients) == 0 {
		p.from = b.To
		return false, err
	}
	for _, source := range p.sources {
		wanted := slices.ContainsFunc(recipients, func(r recipient) bool { return !r.direct && slices.Contains(r.Sources, source.ID) })
		if b.sizes[source.ID] == 0 || !wanted {
			continue
		}
		parts := p.publisher.Parts(ctx, b.id, source.ID, source.Numbers)
		if err := source.Copy(ctx, p.conn, b.Range, parts); err != nil {
			return false, fmt.Errorf("read an outbox: %w", err)
		}
		b.contents[source.ID] = parts.Finish()
	}
	number, err := store.RecordBatch(ctx, p.conn, b.id, b.To)
	if err != nil {
		return false, err
	}
	for _, r := range recipients {
		p.publisher.Mark(ctx, r.ID, p.mark(b, number, r))
		r.cursor, r.markedAt = b.To, time.Now()
		r.clock.sent(b.clock)
	}
	p.from = b.To
	return len(b.sizes) > 0, p.flush(ctx)
}

// flush waits for JetStream. A full stream is emptied; the audit then sends its consumers to the outbox.
func (p *producer) flush(ctx context.Context) error {
	err := p.publisher.Flush(ctx)
	if errors.Is(err, stream.ErrFull) && time.Since(p.audit.emptiedAt) > 100*time.Millisecond {
		p.Log.Warn("the stream is full, so consumers will read the outbox instead; a larger nats.max_bytes avoids this", "error", err)
		for _, f := range p.followers {
			f.markedAt = time.Time{}
		}
		err, p.audit.emptiedAt, p.audit.at = p.channel.Empty(ctx), time.Now(), time.Time{}
	}
	if err != nil {
		return &streamError{fmt.Errorf("publish to JetStream: %w", err)}
	}
	return nil
}

// openBatch takes the snapshot, and finds the sources that changed. The transaction has written nothing by
// then, which matters: a snapshot does not list its own transaction as open.
func (p *producer) openBatch(ctx context.Context) (*batch, error) {
	b := &batch{id: uuid.NewString(), sizes: map[int32]int64{}, contents: map[int32]stream.Contents{}}
	var revision string
	opening := &pgx.Batch{}
	opening.Queue("BEGIN ISOLATION LEVEL REPEATABLE READ")
	opening.Queue("SELECT pg_current_snapshot()::text, now(), (" + store.Revision + ")").
		QueryRow(func(row pgx.Row) error { return row.Scan(&b.To, &b.clock, &revision) })
	opening.Queue(changes.SelectSources).Query(func(rows pgx.Rows) (err error) {
		p.sources, err = pgx.CollectRows(rows, pgx.RowToStructByPos[changes.Source])
		return err
	})
	if err := p.conn.SendBatch(ctx, opening).Close(); err != nil {
		return nil, err
	}
	if revision != p.revision {
		if err := p.follow(ctx, revision, b.To); err != nil {
			return nil, err
		}
	}
	b.From = p.from
	var probes []string
	for _, source := range p.sources {
		probes = append(probes, fmt.Sprintf("SELECT %d, sum(n) FROM (SELECT n FROM %s WHERE %s LIMIT %d) o HAVING count(*) > 0",
			source.ID, changes.Outbox(source.ID), changes.Condition, largeBatch))
	}
	if len(probes) == 0 || len(p.followers) == 0 {
		return b, nil
	}
	var source int32
	var size int64
	rows, _ := p.conn.Query(ctx, strings.Join(probes, " UNION ALL "), b.Args()...) // the error comes with the rows
	_, err := pgx.ForEachRow(rows, []any{&source, &size}, func() error { b.sizes[source] = size; return nil })
	return b, err
}

func (p *producer) recipients(ctx context.Context, b *batch) ([]recipient, error) {
	var recipients []recipient
	var definitions []int64
	for _, f := range p.followers {
		var size int64
		for _, source := range f.Sources {
			size += b.sizes[source]
		}
		if size == 0 && !f.clock.due {
			continue
		}
		r := recipient{follower: f, direct: f.Strategy == store.Recompute}
		if size >= largeBatch && f.Strategy == store.Auto {
			// The consumer will come to the same view, and nothing has to be sent.
			if err := p.conn.QueryRow(ctx, "SELECT summaryctl_private.rebuild_is_cheaper($1) IS NOT NULL", f.ID).Scan(&r.direct); err != nil {
				return nil, err
			}
		}
		recipients, definitions = append(recipients, r), append(definitions, f.Definition)
	}
	if len(recipients) == 0 {
		return nil, nil
	}
	fingerprints, err := database.Values[string](ctx, p.conn, `SELECT COALESCE(f.fingerprint, '') FROM unnest($1::bigint[]) WITH ORDINALITY d(id, place)
		LEFT JOIN summaryctl_private.fingerprints($1) f ON f.definition = d.id ORDER BY place`, definitions)
	for i, fingerprint := range fingerprints {
		recipients[i].fingerprint = fingerprint
	}
	return recipients, err
}

// start returns the snapshot that a follower's position has to cover for the next batch to be all it lacks.
func (p *producer) start(f *follower) changes.Snapshot {
	from := f.cursor
	for _, source := range p.sources {
		if slices.Contains(f.Sources, source.ID) {
			from = changes.Later(from, source.Trimmed)
		}
	}
	return from
}

func (p *producer) mark(b *batch, number int64, r recipient) stream.Mark {
	mark := stream.Mark{From: b.To, To: b.To, Clock: b.clock, Tick: r.clock.due, Fingerprint: r.fingerprint}
	if r.direct {
		return mark
	}
	mark.Batch, mark.Number, mark.From = b.id, number, p.start(r.follower)
	for _, source := range r.Sources {
		if contents, ok := b.contents[source]; ok {
			mark.Sources = append(mark.Sources, contents)
		}
	}
	return mark
}

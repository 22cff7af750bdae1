package produce

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// remindAfter is how long a follower may lag behind its last mark before that mark is taken to be lost.
const remindAfter = time.Second

// audit is what the producer remembers between its checks of the followers' positions.
type audit struct {
	at        time.Time
	pause     time.Duration
	stale     bool // something has happened, or somebody was behind, since the last check
	emptiedAt time.Time

	// Messages up to sequence may be purged once every follower has come as far as snapshot.
	sequence, purged uint64
	snapshot         changes.Snapshot
	purgedAt         time.Time
}

// checkFollowers detects what no batch would reveal: a change to the catalog, or the loss of a last mark. It asks the
// affected follower to catch up, and purges the messages that all have applied.
func (p *producer) checkFollowers(ctx context.Context) error {
	a := &p.audit
	if !a.stale || len(p.followers) == 0 || time.Since(a.at) < a.pause {
		return nil
	}
	started := time.Now()
	standings, err := store.Standings(ctx, p.conn, p.followerIDs())
	if err != nil {
		return err
	}
	a.at, a.pause, a.stale = time.Now(), min(max(100*time.Millisecond, 8*p.PollInterval, 100*time.Since(started)), time.Second), false
	applied := true
	for i, f := range p.followers {
		standing := standings[i]
		f.spender.Cost = standing.BatchSeconds
		applied = applied && standing.Position.Covers(changes.Earlier(f.cursor, a.snapshot))
		if standing.Fits && standing.Position.Covers(p.start(f)) {
			continue
		}
		a.stale = true
		if wait := time.Since(f.markedAt); wait > remindAfter || !standing.Fits && wait > remindAfter/5 {
			p.publisher.Mark(ctx, f.ID, stream.Mark{From: p.start(f), To: p.start(f), Fingerprint: standing.Fingerprint, Share: f.spender.Share})
			f.markedAt = time.Now()
		}
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	if applied && time.Since(a.purgedAt) > time.Second {
		if a.sequence > a.purged {
			if err := p.channel.Purge(ctx, a.sequence); err != nil {
				return &stream.Failure{Err: err}
			}
		}
		a.purged, a.sequence, a.snapshot, a.purgedAt = a.sequence, p.publisher.Last, p.from, time.Now()
	}
	a.stale = a.stale || a.purged != p.publisher.Last
	return nil
}

package produce

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// errSetAside ends a cut that failed on one outbox. The next one goes without it.
var errSetAside = errors.New("an outbox cannot be read")

// setAside skips an outbox for a second: it is locked, was altered or dropped, or has a row that cannot be sent. Its
// summaries are told to read it directly, so that other summaries are not affected.
func (p *producer) setAside(source int32, cause error) error {
	if database.Code(cause) == "" || p.conn.IsClosed() {
		return cause
	}
	p.Log.Debug("an outbox is left to its consumers", "source", source, "sqlstate", database.Code(cause))
	p.unreadable[source] = time.Now().Add(time.Second)
	return errSetAside
}

// findUnreadable sets aside the outboxes that made a statement over all of them fail.
func (p *producer) findUnreadable(ctx context.Context, sources []int32, cause error) error {
	p.conn.Rollback()
	for _, source := range sources {
		if err := store.CheckOutbox(ctx, p.conn, source); err != nil {
			if cause = p.setAside(source, err); !errors.Is(cause, errSetAside) {
				break
			}
		}
	}
	return cause
}

// followedSources lists, in order, the sources that some follower reads.
func (p *producer) followedSources() (sources []int32) {
	for _, f := range p.followers {
		sources = append(sources, f.Sources...)
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// readableSources is followedSources less those that are set aside.
func (p *producer) readableSources() []int32 {
	for source, until := range p.unreadable {
		if time.Now().After(until) {
			delete(p.unreadable, source)
		}
	}
	return slices.DeleteFunc(p.followedSources(), func(source int32) bool { return !p.unreadable[source].IsZero() })
}

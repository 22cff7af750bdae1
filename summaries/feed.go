package summaries

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/feed"
)

// Event is one event of a feed. A subscriber that starts empty at each reset, and applies each change, has at every commit
// a state that the table really had.
type Event struct {
	// Type is "reset", "change" or "commit".
	Type string
	// Columns has the names of the table's columns in their order, for a reset and a change. It must not be modified.
	Columns []string
	// Old is the row that a change takes away, and New the one that it adds; either may be nil. Each has a column's text
	// by its name, or nil for NULL.
	Old, New map[string]*string
	// Cursor is where to resume after a commit.
	Cursor string
	// Held lists the subscriber's keys that are held at a commit, and whose rows are therefore stale.
	Held []*string
}

// MarshalJSON returns the event as NATS and browsers get it.
func (e Event) MarshalJSON() ([]byte, error) {
	return feed.Event{Type: e.Type, Old: e.Old, New: e.New, Cursor: e.Cursor, Held: e.Held}.JSON(), nil
}

// WatchOptions changes what Watch does.
type WatchOptions struct {
	// Key, if set, selects the rows that have this value of the summary's key.
	Key *string
	// From is the cursor of the last commit that the subscriber has. Empty starts with the table's present rows.
	From string
	// Once returns after a commit that includes all that the table showed at the call.
	Once bool
}

// Watch passes the events of a summary's feed to handle, until ctx ends or handle fails, and returns that error. It needs
// no Run, and only SELECT on the summary; it refuses a role from which a policy hides rows. Unless Once is set, it
// reconnects for ever.
func (c *Client) Watch(ctx context.Context, name string, o WatchOptions, handle func(Event) error) error {
	from, err := feed.ParseCursor(o.From)
	if err != nil {
		return classify(err)
	}
	return classify(feed.Watch(ctx, c.inner, name, feed.Subscription{Key: o.Key, At: from, Send: func(e feed.Event) error {
		return handle(Event{Type: e.Type, Columns: e.Columns, Old: e.Old, New: e.New, Cursor: e.Cursor, Held: e.Held})
	}}, o.Once))
}

// FeedOptions says how Run keeps and serves feeds. The zero value opens no port.
type FeedOptions struct {
	// MaxBytes and MaxAge bound each feed's log. Zero selects 64 MiB and 24 hours.
	MaxBytes int64
	MaxAge   time.Duration
	// Listen, if set, is the host and port on which feeds are served as Server-Sent Events. It needs Secret.
	Listen string
	// Secret signs the subscribers' tokens, and has at least 32 bytes.
	Secret string
	// Origins are those whose pages may read feeds. Empty allows no other than that of Listen.
	Origins []string
	// MaxSubscribers bounds the subscribers on Listen. Zero selects 2,000.
	MaxSubscribers int
	// NATSListen, if set, is the host and port on which the embedded JetStream serves feeds, to clients that give NATSToken.
	NATSListen, NATSToken string
}

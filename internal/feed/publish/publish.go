// Package publish copies a feed from its log to JetStream.
//
// Each subject is a whole feed, of all rows or of one key: a chain of commits, each of which names the one before. The
// stream also has each subject's rows as of some commit, for a new client. Nothing of the stream is relied on, so after
// any doubt it is emptied and filled again.
package publish

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// Job is one feed to publish.
type Job struct {
	Summary store.Summary
	Pools   feed.Pools
	Stream  *stream.Feeds
	Signals *feed.Signals
	Log     *slog.Logger
}

// ErrRemoved, as the cause of the end of Run's context, has the feed's messages removed.
var ErrRemoved = errors.New("the feed was removed")

var (
	errStartAgain = errors.New("the feed or its stream no longer goes on from what was published")
	errNoRoom     = errors.New("the stream of feeds is too small for the summaries' rows; raise its max_bytes, or nats.max_bytes")
)

const (
	// auditEvery is how often the stream is checked for what was published.
	auditEvery = 2 * time.Second
	// fewKeys is how many keys' cursors are remembered in any case.
	fewKeys = 100_000
)

// Run publishes until ctx ends.
func Run(ctx context.Context, job Job) {
	var backoff lease.Backoff
	var last *stream.FeedPublisher
	for ctx.Err() == nil {
		p, started := &publisher{Job: job, open: map[feed.Scope]*message{}}, time.Now()
		err := p.run(ctx)
		if p.out != nil {
			last = p.out
		}
		_ = backoff.After(ctx, err, func(text string) {
			if !errors.Is(err, errStartAgain) {
				job.Log.Warn("the feed will be published to NATS again", "error", text)
			}
		})
		if errors.Is(err, errNoRoom) {
			_ = database.Sleep(ctx, min(10*time.Since(started), time.Hour))
		}
	}
	if last != nil && errors.Is(context.Cause(ctx), ErrRemoved) {
		brief, cancel := database.CleanupContext(ctx)
		defer cancel()
		_ = last.Purge(brief) // otherwise they age out
	}
}

// publisher is one filling of the stream, and what follows it.
type publisher struct {
	Job
	feed feed.Feed
	out  *stream.FeedPublisher

	at feed.Cursor
	// cursors has each subject's last cursor, or else base has. held is as of at.
	cursors map[feed.Scope]feed.Cursor
	base    feed.Cursor
	held    []*string
	// open has the subjects on which a commit has begun, and buffered counts their unsent bytes.
	open     map[feed.Scope]*message
	buffered int

	// The first and the last message of the present rows, and the last of all.
	firstRows, lastRows, tail stored
	keys                      int // among those rows
	lastCursor                string
	// lastOfAll, if set, is what the next message to the subject of all rows must follow.
	lastOfAll uint64
}

type stored struct {
	sequence uint64
	cursor   string
}

func (p *publisher) run(ctx context.Context) error {
	if err := p.start(ctx); err != nil {
		return err
	}
	if err := p.publishRows(ctx, false); err != nil {
		return err
	}
	p.Log.Info("publishing its feed to NATS", "subjects", p.out.Prefix+">")
	var pace feed.Pace
	for audited := time.Now(); ; {
		signal := p.Signals.Next(p.feed.Name)
		if err := p.publishLog(ctx, nil); err != nil {
			return err
		}
		if time.Since(audited) > auditEvery {
			if err := p.audit(ctx); err != nil {
				return err
			}
			audited = time.Now()
		}
		if err := pace.Wait(ctx, signal, p.at); err != nil {
			return err
		}
	}
}

// start empties the feed's subjects, and finds the oldest cursor that a client may have.
func (p *publisher) start(ctx context.Context) (err error) {
	var name string
	err = p.Pools[""].With(ctx, "", func(conn *database.Conn) (err error) {
		if name, err = database.Value[string](ctx, conn, "SELECT current_database()"); err == nil {
			p.Summary, err = store.Load(ctx, conn, p.Summary.ID) // it may have been renamed
		}
		return err
	})
	if err != nil {
		return err
	}
	p.feed = feed.Feed{Name: p.Summary.Name, Pool: p.Pools[p.Summary.Target]}
	page, err := p.feed.Read(ctx, feed.Cursor{})
	if err != nil {
		return err
	}
	err = p.feed.Pool.With(ctx, "", func(conn *database.Conn) error {
		first, err := store.FirstPublished(ctx, conn, p.Summary.UID, page.FeedPlace)
		p.at, p.base, p.cursors = feed.Cursor(first), feed.Cursor(first), map[feed.Scope]feed.Cursor{}
		return err
	})
	if err != nil {
		return err
	}
	if p.out, err = p.Stream.Publisher(ctx, name, p.Summary.Schema, p.Summary.Table); err != nil {
		return err
	}
	return p.out.Purge(ctx)
}

// audit notices messages that the stream has lost, and publishes the rows again once it has discarded them.
func (p *publisher) audit(ctx context.Context) error {
	for i, message := range []stored{p.firstRows, p.lastRows, p.tail} {
		switch has, err := p.out.Has(ctx, message.sequence, message.cursor); {
		case err != nil:
			return err
		case !has && i == 0:
			p.lastOfAll = 0
			return p.publishRows(ctx, false)
		case !has:
			return errStartAgain
		}
	}
	if len(p.cursors) > max(fewKeys, 2*p.keys) {
		return p.publishRows(ctx, true)
	}
	return nil
}

// publishLog publishes the commits up to a cursor, or with nil those that the log has now.
func (p *publisher) publishLog(ctx context.Context, until *feed.Cursor) error {
	from := p.at
	for until == nil || p.at.Place < until.Place {
		page, err := p.feed.Read(ctx, p.at)
		if err != nil {
			return err
		} else if !page.Follows(p.at) || len(page.Parts) == 0 && until != nil {
			return errStartAgain
		} else if until == nil {
			until = new(page.End())
		}
		for _, part := range page.Parts {
			if part.Place <= until.Place {
				if err := p.publishPart(ctx, page, part); err != nil {
					return err
				}
			}
		}
	}
	if p.at == from {
		return nil
	}
	// Each commit ends on the subject of all rows.
	err := p.flush(ctx, &p.tail)
	p.lastOfAll = p.tail.sequence
	return err
}

// flush waits until all that was sent is stored, and notes the last message.
func (p *publisher) flush(ctx context.Context, last *stored) error {
	err := p.out.Flush(ctx)
	*last = stored{p.out.Last, p.lastCursor}
	return err
}

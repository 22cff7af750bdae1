package feed

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
)

// Heartbeat is how often a subscriber whose key does not change gets a later cursor, so that its own stays within the log.
const Heartbeat = 15 * time.Second

// Subscription is one subscriber's reading of a feed.
type Subscription struct {
	Feed Feed
	// Key, if set, selects the rows that have this value of the key.
	Key *string
	// At is how far it has read.
	At Cursor
	// Admit, if set, says whether the subscriber may see a page.
	Admit func(Page) error
	Send  func(Event) error

	page   Page  // the last one, without its parts
	scope  Scope // Key, as read for that page
	failed error

	held        []*string // as of the last commit that was read
	inCommit    bool      // At is in the middle of one
	unconfirmed bool      // the subscriber lacks something that only a commit event can tell it
	confirmedAt time.Time // of the last commit event
}

// Watch follows a feed until ctx ends, or with once until it has all that the table showed at the call.
func Watch(ctx context.Context, c *client.Client, name string, s Subscription, once bool) (err error) {
	pools := NewPools(c, 1)
	defer pools.Close()
	if s.Feed, _, err = pools.Open(ctx, name, true); err != nil {
		return err
	}
	var pace Pace
	var backoff lease.Backoff
	for {
		switch err := s.catchUp(ctx); {
		case err == nil && once:
			return nil
		case err == nil:
			_ = pace.Wait(ctx, nil, s.At) // the next reading fails if ctx has ended
		case !s.mayRetry(ctx, err) || once && !database.IsLockConflict(err):
			return err
		default:
			_ = backoff.After(ctx, err, func(text string) { c.Log.Warn("the feed will be read again", "error", text) })
		}
	}
}

// mayRetry reports whether a subscription can outlast an error.
func (s *Subscription) mayRetry(ctx context.Context, err error) bool {
	return ctx.Err() == nil && s.failed == nil && database.IsTransient(err)
}

func (s *Subscription) send(event Event) {
	if s.failed == nil {
		s.failed = s.Send(event)
	}
}

// catchUp reads until it has all that was committed before the call. The first call ends with a commit event.
func (s *Subscription) catchUp(ctx context.Context) error {
	for goal := (Cursor{}); ; {
		page, err := s.Feed.Read(ctx, s.At)
		if err != nil {
			return err
		}
		if !page.Follows(s.At) {
			return s.startAgain(ctx)
		}
		if err := s.use(ctx, page); errors.Is(err, errOtherHistory) {
			continue
		} else if err != nil {
			return err
		}
		if goal.History == "" {
			goal = page.End()
		}
		if len(page.Parts) == 0 {
			s.held = page.HeldAmong(page.Held, s.scope)
		}
		for _, part := range page.Parts {
			next := entry{cursor: page.After(part), ends: part.Ends, held: part.Held}
			err := page.Changes(part, func(scope Scope, event Event) {
				if scope == s.scope {
					next.events = append(next.events, event)
				}
			})
			if err != nil {
				return err
			}
			s.take(next)
		}
		if s.failed != nil {
			return s.failed
		} else if s.At.Place >= goal.Place && !s.inCommit {
			s.confirmIf(s.confirmedAt.IsZero() || s.unconfirmed)
			return s.failed
		}
	}
}

var errOtherHistory = errors.New("the feed's history has changed")

// use checks that the subscriber may see a page, and reads its key if that has not been done.
func (s *Subscription) use(ctx context.Context, page Page) error {
	if s.Admit != nil {
		if err := s.Admit(page); err != nil {
			return err
		}
	}
	if s.Key != nil && !s.scope.Keyed {
		var key Scope
		now, err := s.Feed.inSnapshot(ctx, func(conn *database.Conn, now Page) (err error) {
			key, err = now.readKey(ctx, conn, *s.Key)
			return err
		})
		if err != nil {
			return err
		} else if now.History != page.History {
			return errOtherHistory
		}
		s.scope = key
	}
	page.Parts = nil
	s.page = page
	return nil
}

// startAgain sends the table's present rows.
func (s *Subscription) startAgain(ctx context.Context) error {
	rows, err := s.Feed.Rows(ctx, s.Key, false)
	if err != nil {
		return err
	}
	defer rows.Close()
	s.scope, s.At = rows.scope, Cursor{}
	if err := s.use(ctx, rows.Page); err != nil {
		return err
	}
	s.send(Event{Type: Reset, Columns: rows.Columns})
	err = rows.Each(func(_ Scope, event Event) error {
		s.send(event)
		return errors.Join(s.failed, ctx.Err())
	})
	if err != nil {
		return err
	}
	s.unconfirmed = true
	s.take(entry{cursor: rows.End(), ends: true, held: rows.Held})
	return s.failed
}

// entry is what one part of the log has for one subscriber.
type entry struct {
	cursor Cursor
	events []Event
	ends   bool
	held   []*string
}

// take sends an entry's changes. It leaves out a commit that tells the subscriber nothing.
func (s *Subscription) take(next entry) {
	for _, event := range next.events {
		s.send(event)
	}
	s.At, s.inCommit, s.unconfirmed = next.cursor, !next.ends, s.unconfirmed || len(next.events) > 0
	if next.ends {
		held := s.page.HeldAmong(next.held, s.scope)
		differs := len(s.page.HeldOrHealed(s.held, held)) > 0
		s.held = held
		s.confirmIf(s.unconfirmed || differs || time.Since(s.confirmedAt) >= Heartbeat)
	}
}

func (s *Subscription) confirmIf(needed bool) {
	if needed {
		s.send(Event{Type: Commit, Cursor: s.At.String(), Held: s.held})
		s.unconfirmed, s.confirmedAt = false, time.Now()
	}
}

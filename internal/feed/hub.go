package feed

import (
	"context"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
)

// window is how many bytes of events a subscriber may fall behind its relay. It then reads the log by itself, until it
// has caught up. So the queues of one feed hold no more than this between them.
const window = 4 << 20

// Hub reads each feed once, for all the subscribers that keep up with it.
type Hub struct {
	// Pools are for the hub alone, so that it never waits for a subscriber's first rows.
	Pools   Pools
	Signals *Signals

	mu     sync.Mutex
	relays map[string]*relay
}

// relay passes one feed's log to its seats, for as long as it has any and nothing about the feed changes. The hub's
// mutex guards it and its seats.
type relay struct {
	page   Page
	at     Cursor
	latest entry // the last commit, with no events
	sent   int64 // bytes
	seats  map[Scope]map[*seat]bool
	// touched has those that were sent a part of the commit that is being read.
	touched map[Scope]bool
	waiting map[*seat]bool // those whose queue is not empty
	ended   bool
}

// seat is a subscriber's queue at a relay.
type seat struct {
	scope   Scope
	queue   []queued
	dropped bool
	ready   chan struct{}
}

type queued struct {
	entry
	sent int64 // by the relay before it
}

// Follow serves a subscription until ctx ends or it fails. It calls idle whenever it has sent all that there is, and at
// each heartbeat.
func (h *Hub) Follow(ctx context.Context, s *Subscription, idle func() error) error {
	var backoff lease.Backoff
	for {
		err := s.catchUp(ctx)
		if err == nil {
			err = h.sit(ctx, s, idle)
		}
		if err == nil {
			continue
		}
		if s.mayRetry(ctx, err) {
			s.failed = idle()
		}
		if !s.mayRetry(ctx, err) {
			return err
		}
		_ = backoff.After(ctx, err, func(string) {}) // the next reading fails if ctx has ended
	}
}

// sit passes on a relay's entries to a subscription that has just caught up. It returns nil once that has to catch up again.
func (h *Hub) sit(ctx context.Context, s *Subscription, idle func() error) error {
	r, place, from := h.join(s)
	if r == nil {
		return database.Sleep(ctx, shortestPause)
	}
	defer h.leave(r, place)
	if s.At.Place < from.Place {
		if err := s.catchUp(ctx); err != nil || !r.serves(s.page) {
			return err
		}
	}
	heartbeat := time.NewTicker(Heartbeat)
	defer heartbeat.Stop()
	for s.failed == nil {
		next, empty, over := h.next(r, place)
		if next.cursor.Place > s.At.Place {
			s.take(next)
		}
		if over {
			return s.failed
		} else if !empty || s.failed != nil {
			continue
		}
		s.failed = idle()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-place.ready:
		case <-heartbeat.C:
		}
	}
	return s.failed
}

func (r *relay) serves(page Page) bool {
	return page.History == r.page.History && page.HasPolicies == r.page.HasPolicies
}

// join returns a seat, and the cursor after which its queue starts. It returns none if the relay and the subscription
// differ on what the feed is, until the one that is behind has read it again.
func (h *Hub) join(s *Subscription) (*relay, *seat, Cursor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.relays[s.Feed.Name]
	if r == nil {
		r = &relay{page: s.page, at: s.At, seats: map[Scope]map[*seat]bool{}, touched: map[Scope]bool{}, waiting: map[*seat]bool{}}
		if h.relays == nil {
			h.relays = map[string]*relay{}
		}
		h.relays[s.Feed.Name] = r
		go h.relay(Feed{Name: s.Feed.Name, Pool: h.Pools[s.Feed.Target]}, r)
	} else if !r.serves(s.page) {
		return nil, nil, Cursor{}
	}
	place := &seat{scope: s.scope, ready: make(chan struct{}, 1)}
	if r.seats[place.scope] == nil {
		r.seats[place.scope] = map[*seat]bool{}
	}
	r.seats[place.scope][place] = true
	return r, place, r.at
}

func (h *Hub) leave(r *relay, place *seat) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r.drop(place)
}

func (r *relay) drop(place *seat) {
	if delete(r.seats[place.scope], place); len(r.seats[place.scope]) == 0 {
		delete(r.seats, place.scope)
	}
	delete(r.waiting, place)
	place.queue, place.dropped = nil, true
	place.wake()
}

func (place *seat) wake() {
	select {
	case place.ready <- struct{}{}:
	default:
	}
}

// next returns a seat's first entry. If its queue is empty, it returns the relay's last commit.
func (h *Hub) next(r *relay, place *seat) (next entry, empty, over bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case place.dropped:
		return entry{}, true, true
	case len(place.queue) == 0:
		delete(r.waiting, place)
		return r.latest, true, r.ended
	}
	next, place.queue[0] = place.queue[0].entry, queued{}
	place.queue = place.queue[1:]
	return next, false, false
}

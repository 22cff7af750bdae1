package feed

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/store"
)

// relay reads a feed until it has no seats. After an error or any change to the feed, each subscriber finds out by itself.
func (h *Hub) relay(f Feed, r *relay) {
	var pace Pace
	for at, goesOn := r.at, true; goesOn; {
		signal := h.Signals.Next(f.Name)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		page, err := f.Read(ctx, at)
		goesOn = err == nil && page.Follows(at) && r.serves(page)
		for _, part := range page.Parts {
			goesOn, at = goesOn && h.pass(r, page, part) == nil, page.After(part)
		}
		if goesOn = h.endUnless(f, r, goesOn); goesOn && at == page.End() {
			_ = pace.Wait(ctx, signal, at) // a pause is far shorter than the timeout
		}
		cancel()
	}
}

func (h *Hub) endUnless(f Feed, r *relay, goesOn bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.ended = !goesOn || len(r.seats) == 0; r.ended {
		delete(h.relays, f.Name)
		for _, seats := range r.seats {
			for place := range seats {
				place.wake()
			}
		}
	}
	return !r.ended
}

// pass queues a part for the seats that it concerns, and wakes no other.
func (h *Hub) pass(r *relay, page Page, part store.FeedPart) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	events, before := map[Scope][]Event{}, r.sent
	err := page.Changes(part, func(to Scope, event Event) {
		if r.seats[to] != nil {
			line := event.JSON()
			events[to], r.sent = append(events[to], Event{Type: Change, line: line}), r.sent+int64(len(line))+eventOverhead
		}
	})
	if err != nil {
		return err
	}
	r.at, r.sent = page.After(part), r.sent+eventOverhead
	for to := range events {
		r.touched[to] = true
	}
	// The relay does not know what was held before its first commit.
	if part.Ends && (!r.latest.ends || len(page.HeldOrHealed(r.latest.held, part.Held)) > 0) {
		for to := range r.seats {
			r.touched[to] = true
		}
	}
	for to := range r.touched {
		for place := range r.seats[to] {
			if part.Ends || events[to] != nil {
				place.queue, r.waiting[place] = append(place.queue, queued{entry{r.at, events[to], part.Ends, part.Held}, before}), true
				place.wake()
			}
		}
	}
	if part.Ends {
		r.latest = entry{cursor: r.at, ends: true, held: part.Held}
		clear(r.touched)
	}
	for place := range r.waiting {
		if len(place.queue) > 0 && before-place.queue[0].sent > window {
			r.drop(place)
		}
	}
	return nil
}

// eventOverhead is about what an event or an entry takes in memory beside its text.
const eventOverhead = 150

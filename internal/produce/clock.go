package produce

import (
	"context"
	"time"

	"github.com/summaryctl/summaryctl/internal/store"
)

const (
	clockPoll = 50 * time.Millisecond
	// tickAgainAfter is when a tick that was never applied is taken to be lost.
	tickAgainAfter = 5 * time.Second
)

// clockState follows the ticks sent to one summary.
type clockState struct {
	due    bool
	last   time.Time // by the database's clock
	sentAt time.Time
	wanted bool // somebody was already waiting at the previous check
}

func (c *clockState) sent(clock time.Time) {
	if c.due {
		*c = clockState{last: clock, sentAt: time.Now()}
	}
}

// dueClocks marks the followers whose clock should advance: their interval has passed, or somebody waits for
// them.
func (p *producer) dueClocks(ctx context.Context) (bool, error) {
	var ticking []*follower
	var ids []int32
	for _, f := range p.followers {
		if f.Tick > 0 {
			ticking, ids = append(ticking, f), append(ids, f.ID)
		}
	}
	if len(ticking) == 0 || time.Since(p.clocksAt) < clockPoll {
		return false, nil
	}
	p.clocksAt = time.Now()
	clocks, err := store.Clocks(ctx, p.conn, ids)
	if err != nil {
		return false, err
	}
	due := false
	for i, f := range ticking {
		at, c := clocks[i], &f.clock
		if at.At.Before(c.last) && time.Since(c.sentAt) < tickAgainAfter {
			continue
		}
		// A waiter that the last tick satisfied is gone by the second check.
		c.due, c.wanted = at.Now.Sub(at.At) >= f.Tick || at.Wanted && c.wanted, at.Wanted
		due = due || c.due
	}
	return due, nil
}

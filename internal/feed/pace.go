package feed

import (
	"context"
	"sync"
	"time"
)

// Signals tells a process's readers of feeds when one of its own consumers has committed. The zero value is ready to use.
//
// NOTIFY would reach other processes too, but a listener that stalls can make the application's NOTIFY fail.
type Signals struct {
	mu   sync.Mutex
	next map[string]chan struct{}
}

// Committed wakes the readers of a summary's feed.
func (s *Signals) Committed(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if signal := s.next[name]; signal != nil {
		close(signal)
		delete(s.next, name)
	}
}

// Next returns a channel that the next call of Committed closes. With no Signals it is nil.
func (s *Signals) Next(name string) <-chan struct{} {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = map[string]chan struct{}{}
	}
	if s.next[name] == nil {
		s.next[name] = make(chan struct{})
	}
	return s.next[name]
}

const (
	shortestPause = 10 * time.Millisecond
	longestPause  = 250 * time.Millisecond
)

// Pace spaces the readings of one feed: closely after a change, unless signals come. The zero value is ready to use.
type Pace struct {
	at                   Cursor
	changedAt, signalled time.Time
}

// Wait returns when it is time to read again. signal must have been taken before the reading that ended at the cursor.
func (p *Pace) Wait(ctx context.Context, signal <-chan struct{}, at Cursor) error {
	if at != p.at {
		p.at, p.changedAt = at, time.Now()
	}
	pause := min(max(time.Since(p.changedAt)/8, shortestPause), longestPause)
	if time.Since(p.signalled) < 10*time.Second {
		pause = longestPause
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-signal:
		p.signalled = time.Now()
	case <-time.After(pause):
	}
	return nil
}

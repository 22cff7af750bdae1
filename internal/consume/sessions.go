package consume

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

const (
	// slowAfter is how long any work may keep a session that others are waiting for.
	slowAfter = time.Second
	// evictEvery is how long work waits for a session before it looks for slower work to cancel.
	evictEvery = 250 * time.Millisecond
)

// sessions are the consumers' connections to one database. Quick work must not queue for long behind a rebuild, an
// expensive query or a wait. So the older half of the loans always finish, and any other is cancelled and retried later if
// much quicker work is waiting.
type sessions struct {
	*database.Pool
	size int

	mu            sync.Mutex
	lent, waiting []*loan // lent is ordered by start time
}

// loan is one piece of work's claim to a session.
type loan struct {
	expected time.Duration // what such work took last time
	asked    time.Time
	started  time.Time
	granted  chan struct{}
	evict    func()
}

func newSessions(address database.Address, holder string, size int) *sessions {
	return &sessions{Pool: database.NewPool(address, "consumer "+holder, size), size: size}
}

var errEvicted = errors.New("quicker work needs the session")

var noSession = store.Stall{Cause: store.StallConnections, Detail: "it is waiting for a connection, which other summaries have taken; raise --connections"}

// lend gives work a session, and runs it again if it is cancelled for the sake of other work. took remembers, from
// one call to the next, how long this kind of work takes.
func (s *sessions) lend(ctx context.Context, uid string, progress *service.Progress, took *time.Duration, work func(context.Context, *database.Conn) error) error {
	defer progress.EndStep()
	progress.Step(3*time.Second, noSession)
	for {
		ran, err := s.lendOnce(ctx, uid, *took, work)
		if !errors.Is(err, errEvicted) {
			*took = ran
			return err
		}
		*took += ran
		progress.Step(0, noSession)
		if err := database.Sleep(ctx, min(*took, 30*time.Second)); err != nil {
			return err
		}
	}
}

func (s *sessions) lendOnce(ctx context.Context, uid string, expected time.Duration, work func(context.Context, *database.Conn) error) (time.Duration, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l := &loan{expected: expected, asked: time.Now(), granted: make(chan struct{}), evict: func() { cancel(errEvicted) }}
	s.change(func() { s.waiting = append(s.waiting, l) })
	defer s.change(func() {
		isOurs := func(other *loan) bool { return other == l }
		s.lent, s.waiting = slices.DeleteFunc(s.lent, isOurs), slices.DeleteFunc(s.waiting, isOurs)
	})
	if err := s.await(ctx, l); err != nil {
		return expected, err
	}
	err := s.With(ctx, uid, func(conn *database.Conn) error { return work(ctx, conn) })
	if err != nil && errors.Is(context.Cause(ctx), errEvicted) {
		err = errEvicted
	}
	return time.Since(l.started), err
}

func (s *sessions) await(ctx context.Context, l *loan) error {
	for {
		select {
		case <-l.granted:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(evictEvery):
			s.change(func() { s.evictFor(l) })
		}
	}
}

// evictFor cancels the youngest loan that has run for much longer than l is expected to.
func (s *sessions) evictFor(l *loan) {
	if !l.started.IsZero() {
		return
	}
	for _, other := range slices.Backward(s.lent[max(1, s.size/2):]) {
		if time.Since(other.started) > slowAfter+2*l.expected {
			other.evict()
			return
		}
	}
}

// change edits the lists, and then gives any free session to the waiter with the earliest arrival plus expected duration.
func (s *sessions) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	for len(s.lent) < s.size && len(s.waiting) > 0 {
		next := slices.MinFunc(s.waiting, func(a, b *loan) int { return a.asked.Add(a.expected).Compare(b.asked.Add(b.expected)) })
		s.lent, s.waiting = append(s.lent, next), slices.DeleteFunc(s.waiting, func(l *loan) bool { return l == next })
		next.started = time.Now()
		close(next.granted)
	}
}

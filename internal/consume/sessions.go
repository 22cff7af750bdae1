package consume

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

// slowAfter is how long work may keep a session before it counts as slow.
const slowAfter = time.Second

// consumerSettings end any wait for a lock that has no shorter limit of its own, so that it shows as a stall.
const consumerSettings = "SET lock_timeout = '2s'"

// sessions are the consumers' connections to one database. Slow work may have only half of them, whether it is a
// rebuild, an expensive query or a wait, so that quick summaries never queue behind it for long.
type sessions struct {
	*database.Pool
	slow chan struct{}
}

func newSessions(address database.Address, holder string, size int) *sessions {
	pool := database.NewPool(address, "consumer "+holder, size)
	pool.Settings = consumerSettings
	return &sessions{Pool: pool, slow: make(chan struct{}, max(1, size/2))}
}

var errTooSlow = errors.New("too many sessions are taken by slow work")

var noSession = store.Stall{Cause: store.StallConnections, Detail: "it is waiting for a connection, which slow summaries have taken; raise --connections"}

// lend gives work a session. Work that turns out slow when there is no room for more of that is cancelled, and
// run again in its turn. slow remembers, from one call to the next, what this kind of work was like.
func (s *sessions) lend(ctx context.Context, uid string, progress *service.Progress, slow *bool, work func(context.Context, *database.Conn) error) error {
	defer progress.EndStep()
	for {
		progress.Step(3*time.Second, noSession)
		if err := s.lendOnce(ctx, uid, slow, work); !errors.Is(err, errTooSlow) {
			return err
		}
	}
}

func (s *sessions) lendOnce(ctx context.Context, uid string, slow *bool, work func(context.Context, *database.Conn) error) error {
	admitted := *slow
	if admitted {
		select {
		case s.slow <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer func() {
		if admitted {
			<-s.slow
		}
	}()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := s.With(ctx, uid, func(conn *database.Conn) error {
		judged := make(chan struct{})
		timer := time.AfterFunc(slowAfter, func() {
			defer close(judged)
			if admitted {
				return
			}
			select {
			case s.slow <- struct{}{}:
				admitted = true
			default:
				cancel(errTooSlow)
			}
		})
		err := work(ctx, conn)
		if *slow = !timer.Stop(); *slow {
			<-judged
		}
		return err
	})
	if err != nil && errors.Is(context.Cause(ctx), errTooSlow) {
		return errTooSlow
	}
	return err
}

package budget

import (
	"context"
	"sync"
	"time"
)

// longestTurn bounds what one slow batch adds to the lag of the others.
const longestTurn = 5 * time.Millisecond

// Turns lets small batches run one after another. Side by side they would wait for the server's cores, and that wait
// would count as their cost. Make it with a capacity of one.
type Turns chan struct{}

// Take waits for a turn, which lasts until end is called or for longestTurn.
func (t Turns) Take(ctx context.Context) (end func(), err error) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	pass := sync.OnceFunc(func() { <-t })
	timer := time.AfterFunc(longestTurn, pass)
	return func() {
		timer.Stop()
		pass()
	}, nil
}

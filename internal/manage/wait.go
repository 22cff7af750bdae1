package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/client"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// waiter is how far a Wait has come. It outlives the loss of a connection.
type waiter struct {
	*client.Client
	names   []string
	key     *string
	wait    *store.Wait
	holdups string
	// reached is, for each summary in a target, the furthest position that the source database has shown for it.
	reached map[int32]changes.Snapshot
}

// Wait returns once summaries reflect all that was committed before the call.
func (c Manager) Wait(ctx context.Context, names ...string) error {
	return c.WaitForKey(ctx, nil, names...)
}

// WaitForKey is Wait for the rows of one key, or of all if that is nil.
func (c Manager) WaitForKey(ctx context.Context, key *string, names ...string) error {
	w := &waiter{Client: c.Client, names: names, key: key, reached: map[int32]changes.Snapshot{}}
	with := c.Installed
	if len(names) == 0 {
		with = c.IfInstalled
	}
	for {
		err := with(ctx, func(conn *database.Conn) error { return w.run(ctx, conn) })
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			if !database.IsTransient(err) && !errors.Is(err, store.ErrRestoring) ||
				database.InClass(err, pgerrcode.IsInvalidAuthorizationSpecification, pgerrcode.IsInvalidCatalogName) {
				return err
			}
			w.holdups = database.Explain(err)
		}
		if err := database.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("%w: %s", err, cmp.Or(w.holdups, "the database did not answer"))
		}
	}
}

// run works like summaryctl.wait, but in short calls so that it can report what it is waiting for. It then checks the
// target databases, which the SQL function cannot reach.
func (w *waiter) run(ctx context.Context, conn *database.Conn) (err error) {
	if w.wait == nil {
		if w.wait, err = store.BeginWait(ctx, conn, w.names, w.key); err != nil {
			return err
		}
	}
	for {
		atMost := 250 * time.Millisecond
		if deadline, ok := ctx.Deadline(); ok {
			atMost = min(atMost, max(time.Until(deadline)/3, 10*time.Millisecond))
		}
		// summaryctl run moves the source's copy of a position back on finding a restored target, maybe just after this check.
		if _, err := w.inTargets(ctx, conn); err != nil {
			return err
		}
		holdups, err := w.wait.Continue(ctx, conn, atMost)
		if err != nil {
			return err
		}
		if holdups != "" {
			w.holdups = holdups
		}
		// An unreachable target may be why changes are pending.
		troubles, err := w.targetTroubles(ctx, conn)
		if err != nil || holdups == "" && len(troubles) == 0 {
			return err
		}
		w.holdups = strings.TrimPrefix(strings.Join(append([]string{holdups}, troubles...), "; "), "; ")
		if holdups == "" {
			if err := database.Sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// inTargets lists the summaries that are waited for in a known target, and notes their positions.
func (w *waiter) inTargets(ctx context.Context, conn *database.Conn) ([]store.Summary, error) {
	if len(w.Targets) == 0 {
		return nil, nil
	}
	all, err := store.Summaries(ctx, conn)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s store.Summary) bool {
		return w.Targets[s.Target] == nil || !slices.Contains(w.wait.Summaries, s.ID)
	})
	for _, s := range all {
		position, err := store.LoadPosition(ctx, conn, s.UID)
		if err != nil {
			return nil, err
		}
		w.reached[s.ID] = changes.Later(w.reached[s.ID], position.Snapshot)
	}
	return all, nil
}

// targetTroubles says which summaries' targets are not at the position that the source database has recorded.
func (w *waiter) targetTroubles(ctx context.Context, conn *database.Conn) (troubles []string, err error) {
	all, err := w.inTargets(ctx, conn)
	for _, s := range all {
		w.holdups = cmp.Or(w.holdups, s.Name+": its target did not answer")
		if err := w.checkTarget(ctx, conn, s); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			troubles = append(troubles, fmt.Sprintf("%s: in the target %s: %s", s.Name, s.Target, database.Explain(err)))
		}
	}
	return troubles, err
}

func (w *waiter) checkTarget(ctx context.Context, source *database.Conn, summary store.Summary) error {
	return w.WithTarget(ctx, source, summary.Target, func(s store.Sessions) error {
		actual, err := store.LoadPosition(ctx, s.Target, summary.UID)
		if err != nil {
			return err
		}
		known, err := database.Value[bool](ctx, s.Source, store.HasBatch, actual.Batch)
		if err == nil && (!known || !actual.Snapshot.Covers(w.reached[summary.ID])) {
			err = errors.New("it has yet to catch up after a restore")
		}
		return err
	})
}

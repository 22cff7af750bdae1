package summaries

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// waiter is how far a Wait has come. It outlives the loss of a connection.
type waiter struct {
	*Client
	names   []string
	started time.Time
	called  time.Time // by the database's clock
	levels  [][]int32
	upto    string
	holdups string
}

// Wait returns once the named summaries, or all, reflect everything that was committed before the call, and
// the clock at the call. It outwaits builds, failures and reconnects; when ctx ends, its error says what it
// was waiting for.
func (c *Client) Wait(ctx context.Context, names ...string) error {
	w := &waiter{Client: c, names: names, started: time.Now()}
	with := c.installed
	if len(names) == 0 {
		with = c.ifInstalled
	}
	for {
		err := with(ctx, func(conn *database.Conn) error { return w.wait(ctx, conn) })
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			if !database.Passing(err) || database.HasCode(err, "28", "3D") {
				return err
			}
			w.holdups = database.Explain(err)
		}
		if err := database.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("%w: %s", err, cmp.Or(w.holdups, "the database did not answer"))
		}
	}
}

func (w *waiter) wait(ctx context.Context, conn *database.Conn) error {
	if w.called.IsZero() {
		if err := w.begin(ctx, conn); err != nil {
			return err
		}
	}
	// A summary's changes are the next level's input, so each level takes a snapshot of its own.
	for ; len(w.levels) > 0; w.levels, w.upto = w.levels[1:], "" {
		if err := w.waitLevel(ctx, conn, w.levels[0]); err != nil {
			return err
		}
	}
	return nil
}

func (w *waiter) begin(ctx context.Context, conn *database.Conn) error {
	var called time.Time
	var standby bool
	var ids []int32
	err := conn.QueryRow(ctx, `SELECT now(), pg_is_in_recovery(), CASE WHEN $1::text[] IS NULL THEN ARRAY(SELECT id FROM summaryctl_private.summaries)
		ELSE ARRAY(SELECT summaryctl_private.find(name, $2) FROM unnest($1::text[]) name) END`, append([]string(nil), w.names...), conn.UserPath).Scan(&called, &standby, &ids)
	if err != nil {
		return err
	}
	if standby {
		return errors.New("a standby cannot tell what has been committed; connect to the primary")
	}
	w.levels, err = database.Values[[]int32](ctx, conn, "SELECT array_agg(summary) FROM summaryctl_private.with_upstream($1) GROUP BY level ORDER BY level", ids)
	if err == nil {
		w.called = called
	}
	return err
}

func (w *waiter) waitLevel(ctx context.Context, conn *database.Conn, ids []int32) error {
	var now string
	err := conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text, count(pg_advisory_lock_shared($1, id)) FROM unnest($2::int[]) id", store.LockClock, ids).Scan(&now, nil)
	defer func() {
		brief, cancel := database.Briefly(ctx)
		defer cancel()
		if conn.Do(brief, "SELECT pg_advisory_unlock_all()") != nil {
			conn.Close()
		}
	}()
	if err != nil {
		return err
	}
	w.upto = cmp.Or(w.upto, now)
	for {
		behind, err := w.behind(ctx, conn, ids)
		if err != nil || len(behind) == 0 {
			return err
		}
		ids = behind
		if err := database.Sleep(ctx, min(2*time.Millisecond+time.Since(w.started)/20, 50*time.Millisecond)); err != nil {
			return err
		}
	}
}

// behind returns those of the summaries that are not there yet, and notes why.
func (w *waiter) behind(ctx context.Context, conn *database.Conn, ids []int32) ([]int32, error) {
	found, err := database.Structs[struct {
		ID                     int32
		Name, UID, Target, Why string
	}](ctx, conn, `SELECT n.id, n.name, s.uid::text, s.target, COALESCE(summaryctl_private.behind(n.id, $2::text::pg_snapshot, $3), '')
		FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id) WHERE n.id = ANY ($1) ORDER BY 2`, ids, w.upto, w.called)
	if err != nil {
		return nil, err
	}
	var behind []int32
	var reasons []string
	slow := time.Since(w.started) > 200*time.Millisecond
	for _, s := range found {
		// A target that is away may be why changes are pending.
		if w.targets[s.Target] != nil && (s.Why == "" || slow) {
			w.holdups = cmp.Or(w.holdups, s.Name+": its target did not answer")
			if trouble := w.checkTarget(ctx, conn, s.UID, s.Target); trouble != "" {
				s.Why = strings.TrimPrefix(s.Why+"; ", "; ") + "in the target " + s.Target + ": " + trouble
			}
		}
		if s.Why != "" {
			behind, reasons = append(behind, s.ID), append(reasons, s.Name+": "+s.Why)
		}
	}
	if len(behind) > 0 && (w.holdups == "" || slow) {
		if up, err := running(ctx, conn); err != nil {
			return nil, err
		} else if !up {
			reasons = append(reasons, notRunning)
		}
		w.holdups = strings.Join(reasons, "; ")
	}
	return behind, nil
}

// checkTarget says why a remote target is not where the source database believes it is.
func (c *Client) checkTarget(ctx context.Context, source *database.Conn, uid, target string) string {
	err := c.withTarget(ctx, source, target, func(s store.Sessions) error {
		believed, err := store.LoadPosition(ctx, s.Source, uid)
		if err != nil {
			return err
		}
		actual, err := store.LoadPosition(ctx, s.Target, uid)
		if err != nil || actual.Batch == believed.Batch {
			return err
		}
		known, err := database.Value[bool](ctx, s.Source, store.HasBatch, actual.Batch)
		if err == nil && (!known || !actual.Snapshot.Covers(believed.Snapshot)) {
			err = errors.New("it has yet to catch up after a restore")
		}
		return err
	})
	if err != nil {
		return database.Explain(err)
	}
	return ""
}

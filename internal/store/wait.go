package store

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Wait is how far a wait has come. It can go on in another session.
type Wait struct {
	// Summaries has the ids of those that it waits for, and of all that they read.
	Summaries []int32
	progress  string
}

// BeginWait starts a wait for the named summaries, or for all, as summaryctl.wait does.
func BeginWait(ctx context.Context, conn *database.Conn, names []string, key *string) (*Wait, error) {
	progress, err := database.Value[string](ctx, conn, "SELECT summaryctl_private.begin_wait($1, $2, $3)::text", append([]string(nil), names...), conn.UserPath, key)
	if err != nil {
		return nil, err
	}
	var begun struct{ Levels [][]int32 }
	err = json.Unmarshal([]byte(progress), &begun)
	return &Wait{Summaries: slices.Concat(begun.Levels...), progress: progress}, err
}

// Continue waits for a limited time. It describes what is still behind, or returns "" once the wait is over.
func (w *Wait) Continue(ctx context.Context, conn *database.Conn, atMost time.Duration) (holdups string, err error) {
	err = conn.QueryRow(ctx, "SELECT progress::text, COALESCE(holdups, '') FROM summaryctl_private.continue_wait($1::text::jsonb, $2)", w.progress, atMost).
		Scan(&w.progress, &holdups)
	return holdups, err
}

// IsAwaited reports whether somebody is waiting for one of the summaries. Trying the lock is cheap, but can also fail
// because of a concurrent check, so pg_locks is read to confirm.
func IsAwaited(ctx context.Context, conn *database.Conn, ids []int32) (bool, error) {
	return database.Value[bool](ctx, conn, `SELECT EXISTS (SELECT FROM unnest($2::int[]) id WHERE CASE WHEN NOT pg_try_advisory_xact_lock($1, id)
		THEN EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = $1::int::oid AND objid = id::oid AND mode = 'ShareLock') END)`, LockClock, ids)
}

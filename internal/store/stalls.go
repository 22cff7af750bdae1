package store

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Producer stands for the producer where a summary's id is expected.
const Producer = 0

// Stall says why a summary, or the producer, does not advance. The zero value says that it does.
type Stall struct {
	// Cause is one of the constants below, and Detail a sentence that may quote a row.
	Cause, Detail string
}

// The causes of a stall. The status view adds no_consumer, no_producer and upstream.
const (
	StallLock        = "lock"
	StallConnections = "connections"
	StallSlow        = "slow"
	StallResources   = "resources"
	StallQuery       = "query"
	StallDatabase    = "database"
	StallTarget      = "target"
	StallNATS        = "nats"
)

// SetStall records or clears a stall. If the disk is full, it holds an advisory lock in place of the row.
func SetStall(ctx context.Context, conn *database.Conn, id int32, stall Stall) error {
	err := writeStall(ctx, conn, id, stall)
	full := database.HasCode(err, pgerrcode.DiskFull)
	if err != nil && !full {
		return err
	}
	return conn.Do(ctx, `SELECT CASE WHEN $3 THEN pg_try_advisory_lock($1, $2) ELSE pg_advisory_unlock($1, $2) END
		WHERE $3 <> ($2::int = ANY (summaryctl_private.held_locks('stall')))`, LockStall, id, full && stall != Stall{})
}

func writeStall(ctx context.Context, conn *database.Conn, id int32, stall Stall) error {
	if stall == (Stall{}) {
		return conn.Do(ctx, "DELETE FROM summaryctl_private.stalls WHERE summary = $1", id)
	}
	// The cause may be an unreachable synchronous standby, so this commit must not wait for one.
	return conn.Do(ctx, `INSERT INTO summaryctl_private.stalls AS t (summary, cause, detail, applied_at)
		SELECT $1, $2, $3, (SELECT p.applied_at FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p USING (uid) WHERE s.id = $1)
		FROM set_config('synchronous_commit', 'off', true)
		ON CONFLICT (summary) DO UPDATE SET cause = $2, detail = $3, noted_at = now(), applied_at = excluded.applied_at`, id, stall.Cause, stall.Detail)
}

// LockHolders names the other sessions' strongest locks that could be in a summary's way, or the producer's. A lock
// timeout does not say which lock it waited for.
func LockHolders(ctx context.Context, conn *database.Conn, id int32) ([]string, error) {
	return database.Values[string](ctx, conn, `WITH s AS (
			SELECT s.uid, n.relid, ARRAY(SELECT summaryctl_private.relations_under(summaryctl_private.view_of(s.definition))) AS sources
			FROM summaryctl_private.summaries s JOIN summaryctl_private.named n USING (id) WHERE id = $1)
		SELECT format('%s %s %s', COALESCE('session ' || l.pid, 'a prepared transaction'), CASE WHEN l.granted THEN 'holds' ELSE 'waits for' END,
			COALESCE(l.mode || ' on ' || l.relation::regclass::text, 'the summary''s apply lock'))
		FROM pg_locks l LEFT JOIN s ON true LEFT JOIN pg_class c ON c.oid = l.relation LEFT JOIN pg_stat_activity a USING (pid),
			array_position('{AccessExclusiveLock,ExclusiveLock,ShareRowExclusiveLock,ShareLock,ShareUpdateExclusiveLock,RowExclusiveLock,RowShareLock}', l.mode) strength
		WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND strength IS NOT NULL AND (
			l.relation = s.relid OR l.relation = ANY (s.sources) OR pg_partition_root(l.relation) = ANY (s.sources)
			OR c.relnamespace = 'summaryctl_private'::regnamespace AND c.relkind = 'r' AND strength <= 4
			OR l.locktype = 'advisory' AND l.classid = $2 AND l.objid = hashtext(s.uid::text)::oid)
		AND right(COALESCE(a.application_name, ''), 13) <> right(current_setting('application_name'), 13)
		ORDER BY strength, a.xact_start, l.pid, l.relation LIMIT 2`, id, LockApply)
}

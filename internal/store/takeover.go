package store

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/database"
)

// EndOtherProducers ends the sessions of a frozen predecessor, which may hold a snapshot and a lock on an outbox.
func EndOtherProducers(ctx context.Context, conn *database.Conn, holder string) error {
	return endSessions(ctx, conn, "application_name ~ '^summaryctl (producer|janitor) ' AND right(application_name, length($1)) <> $1", holder)
}

// EndOtherConsumers ends any session of another process's consumer that holds a summary's apply lock.
func EndOtherConsumers(ctx context.Context, conn *database.Conn, uid string) error {
	return endSessions(ctx, conn, `application_name ^@ 'summaryctl consumer ' AND application_name <> current_setting('application_name')
		AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = $1 AND objid = hashtext($2)::oid)`, LockApply, uid)
}

// endSessions acts as the login role, since the catalog's owner may not signal the sessions of its members. A session
// that it may not end is left: exactness does not depend on this, and whatever it blocks shows as a stall.
func endSessions(ctx context.Context, conn *database.Conn, condition string, args ...any) error {
	err := conn.Transact(ctx, func() error {
		if err := conn.Do(ctx, "SET LOCAL ROLE NONE"); err != nil {
			return err
		}
		return conn.Do(ctx, `SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE datname = current_database()
			AND (pg_has_role(usesysid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')) AND `+condition, args...)
	})
	if database.HasCode(err, pgerrcode.InsufficientPrivilege) {
		return nil
	}
	return err
}

// SignPosition names the only process that may apply batches to a summary from now on.
func SignPosition(ctx context.Context, conn *database.Conn, uid, holder string) error {
	return conn.Do(ctx, "UPDATE summaryctl_private.positions SET holder = $2 WHERE uid = $1::text::uuid AND holder IS DISTINCT FROM $2", uid, holder)
}

package store

import (
	"context"
	"errors"
	"time"

	"github.com/summaryctl/summaryctl/internal/database"
)

// ErrRestoring says that a restore of the database has not finished.
var ErrRestoring = errors.New("this database is being restored, or its restore was cut short; try again once that is complete")

// restoreIsPastTheData tests whether schema n has its foreign keys, which a restore adds after rows, indexes and triggers.
const restoreIsPastTheData = `EXISTS (SELECT FROM pg_constraint WHERE conname = 'slots_source_fkey' AND connamespace = n.oid)`

// restoreIsAtWork looks for pg_restore, and for a psql that is running the statements with which a dump ends. It
// means something only while the catalog's rows are another database's.
const restoreIsAtWork = `EXISTS (SELECT FROM pg_stat_activity a WHERE datname = current_database() AND (application_name = 'pg_restore'
	OR application_name = 'psql' AND CASE
		WHEN state IS NULL THEN EXISTS (SELECT FROM pg_locks WHERE pid = a.pid AND mode = 'ShareRowExclusiveLock')
		ELSE (state = 'active' OR state_change > clock_timestamp() - interval '0.5 s')
			AND query ~ '^(ALTER TABLE ONLY|GRANT|REVOKE|CREATE (TRIGGER|POLICY)|(ALTER|CREATE) PUBLICATION|ALTER TABLE \S+ ENABLE) '
	END))`

// Recover starts afresh if the database is a restored copy, or the catalog's rows are gone, and reports whether it
// did. It waits until a restore is complete.
func Recover(ctx context.Context, conn *database.Conn) (restored bool, err error) {
	restored, err = database.Value[bool](ctx, conn, "SELECT summaryctl_private.needs_recovery()")
	if err != nil || !restored {
		return false, err
	}
	// pg_restore briefly has no session between its phases, so one check is not enough.
	for quiet := 0; quiet < 2; {
		if _, err := readCatalog(ctx, conn); errors.Is(err, ErrRestoring) {
			quiet = 0
		} else if quiet++; err != nil {
			return false, err
		}
		if err := database.Sleep(ctx, 100*time.Millisecond); err != nil {
			return false, err
		}
	}
	return true, conn.WithLockRetry(ctx, nil, func() error { return conn.Do(ctx, "SELECT summaryctl_private.recover()") })
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/database"
)

const readFreshEvery = 60 * time.Millisecond

func (s summary) freshView() string { return s.name + "_now" }

// readFresh compares each fresh view in turn with its query, in one statement and so in one snapshot.
func (w *world) readFresh(ctx context.Context, server *postgres) error {
	local := w.local()
	standby, turn := server == &w.standby, 0
	compare := func(ctx context.Context, conn *pgx.Conn) error {
		turn++
		s := local[turn%len(local)]
		// The sources are locked before the snapshot, which a TRUNCATE does not respect: the query does that for its own
		// tables, but a frozen summary's reads a copy. No advisory lock reaches the standby.
		results, err := conn.PgConn().Exec(ctx, fmt.Sprintf(`BEGIN READ ONLY; %s; LOCK TABLE events IN ACCESS SHARE MODE;
			WITH want AS MATERIALIZED (SELECT to_jsonb(q)::text AS q FROM (%s) q), got AS MATERIALIZED (SELECT (to_jsonb(v) - 'extra')::text AS v FROM %s v)
			SELECT 'lacks ' || q FROM (TABLE want EXCEPT ALL TABLE got) missing UNION ALL SELECT 'has ' || v FROM (TABLE got EXCEPT ALL TABLE want) extra;
			COMMIT`, betweenMigrations, s.expected(), s.freshView())).ReadAll()
		if err != nil {
			return fmt.Errorf("%s: %w", s.freshView(), err)
		}
		differences := results[3].Rows
		w.tally.note(func(r *report) {
			if r.freshReads++; standby {
				r.standbyReads++
			}
			if len(differences) > 0 {
				r.tornReads++
			}
		})
		if len(differences) > 0 {
			return wrongRead(fmt.Sprintf("%s differs from its query in %d rows: %s", s.freshView(), len(differences), differences[:min(6, len(differences))]))
		}
		return nil
	}
	for {
		err := server.repeat(ctx, readFreshEvery*time.Duration(w.slowdown), func() {}, compare)
		if err == nil {
			return nil
		}
		if !standby || !cancelledByReplay(err) {
			return fmt.Errorf("read a fresh view (on the standby: %t): %w", standby, err)
		}
	}
}

// cancelledByReplay reports whether a standby ended a read to replay a lock, a vacuum or the database's removal.
func cancelledByReplay(err error) bool {
	if _, wrong := errors.AsType[wrongRead](err); wrong {
		return false
	}
	// A database is marked invalid just before it is removed.
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	removed := database.HasCode(err, pgerrcode.InvalidCatalogName) || connecting && database.HasCode(err, pgerrcode.ObjectNotInPrerequisiteState)
	return removed || database.IsTransient(err) && !database.HasCode(err, pgerrcode.QueryCanceled)
}

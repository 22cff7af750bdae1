package produce

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

const (
	trimEvery   = time.Second
	choresEvery = 3 * time.Second
)

// janitor trims and vacuums summaryctl's tables. It needs no NATS, and writes nothing while the database is idle.
type janitor struct {
	service.Env
	conn     *database.Conn
	vacuumed map[string]string // by table, the oldest running transaction at its last vacuum
}

func keepTidy(ctx context.Context, env service.Env) {
	var backoff lease.Backoff
	report := func(text string) { env.Log.Warn("housekeeping will try again", "error", text) }
	for backoff.After(ctx, tidy(ctx, env), report) == nil {
	}
}

func tidy(ctx context.Context, env service.Env) error {
	conn, err := env.Database.Connect(ctx, "janitor "+env.Lease.Holder)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Do(ctx, database.ShortLockTimeout); err != nil {
		return err
	}
	j := &janitor{Env: env, conn: conn, vacuumed: map[string]string{}}
	var trimmed, tidied changes.Snapshot
	var tidiedAt time.Time
	for {
		now, err := store.CurrentSnapshot(ctx, conn)
		if err == nil && !trimmed.Covers(now) {
			if err = j.recover(ctx); err == nil {
				err = doAll([]func() error{func() error { return FollowRowSecurity(ctx, conn) }, func() error { return j.trim(ctx) }})
			}
			if err == nil {
				trimmed = now
			}
		}
		if (err == nil || isRetryable(err)) && !tidied.Covers(now) && time.Since(tidiedAt) > choresEvery {
			tidiedAt = time.Now()
			if err = j.chores(ctx); err == nil {
				tidied = now
			}
		}
		if err != nil && !isRetryable(err) {
			return err
		}
		if err := database.Sleep(ctx, trimEvery); err != nil {
			return err
		}
	}
}

// recover starts afresh after a restore, or after the catalog's rows were deleted.
func (j *janitor) recover(ctx context.Context) error {
	restored, err := store.Recover(ctx, j.conn)
	if err != nil {
		return err
	}
	if restored {
		j.Log.Warn("the database was restored, upgraded or emptied, so every summary will be rebuilt")
	}
	return store.SetOutboxLimit(ctx, j.conn, j.OutboxMaxBytes)
}

// FollowRowSecurity brings fresh views and our own tables into line with the row security of the user's.
func FollowRowSecurity(ctx context.Context, conn *database.Conn) error {
	chores, err := store.RowSecurityChores(ctx, conn)
	if err != nil {
		return err
	}
	return doAll(chores)
}

// isRetryable reports whether a chore met a lock, or a table that was dropped under it. The next round does it again.
func isRetryable(err error) bool {
	return database.IsLockConflict(err) || database.HasCode(err, pgerrcode.UndefinedTable) ||
		database.HasCode(err, pgerrcode.InternalError) && strings.Contains(err.Error(), "could not open relation with OID")
}

// doAll runs every job even if some fail, and returns the most serious error.
func doAll(jobs []func() error) (worst error) {
	for _, job := range jobs {
		if err := job(); err != nil && (worst == nil || isRetryable(worst)) {
			worst = err
		}
	}
	return worst
}

func (j *janitor) chores(ctx context.Context) error {
	chores, err := store.Chores(ctx, j.conn)
	if err != nil {
		return err
	}
	return doAll(append(chores, func() error { return j.vacuum(ctx) }))
}

// vacuum comes sooner than autovacuum would, since these tables turn over many times a minute. It does not
// repeat itself while a long transaction keeps it from removing anything.
func (j *janitor) vacuum(ctx context.Context) error {
	tables, err := store.BloatedTables(ctx, j.conn, j.OutboxMaxBytes)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if j.vacuumed[table.Name] == table.Horizon {
			continue
		}
		j.vacuumed[table.Name] = table.Horizon
		if err := table.Vacuum(ctx, j.conn); err != nil && !isRetryable(err) {
			return err
		}
	}
	if len(j.vacuumed) > 10000 {
		clear(j.vacuumed)
	}
	return nil
}

package producer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/lease"
	"github.com/summaryctl/summaryctl/internal/service"
	"github.com/summaryctl/summaryctl/internal/store"
)

const (
	trimEvery   = time.Second
	choresEvery = 3 * time.Second
	// briefLock is how long a chore waits for a lock before it leaves the work to its next round.
	briefLock = 100 * time.Millisecond
)

// janitor keeps everything of ours bounded. It needs no NATS, and writes nothing while nothing happens.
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
	j := &janitor{Env: env, conn: conn, vacuumed: map[string]string{}}
	if restored, err := store.Recover(ctx, conn); err != nil {
		return err
	} else if restored {
		env.Log.Warn("the database was restored, upgraded or promoted, so every summary will be rebuilt")
	}
	err = conn.Do(ctx, "UPDATE summaryctl_private.meta SET outbox_max_bytes = $1 WHERE outbox_max_bytes IS DISTINCT FROM $1", env.OutboxMaxBytes)
	if err != nil {
		return err
	}
	var trimmed, tidied changes.Snapshot
	var tidiedAt time.Time
	for {
		now, err := database.Value[changes.Snapshot](ctx, conn, "SELECT pg_current_snapshot()::text")
		if err == nil && !trimmed.Covers(now) {
			if err = j.trim(ctx); err == nil {
				trimmed = now
			}
		}
		if err == nil && !tidied.Covers(now) && time.Since(tidiedAt) > choresEvery {
			tidiedAt = time.Now()
			if err = j.chores(ctx); err == nil {
				tidied = now
			}
		}
		if err != nil && !overtaken(err) {
			return err
		}
		if err := database.Sleep(ctx, trimEvery); err != nil {
			return err
		}
	}
}

// overtaken reports whether a chore met a lock, or a table that was dropped under it. The next round mends that.
func overtaken(err error) bool {
	return database.Contended(err) || database.HasCode(err, "42P01") ||
		database.HasCode(err, "XX000") && strings.Contains(err.Error(), "could not open relation with OID")
}

// unattended selects summaries that nobody is building, and keeps it so until the transaction ends.
var unattended = fmt.Sprintf("pg_try_advisory_xact_lock(%d, hashtext(s.uid::text))", store.LockApply)

var chores = []string{
	// A remote position stays provable for as long as its batch is kept.
	`DELETE FROM summaryctl_private.batches b WHERE cut_at < now() - interval '1 minute'
		AND NOT EXISTS (SELECT FROM summaryctl_private.positions WHERE batch = b.id)`,
	// What a command left behind when it was killed.
	`SELECT summaryctl_private.remove_definition(d.id) FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries s ON s.id = d.summary
		JOIN summaryctl_private.controls c ON c.summary = s.id WHERE CASE WHEN d.id NOT IN (s.definition, COALESCE(c.wanted, 0)) THEN ` + unattended + ` END`,
	`SELECT summaryctl_private.remove_builds(s.uid, s.build) FROM summaryctl_private.positions s
		WHERE CASE WHEN EXISTS (SELECT FROM summaryctl_private.builds b WHERE b.uid = s.uid AND b.id < s.build) THEN ` + unattended + ` END`,
}

func (j *janitor) chores(ctx context.Context) error {
	for _, chore := range chores {
		if err := j.conn.Within(ctx, briefLock, func() error { return j.conn.Do(ctx, chore) }); err != nil {
			return err
		}
	}
	untidy, err := store.Untidy(ctx, j.conn)
	if err != nil {
		return err
	}
	for _, source := range untidy {
		if err := j.conn.Within(ctx, briefLock, func() error { return j.conn.Do(ctx, "SELECT summaryctl_private.reconcile($1)", source) }); err != nil {
			return err
		}
	}
	err = j.conn.Within(ctx, briefLock, func() error {
		return j.conn.Do(ctx, `SELECT summaryctl_private.note_renames(d.id) FROM summaryctl_private.definitions d
			JOIN summaryctl_private.summaries s ON s.definition = d.id WHERE NOT s.building`)
	})
	if err != nil {
		return err
	}
	return j.vacuum(ctx)
}

// vacuum comes sooner than autovacuum would, since these tables turn over many times a minute. It does not
// repeat itself while a long transaction keeps it from removing anything.
func (j *janitor) vacuum(ctx context.Context) error {
	tables, err := database.Structs[struct {
		Name, Horizon string
		Shrink        bool
	}](ctx, j.conn, `SELECT oid::regclass::text, pg_snapshot_xmin(pg_current_snapshot())::text,
		relname ^@ 'outbox_' AND pg_table_size(oid) > LEAST($1::bigint / 2, 64 << 20) FROM pg_class
		WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind = 'r'
		AND pg_stat_get_dead_tuples(oid) > CASE WHEN relname ^@ 'outbox_' AND pg_total_relation_size(oid) > $1 / 2 THEN 0 ELSE 2000 + pg_stat_get_live_tuples(oid) / 5 END`, j.OutboxMaxBytes)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if j.vacuumed[table.Name] == table.Horizon {
			continue
		}
		j.vacuumed[table.Name] = table.Horizon
		if err := j.conn.Do(ctx, fmt.Sprintf("VACUUM (SKIP_LOCKED, TRUNCATE %t) %s", table.Shrink, table.Name)); err != nil && !database.HasCode(err, "42P01") {
			return err
		}
	}
	if len(j.vacuumed) > 10000 {
		clear(j.vacuumed)
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// The subscriber is the green of a blue/green deployment: a clone of the source that follows a publication of all
// tables. It must never stop. Replication carries no DDL, so it is cloned again when the application adds a table.

// subscribe makes the subscriber, unless there is one. Cluster mode has servers enough without it.
func (w *world) subscribe(ctx context.Context) (err error) {
	if w.subscriber != nil || w.cluster {
		return nil
	}
	blue := w.source.adminURL()
	if err := executeEach(ctx, blue, "CREATE PUBLICATION everything FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('green', 'pgoutput')"); err != nil {
		return err
	}
	if w.subscriber, err = w.source.BaseBackup(); err != nil {
		return err
	}
	return executeEach(ctx, w.subscriberURL(),
		fmt.Sprintf("CREATE SUBSCRIPTION follow CONNECTION '%s' PUBLICATION everything WITH (create_slot = false, slot_name = 'green', copy_data = false, enabled = false)", blue),
		// The clone has all that came before the end of its recovery.
		"SELECT pg_replication_origin_advance('pg_' || oid, pg_last_wal_replay_lsn()) FROM pg_subscription",
		"ALTER SUBSCRIPTION follow ENABLE")
}

func (w *world) subscriberURL() string { return w.subscriber.URL(cluster.Superuser, owner) }

// checkSubscriber waits until the subscriber has all that is committed, and checks the summaries that it was sent.
func (w *world) checkSubscriber(ctx context.Context) error {
	if w.subscriber == nil {
		return nil
	}
	w.beats++
	if err := execute(ctx, w.source.adminURL(), fmt.Sprintf("UPDATE heartbeat SET beats = %d", w.beats)); err != nil {
		return err
	}
	for deadline, beats := time.Now().Add(w.patience), 0; beats < w.beats; {
		if time.Now().After(deadline) {
			return errors.New("the subscription stands still; see subscriber.log")
		}
		if err := errors.Join(sleep(ctx, 20*time.Millisecond), queryRow(ctx, w.subscriberURL(), "TABLE heartbeat", &beats)); err != nil {
			return err
		}
	}
	check := "SELECT ''"
	for _, s := range w.local() {
		check += fmt.Sprintf(" || (SELECT CASE WHEN %s THEN '' ELSE ' %s' END FROM %[2]s)", s.invariant, s.name)
	}
	var broken string
	if err := queryRow(ctx, w.subscriberURL(), check, &broken); err != nil || broken == "" {
		return err
	}
	return errors.New("at the subscriber, these break their invariants:" + broken)
}

// unsubscribe checks the subscriber for the last time, and removes it.
func (w *world) unsubscribe(ctx context.Context) error {
	if err := w.checkSubscriber(ctx); err != nil || w.subscriber == nil {
		return err
	}
	if err := execute(ctx, w.subscriberURL(), "DROP SUBSCRIPTION follow"); err != nil {
		return err
	}
	return errors.Join(w.closeSubscriber(), execute(ctx, w.source.adminURL(), "DROP PUBLICATION everything"))
}

func (w *world) closeSubscriber() error {
	green := w.subscriber
	if w.subscriber = nil; green == nil {
		return nil
	}
	return errors.Join(os.WriteFile(filepath.Join(w.dir, "subscriber.log"), []byte(green.Log()), 0o600), green.Close())
}

// changeSchema does work that a subscriber could not follow, and gives the result a new one.
func (w *world) changeSchema(ctx context.Context, work func() error) error {
	if err := w.unsubscribe(ctx); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return w.subscribe(ctx)
}

// restore leaves the restored database without a subscriber until its summaries have been taken up.
func (w *world) restore(ctx context.Context, options ...string) error {
	if err := w.unsubscribe(ctx); err != nil {
		return err
	}
	return w.source.restoreDump(ctx, w.dir, options...)
}

// switchOver shuts everybody out of the source, lets the subscriber catch up, and gives it the source's address.
func (w *world) switchOver(ctx context.Context, usedUpIn string) error {
	if err := execute(ctx, usedUpIn, "DO $$ BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"); err != nil {
		return err
	}
	defer w.source.down()()
	defer w.standby.down()()
	var sequences string
	err := errors.Join(
		executeEach(ctx, w.source.adminURL(), "ALTER DATABASE "+owner+" CONNECTION LIMIT 0",
			"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = '"+owner+"'"),
		w.checkSubscriber(ctx),
		queryRow(ctx, w.source.adminURL(), `SELECT string_agg(format('SELECT setval(%L, %s)', schemaname || '.' || sequencename, last_value), ';')
			FROM pg_sequences WHERE last_value IS NOT NULL`, &sequences))
	if err == nil {
		err = executeEach(ctx, w.subscriberURL(), "DROP SUBSCRIPTION follow", "DROP PUBLICATION everything", sequences)
	}
	if err != nil {
		return err
	}
	green := w.subscriber
	w.subscriber = nil
	if err := errors.Join(w.standby.Crash(), w.source.replaceBy(green)); err != nil {
		return err
	}
	standby, err := w.source.BaseBackup("--write-recovery-conf")
	if err != nil {
		return err
	}
	return w.standby.replaceBy(standby)
}

// replace gives a summary one more column, or takes it away again.
func (w *world) replace(ctx context.Context, published bool) error {
	candidates := slices.DeleteFunc(slices.Clone(w.summaries), func(s summary) bool { return s.name == "daily" }) // its frozen rows would keep the column
	s := candidates[w.random.IntN(len(candidates))]
	if err := w.unsubscribe(ctx); err != nil {
		return err
	}
	w.widened[s.name] = !w.widened[s.name]
	if !published {
		return w.create(ctx, s, "--replace")
	}
	return errors.Join(execute(ctx, w.source.adminURL(), "CREATE PUBLICATION everything FOR ALL TABLES"), w.create(ctx, s, "--replace"),
		execute(ctx, w.source.adminURL(), "DROP PUBLICATION everything"))
}

func (w *world) switchoverFaults() []fault {
	return []fault{
		{"switchover to a copy with lower ids", anyStream, func(ctx context.Context) error { return w.switchOver(ctx, w.source.adminURL()) }},
		{"switchover to a copy with higher ids", anyStream, func(ctx context.Context) error { return w.switchOver(ctx, w.subscriberURL()) }},
	}
}

func (w *world) replaceFaults() []fault {
	return []fault{
		{"replace", anyStream, func(ctx context.Context) error { return w.replace(ctx, false) }},
		{"replace of a published table", anyStream, func(ctx context.Context) error { return w.replace(ctx, true) }},
	}
}

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

const (
	threeTables = "CREATE TABLE a (k int); CREATE TABLE b (k int); CREATE TABLE c (k int)"
	threeJoined = "SELECT k, count(*) FROM a JOIN b USING (k) JOIN c USING (k) GROUP BY 1"
)

// keepWriting repeats a write that would fail if it had to wait for a lock, for long enough to meet several
// of summaryctl's attempts to take one.
func (l *ledger) keepWriting(write string) {
	l.t.Helper()
	writer := l.session().must("SET lock_timeout = '1ms'")
	for until := time.Now().Add(1500 * time.Millisecond); time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
		writer.must(write)
	}
}

func TestReloadOfTwoSourcesLosesNoDeadlockToARebuild(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(threeTables)
	l.summarize("joined", threeJoined)
	l.startRun()
	l.settle()
	l.session().must("TRUNCATE c").must("BEGIN; TRUNCATE b; SELECT pg_sleep(2.5); TRUNCATE a; INSERT INTO a VALUES (1); COMMIT")
	l.settle()
}

func TestMigrationOfTwoTablesLosesNoDeadlockToCreate(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(threeTables)
	migration := l.session().must("BEGIN; ALTER TABLE b ADD note text")
	create, err := l.Start("create", "joined", "--query", threeJoined)
	l.succeed(err)
	t.Cleanup(create.Kill)
	migration.must("SELECT pg_sleep(3); ALTER TABLE a ADD note text; COMMIT")
	if code, err := create.Wait(time.Minute); code != 0 {
		t.Fatalf("create exited %d (%v):\n%s", code, err, create.Log())
	}
}

func TestCreateQueuesNoWriterBehindALongTransaction(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(ledgerSchema)
	long := l.session().must("BEGIN; UPDATE accounts SET balance = 1 WHERE id = 1")
	create, err := l.Start("create", "by_branch", "--query", ledgerQuery)
	l.succeed(err)
	t.Cleanup(create.Kill)
	l.until("to_regnamespace('summaryctl') IS NOT NULL")
	l.keepWriting("UPDATE accounts SET balance = balance + 1 WHERE id = 2")
	long.must("COMMIT")
	if code, err := create.Wait(time.Minute); code != 0 {
		t.Fatalf("create exited %d (%v):\n%s", code, err, create.Log())
	}
	l.AssertEqual("by_branch", ledgerQuery)
}

func TestRebuildGivesWayWithNoConnectionToSpare(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	l.writeAndSettle()
	release, application := l.holdSummary(), l.session()
	// The sessions that are open stay, and no other can be made.
	l.AdminExec("ALTER ROLE " + l.Name + " CONNECTION LIMIT 1")
	application.must("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)")
	testenv.Eventually(t, "the rebuild to wait", func() (held bool) {
		l.succeed(application.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'by_branch'::regclass AND NOT granted)").Scan(&held))
		return held
	})
	application.must("SET lock_timeout = '30s'; ALTER TABLE accounts ADD luck float8 DEFAULT random()")
	release()
	application.must("CALL summaryctl.wait(timeout => '90 s')")
	l.AssertEqual("by_branch", ledgerQuery)
	l.AdminExec("ALTER ROLE " + l.Name + " CONNECTION LIMIT -1")
}

func TestPartitionsAreFollowedWithoutLockingTheOthers(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec("CREATE TABLE t (day int, v int) PARTITION BY LIST (day)")
	for day := range 10 {
		l.Exec(fmt.Sprintf("CREATE TABLE t%d PARTITION OF t FOR VALUES IN (%[1]d); INSERT INTO t VALUES (%[1]d, 1)", day))
	}
	l.summarize("sums", "SELECT day, sum(v) FROM t GROUP BY 1")
	l.summarize("copy", "TABLE t")
	l.startRun()
	const triggers = "SELECT string_agg(xmin::text, ' ' ORDER BY oid) FROM pg_trigger WHERE tgrelid IN ('t'::regclass, 't1'::regclass)"
	before := l.Value(triggers)

	long := l.session().must("BEGIN; INSERT INTO t VALUES (1, 1)")
	l.Exec(`CREATE TABLE t10 (v int, day int); INSERT INTO t10 SELECT generate_series(1, 2500), 10;
		ALTER TABLE t ATTACH PARTITION t10 FOR VALUES IN (10); UPDATE t SET v = -v WHERE day = 10 AND v < 9; DELETE FROM t10 WHERE v > 2400`)
	l.keepWriting("INSERT INTO t VALUES (2, 1)")
	l.settle()
	long.must("COMMIT")
	l.settle()
	l.expectNoRebuild()

	l.Exec("DROP TABLE t0; ALTER TABLE t DETACH PARTITION t2")
	l.settle()
	l.until("NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 't2'::regclass)")
	l.expectValue(before, triggers)
}

package e2e

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestDumpIsRestoredIntoAnotherCluster(t *testing.T) {
	t.Parallel()
	old := emptyLedger(t, testenv.Postgres(t))
	// The dropped column makes attribute numbers differ, and the loop puts stored ids in the new cluster's future.
	old.Exec(`CREATE TABLE accounts (id int, gone int, branch int, balance int); ALTER TABLE accounts DROP gone;
		INSERT INTO accounts SELECT i, i % 7, 100 FROM generate_series(1, 100) i`)
	old.Exec("CREATE TABLE events (kind int) PARTITION BY LIST (kind); CREATE TABLE all_events PARTITION OF events DEFAULT")
	old.Exec("DO $$ BEGIN FOR i IN 1..300 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$")
	old.summarize("by_branch", ledgerQuery)
	old.summarize("richest", "SELECT max(total) FROM by_branch")
	old.summarize("by_kind", "SELECT kind, count(*) FROM events GROUP BY kind")
	const writes = "UPDATE accounts SET balance = balance + id; DELETE FROM accounts WHERE id = (SELECT min(id) FROM accounts); INSERT INTO events VALUES (1)"
	old.Exec(writes)
	dump, err := exec.Command(old.Cluster.Program("pg_dump"), "--no-owner", "--format=custom", old.URL).Output()
	old.succeed(err)

	l := emptyLedger(t, testenv.PostgresOn(t, testenv.Cluster(t, nil)))
	l.queries = old.queries
	restore := exec.Command(l.Cluster.Program("pg_restore"), "--no-owner", "--exit-on-error", "--dbname", l.URL)
	restore.Stdin = bytes.NewReader(dump)
	if out, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("pg_restore: %v\n%s", err, out)
	}
	l.Exec(writes)
	l.openAccounts(3)
	l.expectValue("building", "SELECT string_agg(DISTINCT state, ' ') FROM summaryctl.status")
	l.startRun()
	l.settle()

	rebuilds := l.rebuilds()
	l.Exec("DO $$ BEGIN WHILE pg_current_xact_id() < '" + old.Value("SELECT pg_current_xact_id()") + "' LOOP COMMIT; END LOOP; END $$")
	l.Exec(writes)
	l.writeAndSettle()
	l.expectValue(rebuilds, "SELECT sum(rebuilds) FROM summaryctl.status")
}

func TestOlderCopyTakesThePlaceOfTheDatabase(t *testing.T) {
	t.Parallel()
	for name, promoted := range map[string]bool{"a promoted standby": true, "a disk snapshot": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, server := testenv.Cluster(t, nil), testenv.NATS(t)
			l := ledgerOn(t, testenv.PostgresOn(t, primary))
			l.openAccounts(5)
			var args []string
			if promoted {
				args = []string{"--write-recovery-conf"}
			}
			older, err := primary.BaseBackup(args...)
			l.succeed(err)
			t.Cleanup(func() { l.succeed(older.Close()) })
			l.succeed(older.Stop())

			// The stream keeps batches of a future that the copy never has, whose transaction ids it will use again.
			l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream, "--only", "producer")
			stored := openLedgerStream(t, server)
			stored.untilBatches(1)
			for count := 2; count <= 4; count++ {
				l.Exec("UPDATE accounts SET balance = balance + 1000")
				stored.untilBatches(count)
			}
			l.succeed(primary.Crash())
			older.Port = primary.Port
			l.succeed(older.Start())
			if promoted {
				l.expectText(l.attempt("", "doctor").Stdout, "this server is a standby")
				l.AdminExec("SELECT pg_promote()")
			}
			for range 10 {
				l.Exec("UPDATE accounts SET balance = balance + 1")
			}
			l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream, "--only", "consumer")
			l.settle()
			l.writeAndSettle()
		})
	}
}

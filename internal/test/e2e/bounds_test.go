package e2e

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

var transactionRows = flag.Int("transaction-rows", 200_000, "the size of the transaction in the test of a large one")

func TestLargeTransactionIsAppliedAtomicallyInBoundedMemory(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec("CREATE TABLE readings (sensor int, value bigint)")
	l.summarize("by_sensor", "SELECT sensor, count(*) AS n, sum(value) AS total FROM readings GROUP BY sensor")
	run := l.startRun()
	l.Exec("INSERT INTO readings SELECT i % 1000, i FROM generate_series(1, $1::int) i", *transactionRows)

	committed, reader := time.Now(), l.Connect()
	for seen := 0; seen != *transactionRows; time.Sleep(20 * time.Millisecond) {
		if err := reader.QueryRow(t.Context(), "SELECT COALESCE(sum(n), 0)::int FROM by_sensor").Scan(&seen); err != nil {
			t.Fatal(err)
		}
		if seen != 0 && seen != *transactionRows {
			t.Fatalf("a reader saw %d of the transaction's %d rows", seen, *transactionRows)
		}
		if time.Since(committed) > time.Minute+time.Duration(*transactionRows)*100*time.Microsecond {
			t.Fatal("the transaction was not applied")
		}
	}
	t.Logf("%d rows were applied %s after their commit", *transactionRows, time.Since(committed).Round(time.Millisecond))
	l.settle()
	l.expectNoRebuild()
	if runtime.GOOS == "linux" {
		peak := peakResidentKB(t, run.PID())
		t.Logf("the peak resident memory of run was %d kB; it logged:\n%s", peak, run.Log())
		if peak > 250_000 {
			t.Error("that is over 256 MB")
		}
	}
}

func peakResidentKB(t *testing.T, pid int) (kB int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &kB)
	}
	if err != nil {
		t.Fatal(err)
	}
	return kB
}

const ledgerOutbox = "summaryctl_private.outbox_1"

// overfillOutbox writes several times a limit of 512 kB, and sees the outbox come back under it each time.
func (l *ledger) overfillOutbox() {
	l.t.Helper()
	l.openAccounts(30000)
	for range 3 {
		l.Exec("UPDATE accounts SET branch = branch + 1")
		l.until("(SELECT COALESCE(sum(pg_column_size(o.*)), 0) < 512000 FROM " + ledgerOutbox + " o)")
	}
}

func TestOutboxStopsAtItsLimitWhileNATSIsAway(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.NATS(t)
	run := l.startRun("--nats-url", server.URL, "--outbox-max-bytes", "512kB")
	l.writeAndSettle()
	server.Stop()
	l.overfillOutbox()
	l.untilLogged(run, "an outbox reached outbox.max_bytes")
	server.Start()
	l.writeAndSettle()
	if l.statusOf("by_branch").Rebuilds == 0 {
		t.Error("changes were dropped, and nothing was rebuilt")
	}
}

func TestOutboxStopsAtItsLimitWhileASummaryIsStuck(t *testing.T) {
	t.Parallel()
	// Only a server of its own has no transaction of another test that keeps dead rows in the files.
	l := ledgerOn(t, testenv.PostgresOn(t, testenv.Cluster(t, nil)))
	l.summarize("paused", "SELECT count(*) FROM accounts")
	l.summarize("failing", "SELECT sum(1000 / (balance + 1)) FROM accounts")
	l.startRun("--outbox-max-bytes", "512kB", "--exceptions-tries", "1", "--exceptions-delay", "200ms")
	l.call("pause", "paused")
	l.Exec("UPDATE accounts SET balance = -1 WHERE id = 1")
	l.untilState("failing", "failing")
	l.overfillOutbox()
	l.until("pg_table_size('" + ledgerOutbox + "') < 512000")
	l.wait("by_branch")
	l.AssertEqual("by_branch", ledgerQuery)
	l.expectText(l.statusOf("paused").Error, "the outbox reached its limit")

	l.call("resume", "paused")
	l.Exec("UPDATE accounts SET balance = 1 WHERE id = 1")
	l.settle()
	l.expectValue("t", "SELECT bool_and(rebuilds > 0) FROM summaryctl.status WHERE name <> 'public.by_branch'")
}

func TestOutboxStreamAndBatchesTurnOverUnderSteadyLoad(t *testing.T) {
	t.Parallel()
	l, server := newLedger(t), testenv.NATS(t)
	l.startRun("--nats-url", server.URL, "--nats-stream", ledgerStream)
	load := l.startTransfers()
	load.flow()
	stored := openLedgerStream(t, server)
	for range 2 {
		load.proceed(50)
		xid, batch := l.Value("SELECT pg_current_xact_id()"), l.Value("SELECT max(number) FROM summaryctl_private.batches")
		sequence := stored.state().LastSeq
		// The record of a batch is kept for a minute.
		l.Exec("UPDATE summaryctl_private.batches SET cut_at = cut_at - interval '1 minute' WHERE number <= " + batch)
		l.until("NOT EXISTS (SELECT FROM " + ledgerOutbox + " WHERE xid < '" + xid + "')")
		l.until("NOT EXISTS (SELECT FROM summaryctl_private.batches WHERE number <= " + batch + ")")
		testenv.Eventually(t, "applied messages to be purged", func() bool { return stored.state().FirstSeq > sequence })
	}
	load.finish()
	l.until("NOT EXISTS (SELECT FROM " + ledgerOutbox + ")")
	testenv.Eventually(t, "an empty stream", func() bool { return stored.state().Msgs == 0 })
	l.expectNoRebuild()
}

func TestIdleSystemWritesNoWAL(t *testing.T) {
	t.Parallel()
	// With these settings the server itself writes none.
	server := testenv.Cluster(t, cluster.Settings{"autovacuum": "off", "wal_level": "minimal", "max_wal_senders": "0"})
	l := ledgerOn(t, testenv.PostgresOn(t, server))
	l.startRun()
	l.writeAndSettle()
	const longerThanAnyChore = 4 * time.Second
	last, since := "", time.Now()
	testenv.Eventually(t, "no more WAL and no more transaction ids", func() bool {
		time.Sleep(250 * time.Millisecond)
		if now := l.Value("SELECT pg_current_wal_insert_lsn() || ' ' || pg_current_snapshot()"); now != last {
			last, since = now, time.Now()
		}
		return time.Since(since) > longerThanAnyChore
	})
}

func TestStatusWarnsOfAGrowingOutbox(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	run := l.startRun("--outbox-max-bytes", "1MB")
	l.writeAndSettle()
	l.until("(SELECT outbox_max_bytes = 1000000 FROM summaryctl_private.meta)")
	if warnings := l.warnings(); warnings != "" {
		t.Fatalf("a healthy system warns: %s", warnings)
	}
	l.call("pause", "by_branch")
	l.openAccounts(5)
	l.expectText(l.warnings(), "the outbox is growing: public.by_branch has 5 changes pending")
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
	l.openAccounts(30000)
	l.Exec("UPDATE accounts SET branch = branch + 1")
	l.expectText(l.expectExit(0, "status"), "the outbox of public.accounts has grown to", "nothing trims the outbox")
}

func TestSuspendCaptureStopsTheOutboxAtOnce(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	l.writeAndSettle()
	writer := l.session().must("BEGIN; UPDATE accounts SET balance = 1 WHERE id = 1")
	l.Exec("SET lock_timeout = '20s'; SELECT summaryctl.suspend_capture()")
	writer.must("UPDATE accounts SET balance = 2 WHERE id = 2; COMMIT")

	suspended := l.Value("SELECT pg_current_xact_id()")
	writer.must("UPDATE accounts SET balance = 3")
	l.openAccounts(10)
	l.expectValue("0", "SELECT count(*) FROM "+ledgerOutbox+" WHERE xid > '"+suspended+"'")
	status := l.statusOf("by_branch")
	l.expectText(status.State+": "+status.Error, "paused: capture is suspended")
	l.expectText(l.expectExit(1, "wait", "--timeout", "2s"), "timed out")
	l.expectValue(fmt.Sprint(ledgerTotal), "SELECT sum(total) FROM by_branch")

	l.Exec("SELECT summaryctl.resume_capture()")
	l.settle()
	writer.must("DELETE FROM accounts WHERE id < 10")
	l.settle()
}

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// withUnrelated adds a table and a summary that share nothing with the others.
func (l *ledger) withUnrelated() *ledger {
	l.Exec("CREATE TABLE other (v int)")
	l.summarize("unrelated", "SELECT count(*) FROM other")
	return l
}

// expectUnrelatedGoesOn shows that it follows both a batch and a rebuild.
func (l *ledger) expectUnrelatedGoesOn() {
	l.t.Helper()
	for _, write := range []string{"INSERT INTO other VALUES (1)", "TRUNCATE other; INSERT INTO other VALUES (2), (3)"} {
		l.Exec(write)
		l.wait("unrelated")
		l.AssertEqual("unrelated", l.queries["unrelated"])
	}
	l.untilState("unrelated", "live")
}

func (l *ledger) untilStalled(name, cause, detail string) {
	l.t.Helper()
	l.until("(SELECT state = 'stalled' AND stall_cause = $2 AND strpos(error, $3) > 0 FROM summaryctl.status WHERE name = 'public.' || $1)", name, cause, detail)
}

func (l *ledger) untilNoneIsStalled() {
	l.t.Helper()
	l.until("NOT EXISTS (SELECT FROM summaryctl.status WHERE state <> 'live' OR error IS NOT NULL OR stall_cause IS NOT NULL)")
}

func TestHeldSummariesStopNoOtherAndShowTheirLock(t *testing.T) {
	t.Parallel()
	l, port := newLedger(t).withUnrelated(), unusedPort(t)
	l.summarize("second", "SELECT sum(balance) FROM accounts")
	l.summarize("third", "SELECT count(*) FROM accounts")
	l.startRun("--connections", "2", "--listen", port)
	holder := l.session().must("BEGIN; LOCK by_branch, second, third IN SHARE MODE")
	l.Exec("INSERT INTO accounts VALUES (500, 1, 5)")
	held := fmt.Sprintf("session %d holds ShareLock on public.by_branch", holder.PgConn().PID())
	l.untilStalled("by_branch", "lock", held)
	l.expectUnrelatedGoesOn()

	testenv.Eventually(t, "doctor, wait and the metrics to name the lock", func() bool {
		return strings.Contains(l.attempt("", "doctor").Stdout, held) && strings.Contains(l.attempt("", "wait", "--timeout", "500ms").Stderr, held) &&
			strings.Contains(bodyOnceOK(t, "http://127.0.0.1:"+port+"/metrics"), `summaryctl_summary_stalled{cause="lock",summary="public.by_branch"} 1`)
	})
	holder.must("ROLLBACK")
	l.settle()
	l.untilNoneIsStalled()
}

func TestLockedTableStopsOnlyItsReaders(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]string{"source": "accounts", "outbox": ledgerOutbox} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t).withUnrelated()
			l.Exec("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)")
			holder := l.session().must("BEGIN; LOCK " + table)
			l.startRun()
			l.untilStalled("by_branch", "lock", "AccessExclusiveLock on")
			l.expectUnrelatedGoesOn()
			holder.must("ROLLBACK")
			l.writeAndSettle()
			l.untilNoneIsStalled()
		})
	}
}

func TestSlowRecomputesLeaveConnectionsToTheOthers(t *testing.T) {
	t.Parallel()
	l := newLedger(t).withUnrelated()
	l.Exec(`CREATE TABLE delay AS SELECT 0 AS seconds;
		CREATE FUNCTION slowly() RETURNS int LANGUAGE sql AS 'SELECT count(pg_sleep(seconds))::int FROM public.delay'`)
	for i := range 3 {
		l.call("create", fmt.Sprint("slow", i), "--strategy", "recompute", "--every", "1s", "--query", "SELECT slowly()")
	}
	l.Exec("UPDATE delay SET seconds = 600")
	l.startRun("--connections", "2")
	l.until("EXISTS (SELECT FROM summaryctl.status WHERE stall_cause = 'connections')")
	l.expectUnrelatedGoesOn()
}

func TestRebuildThatRunsOutOfResourcesSaysSo(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec(`CREATE FUNCTION room(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF n = 1 THEN RAISE EXCEPTION 'could not extend file' USING ERRCODE = 'disk_full'; END IF; RETURN n; END $$`)
	l.summarize("cramped", "SELECT room(count(*)) FROM accounts")
	l.startRun()
	l.Exec("TRUNCATE accounts; INSERT INTO accounts VALUES (1, 1, 1)")
	l.untilStalled("cramped", "resources", "could not extend file")
	l.writeAndSettle()
	l.untilNoneIsStalled()
}

func TestProducerThatCannotPublishSaysSo(t *testing.T) {
	t.Parallel()
	l, server, port := newLedger(t), testenv.NATS(t), unusedPort(t)
	l.startRun("--nats-url", server.URL, "--only", "producer", "--listen", port)
	l.openAccounts(1)
	l.untilStalled("by_branch", "no_consumer", "no process consumes for it")
	server.Stop()
	l.openAccounts(1)
	l.untilStalled("by_branch", "nats", "the producer is stalled")
	l.expectText(l.warnings(), "the producer is stalled", "NATS")
	l.expectText(l.expectExit(1, "doctor"), "the producer is stalled")
	l.expectText(bodyOnceOK(t, "http://127.0.0.1:"+port+"/metrics"), `summaryctl_producer_stalled{cause="nats"} 1`)
	server.Start()
	l.startRun("--nats-url", server.URL, "--only", "consumer")
	l.settle()
	l.untilNoneIsStalled()
}

func TestEmbeddedJetStreamThatCannotStoreSaysSo(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	run := l.startRunWithFilesOf(0)
	l.openAccounts(1)
	l.untilStalled("by_branch", "nats", "the producer is stalled")
	run.Kill()
	l.startRun()
	l.settle()
	l.untilNoneIsStalled()
}

func TestNoteOfALiveSummaryOutlastsBatchesAndRestarts(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("UPDATE summaryctl_private.summaries SET error = 'a note'")
	l.startRun()
	l.openAccounts(60000) // too many to send, so the consumer catches up from the outbox
	l.writeAndSettle()
	l.expectValue("live a note", "SELECT state || ' ' || error FROM summaryctl.status")
}

func TestDoctorSaysWhenOtherRolesTransactionsAreHidden(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	other := ledgerSession{connectTo(t, l.AdminURL), t}.must("BEGIN; SELECT 1")
	l.expectText(l.call("doctor"), "cannot see how long", fmt.Sprint(other.PgConn().PID()), "GRANT pg_read_all_stats")
	l.AdminExec("GRANT pg_read_all_stats TO " + l.Name)
	l.expectText(l.call("doctor", "--long-transaction", time.Millisecond.String()), fmt.Sprintf("session %d has had a transaction open", other.PgConn().PID()))
}

package e2e

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

const sharesQuery = "SELECT branch, sum(1000 / balance) AS shares FROM accounts GROUP BY branch"

func TestExceptionQueue(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("shares", sharesQuery)
	run := l.startRun("--exceptions-tries", "3", "--exceptions-delay", "100ms")
	l.expectText(l.expectExit(0, "exceptions"), "there are no exceptions")
	l.Exec("CREATE TABLE before AS TABLE shares")
	l.Exec("INSERT INTO accounts SELECT i, i, CASE WHEN i IN (217, 260) THEN 0 ELSE 5 END FROM generate_series(201, 300) i")
	l.untilState("shares", "failing")

	l.expectValue("public.shares 22012 division by zero t", "SELECT concat_ws(' ', summary, sqlstate, error, tries >= 3) FROM summaryctl.exceptions")
	l.expectText(l.call("exceptions", "list"), "public.shares", "division by zero")
	l.expectText(l.call("exceptions", "show", "shares"), "Error 22012", "public.accounts with balance = 0, branch = 217", "balance = 0, branch = 260")
	var shown struct {
		Changes []struct{ Row map[string]string }
	}
	l.succeed(json.Unmarshal([]byte(l.call("exceptions", "show", l.Value("SELECT id FROM summaryctl.exceptions"), "--json")), &shown))
	if len(shown.Changes) != 2 || !reflect.DeepEqual(shown.Changes[0].Row, map[string]string{"branch": "217", "balance": "0"}) {
		t.Errorf("the offending changes are %+v", shown.Changes)
	}
	l.expectText(l.expectExit(1, "exceptions", "show", "by_branch"), "there is no exception for by_branch")

	// It keeps its last exact contents, the others go on, and the queue outlives run.
	l.Exec("UPDATE accounts SET balance = 7 WHERE id IN (1, 217)")
	l.wait("by_branch")
	l.AssertEqual("by_branch", ledgerQuery)
	run.Kill()
	l.startRun("--exceptions-delay", "100ms")
	l.until("(SELECT tries > " + l.Value("SELECT tries FROM summaryctl.exceptions") + " FROM summaryctl.exceptions)")
	l.AssertEqual("shares", "TABLE before")
	l.expectText(l.statusOf("shares").Error, "division by zero")

	l.Exec("DELETE FROM accounts WHERE id = 260")
	l.settle()
	l.expectValue("0", "SELECT count(*) FROM summaryctl.exceptions")
	l.untilState("shares", "live")
}

func TestExceptionsFollowTheTriesAndTheDelayAndRetryOnRequest(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("CREATE UNIQUE INDEX one_per_total ON by_branch (total) WHERE branch > 100")
	l.Env = append(l.Env, "SUMMARYCTL_EXCEPTIONS_TRIES=2", "SUMMARYCTL_EXCEPTIONS_DELAY=1h")
	l.startRun()
	l.Exec("INSERT INTO accounts VALUES (201, 201, 5), (202, 202, 5)")
	l.until("(SELECT error ~ 'one_per_total' FROM summaryctl.status)")
	l.expectValue("live 0", "SELECT state || ' ' || (SELECT count(*) FROM summaryctl.exceptions) FROM summaryctl.status")

	l.call("exceptions", "retry")
	l.until("(SELECT tries = 2 AND sqlstate = '23505' FROM summaryctl.exceptions)")
	l.call("exceptions", "retry", "by_branch")
	l.until("(SELECT tries = 3 FROM summaryctl.exceptions)")
	l.Exec("DROP INDEX one_per_total")
	l.call("exceptions", "retry", l.Value("SELECT id FROM summaryctl.exceptions"))
	l.settle()

	// The requests for the old failure do not count as tries of a new one.
	l.Exec("CREATE UNIQUE INDEX one_per_total ON by_branch (total) WHERE branch > 300")
	l.Exec("INSERT INTO accounts VALUES (301, 301, 5), (302, 302, 5)")
	l.until("(SELECT error ~ 'one_per_total' FROM summaryctl.status)")
	l.expectExit(1, "wait", "--timeout", "1s")
	l.expectValue("0", "SELECT count(*) FROM summaryctl.exceptions")
	l.call("exceptions", "retry")
	l.until("(SELECT tries = 2 FROM summaryctl.exceptions)")
	l.Exec("DROP INDEX one_per_total")
	l.call("rebuild", "by_branch")
	l.writeAndSettle()
}

func TestErrorIsClearedByTheNextRun(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("shares", sharesQuery)
	run := l.startRun("--exceptions-delay", "1h")
	l.Exec("UPDATE accounts SET balance = 0 WHERE id = 1")
	l.until("EXISTS (SELECT FROM summaryctl.status WHERE error IS NOT NULL)")
	run.Kill()
	l.Exec("UPDATE accounts SET balance = 1 WHERE id = 1")
	l.startRun()
	l.settle()
	l.until("NOT EXISTS (SELECT FROM summaryctl.status WHERE error IS NOT NULL)")
}

func TestExceptionQuotesNoValueInTheLog(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("notes", "SELECT sum(note::int) FROM accounts")
	run := l.startRun("--exceptions-tries", "1")
	l.Exec("UPDATE accounts SET note = 'confidential' WHERE id = 1")
	l.untilState("notes", "failing")
	l.expectText(l.call("exceptions"), "confidential")
	if strings.Contains(run.Log(), "confidential") {
		t.Error("the log quotes a row's value")
	}
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("other", "SELECT branch, max(balance) FROM accounts GROUP BY branch")
	run := l.startRun()
	load := l.startTransfers()
	load.flow()
	l.call("pause", "by_branch")
	l.Exec("CREATE TABLE before AS TABLE by_branch")
	load.proceed(20)
	run.Kill()
	l.startRun()
	load.proceed(20)
	l.wait("other")
	l.call("verify", "by_branch")
	l.AssertEqual("by_branch", "TABLE before")
	if status := l.statusOf("by_branch"); status.State != "paused" || status.PendingChanges == 0 {
		t.Errorf("the status is %+v", status)
	}
	l.call("resume", "by_branch")
	load.finish()
	l.expectNoRebuild()
}

func TestVerifyFindsAndRepairsDamageUnderLiveWrites(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("INSERT INTO accounts VALUES (500, 500, 0)")
	l.startRun()
	load := l.startTransfers()
	for range 3 {
		load.proceed(5)
		l.expectText(l.call("verify"), "public.by_branch equals its query")
	}
	l.expectNoRebuild()

	l.Exec("SET summaryctl.writing = on; UPDATE by_branch SET n = 42 WHERE branch = 500")
	for range 2 {
		l.expectText(l.expectExit(3, "verify"), "1 extra rows, 1 missing", "500,42,0", "500,1,0")
	}
	l.expectText(l.call("verify", "--repair"), "public.by_branch was repaired")
	l.call("verify")
	load.finish()
}

func TestVerifyNeedsNoRun(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("shares", sharesQuery)
	l.Exec("UPDATE accounts SET balance = id")
	l.call("verify")
	l.expectValue("10000", "SELECT sum(total) FROM by_branch")
	l.Exec("SET summaryctl.writing = on; DELETE FROM by_branch WHERE branch = 3")
	l.expectText(l.expectExit(3, "verify", "by_branch"), "differs from its query")
	l.call("verify", "by_branch", "--repair")
	l.AssertEqual("by_branch", ledgerQuery)
	l.Exec("UPDATE accounts SET balance = 0 WHERE id = 1")
	l.expectText(l.expectExit(1, "verify", "shares"), "division by zero")
}

func TestRowsDeletedBehindTheGuardComeBack(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	l.Exec("SET summaryctl.writing = on; DELETE FROM by_branch")
	l.writeAndSettle()
}

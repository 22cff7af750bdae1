package cli_test

import (
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// hold runs a statement in a transaction, and returns the function that commits it.
func (u *user) hold(statement string) func() {
	conn := u.db.Connect()
	_, err := conn.Exec(u.t.Context(), "BEGIN; "+statement)
	must(u.t, err)
	return func() {
		_, err := conn.Exec(u.t.Context(), "COMMIT")
		must(u.t, err)
	}
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	commit := u.hold("INSERT INTO emp (deptno) VALUES (10)")
	create := u.start("create", "counts", "--query", deptCounts)
	u.awaitOutput(create, "waiting for a lock on a source")
	u.interrupt(create, 1)
	if left := u.db.Value(leftBehind); left != "0" {
		t.Errorf("%s objects are left after Ctrl-C during the wait for a lock", left)
	}
	commit()

	// With its triggers in place and its state filled, the build waits to see whether the name stays free.
	u.hold("CREATE TABLE counts ()")
	create = u.start("create", "counts", "--query", deptCounts)
	testenv.Eventually(t, "a build that waits", func() bool {
		return u.db.Value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'") != "0"
	})
	u.db.Exec("INSERT INTO emp (deptno) VALUES (10)")
	u.interrupt(create, 1)
	mentions(t, create.Log(), "interrupted")
	if left := u.db.Value(leftBehind); left != "0" {
		t.Errorf("%s objects are left after Ctrl-C during the build", left)
	}
}

func TestReadersSeeTheOldResultDuringAReplace(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.start("run", "--data-dir", "data")
	u.exits(0, "create", "pay", "--query", deptCounts)
	const totals = "SELECT deptno, sum(sal) AS total FROM emp GROUP BY deptno"

	// A long reader holds the replace up, and the replace does not hold up other readers, or writers.
	commit := u.hold("TABLE pay")
	replace := u.start("create", "pay", "--replace", "--query", totals)
	u.awaitOutput(replace, "waiting for the readers of")
	u.db.AssertEqual("pay", deptCounts)
	u.db.Exec("INSERT INTO emp (deptno, sal) VALUES (30, 1)")
	u.interrupt(replace, 1)
	u.exits(0, "wait")
	u.db.AssertEqual("pay", deptCounts)

	replace = u.start("create", "pay", "--replace", "--query", totals)
	u.awaitOutput(replace, "waiting for the readers of")
	u.db.AssertEqual("pay", deptCounts)
	u.db.Exec("INSERT INTO emp (deptno, sal) VALUES (40, 2)")
	commit()
	u.awaitExit(replace, 0)
	u.exits(0, "wait")
	u.db.AssertEqual("pay", totals)
}

func TestAReplaceStartsAgainWhenARowChangesUnderItsSnapshot(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.exits(0, "create", "pay", "--query", deptCounts)
	const totals = "SELECT deptno, sum(sal) AS total FROM emp GROUP BY deptno"

	commit := u.hold("TABLE pay")
	replace := u.start("create", "pay", "--replace", "--query", totals)
	u.awaitOutput(replace, "waiting for the readers of")
	u.db.Exec("UPDATE summaryctl_private.builds SET fresh = fresh") // the replace has yet to delete this row
	commit()
	u.awaitExit(replace, 0)
	u.db.AssertEqual("pay", totals)
}

func TestStatusWatchFollowsUntilCtrlC(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	watch := u.start("status", "--watch")
	u.awaitOutput(watch, "there are no summaries")
	u.exits(0, "create", "counts", "--query", deptCounts)
	u.awaitOutput(watch, "public.counts  live")
	u.interrupt(watch, 0)
	omits(t, watch.Log(), "\x1b")
}

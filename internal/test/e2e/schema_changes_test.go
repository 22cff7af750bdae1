package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/sql"
)

// upheaval is a transaction that changes more than rows.
type upheaval struct {
	sql string
	// equals is what the summary has to equal from now on, if that is spelled differently.
	equals   string
	rebuilds bool
}

// withstand keeps a summary named result through each upheaval in turn. They share a session, so that any
// plan that it has cached is put to the test.
func withstand(t *testing.T, setup, query string, upheavals ...upheaval) *ledger {
	t.Helper()
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(setup)
	l.summarize("result", query)
	l.startRun("--exceptions-delay", "100ms")
	writer, last := l.session(), ""
	defer func() {
		if t.Failed() {
			t.Logf("the last upheaval was: %s", last)
		}
	}()
	for _, u := range upheavals {
		last = u.sql
		before := l.rebuilds()
		writer.must(u.sql)
		if u.equals != "" {
			l.queries["result"] = u.equals
		}
		l.settle()
		if !u.rebuilds && l.rebuilds() != before {
			t.Errorf("a needless rebuild followed: %s", u.sql)
		}
	}
	return l
}

func TestTablesAndSchemasAreRenamed(t *testing.T) {
	from := func(table string) string { return strings.Replace(ledgerQuery, "accounts", table, 1) }
	l := withstand(t, ledgerSchema+"; CREATE TABLE twin (LIKE accounts); CREATE SCHEMA bank", ledgerQuery,
		upheaval{sql: "UPDATE accounts SET balance = id; ALTER TABLE accounts RENAME TO konten; DELETE FROM konten WHERE id < 5", equals: from("konten")},
		upheaval{sql: `ALTER TABLE konten RENAME TO spare; ALTER TABLE twin RENAME TO konten; ALTER TABLE spare RENAME TO twin;
			INSERT INTO konten VALUES (1, 1, 1); INSERT INTO twin VALUES (2, 2, 2)`, equals: from("twin")},
		upheaval{sql: "ALTER TABLE twin SET SCHEMA bank; UPDATE bank.twin SET branch = 3 WHERE id > 90", equals: from("bank.twin")},
		upheaval{sql: `ALTER SCHEMA bank RENAME TO "Bank"; DELETE FROM "Bank".twin WHERE id > 95`, equals: from(`"Bank".twin`)},
		upheaval{sql: `TRUNCATE "Bank".twin; INSERT INTO "Bank".twin VALUES (1, 2, 3)`, rebuilds: true},
	)
	l.Exec(`ALTER TABLE result RENAME TO outcome; ALTER TABLE outcome SET SCHEMA "Bank"; INSERT INTO "Bank".twin VALUES (4, 5, 6)`)
	l.wait(`"Bank".outcome`)
	l.AssertEqual(`"Bank".outcome`, l.queries["result"])
}

func TestTablesAreRewritten(t *testing.T) {
	withstand(t, ledgerSchema, ledgerQuery,
		upheaval{sql: "UPDATE accounts SET balance = id"},
		upheaval{sql: "VACUUM FULL accounts"},
		upheaval{sql: "CLUSTER accounts USING accounts_pkey; DELETE FROM accounts WHERE id < 5"},
		upheaval{sql: "ALTER TABLE accounts ADD luck float8 DEFAULT random(); UPDATE accounts SET branch = 1 WHERE id < 20"},
		upheaval{sql: "VACUUM FULL"},
		upheaval{sql: "UPDATE accounts SET balance = balance + 1"},
	)
}

func TestFunctionsAndViewsAreReplaced(t *testing.T) {
	withstand(t, ledgerSchema+`; CREATE TABLE closed (id int); INSERT INTO closed VALUES (60);
		CREATE FUNCTION rate() RETURNS int IMMUTABLE RETURN 2;
		CREATE FUNCTION fee(amount int) RETURNS int IMMUTABLE RETURN amount * rate();
		CREATE VIEW active AS SELECT branch, balance FROM accounts WHERE id > 10`,
		"SELECT branch, sum(fee(balance)) FROM active GROUP BY branch",
		upheaval{sql: `UPDATE accounts SET balance = id; CREATE OR REPLACE FUNCTION fee(amount int) RETURNS int IMMUTABLE RETURN amount + rate();
			DELETE FROM accounts WHERE id > 90`, rebuilds: true},
		upheaval{sql: "CREATE OR REPLACE FUNCTION rate() RETURNS int IMMUTABLE RETURN 3", rebuilds: true},
		upheaval{sql: "CREATE OR REPLACE VIEW active AS SELECT branch, length(note) AS balance FROM accounts WHERE id NOT IN (TABLE closed)", rebuilds: true},
		upheaval{sql: "UPDATE accounts SET note = repeat('x', id); INSERT INTO closed VALUES (61)"},
		upheaval{sql: "ALTER FUNCTION fee RENAME TO charge; DELETE FROM closed", equals: "SELECT branch, sum(charge(balance)) FROM active GROUP BY branch", rebuilds: true},
	)
}

func TestColumnThatIsReadIsRetyped(t *testing.T) {
	l := withstand(t, ledgerSchema, ledgerQuery,
		upheaval{sql: "UPDATE accounts SET balance = id"},
		upheaval{sql: `UPDATE accounts SET balance = 1 WHERE id = 2; SELECT summaryctl.release('accounts');
			ALTER TABLE accounts ALTER balance TYPE numeric(12, 2); UPDATE accounts SET balance = 0.25 WHERE id = 1`, rebuilds: true},
		upheaval{sql: "UPDATE accounts SET balance = balance + 0.5; CREATE INDEX mine ON result (branch); GRANT SELECT ON result TO PUBLIC"},
		upheaval{sql: `ALTER TABLE accounts RENAME branch TO office; SELECT summaryctl.release('accounts');
			ALTER TABLE accounts ALTER office TYPE text USING 'no. ' || office; INSERT INTO accounts VALUES (200, 'north', 1)`,
			equals: "SELECT office AS branch, count(*) AS n, sum(balance) AS total FROM accounts GROUP BY office", rebuilds: true},
		upheaval{sql: "SELECT summaryctl.release('accounts'); ALTER TABLE accounts ALTER balance TYPE numeric(12, 2) USING balance * 2", rebuilds: true},
		upheaval{sql: "DELETE FROM accounts WHERE id < 30"},
	)
	l.expectValue("t", "SELECT to_regclass('mine') IS NOT NULL AND has_table_privilege('public', 'result', 'SELECT')")
	l.session().refused("0A000", "ALTER TABLE accounts ALTER balance TYPE float8")
	l.session().refused("2BP01", "ALTER TABLE accounts DROP balance")
}

func TestColumnIsDroppedWithCascade(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("sizes", "SELECT branch, count(*) FROM accounts GROUP BY branch")
	l.startRun("--exceptions-delay", "100ms")
	writer := l.session().must("UPDATE accounts SET balance = id")
	writer.must("ALTER TABLE accounts DROP balance CASCADE; INSERT INTO accounts VALUES (200, 1); UPDATE accounts SET branch = 2 WHERE id < 9")
	l.untilState("by_branch", "broken")
	writer.must("ALTER TABLE accounts RENAME note TO remark; ALTER TABLE accounts ALTER remark TYPE varchar; DELETE FROM accounts WHERE id > 90")
	l.wait("sizes")
	l.AssertEqual("sizes", l.queries["sizes"])
	l.until("(SELECT error ~ 'balance' FROM summaryctl.status WHERE name = 'public.by_branch')")

	writer.must("ALTER TABLE accounts ADD balance bigint DEFAULT 3")
	l.writeAndSettle()
	l.writeAndSettle()
	l.expectValue("0", "SELECT rebuilds FROM summaryctl.status WHERE name = 'public.sizes'")
}

func TestTableIsDroppedWithCascade(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("CREATE TABLE branches AS SELECT generate_series(0, 9) AS branch")
	l.summarize("staffed", "SELECT branch, count(id) FROM branches LEFT JOIN accounts USING (branch) GROUP BY branch")
	l.startRun("--exceptions-delay", "100ms")
	l.writeAndSettle()
	l.Exec("UPDATE accounts SET balance = 1; DROP TABLE accounts CASCADE")
	l.untilState("by_branch", "broken")
	l.until("NOT EXISTS (SELECT FROM by_branch)")
	l.until("(SELECT sum(count) = 0 FROM staffed)")
	l.Exec("INSERT INTO branches VALUES (10); ALTER TABLE branches ADD city text; DELETE FROM branches WHERE branch = 0")

	l.Exec(ledgerSchema)
	l.settle()
	l.writeAndSettle()
	l.Exec("DROP TABLE accounts, branches CASCADE")
	l.call("drop", "by_branch", "staffed")
	l.expectValue("0", "SELECT count(*) FROM pg_class WHERE relname ~ '^(outbox|state)_'")
}

func TestTypeAndFunctionAreDroppedWithCascade(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	const kinds = `CREATE TYPE kind AS ENUM ('plain', 'gold'); ALTER TABLE accounts ADD kind kind DEFAULT 'plain';
		CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1`
	l.Exec(kinds)
	l.summarize("by_kind", "SELECT kind, sum(twice(balance)) FROM accounts GROUP BY kind")
	l.startRun("--exceptions-delay", "100ms")
	writer := l.session().must("UPDATE accounts SET kind = 'gold' WHERE id < 9")
	l.settle()
	writer.must("DROP FUNCTION twice CASCADE; DROP TYPE kind CASCADE; UPDATE accounts SET balance = id; INSERT INTO accounts VALUES (200, 1, 1)")
	l.untilState("by_kind", "broken")
	l.wait("by_branch")
	l.AssertEqual("by_branch", ledgerQuery)
	writer.must(kinds)
	l.settle()
	l.writeAndSettle()
}

func TestSummaryTableIsDropped(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun("--exceptions-delay", "100ms")
	l.writeAndSettle()
	l.Exec("DROP TABLE by_branch CASCADE")
	l.openAccounts(3)
	l.call("rebuild", "by_branch")
	l.writeAndSettle()
}

func TestAlterArrivesDuringARebuild(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	release := l.holdSummary()
	l.Exec("TRUNCATE accounts; INSERT INTO accounts SELECT i, i % 3, i FROM generate_series(1, 50) i")
	l.untilHeld()
	// The rebuild cannot end, so this gets its lock only if the rebuild gives way.
	l.Exec("SET lock_timeout = '30s'; ALTER TABLE accounts ADD luck float8 DEFAULT random(), DROP note")
	l.openAccounts(3)
	release()
	l.settle()
	l.writeAndSettle()
}

func TestAlterArrivesDuringVerify(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.openAccounts(3)
	release := l.holdSummary()
	verify, err := l.Start("verify")
	l.succeed(err)
	t.Cleanup(verify.Kill)
	l.untilHeld()
	l.Exec("SET lock_timeout = '30s'; ALTER TABLE accounts ADD luck float8 DEFAULT random()")
	release()
	if code, err := verify.Wait(time.Minute); code != 0 {
		t.Fatalf("verify exited %d (%v):\n%s", code, err, verify.Log())
	}
}

func TestColumnIsRetypedUnderLoadAndUnderAChain(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.summarize("branches", "SELECT max(branch) AS last, sum(total) AS total FROM by_branch")
	l.startRun("--exceptions-delay", "100ms")
	load := l.startTransfers()
	for _, change := range []string{"branch TYPE bigint", "balance TYPE numeric", "branch TYPE smallint"} {
		load.flow()
		l.Exec("SELECT summaryctl.release('accounts'); ALTER TABLE accounts ALTER " + change)
	}
	load.finish()
}

func TestDDLUnderLoadFailsNobody(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	load := l.startTransfers()
	for _, statement := range []string{
		"ALTER TABLE accounts ADD luck float8 DEFAULT random()",
		"ALTER TABLE accounts DISABLE TRIGGER USER",
		"VACUUM FULL",
		"CREATE INDEX CONCURRENTLY ON accounts (branch)",
		"CREATE INDEX CONCURRENTLY ON by_branch (total)",
		"SELECT summaryctl.suspend_capture(), summaryctl.resume_capture()",
	} {
		load.flow()
		l.Exec(statement)
	}
	load.flow()
	l.summarize("by_luck", "SELECT luck > 0.5 AS lucky, max(id) FROM accounts GROUP BY 1")
	load.flow()
	l.call("drop", "by_luck")
	delete(l.queries, "by_luck")
	load.finish()
}

func TestInstallScriptRunsAgainBesideReadersAndWriters(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	load := l.startTransfers()
	reading, stop := context.WithCancel(t.Context())
	defer stop()
	reader, read := l.Connect(), make(chan error, 1)
	go func() {
		var err error
		for err == nil && reading.Err() == nil {
			_, err = reader.Exec(t.Context(), "TABLE summaryctl.status; TABLE summaryctl.exceptions")
		}
		read <- err
	}()
	for range 10 {
		l.Exec(sql.Install)
	}
	stop()
	l.succeed(<-read)
	load.finish()
	l.expectNoRebuild()
}

func TestHandEditIsRefused(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	for _, edit := range []string{"INSERT INTO by_branch VALUES (9, 9, 9)", "UPDATE by_branch SET n = 0", "DELETE FROM by_branch"} {
		l.expectText(l.session().refused("42809", edit), "public.by_branch is a summary", "summaryctl drop")
	}
	l.AssertEqual("by_branch", ledgerQuery)
}

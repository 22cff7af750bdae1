package e2e

import (
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

const (
	meterSetup = `CREATE TABLE meter (org int, month int, n int, per int); INSERT INTO meter SELECT g % 3, g % 2, g, 1 FROM generate_series(1, 12) g`
	meterQuery = "SELECT org, month, sum(n / per) AS n FROM meter GROUP BY 1, 2"
	meterRows  = "SELECT string_agg(n::text, ' ' ORDER BY org, month) FROM bill"
)

func expectIn(t *testing.T, db *testenv.DB, query, want string) {
	t.Helper()
	if got := db.Value(query); got != want {
		t.Fatalf("%s gives %s, want %s", query, got, want)
	}
}

func TestKeysInATarget(t *testing.T) {
	t.Parallel()
	source, target := testenv.Postgres(t), testenv.Postgres(t)
	source.Exec(meterSetup)
	s := newSummaryctl(t, source.URL)
	s.Env = append(s.Env, "SUMMARYCTL_TARGET_URL="+target.URL, "SUMMARYCTL_EXCEPTIONS_DELAY=50ms")
	s.call("create", "bill", "--key", "org", "--query", meterQuery)
	s.startRun()
	source.Exec("UPDATE meter SET n = n + 1; INSERT INTO meter VALUES (1, 1, 100, 0)")
	s.call("wait", "bill", "--key", "2")
	expectIn(t, target, meterRows, "20 14 14 8 12 18")
	expectIn(t, source, "SELECT state || held_keys || (SELECT key FROM summaryctl.exceptions) FROM summaryctl.status", "degraded11")

	if said := s.call("why", "bill", "org=1", "--json"); !strings.Contains(said, `"held": true`) || !strings.Contains(said, `"per": "0"`) {
		t.Errorf("why does not show the held key and its bad row: %s", said)
	}

	target.Exec("ALTER TABLE bill ADD CONSTRAINT small CHECK (n < 100)")
	source.Exec("UPDATE meter SET per = 1")
	testenv.Eventually(t, "the constraint holds the key", func() bool { return source.Value("SELECT min(sqlstate) FROM summaryctl.exceptions") == "23514" })
	target.Exec("ALTER TABLE bill DROP CONSTRAINT small")
	s.call("exceptions", "retry")
	s.call("wait")
	expectIn(t, target, meterRows, "20 14 16 110 12 18")
	target.Exec("SET summaryctl.writing = on; UPDATE bill SET n = 0 WHERE org = 2")
	s.call("rebuild", "bill", "--key", "2")
	s.call("verify", "bill", "--key", "2")
	expectIn(t, source, "SELECT rebuilds FROM summaryctl.status", "0")

	s.call("freeze", "bill", "--column", "month", "--before", "1")
	source.Exec("UPDATE meter SET n = 1")
	s.call("thaw", "bill", "--where", "org = 1", "--yes")
	s.call("wait")
	expectIn(t, target, meterRows, "20 2 2 3 12 2")
}

func TestAHeldKeyKeepsItsRowsThroughARestore(t *testing.T) {
	t.Parallel()
	old := emptyLedger(t, testenv.Postgres(t))
	old.Exec(meterSetup)
	old.call("create", "bill", "--key", "org", "--fresh-view", "bill_now", "--query", meterQuery)
	old.call("create", "owed", "--key", "org", "--fresh-view", "owed_now", "--query", "SELECT org, sum(n) FROM bill GROUP BY 1")
	old.startRun()
	old.Exec("INSERT INTO meter VALUES (1, 1, 100, 0)")
	old.call("wait", "bill", "--key", "2")
	for name, options := range map[string]string{"whole": "--no-owner", "without our rows": "--no-owner --no-privileges --exclude-table-data=summaryctl_private.*"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := emptyLedger(t, testenv.Postgres(t))
			l.tool(l.tool(nil, "pg_dump", append(strings.Fields(options), old.URL)...), "psql", "-Xq", "-v", "ON_ERROR_STOP=1", l.URL)
			l.Exec("UPDATE meter SET n = n + 1")
			l.expectValue("30", "SELECT sum(n) FROM bill_now(2)")
			l.expectValue("30", "SELECT sum FROM owed_now(2)")
			l.startRun()
			l.until("(SELECT bool_and(state = 'degraded') FROM summaryctl.status)")
			l.expectValue("20 14 14 8 12 18", meterRows)
			l.until("has_table_privilege('public', 'summaryctl.key_rows_1', 'SELECT')")
			l.Exec("DELETE FROM meter WHERE per = 0")
			l.call("wait")
			l.AssertEqual("bill", meterQuery)
		})
	}
}

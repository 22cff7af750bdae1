package summaries_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	bill     = "SELECT org AS k, sum(n * cents / per) AS cents FROM event JOIN price USING (kind) GROUP BY 1"
	badRow   = "INSERT INTO event VALUES (100, 2, 1, 'cpu', 7, 0, '2026-01-09 00:00Z')"
	goodRows = "UPDATE event SET n = n + 1 WHERE id % 3 = 0; UPDATE price SET cents = cents + 1; DELETE FROM event WHERE id = (SELECT min(id) FROM event WHERE org = 2)"
	mend     = "UPDATE event SET per = 1 WHERE per = 0"
)

func (f *fixture) createKeyed(name, query string) {
	f.t.Helper()
	_, err := f.Create(f.t.Context(), summaries.Definition{Name: name, Query: query, Key: "k", FreshView: name + "_now", Strategy: "incremental"})
	f.must(err)
	f.queries[name] = query
}

func (f *fixture) waitForKey(name, key string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	f.must(f.WaitForKey(ctx, name, key))
}

func (f *fixture) awaitState(name, state string) {
	f.t.Helper()
	testenv.Eventually(f.t, name+" is "+state, func() bool { return f.status(name).State == state })
}

func (f *fixture) rowsOf(relation string) string {
	return f.Value("SELECT COALESCE(string_agg(r::text, ' ' ORDER BY r::text), '') FROM " + relation + " r")
}

// checkHeld checks that each summary holds the key 2 with these rows, and that its other keys are exact.
func (f *fixture) checkHeld(before map[string]string) {
	f.t.Helper()
	for name := range before {
		f.waitForKey(name, "1")
	}
	mended := f.freshReader("BEGIN; " + mend)
	defer f.on(mended.Conn, "ROLLBACK")
	for name, rows := range before {
		if s := f.status(name); s.State != "degraded" || s.HeldKeys != 1 {
			f.t.Fatalf("%s is %s, with %d held keys: %s", name, s.State, s.HeldKeys, s.Error)
		}
		if got := f.rowsOf("(SELECT * FROM " + name + " WHERE k = 2)"); got != rows {
			f.t.Errorf("the held key of %s has %s, want %s", name, got, rows)
		}
		want := func(cond string) string {
			return mended.value("SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM (" + f.queries[name] + ") r WHERE " + cond)
		}
		if got := f.rowsOf("(SELECT * FROM " + name + " WHERE k <> 2)"); got != want("k <> 2") {
			f.t.Errorf("the other keys of %s have %s, want %s", name, got, want("k <> 2"))
		}
		if got := f.rowsOf(name + "_now(3)"); got != want("k = 3") {
			f.t.Errorf("%s_now(3) gives %s, want %s", name, got, want("k = 3"))
		}
		// The held key is computed, with the reader's own correction.
		if got := mended.value("SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM " + name + "_now(2) r"); got != want("k = 2") {
			f.t.Errorf("%s_now(2) gives %s, want %s", name, got, want("k = 2"))
		}
	}
}

func (f *fixture) rowsOfKey2(names ...string) map[string]string {
	rows := map[string]string{}
	for _, name := range names {
		rows[name] = f.rowsOf("(SELECT * FROM " + name + " WHERE k = 2)")
	}
	return rows
}

func TestABadRowHoldsOnlyItsKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	var names []string
	for name, query := range map[string]string{
		"shared_table": bill,
		"in_a_filter":  "SELECT org AS k, count(*), max(n) FROM event WHERE n / per > 3 GROUP BY 1",
		"by_a_join":    "SELECT p.org AS k, sum(n / per) FROM event e JOIN project p ON p.id = e.project GROUP BY 1",
		"left_joins": `SELECT o.id AS k, p.n, e.total FROM org o LEFT JOIN (SELECT org, count(*) AS n FROM project GROUP BY 1) p ON p.org = o.id
			LEFT JOIN (SELECT org, sum(n / per) AS total FROM event GROUP BY 1) e ON e.org = p.org`,
		"subquery":   "SELECT id AS k, (SELECT sum(n / per) FROM event WHERE org = o.id) FROM org o",
		"running":    "SELECT org AS k, id, sum(n / per) OVER (PARTITION BY org ORDER BY id) FROM event",
		"first_rows": "SELECT o.id AS k, top.* FROM org o, LATERAL (SELECT id, n FROM event WHERE org = o.id AND n / per > 0 ORDER BY id DESC LIMIT 2) top",
		"excepted":   "SELECT org AS k, id FROM project EXCEPT SELECT org, n / per FROM event",
		"read_twice": "WITH t AS (SELECT org, project, sum(n / per) AS n FROM event GROUP BY 1, 2) SELECT org AS k, project, n, (SELECT max(n) FROM t u WHERE u.org = t.org) FROM t",
		"a_recursion": `WITH RECURSIVE t AS (SELECT org AS k, id, 0 AS n FROM project WHERE parent IS NULL UNION ALL
			SELECT p.org, p.id, t.n + e.n / e.per FROM t JOIN project p ON p.parent = t.id AND p.org = t.k JOIN event e ON e.project = t.id AND e.org = t.k) TABLE t`,
	} {
		f.createKeyed(name, query)
		names = append(names, name)
	}
	stop := f.run()
	before := f.rowsOfKey2(names...)
	f.Exec(badRow + ";" + goodRows)
	f.checkHeld(before)
	stop()
	f.Exec(goodRows)
	f.run()
	f.checkHeld(before)
	f.Exec(mend)
	f.checkWithoutRebuilds()

	before = f.rowsOfKey2(names...)
	f.Exec("CREATE TEMP TABLE kept AS TABLE event; TRUNCATE event; INSERT INTO event TABLE kept; UPDATE event SET per = 0 WHERE id = 100;" + goodRows)
	f.checkHeld(before)
	f.Exec(mend)
	f.check()
}

// The plan totals the events of all projects at once, so only the query can leave out those of one key.
func TestAKeyIsHeldForARowOfATableThatLacksIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.createKeyed("s", "SELECT org AS k, id, (SELECT sum(n / per) FROM event WHERE project = p.id) FROM project p")
	f.run()
	before := f.rowsOfKey2("s")
	f.Exec(badRow + ";" + goodRows)
	f.checkHeld(before)
	f.Exec(goodRows)
	f.checkHeld(before)
	f.Exec(mend)
	f.checkWithoutRebuilds()
}

func TestAConstraintOnTheSummaryHoldsOnlyTheKeyThatViolatesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.createKeyed("s", bill)
	f.Exec("ALTER TABLE s ADD CHECK (cents > 0)")
	f.run()
	before := f.rowsOfKey2("s")
	f.Exec("INSERT INTO event VALUES (100, 2, 1, 'cpu', -1000, 1);" + goodRows)
	f.checkHeld(before)
	f.Exec(goodRows)
	f.must(f.Rebuild(t.Context(), "s"))
	f.checkHeld(before)
	f.expect("SELECT sqlstate FROM summaryctl.exceptions", "23514")
	f.Exec("DELETE FROM event WHERE id = 100")
	f.check()
}

func TestAKeyIsNotComputedForRowsThatTheQueryLeavesOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants+"ALTER TABLE event ADD whose text; UPDATE event SET whose = org; INSERT INTO event (id, kind, whose) VALUES (99, 'note', 'nobody')")
	f.createKeyed("s", "SELECT COALESCE(whose, '2')::int AS k, sum(n / per) FROM event WHERE kind = 'cpu' GROUP BY 1")
	f.run()
	before := f.rowsOfKey2("s")
	f.Exec(badRow + "; UPDATE event SET n = n + 1")
	f.checkHeld(before)
	f.Exec(mend)
	f.checkWithoutRebuilds()
	f.Exec("UPDATE event SET kind = 'cpu'")
	f.awaitState("s", "failing")
}

func TestHeldKeysOutlastRenames(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.createKeyed("s", bill)
	f.run()
	f.Exec(badRow)
	f.waitForKey("s", "1")
	f.Exec("ALTER TABLE event RENAME org TO tenant; ALTER TABLE event RENAME project TO org; ALTER TABLE s RENAME k TO whose; UPDATE price SET cents = 3")
	f.waitForKey("s", "1")
	f.expect("SELECT cents FROM s_now(3)", f.Value("SELECT sum(n) * 3 FROM event WHERE tenant = 3"))
	f.Exec(mend)
	f.wait()
	f.AssertEqual("s", "SELECT tenant AS whose, sum(n * 3) AS cents FROM event GROUP BY 1")
}

func TestSummariesAboveHoldTheSameKeyOrStall(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.createKeyed("bill", bill)
	f.createKeyed("owed", "SELECT k, cents + (SELECT cents FROM price) AS cents FROM bill")
	f.createKeyed("top", "SELECT k, max(cents) FROM owed GROUP BY 1")
	f.createFresh("total", "SELECT sum(cents) FROM bill")
	f.run()
	before, total := f.rowsOfKey2("bill", "owed", "top"), f.rowsOf("total")
	f.Exec(badRow + "; UPDATE event SET n = n + 1")
	f.waitForKey("top", "3")
	f.Exec("UPDATE price SET cents = 5")
	f.waitForKey("top", "3")
	for name, rows := range f.rowsOfKey2("bill", "owed", "top") {
		if s := f.status(name); rows != before[name] || s.State != "degraded" || s.HeldKeys != 1 {
			t.Errorf("%s is %s with %s, and had %s", name, s.State, rows, before[name])
		}
	}
	want := f.Value("SELECT sum(n * 5) + 5 FROM event WHERE org = 3")
	f.expect("SELECT max FROM top WHERE k = 3", want)
	f.expect("SELECT max FROM top_now(3)", want)
	if s := f.status("total"); s.State != "stalled" || s.StallCause != "upstream" || !strings.Contains(s.Error, "public.bill, which has held keys") || f.rowsOf("total") != total {
		t.Errorf("total is %s (%s) with %s, and had %s", s.State, s.Error, f.rowsOf("total"), total)
	}
	reader := f.freshReader("")
	for _, read := range []string{"TABLE total_now", "TABLE owed_now", "SELECT * FROM top_now(2)"} {
		reader.refused(read, "division by zero")
	}
	if _, err := f.Freeze(t.Context(), "owed", "k", "9"); err == nil || !strings.Contains(err.Error(), "nothing was frozen") {
		t.Errorf("freeze gives %v", err)
	}
	f.Exec(mend)
	f.checkWithoutRebuilds()
}

func TestASummaryFailsPastTheLimitOrForAnErrorOfNoKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants+"INSERT INTO event (id, kind, n, per) VALUES (99, 'cpu', 1, 1)")
	f.createKeyed("s", "SELECT org AS k, sum(n / per) * (SELECT 10 / cents FROM price) AS cents FROM event GROUP BY 1")
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- f.Run(ctx, summaries.RunOptions{DataDir: t.TempDir(), RetryDelay: 50 * time.Millisecond, Tries: 2, MaxHeldKeys: 2})
	}()
	defer func() { stop(); f.must(<-done) }()

	f.Exec("UPDATE event SET per = 0 WHERE org = 1 OR org IS NULL")
	f.waitForKey("s", "3")
	f.expect("SELECT string_agg(COALESCE(key, 'NULL'), ' ' ORDER BY key) FROM summaryctl.exceptions WHERE held", "1 NULL")
	f.Exec("UPDATE event SET per = 0 WHERE org = 2")
	f.awaitState("s", "failing")
	if got := f.status("s").Error; !strings.Contains(got, "exceptions.max_held_keys, which is 2") {
		t.Errorf("its error is %q", got)
	}
	f.Exec("UPDATE event SET per = 1 WHERE org = 1")
	f.awaitState("s", "degraded")
	f.Exec(mend)
	f.check()

	f.Exec("DELETE FROM event WHERE (org < 3) IS NOT TRUE")
	f.wait()
	f.Exec("UPDATE price SET cents = 0")
	f.awaitState("s", "failing")
	if held := f.status("s").HeldKeys; held != 0 {
		t.Errorf("it holds %d keys", held)
	}
	f.Exec("UPDATE price SET cents = 1")
	f.check()
}

func TestAFailingSummaryGetsAKeyAndKeepsItsValuesOutOfTheLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (tenant text, v text); INSERT INTO t VALUES ('o''secret\\', '1'), ('other', '2')")
	const query = "SELECT tenant AS k, sum(v::int) FROM t GROUP BY 1"
	f.create("s", query)
	f.run()
	f.Exec("INSERT INTO t SELECT tenant, CASE tenant WHEN 'other' THEN '3' ELSE 'secret' END FROM t")
	f.awaitState("s", "failing")
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: query, Key: "k", Replace: true, Strategy: "incremental"})
	f.must(err)
	f.waitForKey("s", "other")
	f.expect("SELECT string_agg(sum::text, ' ' ORDER BY sum) FROM s", "1 5")
	f.expect("SELECT key FROM summaryctl.exceptions", `o'secret\`)
	f.Exec("DELETE FROM t WHERE tenant <> 'other'")
	f.check()
	if log := f.log.String(); strings.Contains(log, "secret") || !strings.Contains(log, "keys have healed") {
		t.Errorf("the log has %s", log)
	}
}

func TestAKeyIsHeldWhileAPartitionLeaves(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE event (org int, day int, n int, per int) PARTITION BY LIST (day);
		CREATE TABLE day_1 PARTITION OF event FOR VALUES IN (1); CREATE TABLE day_2 PARTITION OF event FOR VALUES IN (2);
		CREATE TABLE day_3 PARTITION OF event FOR VALUES IN (3); INSERT INTO event SELECT g % 4, g % 3 + 1, g, 1 FROM generate_series(1, 30) g`)
	f.createKeyed("s", "SELECT org AS k, sum(n / per), max(n) FROM event GROUP BY 1")
	before := f.rowsOfKey2("s")
	f.Exec("INSERT INTO event VALUES (2, 3, 1, 0); TRUNCATE day_1")
	f.run()
	f.checkHeld(before)
	f.Exec("DROP TABLE day_2")
	f.checkHeld(before)
	f.Exec(mend)
	f.checkWithoutRebuilds()
}

package summaries_test

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

func TestAReadOfOneKeyIgnoresTheOthersPendingChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.favourDeltas()
	f.createKeyed("s", bill)
	of := func(key int) string {
		return fmt.Sprintf("SELECT org AS k, sum(n * cents) AS cents FROM event JOIN price USING (kind) WHERE org = %d GROUP BY 1", key)
	}
	f.Exec(badRow + ";" + goodRows)
	r := f.freshReader("BEGIN; INSERT INTO event VALUES (101, 3, 2, 'cpu', 5, 1), (102, 9, 2, 'cpu', 5, 1), (103, NULL, 2, 'cpu', 5, 1)")
	for _, key := range []int{3, 9, 77} {
		r.expect(fmt.Sprintf("s_now(%d)", key), of(key), false)
	}
	if got := r.value("SELECT cents FROM s_now(NULL)"); got != "15" {
		t.Errorf("the NULL key has %s", got)
	}
	if got := r.value("SELECT count(*) FROM (VALUES (1), (3), (5)) o(id), s_now(o.id)"); got != "2" {
		t.Errorf("three calls in a statement give %s rows", got)
	}
	// The setting through which the function passes its key does not narrow the view.
	r.refused("TABLE s_now", "division by zero")
}

func TestSerializableTransactionsOnDifferentKeysBothCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE event (org int, n int); INSERT INTO event SELECT g / 500, 1 FROM generate_series(1, 20000) g; CREATE INDEX ON event (org); ANALYZE event")
	f.favourDeltas()
	f.createKeyed("s", "SELECT org AS k, sum(n) FROM event GROUP BY 1")
	both := func(one, other int) (err error) {
		readers := []*freshReader{f.freshReader("BEGIN ISOLATION LEVEL SERIALIZABLE"), f.freshReader("BEGIN ISOLATION LEVEL SERIALIZABLE")}
		for _, step := range []string{"INSERT INTO event VALUES (%d, 1)", "SELECT * FROM s_now(%d)", "COMMIT -- %d"} {
			for i, key := range []int{one, other} {
				if _, err := readers[i].Exec(t.Context(), fmt.Sprintf(step, key)); err != nil {
					return err
				}
			}
		}
		return nil
	}
	f.must(both(3, 30))
	if both(5, 5) == nil {
		t.Error("two transactions that each missed the other's write to their key both committed")
	}
}

func TestTheFunctionHasTheViewsGrantsAndPolicies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, labelledSetup)
	f.createKeyed("s", "SELECT k, sum(v::int) AS total FROM t GROUP BY 1")
	name, ann := f.role("ann", "")
	_, everything := f.role("all", "IN ROLE pg_read_all_data")
	ann.refused("SELECT * FROM s_now(1)", "permission denied for view")
	ann.refused("TABLE summaryctl.key_rows_1", "permission denied for view")
	f.Exec("GRANT SELECT (k) ON s_now TO " + name)
	ann.refused("SELECT k FROM s_now(1)", "permission denied for view")
	f.Exec("GRANT SELECT ON s_now TO " + name)
	ann.sees("s_now(1)", "1")

	f.Exec("ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON s USING (k = 2)")
	ann.refused("SELECT * FROM s_now(1)", "has yet to follow")
	f.Exec("CREATE VIEW mine AS SELECT k FROM s_now(2); GRANT SELECT ON mine TO PUBLIC; SELECT summaryctl.sync_policies()")
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Replace: true, Query: "SELECT count(*), sum(v::int) AS total, k FROM t GROUP BY k"})
	f.must(err)
	ann.sees("mine", "2")
	ann.sees("s_now(2)", "2")
	ann.sees("s_now(1)", "")
	everything.sees("s_now(1)", "")
	everything.refused("SELECT * FROM summaryctl_private.query_1(NULL, false, 1) q(n bigint, total bigint, k int)", "only a fresh view may call")

	// Neither the error of a hidden key nor the text of one's own reaches the reader.
	f.Exec("INSERT INTO t VALUES (1, '', 'secret')")
	ann.sees("s_now(1)", "")
	ann.sees("s_now(2)", "2")
	f.Exec("INSERT INTO t VALUES (2, '', 'secret')")
	ann.refused("SELECT * FROM s_now(2)", "failed with SQLSTATE 22P02")
	f.Exec("DELETE FROM t WHERE v = 'secret'; ALTER POLICY own ON s USING (total < 2); SELECT summaryctl.sync_policies()")
	ann.sees("s_now(1)", "1")
	ann.sees("s_now(2)", "")

	f.Exec("ALTER VIEW s_now RENAME TO s_today; ALTER TABLE s DISABLE ROW LEVEL SECURITY; SELECT summaryctl.sync_policies()")
	ann.sees("s_today(2)", "2")
	f.Exec("REVOKE SELECT ON s_today FROM " + name)
	ann.refused("SELECT * FROM s_today(2)", "permission denied for view")
}

func TestKeysOfOtherTypesSurviveTheReadersSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN slug AS varchar(8) NOT NULL;
		CREATE TABLE t (at timestamptz, size numeric, mood mood, slug slug, id uuid, tiny smallint, per int);
		INSERT INTO t VALUES ('2026-03-04 05:06Z', 2.50, 'sad', 'a"b,{c}', gen_random_uuid(), 1, 1), ('2026-04-03 05:06Z', 3, 'glad', 'NULL', gen_random_uuid(), 2, 1)`)
	columns := []string{"at", "size", "mood", "slug", "id", "tiny"}
	for _, column := range columns {
		f.createKeyed("by_"+column, "SELECT "+column+" AS k, sum(1 / per) FROM t GROUP BY 1")
	}
	f.run()
	f.Exec("INSERT INTO t SELECT at, size, mood, slug, id, tiny, tiny - 1 FROM t")
	r := f.freshReader("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
	for _, column := range columns {
		f.waitForKey("by_"+column, f.Value("SELECT "+column+" FROM t WHERE tiny = 2 LIMIT 1"))
		if got := r.value("SELECT sum FROM by_" + column + "_now((SELECT " + column + " FROM t WHERE tiny = 2 LIMIT 1))"); got != "2" {
			t.Errorf("by_%s_now gives %q", column, got)
		}
	}
	if err := f.TryCall("CALL summaryctl.wait('by_size', '100 ms', key => 2.5)"); err == nil {
		t.Error("2.5 is not the held key 2.50")
	}
	f.Exec("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
	f.waitForKey("by_mood", "glad")
	f.expect("SELECT key FROM summaryctl.exceptions WHERE summary = 'public.by_mood'", "blue")
	f.Exec("DELETE FROM t WHERE per = 0")
	f.check()
}

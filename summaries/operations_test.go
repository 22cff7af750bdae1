package summaries_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	twoRows    = "CREATE TABLE t (k int NOT NULL, v int); INSERT INTO t VALUES (1, 5), (2, 6);"
	totalsOfT  = "SELECT k, sum(v) AS total FROM t GROUP BY 1"
	privateSet = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind IN ('r', 'S')"
)

func (f *fixture) createOrReplace(name, query string) {
	f.t.Helper()
	_, err := f.Create(f.t.Context(), summaries.Definition{Name: name, Query: query, Strategy: "incremental", FreshView: name + "_now", Replace: true})
	f.must(err)
	f.queries[name] = query
}

func (f *fixture) runOnce(o summaries.RunOptions) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	o.DataDir, o.RetryDelay = f.t.TempDir(), 50*time.Millisecond
	return f.RunOnce(ctx, o)
}

func rowsOf(relation string) string {
	return "SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM " + relation + " r"
}

func TestOutboxIsBoundedWithNoRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE plain (k int, note text); INSERT INTO plain VALUES (0, '');
		CREATE TABLE parted (k int, note text) PARTITION BY HASH (k); CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0)`)
	for _, table := range []string{"plain", "parted"} {
		f.createOrReplace("of_"+table, "SELECT k % 3 AS k, count(*), max(note) FROM "+table+" GROUP BY 1")
	}
	limited := summaries.RunOptions{OutboxMaxBytes: 200_000}
	f.must(f.runOnce(limited))
	const bulk = "INSERT INTO %s SELECT g, repeat(md5(g::text), 3) FROM generate_series(1, 25000) g;"
	for _, writes := range []string{
		"DO $$ BEGIN FOR i IN 1..3500 LOOP UPDATE plain SET note = repeat(md5(i::text), 14); END LOOP; END $$", fmt.Sprintf(bulk+bulk, "plain", "parted"),
	} {
		f.Exec(writes)
		status, err := f.Status(t.Context())
		f.must(err)
		for _, source := range status.Sources {
			// One write in 127 measures the outbox. This allows for 1,800 in a row that do not.
			if source.OutboxBytes > 2_000_000 {
				t.Errorf("the outbox of %s has %d bytes", source.Name, source.OutboxBytes)
			}
		}
		for name, query := range f.queries {
			f.AssertEqual(name+"_now", query)
		}
		f.must(f.runOnce(limited))
		f.check()
	}
	before := f.status("of_plain").Rebuilds
	f.Exec("DELETE FROM plain WHERE k = 7")
	f.must(f.runOnce(limited))
	if f.check(); f.status("of_plain").Rebuilds != before {
		t.Error("the outbox does not take changes again")
	}
}

func TestPartitionThatIsBeingLoadedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int, v int) PARTITION BY LIST (k); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)")
	f.create("s", "SELECT a.k, sum(a.v) FROM t a JOIN t b USING (k) GROUP BY 1")
	f.create("totals", totalsOfT)
	loads := []*pgx.Conn{f.Connect(), f.Connect()}
	f.Exec("CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (2, 7), (3, 7)")
	for i, load := range loads {
		f.on(load, fmt.Sprintf("BEGIN; INSERT INTO t%d VALUES (%[1]d, 1)", i+2))
	}
	f.run()
	f.Exec("INSERT INTO t VALUES (1, 1)")
	f.checkWithoutRebuilds()
	// It has no trigger for this yet.
	f.on(loads[1], "TRUNCATE t3; INSERT INTO t3 VALUES (3, 9); COMMIT")
	f.check()
	before := f.status("s").Rebuilds
	f.on(loads[0], "COMMIT")
	testenv.Eventually(t, "every partition has its trigger", func() bool {
		return f.Value("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'summaryctl%truncate'") == "3"
	})
	if f.check(); f.status("s").Rebuilds != before {
		t.Error("adding the trigger made it rebuild")
	}
}

func TestRollingWindowLosesPartitionsWithoutARebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (age int, at timestamptz, v int) PARTITION BY LIST (age);
		CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t9 PARTITION OF t FOR VALUES IN (9);
		INSERT INTO t SELECT age, now() - age * interval '1 day', v FROM unnest('{0, 1, 9}'::int[]) age, generate_series(1, 3) v`)
	f.create("s", "SELECT v, count(*), max(age) FROM t WHERE at > now() - interval '7 days' GROUP BY 1")
	f.run()
	// These rows would leave the window later, and be subtracted twice if they were still kept.
	f.Exec("INSERT INTO t VALUES (1, now() - interval '7 days' + interval '1 second', 1)")
	f.wait()
	f.Exec("DROP TABLE t9, t1")
	f.wait()
	f.Exec("SELECT pg_sleep(1)")
	f.checkWithoutRebuilds()
}

func TestTroubleShowsInTheSummariesAbove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, twoRows+"CREATE TABLE searches (q text); CREATE TABLE other (v int);"+
		`CREATE FUNCTION checked(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
			IF v < 0 THEN RAISE 'private words' USING ERRCODE = 'serialization_failure'; END IF; RETURN v; END $$`)
	f.create("a", "SELECT k, sum(checked(v)) AS total FROM t GROUP BY 1")
	f.create("b", "SELECT sum(total) AS total FROM a")
	f.create("c", "SELECT total FROM b")
	f.create("parsed", "SELECT to_tsquery('english', q) FROM searches")
	f.create("healthy", "SELECT count(*) FROM other")
	f.Exec("INSERT INTO t VALUES (1, -1); INSERT INTO searches VALUES ('private words'); INSERT INTO other VALUES (1)")
	if err := f.runOnce(summaries.RunOptions{Tries: 1}); err == nil || !strings.Contains(err.Error(), "is failing") {
		t.Fatalf("it ended with %v", err)
	}
	f.expect("TABLE healthy", "1")
	if a, c := f.status("a"), f.status("c"); a.State != "failing" || c.State != "stalled" || c.StallCause != "upstream" || c.LagSeconds < a.LagSeconds {
		t.Errorf("a is %+v\nc is %+v", a, c)
	}
	if parsed := f.status("parsed"); parsed.State != "failing" || strings.Contains(f.log.String(), "private words") {
		t.Errorf("a row with a syntax error leaves it %s, and the log has:\n%s", parsed.State, f.log)
	}
	if f.status("healthy").BusySeconds == 0 {
		t.Error("no time was counted")
	}
}

func TestFullDiskShowsWithoutAWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, twoRows)
	f.create("s", totalsOfT)
	f.Exec(`CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER full_disk BEFORE INSERT ON summaryctl_private.stalls EXECUTE FUNCTION full_disk();
		CREATE TRIGGER full_disk BEFORE INSERT ON s EXECUTE FUNCTION full_disk(); INSERT INTO t VALUES (3, 3)`)
	f.run()
	testenv.Eventually(t, "it is stalled", func() bool { return f.status("s").StallCause == "resources" })
	f.Exec("DROP TRIGGER full_disk ON s")
	f.check()
	testenv.Eventually(t, "it is live", func() bool { return f.status("s").State == "live" })
}

func TestWaiterIsServedWhateverTheBudget(t *testing.T) {
	t.Parallel()
	f := newFixture(t, twoRows)
	f.create("s", totalsOfT)
	f.budget = 1e-9
	f.run()
	// With no waiter, each of these batches would come five seconds after the one before.
	for range 15 {
		f.Exec("INSERT INTO t VALUES (1, 1)")
		f.Exec("CALL summaryctl.wait('s', '4 s')")
	}
	f.check()
}

func TestNoCommandWinsADeadlock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE a (k int); CREATE TABLE b (k int)")
	const query = "SELECT k, count(*) FROM a JOIN b USING (k) GROUP BY 1"
	f.create("s", query)
	migration := f.Connect()
	f.on(migration, "BEGIN; LOCK b")
	ended := make(chan error)
	go func() { _, err := f.ExplainQuery(t.Context(), summaries.Definition{Query: query}); ended <- err }()
	go func() { _, err := f.Show(t.Context()); ended <- err }()
	f.on(migration, "SELECT pg_sleep(1.5); LOCK a; COMMIT")
	f.must(<-ended)
	f.must(<-ended)
}

// A reader locks a view and then its table. A replace that took them the other way round would never get both.
func TestReplaceLocksViewsBeforeTheirTable(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{"swapped": "", "changed in place": "CREATE PUBLICATION everything FOR ALL TABLES"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, twoRows)
			f.createOrReplace("s", totalsOfT)
			f.AdminExec("CREATE VIEW best AS SELECT max(total) FROM s_now; ALTER VIEW best OWNER TO " + f.Name + ";" + setup)
			reader, replaced := f.Connect(), make(chan error, 1)
			f.on(reader, "BEGIN; TABLE s")
			go func() {
				_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: "SELECT count(*), k, sum(v) AS total FROM t GROUP BY k", FreshView: "s_now", Replace: true})
				replaced <- err
			}()
			testenv.Eventually(t, "the replace holds both views and waits for the table", func() bool {
				return f.Value(`SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND (relation, granted) IN
					(('best'::regclass, true), ('s_now'::regclass, true), ('s'::regclass, false))`) == "3"
			})
			f.on(reader, "COMMIT")
			f.must(<-replaced)
			f.AssertEqual("best", "SELECT 6::bigint AS max")
		})
	}
}

func TestReplaceKeepsAllThatHangsOnTheTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, twoRows+"INSERT INTO t VALUES (3, 7)")
	reader := f.Name + "_reader"
	f.AdminExec("CREATE ROLE " + reader + " ROLE " + f.Name)
	f.createOrReplace("s", totalsOfT)
	f.create("above", "SELECT sum(total) FROM s")
	_, err := f.Freeze(t.Context(), "s", "k", "2")
	f.must(err)
	f.Exec(`DELETE FROM t WHERE k = 1; ALTER TABLE s ADD PRIMARY KEY (k), ADD CONSTRAINT positive CHECK (total > 0), ENABLE ROW LEVEL SECURITY;
		CREATE INDEX by_total ON s (total); COMMENT ON INDEX by_total IS 'note'; CREATE VIEW best AS SELECT k, total FROM s GROUP BY k;
		CREATE POLICY own ON s USING (total = 6); GRANT SELECT ON s, s_now TO ` + reader + "; SELECT summaryctl.sync_policies()")
	const attachments = `SELECT concat_ws(' ', relacl, relrowsecurity, relreplident, obj_description('by_total'::regclass),
		ARRAY(SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'n' ORDER BY 1),
		ARRAY(SELECT indexdef FROM pg_indexes WHERE tablename = 's' AND indexname !~ '^summaryctl' ORDER BY 1)) FROM pg_class c WHERE oid = 's'::regclass`
	before := f.Value(attachments)
	report := f.Connect()
	f.on(report, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

	f.createOrReplace("s", "SELECT count(*), k, sum(v) AS total FROM t GROUP BY k")
	for _, relation := range []string{"s", "s_now"} {
		var got string
		f.must(report.QueryRow(t.Context(), rowsOf("(SELECT k, total FROM "+relation+")")).Scan(&got))
		if got != "(1,5) (2,6) (3,7)" {
			t.Errorf("an older snapshot reads %s from %s", got, relation)
		}
	}
	f.on(report, "COMMIT; SET ROLE "+reader)
	var seen string
	if f.must(report.QueryRow(t.Context(), rowsOf("s_now")).Scan(&seen)); seen != "(1,2,6)" {
		t.Errorf("under the policy, the fresh view shows %s", seen)
	}
	f.expect(attachments, before)
	f.run()
	f.Exec("INSERT INTO t VALUES (3, 1)")
	f.wait()
	f.expect(rowsOf("best"), "(1,5) (2,6) (3,8)")
	f.expect("TABLE above", "19")
}

func TestFreezeKeepsItsTablesAndFollowsALabel(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TYPE term AS ENUM ('spring', 'summer', 'fall'); CREATE TABLE t (k term, v int);
		INSERT INTO t VALUES ('spring', 1), ('summer', 2), ('fall', 3)`)
	f.createOrReplace("s", totalsOfT)
	tables := f.Value(privateSet)
	f.run()
	_, err := f.Freeze(t.Context(), "s", "k", "summer")
	f.must(err)
	f.Exec("DELETE FROM t WHERE k = 'spring'; ALTER TYPE term RENAME VALUE 'summer' TO 'trinity'; INSERT INTO t VALUES ('trinity', 2)")
	f.expect(rowsOf("s_now"), "(fall,3) (spring,1) (trinity,4)")
	f.wait()
	f.Exec("CALL summaryctl.freeze('s', 'k', 'fall')")
	f.wait()
	f.Exec("UPDATE t SET v = 9")
	f.wait()
	f.expect(rowsOf("s"), "(fall,9) (spring,1) (trinity,4)")
	f.expect(privateSet, tables)
	admin := f.AdminConnect()
	for _, statement := range []string{"TRUNCATE s", "DELETE FROM s"} {
		if _, err := admin.Exec(t.Context(), "SET session_replication_role = replica;"+statement); err == nil || !strings.Contains(err.Error(), "frozen rows") {
			t.Errorf("%s in the replica role gives %v", statement, err)
		}
	}
}

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// The green of a blue/green deployment is a clone that follows by logical replication, and counts its own transactions.
func TestSwitchoverToALogicalCopy(t *testing.T) {
	t.Parallel()
	const useUpIDs = "DO $$ BEGIN FOR i IN 1..600 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"
	queries := map[string]string{
		"totals": "SELECT k, sum(v) FROM t GROUP BY 1",
		"bodies": "SELECT k, json_build_object('total', sum(v)) FROM t GROUP BY 1",
		"latest": "SELECT DISTINCT ON (k) k, note FROM t ORDER BY k, v DESC",
	}
	blue := testenv.PostgresOn(t, testenv.Cluster(t, cluster.Settings{"wal_level": "logical"}))
	blue.Exec(`CREATE TABLE t (id serial PRIMARY KEY, k int NOT NULL, v int, note json); INSERT INTO t (k, v, note) VALUES (0, 7, '0'), (1, 1, '1')`)
	ctl := newSummaryctl(t, blue.URL)
	for name, query := range queries {
		ctl.call("create", name, "--fresh-view", name+"_now", "--query", query)
	}
	blue.AdminExec("CREATE PUBLICATION everything FOR ALL TABLES")
	blue.AdminExec("SELECT pg_create_logical_replication_slot('green', 'pgoutput')")
	clone, err := blue.Cluster.BaseBackup()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = clone.Close() })
	green := blue.On(clone)
	green.AdminExec(fmt.Sprintf("CREATE SUBSCRIPTION follow CONNECTION '%s' PUBLICATION everything WITH (create_slot = false, slot_name = 'green', copy_data = false)",
		blue.Cluster.URL(cluster.Superuser, blue.Name)))

	run := ctl.startRun()
	blue.Exec(useUpIDs)
	blue.Exec("INSERT INTO t (k, v, note) VALUES (1, 10, '10'); DELETE FROM t WHERE v = 1")
	ctl.call("freeze", "totals", "--column", "k", "--before", "1")
	ctl.wait()
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
	blue.Exec("DELETE FROM t WHERE k = 0; INSERT INTO t (k, v, note) VALUES (1, 100, '100')")
	testenv.Eventually(t, "the copy has the last write", func() bool { return green.Value("SELECT max(v) FROM t") == "100" })
	green.AdminExec("DROP SUBSCRIPTION follow")
	if green.Value("SELECT count(*) = 0 OR current_setting('server_version_num')::int >= 180000 FROM summaryctl_private.outbox_1 WHERE xid > pg_current_xact_id()") != "t" {
		t.Error("the subscriber keeps copied changes, which it is slow to trim")
	}

	queries["totals"] += " UNION ALL SELECT 0, 7"
	check := func(suffix string) {
		for name, query := range queries {
			green.AssertEqual(name+suffix, query)
		}
	}
	check("_now")
	ctl = newSummaryctl(t, green.URL)
	ctl.startRun()
	ctl.wait()
	green.Exec(useUpIDs)
	green.Exec("ALTER TABLE t ALTER k DROP NOT NULL; INSERT INTO t VALUES (99, NULL, 3, '3')")
	ctl.wait()
	check("")
}

func TestFrozenRowsNeedOnlyTheSchemaAndTheirTable(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 5), (2, 6)")
	const query = "SELECT k, sum(v) FROM t GROUP BY 1"
	ctl := newSummaryctl(t, db.URL)
	ctl.call("create", "s", "--fresh-view", "s_now", "--query", query)
	ctl.call("freeze", "s", "--column", "k", "--before", "2")
	db.Exec("DELETE FROM t WHERE k = 1")
	for option, want := range map[string]string{
		"--exclude-table-data=summaryctl_private.*": "VALUES (1, 5::bigint), (2, 6)",
		"--schema-only": "VALUES (1, 1::bigint)", // a test database has nothing frozen
	} {
		dump, err := exec.CommandContext(t.Context(), db.Cluster.Program("pg_dump"), "--no-owner", option, db.URL).Output()
		if err != nil {
			t.Fatal(err)
		}
		copied := testenv.Postgres(t)
		load := exec.CommandContext(t.Context(), db.Cluster.Program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", copied.URL)
		load.Stdin = strings.NewReader(string(dump))
		if out, err := load.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		copied.Exec("INSERT INTO t VALUES (1, 1)")
		want = "SELECT * FROM (" + want + ") v(k, sum)"
		copied.AssertEqual("s_now", want)
		newSummaryctl(t, copied.URL).call("run", "--once", "--timeout", "1m", "--data-dir", t.TempDir())
		copied.AssertEqual("s", want)
	}
}

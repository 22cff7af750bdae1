package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/sql"
)

// releasedLedger is a database as the first release left it, with changes pending.
func releasedLedger(t *testing.T) *ledger {
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(ledgerSchema)
	for _, name := range []string{"install.sql", "summaries.sql"} {
		script, err := os.ReadFile("testdata/release/" + name)
		l.succeed(err)
		l.Exec(string(script))
	}
	l.openAccounts(150)
	l.Exec("INSERT INTO events VALUES (2, 'sad')")
	l.queries = map[string]string{"by_branch": ledgerQuery, "on_hold": ledgerQuery, "stuck": ledgerQuery, "by_kind": "SELECT kind, count(mood) FROM events GROUP BY kind"}
	return l
}

// catalogObjects lists what the install script makes, with who may use each.
const catalogObjects = `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
	SELECT concat_ws(' ', oid::regprocedure, md5(prosrc), has_function_privilege('public', oid, 'EXECUTE'), proowner = current_user::regrole) FROM pg_proc
	WHERE pronamespace::regnamespace::text ^@ 'summaryctl' AND proname !~ '[0-9]'
	UNION ALL
	SELECT concat_ws(' ', c.oid::regclass, attname, atttypid::regtype, attnotnull, relowner = current_user::regrole) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace::regnamespace::text ^@ 'summaryctl' AND relname !~ '[0-9]' AND attnum > 0 AND NOT attisdropped) objects(line)`

func TestScriptUpgradesTheFirstRelease(t *testing.T) {
	t.Parallel()
	l := releasedLedger(t)
	role, other := l.otherRole()
	l.Exec(fmt.Sprintf(`GRANT SELECT ON by_branch, summaryctl.status, summaryctl.exceptions TO %s; GRANT EXECUTE ON ROUTINE summaryctl.wait, summaryctl.define TO %[1]s;
		CREATE VIEW watched AS SELECT name, state FROM summaryctl.status; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO %[1]s`, role))
	l.expectText(l.expectExit(1, "status"), "catalog version 1", "summaryctl sql")
	load := l.startTransfers()
	load.proceed(5)
	l.AdminExec(sql.Install)
	load.proceed(5)

	installed := emptyLedger(t, testenv.Postgres(t))
	installed.Exec(sql.Install)
	if got, want := l.Value(catalogObjects), installed.Value(catalogObjects); got != want {
		for line := range strings.Lines(got + "\n" + want + "\n") {
			if strings.Contains(got+"\n", line) != strings.Contains(want+"\n", line) {
				t.Errorf("an upgraded catalog and a new one differ in: %s", line)
			}
		}
	}
	l.expectValue("on_hold paused, stuck failing", "SELECT string_agg(substr(name, 8) || ' ' || state, ', ' ORDER BY name) FROM watched WHERE state <> 'building'")
	l.expectValue("t", "SELECT pending_changes >= 150 AND applied_changes = 7 FROM summaryctl.status WHERE name = 'public.on_hold'")
	l.expectValue("22012", "SELECT sqlstate FROM summaryctl.exceptions")
	l.expectValue("t", "SELECT has_function_privilege($1, 'summaryctl.define'::regproc, 'EXECUTE') AND NOT has_table_privilege($1, 'summaryctl_private.stalls', 'SELECT')", role)

	// The release's run does not name its version, and would start a rebuild so.
	l.session().must("SET application_name = 'summaryctl consumer'; SET summaryctl.writing = on").
		refused(pgerrcode.CannotConnectNow, "UPDATE summaryctl_private.summaries SET building = true WHERE id = 1")

	l.startRun("--exceptions-delay", "100ms")
	l.call("wait", "by_branch", "by_kind", "--timeout", "90s")
	other.must("TABLE by_branch; TABLE summaryctl.status; TABLE summaryctl.exceptions").must("CALL summaryctl.wait('by_branch')")
	l.expectValue("100", "SELECT sum(n) FROM on_hold")
	l.call("resume", "on_hold")
	l.untilState("stuck", "live")
	load.finish()

	rebuilds := l.rebuilds()
	l.Exec("INSERT INTO events VALUES (1, NULL), (2, 'glad'); UPDATE events SET kind = 3 - kind; DELETE FROM accounts WHERE id > 1100")
	l.writeAndSettle()
	l.expectValue(rebuilds, "SELECT sum(rebuilds) FROM summaryctl.status")
	l.call("uninstall", "--yes")
	l.expectValue("0", "SELECT count(*) FROM pg_trigger WHERE tgname ^@ 'summaryctl'")
}

func TestTheUpgradeClosesTheLeaksOfTheSecondRelease(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	role, other := l.otherRole()
	script, err := os.ReadFile("testdata/release/install_2.sql")
	l.succeed(err)
	// The grants on adopted are those that adopt leaves where the view's owner is not summaryctl's role.
	l.AdminExec(string(script) + ";" + ledgerSchema + fmt.Sprintf(`; CREATE EXTENSION citext;
		ALTER TABLE accounts OWNER TO %s, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		SELECT summaryctl.define('labels', $$SELECT branch, ('Label' || branch)::citext AS label FROM accounts GROUP BY 1$$, fresh_view => 'labels_now');
		SELECT summaryctl.define('above', 'SELECT count(*) FROM labels', fresh_view => 'above_now');
		SELECT summaryctl.define('adopted', E'SELECT count(*) AS count\n   FROM accounts');
		ALTER TABLE labels ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON labels USING (label IS DISTINCT FROM 'label0');
		CREATE VIEW on_top WITH (security_invoker) AS TABLE labels_now;
		GRANT ALL ON adopted TO %[1]s; GRANT SELECT ON labels_now, on_top, above_now, adopted TO %s`, l.Name, role))
	sees := func(rows int, from string) {
		t.Helper()
		other.must(fmt.Sprintf("DO $$ BEGIN ASSERT (SELECT count(*) FROM %s) = %d; END $$", from, rows))
	}
	sees(7, "on_top")
	l.AdminExec(sql.Install + "; INSERT INTO accounts VALUES (0, 9, 0)")
	sees(7, "on_top WHERE branch > 0")
	sees(0, "on_top WHERE branch = 0")
	sees(1, "above_now WHERE count = 8")
	other.refused(pgerrcode.InsufficientPrivilege, "TABLE adopted")
	l.expectClosed()
}

func TestCommandsThatStartTogetherUpgradeOnce(t *testing.T) {
	t.Parallel()
	l := releasedLedger(t)
	role, _ := l.otherRole()
	stranger := newSummaryctl(t, l.Cluster.URL(role, l.Name)).attempt("", "create", "mine", "--query", "SELECT 1")
	l.expectText(stranger.Stderr, "needs an upgrade", "as role "+l.Name, "summaryctl sql")

	l.startRun("--exceptions-delay", "100ms")
	var starting sync.WaitGroup
	for _, name := range []string{"first", "second"} {
		l.queries[name] = "SELECT max(balance) FROM accounts"
		starting.Go(func() {
			if result, err := l.Call(t.Context(), "", "create", name, "--query", "SELECT max(balance) FROM accounts"); err != nil || result.Code != 0 {
				t.Errorf("create %s: %v\n%s", name, err, result.Stderr)
			}
		})
	}
	starting.Wait()
	l.call("resume", "on_hold")
	l.untilState("stuck", "live")
	l.writeAndSettle()
}

func TestFunctionsThatAreNotOursAreReplaced(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	const version = "SELECT xmin FROM pg_proc WHERE proname = 'fingerprint'"
	before := l.Value(version)
	l.Exec(sql.Install)
	l.expectValue(before, version)
	l.Exec("CREATE OR REPLACE FUNCTION summaryctl_private.fingerprint(id bigint) RETURNS text LANGUAGE sql AS 'SELECT NULL'")
	l.startRun()
	l.writeAndSettle()
	l.expectNoRebuild()
}

func TestEveryFunctionOfTheScriptIsValid(t *testing.T) {
	t.Parallel()
	l := emptyLedger(t, testenv.Postgres(t))
	l.Exec(sql.Install)
	l.expectValue("t", `SELECT count(CASE lanname WHEN 'sql' THEN fmgr_sql_validator(p.oid) ELSE plpgsql_validator(p.oid) END) > 100
		FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE pronamespace::regnamespace::text ^@ 'summaryctl' AND prokind <> 'a'`)
}

func TestNewerCatalogIsLeftAlone(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("UPDATE summaryctl_private.meta SET version = version + 1")
	l.expectText(l.session().refused(pgerrcode.RaiseException, sql.Install), "Use a newer summaryctl")
	l.expectText(l.expectExit(1, "create", "more", "--query", "SELECT 1"), "use a newer summaryctl")
	l.expectText(l.expectExit(1, "run", "--data-dir", t.TempDir()), "use a newer summaryctl")
}

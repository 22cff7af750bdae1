package summaries_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/sql"
	"github.com/summaryctl/summaryctl/summaries"
)

// freshReader is a session that notices when a fresh view runs its query.
type freshReader struct {
	*pgx.Conn
	f    *fixture
	said string
}

func (f *fixture) freshReader(statements string) *freshReader {
	f.t.Helper()
	r := &freshReader{f: f}
	config, err := pgx.ParseConfig(f.AdminURL)
	f.must(err)
	config.RuntimeParams["client_min_messages"] = "debug1"
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { r.said += notice.Message + "; " }
	r.Conn, err = pgx.ConnectConfig(f.t.Context(), config)
	f.must(err)
	f.t.Cleanup(func() { _ = r.Close(f.t.Context()) })
	f.on(r.Conn, statements)
	return r
}

const fromChanges, fromQuery = false, true

func (r *freshReader) expect(view, query string, runsQuery bool) {
	r.f.t.Helper()
	r.said = ""
	if diff, err := oracle.Compare(r.f.t.Context(), r.Conn, view, query); err != nil || diff != "" {
		r.f.t.Fatalf("%s: %s %v", view, diff, err)
	}
	if ran := strings.Contains(r.said, "runs its query"); ran != runsQuery {
		r.f.t.Fatalf("%s ran its query: %t, want %t; the server said: %s", view, ran, runsQuery, r.said)
	}
}

func (f *fixture) createFresh(name, query string) {
	f.t.Helper()
	_, err := f.Create(f.t.Context(), summaries.Definition{Name: name, Query: query, Strategy: "incremental", FreshView: name + "_now"})
	f.must(err)
}

func TestAFreshViewShowsTheReadersOwnSnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.createFresh("s", purchases)
	f.Exec("UPDATE purchase SET amount = 0 WHERE id < 9")
	old := f.freshReader("BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY; SELECT 1")
	writer := f.freshReader("BEGIN; DELETE FROM customer WHERE id = 2; SAVEPOINT s; INSERT INTO purchase VALUES (0, 1, 7)")
	f.run()
	f.Exec("DELETE FROM purchase WHERE id > 100")
	f.wait()
	f.must(f.Rebuild(t.Context()))
	old.expect("s_now", purchases, fromChanges)
	writer.expect("s_now", purchases, fromChanges)
	f.on(writer.Conn, "ROLLBACK TO s")
	writer.expect("s_now", purchases, fromChanges)
	f.on(old.Conn, "COMMIT")
	f.on(writer.Conn, "TRUNCATE purchase; INSERT INTO purchase VALUES (1, 1, 1)")
	writer.expect("s_now", purchases, fromQuery)
}

func TestAFreshViewAnswersAReaderFromBeforeAReplace(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	const first = "SELECT dept, count(*) AS n FROM emp GROUP BY dept"
	f.createFresh("s", first)
	old := f.freshReader("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	f.Exec("INSERT INTO emp VALUES (2, 1, 1)")
	const replaced = "SELECT dept, count(*) + 10 AS n FROM emp GROUP BY dept"
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: replaced, Replace: true, FreshView: "s_now"})
	f.must(err)
	old.expect("s_now", first, fromQuery)
	f.freshReader("SELECT").expect("s_now", replaced, fromChanges)
}

func TestAFreshViewReadsDownAChain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable+"; CREATE SCHEMA reports")
	f.create("reports.emp", deptPay)
	f.Exec("CREATE VIEW large AS SELECT * FROM reports.emp WHERE pay > 1")
	f.createFresh("total", "SELECT count(*) AS n, sum(pay) AS pay FROM large")
	const query = "SELECT count(*) AS n, sum(pay) AS pay FROM (" + deptPay + ") d WHERE pay > 1"
	reader := f.freshReader("INSERT INTO emp VALUES (2, 2, 5); BEGIN; INSERT INTO emp VALUES (3, 3, 7), (4, 1, 1)")
	reader.expect("total_now", query, fromChanges)
	f.on(reader.Conn, "TRUNCATE emp; INSERT INTO emp VALUES (1, 1, 3)")
	reader.expect("total_now", query, fromQuery)
}

func TestAFreshViewUsesTheSummarysSettingsAndTheReadersClock(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE visit (at timestamptz); INSERT INTO visit VALUES ('2999-01-01 23:30+00'), (now() + '300 ms')")
	f.createFresh("s", "SELECT at::date AS day FROM visit WHERE at > now()")
	f.Exec("SELECT pg_sleep(0.3)")
	reader := f.freshReader("SET TimeZone = 'Asia/Tokyo'; BEGIN; INSERT INTO visit VALUES ('2999-01-02 23:30+00')")
	const query = "SELECT (at AT TIME ZONE 'UTC')::date AS day FROM visit WHERE at > now()"
	reader.expect("s_now", query, fromChanges)
	f.on(reader.Conn, "TRUNCATE visit; INSERT INTO visit VALUES ('2999-01-02 23:30+00')")
	reader.expect("s_now", query, fromQuery)
	reader.expect("(SELECT current_setting('TimeZone') AS zone) z", "SELECT 'Asia/Tokyo'::text AS zone", fromChanges)
}

func TestAFreshViewWaitsOutAReloadOfItsSource(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.createFresh("s", purchases)
	f.Exec("UPDATE customer SET name = 'x'")
	reader := f.freshReader("SELECT")
	reload := f.open("TRUNCATE purchase; INSERT INTO purchase VALUES (1, 1, 1)")
	rows := make(chan int, 1)
	go func() {
		n := -1
		_ = reader.QueryRow(t.Context(), "SELECT count(*) FROM s_now").Scan(&n) // a failure leaves -1
		rows <- n
	}()
	testenv.Eventually(t, "the reader waits", func() bool {
		return f.Value("SELECT count(*) FROM pg_locks WHERE relation = 'purchase'::regclass AND NOT granted") != "0"
	})
	f.on(reload, "COMMIT")
	if n := <-rows; n != 1 {
		t.Errorf("the view gave %d rows, want the one that was loaded", n)
	}
}

func TestAFreshViewInsideAWritingStatementEqualsItsQuery(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.createFresh("s", purchases)
	f.Exec(`CREATE VIEW wanted AS ` + purchases + `;
		CREATE FUNCTION same() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
			ASSERT NOT EXISTS ((TABLE s_now EXCEPT ALL TABLE wanted) UNION ALL (TABLE wanted EXCEPT ALL TABLE s_now)); RETURN 1; END $$;
		CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM same(); RETURN NEW; END $$;
		CREATE FUNCTION by_sql() RETURNS void LANGUAGE sql AS 'UPDATE purchase SET amount = amount + same() WHERE id < 4';
		CREATE FUNCTION by_cursor() RETURNS void LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN
			FOR r IN UPDATE purchase SET amount = amount + same() WHERE id < 4 RETURNING id LOOP END LOOP; END $$;
		CREATE FUNCTION in_turn() RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE purchase SET amount = amount + 1 WHERE id < 4; PERFORM same(); END $$`)
	const write, trigger = "UPDATE purchase SET amount = amount + 1 WHERE id < 4", " UPDATE ON purchase FOR EACH "
	for statements, runsQuery := range map[string]bool{
		"CREATE TRIGGER a BEFORE" + trigger + "ROW EXECUTE FUNCTION look(); " + write:      true,
		"CREATE TRIGGER z AFTER" + trigger + "ROW EXECUTE FUNCTION look(); " + write:       true,
		"CREATE TRIGGER a AFTER" + trigger + "STATEMENT EXECUTE FUNCTION look(); " + write: true,
		"UPDATE purchase SET amount = amount + same() WHERE id < 4":                        true,
		"SELECT by_sql()":    true,
		"SELECT by_cursor()": true,
		// In these the outbox is whole.
		"CREATE TRIGGER z AFTER" + trigger + "STATEMENT EXECUTE FUNCTION look(); " + write: false,
		"SELECT in_turn()": false,
	} {
		reader := f.freshReader("BEGIN; UPDATE customer SET name = 'other' WHERE id = 1")
		f.on(reader.Conn, statements)
		if ran := strings.Contains(reader.said, "runs its query"); ran != runsQuery {
			t.Errorf("%s: the view ran its query: %t, want %t", statements, ran, runsQuery)
		}
		f.on(reader.Conn, "ROLLBACK")
	}
}

func TestAFreshViewFollowsAReplaceBeneathIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 5), (2, 6)")
	f.create("a", "SELECT k, min(v) AS low, max(v) AS high FROM t GROUP BY 1")
	f.createFresh("b", "SELECT sum(high) FROM a")
	const query = "SELECT sum(high) FROM (SELECT max(v) AS high FROM t GROUP BY k) a"
	// Only the second moves the column that b reads.
	for _, replaced := range []string{"k, max(v) AS high, max(-v) AS other", "k, count(*) AS n, max(v) AS high"} {
		_, err := f.Create(t.Context(), summaries.Definition{Name: "a", Query: "SELECT " + replaced + " FROM t GROUP BY k", Replace: true})
		f.must(err)
		reader := f.freshReader("BEGIN; INSERT INTO t VALUES (3, 100)")
		reader.expect("b_now", query, fromQuery)
		stop := f.run()
		f.wait()
		stop()
		reader.expect("b_now", query, fromChanges)
		f.on(reader.Conn, "ROLLBACK")
	}
}

func TestAChainThatWasNeverBuiltIsExactOrSaysSo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 5), (2, 6)")
	f.Exec(sql.Install)
	f.Exec(`SELECT summaryctl.define('daily', 'SELECT k, sum(v) AS total FROM t GROUP BY 1');
		CREATE VIEW large AS SELECT * FROM daily WHERE total > 5;
		CREATE FUNCTION total_of(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT total FROM daily WHERE k = $1';
		SELECT summaryctl.define('named', 'WITH daily AS (TABLE daily) SELECT sum(total) FROM daily JOIN large USING (k, total)', fresh_view => 'named_now');
		SELECT summaryctl.define('whole', 'SELECT array_agg(d ORDER BY k) AS all_rows FROM daily d', 'recompute', fresh_view => 'whole_now');
		SELECT summaryctl.define('called', 'SELECT total_of(2) AS total', fresh_view => 'called_now');
		SELECT summaryctl.define('above', 'SELECT total + 1 AS total FROM called')`)
	reader := f.freshReader("SELECT")
	reader.expect("called_now", "SELECT 6::bigint AS total", fromQuery)
	f.on(reader.Conn, "UPDATE t SET v = v + 10")
	reader.expect("named_now", "SELECT 31::numeric AS sum", fromQuery)
	reader.expect("whole_now", "SELECT ARRAY[(1, 15), (2, 16)]::daily[] AS all_rows", fromQuery)
	reader.refused("TABLE called_now", "public.daily, which is behind")
	f.on(reader.Conn, "SELECT summaryctl.refresh()")
	f.AssertEqual("above", "SELECT 17::bigint AS total")

	// Once it is compiled, it answers until what it was compiled from changes. Then run compiles it again.
	stop := f.run()
	f.wait()
	stop()
	f.on(reader.Conn, "BEGIN; TRUNCATE t; INSERT INTO t VALUES (2, 9)")
	reader.expect("called_now", "SELECT 9::bigint AS total", fromQuery)
	f.on(reader.Conn, "CREATE OR REPLACE FUNCTION total_of(int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT -total FROM daily WHERE k = $1'")
	reader.refused("TABLE called_now", "which is behind")
}

func (r *freshReader) refused(statement, mention string) string {
	r.f.t.Helper()
	_, err := r.Exec(r.f.t.Context(), statement)
	if err == nil || !strings.Contains(err.Error(), mention) {
		r.f.t.Fatalf("%s gives %v, want an error that mentions %s", statement, err, mention)
	}
	return err.Error()
}

func TestAFreshReaderLosesItsDeadlockWithAMigration(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.createFresh("s", purchases)
	f.Exec("UPDATE purchase SET amount = 0 WHERE id = 1")
	migration := f.freshReader("SET deadlock_timeout = '1min'; BEGIN; LOCK TABLE customer")
	reader, failure := f.freshReader("SET deadlock_timeout = '2s'"), make(chan error, 1)
	go func() {
		_, err := reader.Exec(t.Context(), "TABLE s_now")
		failure <- err
	}()
	testenv.Eventually(t, "the reader waits", func() bool {
		return f.Value("SELECT count(*) FROM pg_locks WHERE relation = 'customer'::regclass AND NOT granted") != "0"
	})
	f.on(migration.Conn, "LOCK TABLE s; COMMIT")
	if err := <-failure; !database.HasCode(err, pgerrcode.DeadlockDetected) {
		t.Errorf("the reader ended with %v", err)
	}
}

func TestAFreshViewIsMadeBesidePgTrgmAndKeepsItsSettings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE EXTENSION pg_trgm; CREATE TABLE t (name text)")
	f.createFresh("s", "SELECT name FROM t WHERE name % 'summary'")
	reader := f.freshReader("SET pg_trgm.similarity_threshold = 0.99; INSERT INTO t VALUES ('summery'), ('other')")
	reader.expect("s_now", "SELECT 'summery'::text AS name", fromChanges)
	reader.expect("(SELECT current_setting('pg_trgm.similarity_threshold') AS s) s", "SELECT '0.99'::text AS s", fromChanges)
}

func TestAFreshViewPassesAGroupedExpressionToAFunctionOverASummary(t *testing.T) {
	t.Parallel()
	f := newFixture(t, twoRows)
	f.create("a", totalsOfT)
	f.Exec("CREATE FUNCTION above(bound bigint) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM a WHERE total > bound'")
	f.createFresh("b", "SELECT k % 2 AS odd, above(k % 2 * 9) AS high, above(sum(k % 2) + 5), sum(above(k % 2)) FROM t GROUP BY k % 2")
	// After a TRUNCATE it has to run its query.
	f.Exec("TRUNCATE t; INSERT INTO t VALUES (1, 10), (2, 6), (3, 1)")
	f.expect(rowsOf("b_now"), "(0,3,2,3) (1,1,1,4)")
}

package summaries_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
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

func TestAFreshViewShowsAReaderNoMoreThanTheSummaryWould(t *testing.T) {
	t.Parallel()
	f := newFixture(t, empTable)
	f.createFresh("s", deptCounts)
	role := f.Name + "_reader"
	f.AdminExec("CREATE ROLE " + role + "; GRANT SELECT ON s_now TO " + role)
	f.Exec("INSERT INTO emp VALUES (2, 2, 1), (3, 3, 1)")
	reader := f.freshReader("SET ROLE " + role)
	reader.expect("(SELECT sum(dept) FROM s_now) s", "SELECT 6::bigint AS sum", fromChanges)
	for _, closed := range []string{"TABLE s", "TABLE emp", "TABLE summaryctl_private.outbox_1", "SELECT summaryctl_private.changes_1()"} {
		if _, err := reader.Exec(t.Context(), closed); err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("%s gives %v", closed, err)
		}
	}

	f.Exec("ALTER TABLE s ENABLE ROW LEVEL SECURITY")
	reader.expect("(SELECT count(*) FROM s_now) s", "SELECT 0::bigint AS count", fromChanges)
	f.Exec("CREATE POLICY later ON s TO " + role + " USING (dept > 1); CREATE POLICY fewer ON s AS RESTRICTIVE USING (s.dept < 3)")
	// The division would fail on a row that a policy hides.
	reader.expect("(SELECT dept FROM s_now WHERE 1 / ((dept - 1) * (dept - 3)) <> 0) s", "SELECT 2 AS dept", fromChanges)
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

package summaries_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const (
	labelled      = "CREATE TABLE t (k int, label ext.citext, v text); INSERT INTO t VALUES (1, 'Hidden', '1'), (2, 'open', '2');"
	labelledSetup = "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; GRANT USAGE ON SCHEMA ext TO PUBLIC;" + labelled
	byLabel       = "SELECT k, max(label::text)::ext.citext AS label, sum(v::int) AS total FROM t GROUP BY 1"
)

// role makes one with the given options, and returns its name and a session that acts as it.
func (f *fixture) role(suffix, options string) (string, *freshReader) {
	name := f.Name + "_" + suffix
	f.AdminExec("CREATE ROLE " + name + " " + options)
	return name, f.freshReader("SET ROLE " + name)
}

func (r *freshReader) value(query string) (value string) {
	r.f.t.Helper()
	r.f.must(r.QueryRow(r.f.t.Context(), "SELECT COALESCE(("+query+")::text, '')").Scan(&value))
	return value
}

func (r *freshReader) sees(view, want string) {
	r.f.t.Helper()
	if got := r.value("SELECT string_agg(k::text, ' ' ORDER BY k) FROM " + view); got != want {
		r.f.t.Fatalf("the reader sees the keys %q in %s, want %q", got, view, want)
	}
}

func TestAFreshViewShowsWhatEachPolicyShows(t *testing.T) {
	t.Parallel()
	f := newFixture(t, labelledSetup+`CREATE SCHEMA closed; CREATE FUNCTION closed.mine() RETURNS int STABLE RETURN 2;
		CREATE TABLE member AS SELECT 1 AS k UNION SELECT 3; ALTER TABLE member ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON member USING (k > 1);
		CREATE TABLE staff_only (k int); GRANT SELECT ON member TO PUBLIC`)
	f.createFresh("s", byLabel)
	name, ann := f.role("ann", "")
	_, auditor := f.role("auditor", "BYPASSRLS")
	f.Exec("GRANT SELECT ON s_now TO PUBLIC; ALTER TABLE s ENABLE ROW LEVEL SECURITY; INSERT INTO t VALUES (3, 'HIDDEN', '3')")
	f.Exec("CREATE FUNCTION is_odd(s) RETURNS boolean STABLE LANGUAGE sql AS 'SELECT $1.k % 2 = 1'")
	var last string
	for policies, want := range map[string]string{
		"FOR DELETE USING (true)":                      "",
		"USING (label IS DISTINCT FROM 'hidden')":      "2",
		"USING (k = (SELECT closed.mine()))":           "2",
		"USING (k IN (SELECT k FROM member))":          "3",
		"USING (is_odd(s))":                            "1 3",
		"USING (k > 1) | AS RESTRICTIVE USING (k < 3)": "2",
		"TO " + name + " USING (k = 1) | TO " + f.Name + " USING (EXISTS (TABLE staff_only)) | AS RESTRICTIVE TO " + f.Name + " USING (false)": "1",
	} {
		script := "SET search_path = public, ext; DROP POLICY IF EXISTS p0 ON s; DROP POLICY IF EXISTS p1 ON s; DROP POLICY IF EXISTS p2 ON s;"
		for i, policy := range strings.Split(policies, " | ") {
			script += "CREATE POLICY p" + strconv.Itoa(i) + " ON s " + policy + ";"
		}
		f.Exec(script)
		ann.refused("TABLE s_now", "has yet to follow")
		auditor.sees("s_now", "1 2 3")
		f.Exec("SELECT summaryctl.sync_policies()")
		ann.sees("s_now", want)
		last = want
	}

	// One prepared statement serves whichever role runs it.
	f.on(ann.Conn, "RESET ROLE")
	ann.sees("s_now", "1 2 3")
	f.on(ann.Conn, "SET ROLE "+name)
	ann.sees("s_now", last)
	f.Exec("ALTER TABLE s DISABLE ROW LEVEL SECURITY")
	ann.sees("s_now", "1 2 3")
}

// securedSummary has the summary s, of which the returned reader may see the key 2.
func securedSummary(t *testing.T) (*fixture, *freshReader) {
	f := newFixture(t, labelledSetup)
	f.createFresh("s", byLabel)
	_, ann := f.role("ann", "")
	f.Exec(`SET search_path = public, ext; GRANT SELECT ON s, s_now TO PUBLIC; ALTER TABLE s ENABLE ROW LEVEL SECURITY; ANALYZE s;
		CREATE POLICY own ON s USING (label IS DISTINCT FROM 'hidden'); SELECT summaryctl.sync_policies()`)
	return f, ann
}

func TestPoliciesStayBoundThroughChangesAroundThem(t *testing.T) {
	t.Parallel()
	f, ann := securedSummary(t)
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: "SELECT 0 AS first, * FROM (" + byLabel + ") q", Replace: true})
	f.must(err)
	ann.sees("s", "2")
	ann.sees("s_now", "2")

	// An older snapshot does not keep a policy that has been narrowed.
	f.on(ann.Conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	f.Exec("ALTER POLICY own ON s USING (false)")
	ann.refused("TABLE s_now", "has yet to follow")
	f.on(ann.Conn, "ROLLBACK")

	f.run()
	f.Exec("CREATE FUNCTION mine() RETURNS int RETURN 1; ALTER POLICY own ON s USING (k = mine())")
	f.wait()
	ann.sees("s_now", "1")
	f.Exec("DROP FUNCTION mine CASCADE; CREATE POLICY own ON s USING (k = 2)")
	f.wait()
	ann.sees("s_now", "2")
	f.Exec("ALTER POLICY own ON s USING (ctid <> '(0,0)')")
	f.wait()
	ann.refused("TABLE s_now", "cannot apply its policies")
	f.expectFinding("cannot apply its policies")
}

func (f *fixture) expectFinding(mention string) {
	f.t.Helper()
	found := f.Doctor(f.t.Context(), summaries.NATSOptions{}, time.Hour)
	if !slices.ContainsFunc(found, func(d summaries.Finding) bool {
		return d.Check == "row security" && strings.Contains(d.Detail, mention)
	}) {
		f.t.Fatalf("doctor does not mention %s: %+v", mention, found)
	}
}

func TestAPolicyThatAllowsMoreIsNotMissedInSilence(t *testing.T) {
	t.Parallel()
	f, ann := securedSummary(t)
	f.Exec("DROP POLICY own ON s; SELECT summaryctl.sync_policies()")
	ann.sees("s_now", "")
	f.Exec("CREATE POLICY own ON s USING (k = 1)")
	ann.refused("TABLE s_now", "has yet to follow")

	// A reader that waits for a migration meets no error, if that ends with sync_policies.
	migration, rows := f.open("ALTER POLICY own ON s USING (k = 2); SELECT summaryctl.sync_policies()"), make(chan string, 1)
	go func() {
		tag, err := ann.Exec(t.Context(), "SELECT FROM s_now WHERE k = 2")
		rows <- fmt.Sprint(tag, " ", err)
	}()
	testenv.Eventually(t, "the reader waits", func() bool {
		return f.Value("SELECT count(*) FROM pg_locks WHERE relation = 's'::regclass AND NOT granted") != "0"
	})
	f.on(migration, "COMMIT")
	if got := <-rows; got != "SELECT 1 <nil>" {
		t.Errorf("the reader got %s", got)
	}
}

func TestNoHiddenValueReachesAReader(t *testing.T) {
	t.Parallel()
	f, ann := securedSummary(t)
	f.on(ann.Conn, `CREATE FUNCTION pg_temp.less(bigint, bigint) RETURNS bool LANGUAGE plpgsql IMMUTABLE STRICT COST 0.001 AS $$
			BEGIN ASSERT $1 = 2, 'saw ' || $1; RETURN $1 < $2; END $$;
		CREATE OPERATOR pg_temp.<<< (FUNCTION = pg_temp.less, LEFTARG = bigint, RIGHTARG = bigint, RESTRICT = scalarltsel)`)
	f.Exec("INSERT INTO t VALUES (3, 'hidden', '7')")
	ann.sees("s_now WHERE total OPERATOR(pg_temp.<<<) 9", "2")

	f.Exec("GRANT EXECUTE ON ROUTINE summaryctl.wait, summaryctl.refresh TO PUBLIC; INSERT INTO t VALUES (1, 'hidden', 'secret')")
	for _, statement := range []string{"TABLE s_now", "SELECT summaryctl.refresh('s')"} {
		if text := ann.refused(statement, "22P02"); strings.Contains(text, "secret") {
			t.Errorf("%s gives %s", statement, text)
		}
	}
	f.freshReader("SELECT").refused("TABLE s_now", "secret")
	f.Exec("UPDATE summaryctl_private.summaries SET state = 'failing', error = 'secret'")
	if text := ann.refused("CALL summaryctl.wait('s', '10 ms')", "timed out"); strings.Contains(text, "secret") {
		t.Errorf("wait gives %s", text)
	}
}

func TestAReaderOfAllDataSeesNothingPastRowSecurity(t *testing.T) {
	t.Parallel()
	f := newFixture(t, labelledSetup+"ALTER TABLE t ENABLE ROW LEVEL SECURITY")
	f.createFresh("s", byLabel)
	name, analyst := f.role("analyst", "IN ROLE pg_read_all_data")
	f.expectFinding("public.s_now shows ")
	f.expectFinding(name)
	f.Exec("ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON s USING (k = 2); SELECT summaryctl.sync_policies(); INSERT INTO t VALUES (3, 'x', '3')")
	f.expectFinding("no summary shows")
	analyst.sees("s_now", "2")
	relations := analyst.value(`SELECT string_agg(oid::regclass::text, ' ') FROM pg_class
		WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind IN ('r', 'v') AND relname ~ '^(outbox|state|summary|token)'`)
	for _, relation := range append(strings.Fields(relations), "summaryctl_private.output_1_0 WHERE o1 <> 2") {
		if f.Value("SELECT count(*) FROM "+relation) == "0" || analyst.value("SELECT count(*) FROM "+relation) != "0" {
			t.Errorf("%s is empty for its owner, or shows the analyst rows", relation)
		}
	}
	for _, direct := range []string{"TABLE summaryctl_private.pending_1", "SELECT summaryctl_private.query_1(NULL, false)"} {
		analyst.refused(direct, "only a fresh view may call")
	}

	// With no row security left, that role can dump the database again.
	f.Exec("ALTER TABLE s DISABLE ROW LEVEL SECURITY; ALTER TABLE t DISABLE ROW LEVEL SECURITY")
	f.must(f.RunOnce(t.Context(), summaries.RunOptions{DataDir: t.TempDir()}))
	if left := f.Value("SELECT count(*) FROM pg_class WHERE relrowsecurity"); left != "0" {
		t.Errorf("%s tables still have row security", left)
	}
}

func TestAReadByKeyCostsWhatItDoesOnTheTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t SELECT g, g FROM generate_series(1, 20000) g")
	f.createFresh("s", "SELECT k, v + 1 AS v FROM t")
	f.Exec("CREATE UNIQUE INDEX ON s (k); CREATE TABLE wanted AS SELECT 5 AS k; GRANT SELECT ON s_now, wanted TO PUBLIC; ANALYZE s, wanted; UPDATE t SET v = 0 WHERE k < 7")
	name, _ := f.role("ann", "")
	probe := func(from string) {
		t.Helper()
		ann := f.freshReader("SET ROLE " + name + "; SET app.k = 5; BEGIN")
		ann.sees(from, "5")
		if read, _ := strconv.Atoi(ann.value("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 's'")); read == 0 || read > 50 {
			t.Errorf("%s read %d rows of the summary", from, read)
		}
		var plans []struct {
			Plan struct {
				Cost float64 `json:"Total Cost"`
			}
		}
		f.must(ann.QueryRow(t.Context(), "EXPLAIN (FORMAT JSON) SELECT * FROM "+from).Scan(&plans))
		if f.on(ann.Conn, "COMMIT"); plans[0].Plan.Cost > 100 {
			t.Errorf("%s is estimated at %g", from, plans[0].Plan.Cost)
		}
	}
	probe("s_now WHERE k = 5")
	probe("wanted JOIN s_now USING (k)")
	probe("wanted LEFT JOIN s_now USING (k) WHERE v IS DISTINCT FROM 0")
	f.Exec("ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY staff ON s TO " + f.Name + " USING (true); CREATE POLICY own ON s USING (true)")
	for policy, from := range map[string]string{
		"k = current_setting('app.k')::int":          "s_now",
		"k = (SELECT current_setting('app.k')::int)": "wanted JOIN s_now USING (k)",
		"k % 2 = 1": "s_now WHERE k = 5",
	} {
		f.Exec("ALTER POLICY own ON s USING (" + policy + "); SELECT summaryctl.sync_policies()")
		probe(from)
	}
}

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

const tillTotals = "SELECT till, sum(cents) AS cents, count(*) AS receipts FROM receipt GROUP BY till"

// tills is a source database with a table of receipts, over which every summary is tillTotals.
type tills struct {
	*summaryctl
	source *testenv.DB
}

func newTills(t *testing.T) tills {
	t.Helper()
	source := testenv.Postgres(t)
	source.Exec("CREATE TABLE receipt (till int NOT NULL, cents int NOT NULL)")
	s := tills{newSummaryctl(t, source.URL), source}
	s.sell()
	return s
}

func (s tills) sell() {
	s.t.Helper()
	s.source.Exec("INSERT INTO receipt SELECT i % 4, random() * 1000 FROM generate_series(1, 10) i")
}

func (s tills) setenv(variables ...string) { s.Env = append(s.Env, variables...) }

// assertCurrent waits for a summary, and compares its table in home with the query in the source.
func (s tills) assertCurrent(home *testenv.DB, name string) {
	s.t.Helper()
	s.wait(name)
	conn := s.source.Connect()
	defer conn.Close(s.t.Context())
	want, err := oracle.Read(s.t.Context(), conn, tillTotals)
	if err != nil {
		s.t.Fatal(err)
	}
	admin := home.AdminConnect()
	defer admin.Close(s.t.Context())
	got := readRelation(s.t, admin, name)
	got.Columns = want.Columns // the cases compare those
	if diff := oracle.Diff(got, want); diff != "" {
		s.t.Fatalf("%s differs from its query: %s", name, diff)
	}
}

// assertFails runs a command that must exit with code and say each of the words.
func (s tills) assertFails(code int, args []string, words ...string) {
	s.t.Helper()
	result := s.attempt("", args...)
	for _, word := range words {
		if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, word) {
			s.t.Errorf("%s: want exit %d and %q; got exit %d:\n%s%s", args[0], code, word, result.Code, result.Stdout, result.Stderr)
		}
	}
}

func TestTargetMustHaveWhatTheQueryNeeds(t *testing.T) {
	t.Parallel()
	s, target := newTills(t), testenv.Postgres(t)
	s.setenv("SUMMARYCTL_TARGET_URL=" + target.URL)
	const definitions = `CREATE TYPE tender AS ENUM (%s); CREATE COLLATION plain (locale = '%s');
		CREATE FUNCTION taxed(cents int) RETURNS int LANGUAGE sql IMMUTABLE RETURN cents * %d`
	right := fmt.Sprintf(definitions, "'cash', 'card'", "C", 2)
	s.source.Exec(right + "; CREATE TABLE payment (how tender, payer text COLLATE plain, cents int); INSERT INTO payment VALUES ('card', 'a', 4)")
	create := []string{"create", "paid", "--query", "SELECT how, min(payer) AS payer, sum(taxed(cents)) AS cents FROM payment GROUP BY how"}

	s.assertFails(1, create, "lacks the type public.tender", "lacks the collation public.plain", "lacks the function public.taxed(integer)")
	target.Exec(fmt.Sprintf(definitions, "'card', 'cash'", "C.utf8", 3))
	s.assertFails(1, create, "different type public.tender", "different collation public.plain", "different function public.taxed(integer)")
	if left := s.status(); len(left) > 0 || target.Value("SELECT to_regclass('paid')") != "NULL" {
		t.Errorf("the refusals left something behind: %v", left)
	}

	target.Exec("DROP TYPE tender; DROP COLLATION plain; DROP FUNCTION taxed; " + right)
	s.call(create...)
	target.AssertEqual("paid", "SELECT 'card'::tender AS how, 'a' AS payer, 8::bigint AS cents")
}

func TestTargetMustSortTextAsTheSourceDoes(t *testing.T) {
	t.Parallel()
	s := newTills(t)
	other := s.source.Name + "_latin"
	s.source.AdminExec("CREATE DATABASE " + other + " TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C' OWNER " + s.source.Name)
	s.assertFails(1, []string{"create", "totals", "--query", tillTotals, "--target-url", s.source.Cluster.URL(s.source.Name, other)}, "default collation", "latin1")
}

func TestNamedTargets(t *testing.T) {
	t.Parallel()
	const password = "opensesame42"
	s, east, west := newTills(t), testenv.Postgres(t), testenv.Postgres(t)
	settings := fmt.Sprintf("targets:\n  - name: east\n    url: %s\n  - name: west\n    url: %s\n",
		strings.Replace(east.URL, "@", ":"+password+"@", 1), strings.Replace(west.URL, "@", ":${WEST_PASSWORD}@", 1))
	if err := os.WriteFile(filepath.Join(s.Dir, "summaryctl.yaml"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	s.setenv("WEST_PASSWORD=" + password)
	run := s.startRun()
	homes := map[string]*testenv.DB{"east": east, "west": west, "": s.source}
	for name := range homes {
		s.call("create", "totals_"+name, "--query", tillTotals, "--target", name)
	}
	s.assertFails(1, []string{"create", "lost", "--query", tillTotals, "--target", "north"}, `"north" is not in the settings`)
	s.assertFails(1, []string{"create", "totals_east", "--query", tillTotals, "--target", "west", "--replace"}, "cannot move")
	s.assertFails(1, []string{"create", "chained", "--query", "TABLE totals_east", "--target", "east"}, "totals_east")

	s.sell()
	status := s.call("status", "--json")
	for name, home := range homes {
		s.assertCurrent(home, "totals_"+name)
		dump, err := exec.Command(home.Cluster.Program("pg_dump"), home.AdminURL).Output()
		if err != nil || !strings.Contains(string(dump), "summaryctl_private.positions") {
			t.Fatalf("pg_dump shows no catalog: %v", err)
		}
		if strings.Contains(string(dump)+run.Log()+status, password) {
			t.Errorf("the password is in the log, the status or the database of totals_%s", name)
		}
		if !strings.Contains(status, fmt.Sprintf(`"target": %q`, name)) {
			t.Errorf("status does not name the target %q:\n%s", name, status)
		}
	}
	const state = "SELECT count(*) > 0 FROM pg_tables WHERE schemaname = 'summaryctl_private' AND tablename ^@ 'state_'"
	s.call("drop", "totals_")
	if s.source.Value(state) != "f" || east.Value(state) != "t" {
		t.Error("a summary's state is not in its target alone")
	}

	west.AdminExec("SET summaryctl.writing = on; SET session_replication_role = replica; UPDATE totals_west SET cents = -77 WHERE till = 1")
	s.assertFails(3, []string{"verify"}, "totals_west", "-77")
	s.attempt("", "verify", "--repair", "totals_west")
	s.call("verify")

	s.call("drop", "totals_east")
	if east.Value("SELECT to_regclass('totals_east')") != "NULL" || east.Value(state) != "f" {
		t.Error("drop left the table or its state in the target")
	}
	s.sell()
	s.assertCurrent(west, "totals_west")
}

func TestTargetThatIsDownHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	s, server := newTills(t), testenv.Cluster(t, nil)
	target := testenv.PostgresOn(t, server)
	s.create("near", tillTotals)
	s.setenv("SUMMARYCTL_TARGET_URL=" + target.URL)
	for _, name := range []string{"far", "forsaken"} {
		s.create(name, tillTotals)
	}
	s.startRun("--connections", "2")
	s.wait()
	if err := server.Crash(); err != nil {
		t.Fatal(err)
	}

	for range 3 {
		s.sell()
		s.assertCurrent(s.source, "near")
	}
	if far := s.status()[0]; far.Name != "public.far" || far.PendingChanges == 0 || far.LagSeconds == 0 {
		t.Errorf("status does not show the backlog: %+v", far)
	}
	s.assertFails(1, []string{"wait", "far", "--timeout", "2s"}, "public.far", "cannot connect")
	s.assertFails(1, []string{"drop", "forsaken"}, "--force")
	s.call("drop", "forsaken", "--force")

	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	s.assertCurrent(target, "far")
	if far := s.status()[0]; far.Rebuilds != 0 {
		t.Errorf("the outbox had all that was missed, yet: %+v", far)
	}
}

func TestTargetRestoredFromAnOlderBackupHeals(t *testing.T) {
	t.Parallel()
	s, server := newTills(t), testenv.Cluster(t, nil)
	target := testenv.PostgresOn(t, server)
	s.setenv("SUMMARYCTL_TARGET_URL=" + target.URL)
	s.create("totals", tillTotals)
	s.startRun()
	dump, err := exec.Command(server.Program("pg_dump"), target.AdminURL).Output()
	if err != nil {
		t.Fatal(err)
	}
	backup, err := server.BaseBackup()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = backup.Close() })
	s.sell()
	s.assertCurrent(target, "totals")
	testenv.Eventually(t, "the outbox to lose what the backups lack", func() bool {
		return s.source.Value("SELECT count(*) FROM summaryctl_private.outbox_1") == "0"
	})

	// Nothing is written from here on, so no batch brings the loss to light.
	t.Log("a physical copy takes the server's place")
	backup.Port = server.Port
	if err := server.Crash(); err != nil {
		t.Fatal(err)
	}
	if err := backup.Restart(); err != nil {
		t.Fatal(err)
	}
	s.assertCurrent(target, "totals")

	// The database gets its name last, as run would build in one that is still being restored.
	for _, script := range []string{string(dump), ""} {
		t.Logf("a database restored from %d bytes takes its place", len(script))
		restored := testenv.PostgresOn(t, backup)
		restored.AdminScript(script)
		restored.AdminURL = backup.URL("postgres", "postgres")
		restored.AdminScript(fmt.Sprintf("DROP DATABASE %s WITH (FORCE); ALTER DATABASE %s OWNER TO %[1]s; ALTER DATABASE %[2]s RENAME TO %[1]s", target.Name, restored.Name))
		s.assertCurrent(target, "totals")
	}
	s.sell()
	s.assertCurrent(target, "totals")
}

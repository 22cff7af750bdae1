package e2e

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// tool runs one of PostgreSQL's programs, which has to succeed, and returns its output.
func (l *ledger) tool(stdin []byte, name string, args ...string) []byte {
	l.t.Helper()
	var complaints bytes.Buffer
	command := exec.Command(l.Cluster.Program(name), args...)
	command.Stdin, command.Stderr = bytes.NewReader(stdin), &complaints
	out, err := command.Output()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", name, err, &complaints)
	}
	return out
}

func TestNothingIsDroppedUnderADump(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.Exec("CREATE TABLE held (); CREATE TABLE other (k int)")
	l.summarize("passing", "SELECT count(*) FROM other")
	l.call("create", "recomputed", "--strategy", "recompute", "--every", "100ms", "--query", "SELECT count(*) FROM accounts")
	l.startRun()
	l.settle()
	// The dump lists all objects and then waits here, before it has locked those that were made later.
	holder := l.session().must("BEGIN; LOCK TABLE accounts IN ACCESS SHARE MODE; LOCK TABLE held")
	dump := exec.Command(l.Cluster.Program("pg_dump"), "--file", filepath.Join(t.TempDir(), "dump"), l.URL)
	var complaints bytes.Buffer
	dump.Stderr = &complaints
	l.succeed(dump.Start())
	l.until("EXISTS (SELECT FROM pg_locks WHERE relation = 'held'::regclass AND NOT granted)")
	l.Exec("ALTER TABLE other DISABLE TRIGGER USER; INSERT INTO other VALUES (1)")
	l.call("rebuild", "by_branch")
	l.writeAndSettle()
	time.Sleep(4 * time.Second) // housekeeping should have its turn, and do nothing that could be waited for
	holder.must("COMMIT")
	if err := dump.Wait(); err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, &complaints)
	}
}

func TestRestoreIsLeftAloneUntilItIsComplete(t *testing.T) {
	t.Parallel()
	old := newLedger(t)
	// The slow check stands for a large table.
	old.Exec(`CREATE FUNCTION slow() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
			PERFORM pg_sleep(0.3) WHERE current_setting('application_name') IN ('pg_restore', 'psql'); RETURN true; END $$;
		ALTER TABLE by_branch ADD CHECK (public.slow())`)
	archive := filepath.Join(t.TempDir(), "dump")
	old.tool(nil, "pg_dump", "--format=custom", "--no-owner", "--file", archive, old.URL)
	script := old.tool(nil, "pg_dump", "--no-owner", "--no-privileges", old.URL)
	for name, restore := range map[string]func(*ledger){
		"in parallel": func(l *ledger) {
			l.tool(nil, "pg_restore", "--jobs=2", "--no-owner", "--no-privileges", "--dbname", l.URL, archive)
		},
		"by psql": func(l *ledger) { l.tool(script, "psql", "-Xq", "-v", "ON_ERROR_STOP=1", l.URL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := emptyLedger(t, testenv.Postgres(t))
			l.queries = old.queries
			l.untilLogged(l.startRun(), "waiting for")
			restore(l)
			l.writeAndSettle()
		})
	}
}

// expectOnlyPresentCapture waits until accounts has the triggers and the outbox of one source.
func (l *ledger) expectOnlyPresentCapture() {
	l.t.Helper()
	l.until("(SELECT count(*) = 5 FROM pg_trigger WHERE tgrelid = 'accounts'::regclass) AND (SELECT count(*) = 1 FROM pg_class WHERE relname ~ '^outbox_[0-9]+$')")
}

func TestDatabaseIsLoadedFromASchemaOnlyDump(t *testing.T) {
	t.Parallel()
	old := newLedger(t)
	schema := old.tool(nil, "pg_dump", "--schema-only", "--no-owner", "--no-privileges", old.URL)
	load := func() *ledger {
		l := emptyLedger(t, testenv.Postgres(t))
		l.queries = old.queries
		l.tool(schema, "psql", "-Xq", "-v", "ON_ERROR_STOP=1", l.URL)
		l.openAccounts(200)
		l.Exec("UPDATE accounts SET balance = id; DELETE FROM accounts WHERE id = 1001")
		return l
	}
	l := load()
	l.startRun()
	l.settle()
	l.writeAndSettle()
	l.expectOnlyPresentCapture()

	l = load()
	l.call("uninstall", "--yes")
	l.expectValue("0", "SELECT count(*) FROM pg_trigger WHERE tgname ^@ 'summaryctl'")
	l.Exec("DELETE FROM by_branch")
}

func TestCleanerTruncatesOurTablesToo(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.startRun()
	// It lists the tables once.
	clean := l.Value(`SELECT 'TRUNCATE ' || string_agg(format('%I.%I', schemaname, tablename), ', ') || ' RESTART IDENTITY CASCADE'
			FROM pg_tables WHERE schemaname IN ('public', 'summaryctl_private') AND tablename !~ '^state_'`)
	for range 3 {
		l.writeAndSettle()
		l.Exec(clean)
		l.openAccounts(3)
		l.until("(SELECT sum(n) = 3 FROM by_branch)")
	}
	l.writeAndSettle()
	l.expectOnlyPresentCapture()
}

func TestEmptySchemasAreNoCatalog(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec("CREATE SCHEMA summaryctl; CREATE SCHEMA summaryctl_private")
	l := ledgerOn(t, db)
	l.AssertEqual("by_branch", ledgerQuery)
}

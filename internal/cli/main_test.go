package cli_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/product"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	schema = `CREATE TABLE emp (empno serial PRIMARY KEY, deptno int NOT NULL, name text, sal numeric);
		INSERT INTO emp (deptno, name, sal) VALUES (10, 'a', 100), (10, 'b', 200), (20, 'c', 300)`
	deptCounts = "SELECT deptno, count(*) AS n FROM emp GROUP BY deptno"

	// leftBehind counts the schemas, triggers and tables beyond those of schema.
	leftBehind = `SELECT (SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'summaryctl%') + (SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal)
		+ (SELECT count(*) FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'emp')`
)

// user has the binary and a database with the table emp.
type user struct {
	product.Binary
	db *testenv.DB
	t  *testing.T
}

func newUser(t *testing.T) *user { return userOf(t, testenv.Postgres(t)) }

func userOf(t *testing.T, db *testenv.DB) *user {
	db.Exec(schema)
	return &user{product.Binary{Path: testenv.Binary(t), Dir: t.TempDir(), Env: []string{"DATABASE_URL=" + db.URL, "SUMMARYCTL_POLL_INTERVAL=" + testenv.PollInterval.String()}}, db, t}
}

// exits runs a command that must end with the given code, and returns all that it printed.
func (u *user) exits(code int, args ...string) string {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 2*time.Minute)
	defer cancel()
	result, err := u.Call(ctx, "", args...)
	if err != nil || result.Code != code {
		u.t.Fatalf("summaryctl %s exited %d, not %d (%v):\n%s%s", strings.Join(args, " "), result.Code, code, err, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

func (u *user) start(args ...string) *product.Process {
	u.t.Helper()
	process, err := u.Start(args...)
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() {
		if process.Kill(); u.t.Failed() {
			u.t.Logf("summaryctl %s printed:\n%s", args[0], process.Log())
		}
	})
	return process
}

func (u *user) awaitOutput(process *product.Process, text string) {
	u.t.Helper()
	testenv.Eventually(u.t, text, func() bool { return strings.Contains(process.Log(), text) })
}

func (u *user) awaitExit(process *product.Process, want int) {
	u.t.Helper()
	if code, err := process.Wait(time.Minute); code != want {
		u.t.Fatalf("it exited %d, not %d (%v)", code, want, err)
	}
}

func (u *user) interrupt(process *product.Process, want int) {
	u.t.Helper()
	must(u.t, process.Signal(os.Interrupt))
	u.awaitExit(process, want)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("%q must not be in:\n%s", word, text)
		}
	}
}

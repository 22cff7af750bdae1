package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// TestScripts plays testdata/*.txtar. Each script has summaryctl and psql on its PATH, a database with the table
// emp at $DATABASE_URL, and a role $READER with no privileges, which connects at $READER_URL.
func TestScripts(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	must(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "summaryctl")))
	files, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	if testing.Short() {
		files = []string{"testdata/usage.txtar", "testdata/lifecycle.txtar"}
	}
	testscript.Run(t, testscript.Params{
		Files: files,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SUMMARYCTL_POLL_INTERVAL", testenv.PollInterval.String())
			db := testenv.Postgres(env.T().(testing.TB))
			reader := db.Name + "_reader"
			db.Exec(schema)
			db.AdminExec("CREATE ROLE " + reader + " LOGIN")
			env.Values["db"], env.Values["t"] = db, env.T()
			env.Setenv("PATH", strings.Join([]string{bin, filepath.Dir(db.Cluster.Program("psql")), env.Getenv("PATH")}, ":"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("DATABASE_URL", db.URL)
			env.Setenv("ADMIN_URL", db.AdminURL)
			env.Setenv("DB", db.Name)
			env.Setenv("PORT", strconv.Itoa(db.Cluster.Port))
			env.Setenv("READER", reader)
			env.Setenv("READER_URL", db.Cluster.URL(reader, db.Name))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"summaryctl": func(ts *testscript.TestScript, neg bool, args []string) {
				exits(ts, neg, append([]string{"0"}, args...))
			},
			"exits": exits,
			"sql":   runSQL,
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				testenv.Eventually(ts.Value("t").(testing.TB), args[0], func() bool { return database(ts).Value(args[0]) == "t" })
			},
			"is":        is,
			"equal":     func(ts *testscript.TestScript, _ bool, args []string) { database(ts).AssertEqual(args[0], args[1]) },
			"untouched": func(ts *testscript.TestScript, _ bool, _ []string) { is(ts, false, []string{"0", leftBehind}) },
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o644))
			},
		},
	})
}

func database(ts *testscript.TestScript) *testenv.DB { return ts.Value("db").(*testenv.DB) }

// exits CODE ARG... runs summaryctl, which must end with that code.
func exits(ts *testscript.TestScript, neg bool, args []string) {
	if neg {
		ts.Fatalf("name the exit code instead: exits CODE ARG...")
	}
	code, err := 0, ts.Exec("summaryctl", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("it exited %d, not %s", code, args[0])
	}
}

// sql [URL] STATEMENT... runs the statements in one session.
func runSQL(ts *testscript.TestScript, neg bool, args []string) {
	url := database(ts).URL
	if strings.HasPrefix(args[0], "postgres://") {
		url, args = args[0], args[1:]
	}
	flags := []string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url}
	for _, statement := range args {
		flags = append(flags, "-c", statement)
	}
	if err := ts.Exec("psql", flags...); (err != nil) != neg {
		ts.Fatalf("psql ended with the error: %v", err)
	}
}

// is VALUE QUERY checks a query's single value.
func is(ts *testscript.TestScript, _ bool, args []string) {
	if got := database(ts).Value(args[1]); got != args[0] {
		ts.Fatalf("got %s, want %s", got, args[0])
	}
}

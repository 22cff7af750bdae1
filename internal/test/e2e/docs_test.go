package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// checkoutPath returns the absolute path of a file in the repository.
func checkoutPath(t *testing.T, path string) string {
	t.Helper()
	absolute, err := filepath.Abs(filepath.Join("..", "..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return absolute
}

func checkoutText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(checkoutPath(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// unusedPort stands in for the port that the docs and the deployment files name.
func unusedPort(t *testing.T) string {
	t.Helper()
	port, err := cluster.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(port)
}

// Each page is played from top to bottom in one shell, on the tables of examples/dept_counts.
//
//   - Its sh and sql blocks run, unless <!-- not run: why --> comes before one.
//   - A command must succeed, unless its line ends with "# exits N".
//   - A text block is output, which the page must have printed.
func TestDocsCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	for page, outcome := range map[string]string{
		"README.md":           "SELECT sum_cents = 500 FROM sale_by_region WHERE region = 'north'",
		"docs/fresh-views.md": "SELECT NOT EXISTS (SELECT FROM dept_counts_now WHERE deptno = 50)",
		"examples/README.md":  "SELECT claims > 0 FROM workable_claims WHERE queue_id = 9",
		"examples/metering/README.md": `SELECT string_agg(tenant || ':' || cents, ' ' ORDER BY tenant, month) = '7:196 7:696 8:224 8:248 9:189 9:252'
			FROM bills WHERE tenant BETWEEN 7 AND 10`,
		"docs/suggestions.md":  "SELECT key = 'deptno' FROM summaryctl.status",
		"docs/tenant-views.md": "SELECT NOT EXISTS (TABLE summaryctl.status) AND reloptions IS NULL FROM pg_class WHERE relname = 'my_payroll'",
		"docs/why.md":          "SELECT count(*) = 1 FROM summaryctl.status",
		"docs/keys.md":         "SELECT key = 'deptno' AND state = 'live' FROM summaryctl.status",
		"docs/feeds.md":        "SELECT feed AND rebuilds = 0 FROM summaryctl.status",
		"docs/settings.md":     "SELECT day = (SELECT max(hired_at) AT TIME ZONE 'America/New_York' FROM emp)::date FROM hires_by_day",
		"docs/sql-interface.md": `SELECT to_regclass('raffle') IS NULL AND NOT EXISTS (SELECT FROM dept_counts WHERE deptno = 50)
			AND has_table_privilege(current_user || '_reporting', 'summaryctl.status', 'SELECT')`,
		"docs/materialized-views.md": "SELECT relkind = 'm' AND NOT EXISTS (TABLE summaryctl.status) FROM pg_class WHERE relname = 'payroll'",
		"docs/migrations.md": `SELECT bool_and(pg_typeof(deptno) = 'bigint'::regtype AND top > 0)
			AND has_table_privilege(current_user || '_reporting', 'dept_counts', 'SELECT') FROM dept_counts`,
		"docs/time-series.md": `SELECT to_regclass('events_20260101') IS NULL AND (SELECT sum(events) FROM all_time) = (SELECT count(*) FROM events)
			AND NOT EXISTS (SELECT FROM summaryctl.status WHERE frozen_before IS NOT NULL)`,
		"docs/managed-postgresql.md": "SELECT tableowner = current_user FROM pg_tables WHERE tablename = 'dept_counts'",
		"docs/operations.md":         "SELECT count = 2 AND to_regnamespace('summaryctl') IS NULL FROM dept_counts WHERE deptno = 50",
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			db := testenv.Postgres(t)
			db.Exec(checkoutText(t, "examples/dept_counts/schema.sql"))
			db.AdminExec("CREATE ROLE " + db.Name + "_reporting")
			script, outputs := pageScript(t, db, checkoutText(t, page))
			printed := runPageScript(t, db, script)
			for _, output := range outputs {
				for line := range strings.Lines(output) {
					if !strings.Contains(printed, strings.TrimSuffix(line, "\n")) {
						t.Errorf("the page shows %q, but printed:\n%s", line, printed)
					}
				}
			}
			if db.Value(outcome) != "t" {
				t.Errorf("after the page, this is not true: %s\n%s", outcome, printed)
			}
		})
	}
}

var (
	fencedBlock  = regexp.MustCompile("(?ms)^(<!-- not run: [^\n]+ -->\n)?```(\\w*)\n(.*?)^```$")
	expectedExit = regexp.MustCompile(`(?m)^(.*?) +# exits (\d)$`)
	exampleURL   = regexp.MustCompile(`postgres://(\w+)@[^\s']+`)
)

// pageScript turns a page's blocks into a shell script, with the test's own database, roles and port.
func pageScript(t *testing.T, db *testenv.DB, page string) (script string, outputs []string) {
	t.Helper()
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		switch language, body := block[2], block[3]; {
		case block[1] != "":
		case language == "sh":
			script += expectedExit.ReplaceAllString(body, "code=0; $1 || code=$$?; test $$code = $2")
		case language == "sql" && strings.HasPrefix(body, "-- As the administrator"):
			script += "psql \"$ADMIN_URL\" <<'END_OF_BLOCK'\n" + body + "END_OF_BLOCK\n"
		case language == "sql":
			script += "psql \"$DATABASE_URL\" <<'END_OF_BLOCK'\n" + body + "END_OF_BLOCK\n"
		case language == "text":
			outputs = append(outputs, body)
		default:
			t.Fatalf("this block is neither run nor marked <!-- not run: why -->:\n%s", block[0])
		}
	}
	script = strings.NewReplacer("shop", db.Name, "reporting", db.Name+"_reporting", "9477", unusedPort(t)).Replace(script)
	return exampleURL.ReplaceAllStringFunc(script, func(example string) string {
		return db.Cluster.URL(exampleURL.FindStringSubmatch(example)[1], db.Name)
	}), outputs
}

// Go's commands work in the checkout, and psql stops at an error, as a reader would.
const pagePrelude = `set -Eeuo pipefail
trap 'echo "failed: $BASH_COMMAND"' ERR
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
go() { command go -C "$CHECKOUT" "$@"; }
psql() { "$PSQL" -X -v ON_ERROR_STOP=1 "$@"; }
ln -s "$CHECKOUT/examples" examples
mkdir bin
ln -s "$BINARY" bin/summaryctl
export GOBIN=$PWD/installed
PATH=$GOBIN:$PWD/bin:$PATH
GOCACHE=$(go env GOCACHE)
export GOCACHE XDG_CACHE_HOME=$PWD/cache no_proxy=127.0.0.1
`

func runPageScript(t *testing.T, db *testenv.DB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	shell := newSummaryctl(t, "").Binary
	shell.Env = []string{
		"SUMMARYCTL_POLL_INTERVAL=" + testenv.PollInterval.String(),
		"DATABASE_URL=" + db.URL, "ADMIN_URL=" + db.AdminURL, "PSQL=" + db.Cluster.Program("psql"), "BINARY=" + shell.Path, "CHECKOUT=" + checkoutPath(t, "."),
	}
	shell.Path = "bash"
	cmd := shell.Command(ctx, "-c", pagePrelude+script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return outputOfProgram(t, cmd)
}

// outputOfProgram runs a program that must succeed.
func outputOfProgram(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(cmd.Path), err, out)
	}
	return string(out)
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(checkoutPath(t, "docs/*.md"))
	if err != nil {
		t.Fatal(err)
	}
	for i, page := range pages {
		pages[i] = "docs/" + filepath.Base(page)
		if !strings.Contains(checkoutText(t, "README.md"), "]("+pages[i]+")") {
			t.Errorf("the README does not list %s", pages[i])
		}
	}
	for _, page := range append(pages, "README.md", "examples/README.md") {
		prose := fencedBlock.ReplaceAllString(checkoutText(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^)\s]+)\)`).FindAllStringSubmatch(prose, -1) {
			if err := followDocLink(checkoutPath(t, page), link[1]); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			}
		}
	}
}

func followDocLink(path, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	if target.Path != "" {
		path = filepath.Join(filepath.Dir(path), target.Path)
	}
	if _, err := os.Stat(path); err != nil || target.Fragment == "" {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(words, " ", "-") == target.Fragment {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", filepath.Base(path))
}

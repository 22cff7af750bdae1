package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

func (u *user) write(path, text string) string {
	full := filepath.Join(u.Dir, path)
	must(u.t, os.MkdirAll(filepath.Dir(full), 0o755))
	must(u.t, os.WriteFile(full, []byte(text), 0o644))
	return path
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	u := newUser(t)
	const definition = "-- summaryctl: strategy=incremental\nSELECT deptno, 'é\n€' AS \"Größe\" -- a comment\n  FROM emp;\nCREATE INDEX ON café (deptno);\n"
	settings := "# Größe\ndatabase_url: " + u.db.URL + "\nlog:\n  level: warn\n"
	u.exits(0, "apply", filepath.Dir(u.write("clean/café.sql", definition)))
	u.Env = []string{"DATABASE_URL=" + u.db.Cluster.URL(u.db.Name, "not_from_the_settings")}

	save := func(text string, as encoding.Encoding) string {
		saved, err := as.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		must(t, err)
		return saved
	}
	for name, as := range map[string]encoding.Encoding{
		"CRLF": unicode.UTF8, "BOM": unicode.UTF8BOM,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with no BOM": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		folder := "Résumés " + name
		u.write(folder+"/Cafe\u0301.SQL", save(strings.ReplaceAll(definition, "  FROM", "\tFROM"), as))
		u.write(folder+"/._café.sql", "\x00\x05\x16\x07")
		u.write("SummaryCtl.YAML", save(settings, as))
		mentions(t, u.exits(0, "apply", folder, "--dry-run", "--prune"), "nothing to do")
	}

	u.exits(0, "create", "wide", "--file", u.write("wide.sql", save(`SELECT 'é' AS "Größe"`, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))))
	u.db.AssertEqual("wide", `SELECT 'é' AS "Größe"`)
	u.write("mac/café.sql", strings.ReplaceAll(definition, "\n", "\r"))
	mentions(t, u.exits(0, "apply", "mac", "--dry-run"), "nothing to do")
	mentions(t, u.exits(1, "create", "x", "--query", "SELECT 1\nFROM\u00a0emp e"), "Line 2 has U+00A0")
	mentions(t, u.exits(2, "status", "--config", u.write("pasted.yaml", "listen\u00a0: 1")), `listen\u00a0 is unknown`)
	u.write("ansi/café.sql", save(definition, charmap.Windows1252))
	mentions(t, u.exits(1, "apply", "ansi"), "café.sql: line 2", "save it as UTF-8")
}

func TestQueriesPastTheLimits(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for text, want := range map[string]string{
		"SELECT " + strings.Repeat("(", 50_000) + "1" + strings.Repeat(")", 50_000): "nests or chains more than 2000",
		"SELECT 1" + strings.Repeat("+1", 100_000):                                  "nests or chains more than 2000",
		"SELECT 1" + strings.Repeat(" UNION SELECT 1", 30_000):                      "nests or chains more than 2000",
		"SELECT '" + strings.Repeat("x", 2<<20) + "'":                               "the limit is 1048576",
		strings.Repeat(" ", 5<<20):                                                  "the limit of 1048576",
	} {
		mentions(t, u.exits(1, "create", "x", "--file", u.write("defs/x.sql", text)), want)
		mentions(t, u.exits(1, "apply", "defs"), want)
	}
	if left := u.db.Value(leftBehind); left != "0" {
		t.Errorf("%s objects are left", left)
	}
}

func TestNoMessageHoldsAPassword(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const secret = "s3cr3t"
	port, err := cluster.FreePort()
	must(t, err)
	away := fmt.Sprintf("app:%s@127.0.0.1:%d", secret, port)
	url := "postgres://" + away + "/shop"
	mentions(t, u.exits(1, "status", "--database-url", url), fmt.Sprintf("cannot connect to app@127.0.0.1:%d/shop", port), "check that the server is up")
	for code, commands := range map[int][][]string{
		1: {
			{"create", "x", "--query", deptCounts, "--database-url", url},
			{"create", "x", "--query", deptCounts, "--target-url", url},
			{"wait", "--timeout", "300ms", "--database-url", url},
			{"status", "--database-url", fmt.Sprintf("host=127.0.0.1 port=%d password=%s", port, secret)},
			{"doctor", "--database-url", url, "--nats-url", "nats://" + away},
			{"doctor", "--nats-url", "nats://" + away + "x"},
			{"create", url, "--query", deptCounts},
			{"status", url},
		},
		2: {
			{"status", "--database-url", "postgres://" + away + "x/shop"},
			{"doctor", url},
			{"status", "-d" + url},
			{"status", "--config", u.write("bad.yaml", "database_url "+url)},
		},
	} {
		for _, args := range commands {
			omits(t, u.exits(code, args...), secret)
		}
	}
	run := u.start("run", "--data-dir", "data", "--log-level", "debug", "--database-url", url)
	u.awaitOutput(run, "will try again")
	u.interrupt(run, 0)
	omits(t, run.Log(), secret)
}

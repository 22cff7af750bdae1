package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cases"
)

// TestCases plays each file under testdata/cases. To pick some: -run TestCases/one-table/dept_counts.
func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/cases/*/*.sql")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "testdata/cases/"), ".sql"), func(t *testing.T) {
			t.Parallel()
			playCase(t, path)
		})
	}
}

// needICU skips a test on a server that was built without it, as conda-forge's PostgreSQL 16 is.
func needICU(t *testing.T) {
	t.Helper()
	if testenv.Postgres(t).Value("SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu')") != "t" {
		t.Skip("this PostgreSQL was built without ICU")
	}
}

func playCase(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := cases.Parse(string(text))
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	db := testenv.Postgres(t)
	if db.Value("SELECT current_setting('server_version_num')::int < 10000 * $1::int", parsed.Needs) == "t" {
		t.Skipf("the case needs PostgreSQL %d", parsed.Needs)
	}
	if parsed.NeedsICU {
		needICU(t)
	}
	// Cases switch roles and replication modes, which takes a superuser.
	p := &player{t: t, db: db, ctl: newSummaryctl(t, db.AdminURL), mayBeFull: map[string]bool{}}
	run := p.ctl.startRun()

	var current cases.Section
	defer func() {
		if t.Failed() {
			t.Logf("reached %s:%d (%s)", path, current.Line, current.Verb)
		}
	}()
	for _, current = range parsed.Sections {
		p.play(current)
	}
	p.checkStatus(parsed.AllowRebuild)
	if err := run.Stop(); err != nil {
		t.Error(err)
	}
}

// player holds what one case has created so far.
type player struct {
	t         *testing.T
	db        *testenv.DB
	ctl       *summaryctl
	summaries []string
	mayBeFull map[string]bool
}

// oracleView names the view that holds a summary's query. Unlike the text, a view follows renames.
func oracleView(index int) string { return fmt.Sprintf("acceptance_oracle.v%d", index) }

func (p *player) play(section cases.Section) {
	switch section.Verb {
	case cases.Setup:
		p.db.AdminScript(section.Body)
	case cases.Summary:
		p.db.AdminScript("CREATE SCHEMA IF NOT EXISTS acceptance_oracle; CREATE VIEW " +
			oracleView(len(p.summaries)) + " AS " + section.Body)
		p.summaries = append(p.summaries, section.Name)
		p.mayBeFull["public."+section.Name] = section.MayBeFull
		p.ctl.create(section.Name, section.Body)
		p.compare()
	case cases.Step:
		p.db.AdminScript(section.Body)
		if section.Unchecked {
			time.Sleep(time.Second) // the consumer should meet the change, but the case promises no outcome to wait for
		} else {
			p.compare()
		}
	case cases.Refused:
		p.checkRefusal(section)
	}
}

func (p *player) compare() {
	p.ctl.wait()
	for i, name := range p.summaries {
		p.db.AssertEqual(name, "SELECT * FROM "+oracleView(i))
	}
}

func (p *player) checkRefusal(section cases.Section) {
	result := p.ctl.attempt(section.Body, "create", section.Name, "--file", "-")
	mentioned := strings.Contains(strings.ToLower(result.Stderr), strings.ToLower(section.Word))
	if panicked := strings.Contains(result.Stderr, "goroutine "); result.Code == 0 || !mentioned || panicked {
		p.t.Fatalf("want a refusal that mentions %s; exit %d:\n%s", section.Word, result.Code, result.Stderr)
	}
	if p.db.Value("SELECT to_regclass($1)", section.Name) != "NULL" {
		p.t.Fatalf("the refusal left %s behind", section.Name)
	}
}

func (p *player) checkStatus(allowRebuild bool) {
	summaries := p.ctl.status()
	if len(summaries) != len(p.summaries) {
		p.t.Errorf("status lists %d summaries, want %d", len(summaries), len(p.summaries))
	}
	for _, summary := range summaries {
		if summary.State != "live" {
			p.t.Errorf("%s is %s, want live: %s", summary.Name, summary.State, summary.Error)
		}
		if summary.Maintenance == "full" && !p.mayBeFull[summary.Name] {
			p.t.Errorf("%s recomputes a whole input on each change", summary.Name)
		}
		if summary.Rebuilds > 0 && !allowRebuild {
			p.t.Errorf("%s was rebuilt %d times", summary.Name, summary.Rebuilds)
		}
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cases"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

// TestCases plays each file under testdata/cases. To pick some: -run TestCases/one-table/dept_counts.
func TestCases(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/cases/*/*.sql")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no cases: %v", err)
	}
	shared := &stages{owner: t}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "testdata/cases/"), ".sql"), func(t *testing.T) {
			t.Parallel()
			playCase(t, path, shared.borrow(t, path))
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

func readCase(t *testing.T, path string) cases.Case {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := cases.Parse(string(text))
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	if parsed.NeedsICU {
		needICU(t)
	}
	return parsed
}

// player plays one case.
type player struct {
	stage
	t       *testing.T
	conns   map[*testenv.DB]*pgx.Conn
	created []cases.Section
	fresh   bool // each summary has a fresh view
}

func playCase(t *testing.T, path string, on stage) {
	parsed := readCase(t, path)
	if on.source.Value("SELECT current_setting('server_version_num')::int < 10000 * $1::int", parsed.Needs) == "t" {
		t.Skipf("the case needs PostgreSQL %d", parsed.Needs)
	}
	p := &player{stage: on, t: t, conns: map[*testenv.DB]*pgx.Conn{}, fresh: filepath.Base(filepath.Dir(path)) == "fresh"}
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
	if p.source != p.target {
		p.checkTarget()
	}
}

func (p *player) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// oracleView names the view that holds a summary's query. Unlike the text, a view follows renames.
func oracleView(index int) string { return fmt.Sprintf("acceptance_oracle.v%d", index) }

func freshView(index int) string { return fmt.Sprintf("acceptance_oracle.fresh%d", index) }

func (p *player) conn(db *testenv.DB) *pgx.Conn {
	if p.conns[db] == nil {
		p.conns[db] = db.AdminConnect()
	}
	return p.conns[db]
}

func (p *player) play(section cases.Section) {
	switch section.Verb {
	case cases.Refused:
		p.checkRefusal(section)
		return
	case cases.Summary:
		p.create(section)
	default:
		p.run(section)
	}
	if section.Unchecked {
		p.meetChange()
	} else if section.Verb != cases.Setup {
		p.compare()
	}
}

func (p *player) definition(section cases.Section) summaries.Definition {
	d := summaries.Definition{Name: section.Name, Query: section.Body}
	if p.source != p.target {
		d.Target = "second"
	}
	return d
}

// create makes an incremental summary, so that no rebuild chosen for cost hides a wrong delta.
func (p *player) create(section cases.Section) {
	d, view := p.definition(section), oracleView(len(p.created))
	script := "CREATE SCHEMA IF NOT EXISTS acceptance_oracle; CREATE VIEW " + view + " AS " + section.Body
	if d.Strategy = "incremental"; p.fresh {
		// An earlier summary's name means its query here, so a chain is compared with its first sources.
		script = "CREATE SCHEMA IF NOT EXISTS upstream; SET search_path = upstream, public; " + script
		if d.FreshView = freshView(len(p.created)); !strings.Contains(d.Name, ".") {
			script += "\n; CREATE VIEW upstream." + d.Name + " AS TABLE " + view
		}
	}
	p.source.AdminScript(script)
	p.created = append(p.created, section)
	_, err := p.client.Create(p.t.Context(), d)
	p.must(err)
}

var plainWrites = regexp.MustCompile(`^(\s*(INSERT|UPDATE|DELETE|TRUNCATE) [^;]*;)+\s*$`)

func (p *player) run(section cases.Section) {
	if !p.fresh || !plainWrites.MatchString(section.Body) {
		p.source.AdminScript(section.Body)
		p.repeatInTarget(section.Body)
		return
	}
	p.must(pgx.BeginFunc(p.t.Context(), p.conn(p.source), func(tx pgx.Tx) error {
		_, err := tx.Exec(p.t.Context(), section.Body)
		for i := range p.created {
			p.expectEqual(p.source, freshView(i), i)
		}
		return err
	}))
}

// meetChange lets the consumers meet a change whose outcome the case leaves open.
func (p *player) meetChange() {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
	defer cancel()
	_ = p.client.Wait(ctx) // a summary may be failing
}

func (p *player) compare() {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	p.must(p.client.Wait(ctx))
	for i, summary := range p.created {
		if p.expectEqual(p.target, summary.Name, i); p.fresh {
			p.expectEqual(p.source, freshView(i), i)
		}
	}
}

func (p *player) expectEqual(db *testenv.DB, relation string, summary int) {
	if diff := oracle.Diff(p.read(db, relation), p.read(p.source, oracleView(summary))); diff != "" {
		p.t.Fatalf("%s differs from its query: %s", relation, diff)
	}
}

func (p *player) read(db *testenv.DB, relation string) oracle.Result {
	if p.source != p.target {
		return readRelation(p.t, p.conn(db), relation)
	}
	result, err := oracle.Read(p.t.Context(), p.conn(db), "TABLE "+relation)
	p.must(err)
	return result
}

func (p *player) checkRefusal(section cases.Section) {
	_, err := p.client.Create(p.t.Context(), p.definition(section))
	if err == nil || !strings.Contains(strings.ToLower(database.Explain(err)), strings.ToLower(section.Word)) {
		p.t.Fatalf("got %v, want a refusal that mentions %s", err, section.Word)
	}
	if p.target.Value("SELECT to_regclass($1)", section.Name) != "NULL" {
		p.t.Fatalf("the refusal left %s behind", section.Name)
	}
}

func (p *player) checkStatus(allowRebuild bool) {
	status, err := p.client.Status(p.t.Context())
	p.must(err)
	if len(status.Summaries) != len(p.created) {
		p.t.Errorf("status lists %d summaries, want %d", len(status.Summaries), len(p.created))
	}
	for _, summary := range status.Summaries {
		if summary.State != "live" {
			p.t.Errorf("%s is %s, want live: %s", summary.Name, summary.State, summary.Error)
		}
		mayBeFull := slices.ContainsFunc(p.created, func(s cases.Section) bool { return s.MayBeFull && "public."+s.Name == summary.Name })
		if summary.Maintenance == "full" && !mayBeFull {
			p.t.Errorf("%s recomputes a whole input on each change", summary.Name)
		}
		if summary.Rebuilds > 0 && !allowRebuild {
			p.t.Errorf("%s was rebuilt %d times", summary.Name, summary.Rebuilds)
		}
	}
}

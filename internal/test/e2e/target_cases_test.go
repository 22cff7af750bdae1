package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cases"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

var allTargetCases = flag.Bool("all-target-cases", false, "play every case with its summaries in a second server, not only a sample")

// targetSample has the cases that depend most on the server that evaluates them.
var targetSample = []string{
	"any-select/rolling_window", "awkward/case_insensitive_collation_keys", "awkward/enum_labels_added_and_renamed",
	"awkward/query_fails_for_a_while", "awkward/writers_with_another_search_path", "one-table/changes_larger_than_a_message",
	"one-table/values_that_do_not_survive_json", "relational/truncate_among_other_writes",
}

// beyondATarget has the cases that a second server cannot hold, and why.
var beyondATarget = map[string]string{
	"any-select/summary_of_a_summary": "a query reads only the source database, and the summaries that it names are not there",
}

// sharedDefinitions finds the statements that the owner of a target has to repeat there.
var sharedDefinitions = regexp.MustCompile(`(?ms)^(CREATE|ALTER) (SCHEMA|TYPE|DOMAIN|COLLATION|FUNCTION|EXTENSION) .*?;$`)

func TestCasesInATarget(t *testing.T) {
	t.Parallel()
	// Cases create roles, so they cannot share a server with their other run.
	source, target := testenv.Cluster(t, cluster.Settings{"wal_level": "logical"}), testenv.Cluster(t, nil)
	names := targetSample
	if *allTargetCases {
		names, _ = filepath.Glob("testdata/cases/*/*.sql") // the pattern is well formed
	}
	for _, name := range names {
		name = strings.TrimSuffix(strings.TrimPrefix(name, "testdata/cases/"), ".sql")
		if why := beyondATarget[name]; why != "" {
			t.Logf("%s is left out: %s", name, why)
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			playInTarget(t, "testdata/cases/"+name+".sql", testenv.PostgresOn(t, source), testenv.PostgresOn(t, target))
		})
	}
}

func playInTarget(t *testing.T, path string, source, target *testenv.DB) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := cases.Parse(string(text))
	if err != nil {
		t.Fatal(err)
	}
	if parsed.NeedsICU {
		needICU(t)
	}
	p := &player{t: t, db: source, ctl: newSummaryctl(t, source.AdminURL), mayBeFull: map[string]bool{}}
	p.ctl.Env = append(p.ctl.Env, "SUMMARYCTL_TARGET_URL="+target.AdminURL)
	p.ctl.startRun()
	for _, section := range parsed.Sections {
		switch section.Verb {
		case cases.Refused:
			p.checkRefusal(section)
		case cases.Summary:
			source.AdminScript("CREATE SCHEMA IF NOT EXISTS acceptance_oracle; CREATE VIEW " + oracleView(len(p.summaries)) + " AS " + section.Body)
			p.summaries, p.mayBeFull["public."+section.Name] = append(p.summaries, section.Name), section.MayBeFull
			p.ctl.create(section.Name, section.Body)
		default:
			source.AdminScript(section.Body)
			if repeated := sharedDefinitions.FindAllString(section.Body, -1); repeated != nil {
				target.AdminScript(strings.Join(repeated, "\n"))
			}
		}
		if section.Unchecked {
			p.ctl.attempt("", "wait", "--timeout", "1s") // the consumer should meet the change, with any outcome
			continue
		}
		p.ctl.wait()
		for i, name := range p.summaries {
			if diff := oracle.Diff(readRelation(t, target, name), readRelation(t, source, oracleView(i))); diff != "" {
				t.Fatalf("after line %d, %s differs from its query: %s", section.Line, name, diff)
			}
		}
	}
	p.checkStatus(parsed.AllowRebuild)
	p.ctl.call("verify")
	if slices.ContainsFunc(p.summaries, func(name string) bool { return source.Value("SELECT to_regclass($1)", name) != "NULL" }) {
		t.Error("a summary has a table in the source database")
	}
}

// readRelation names each type, since the same type has different numbers in two servers.
func readRelation(t *testing.T, db *testenv.DB, relation string) oracle.Result {
	t.Helper()
	admin := *db
	admin.URL = db.AdminURL
	conn := admin.Connect()
	defer conn.Close(t.Context())
	result, err := oracle.Read(t.Context(), conn, "TABLE "+relation)
	if err != nil {
		t.Fatal(err)
	}
	for i, column := range result.Columns {
		err := conn.QueryRow(t.Context(), "SELECT atttypid::regtype::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname = $2",
			relation, column.Name).Scan(&result.Columns[i].Type)
		if err != nil {
			t.Fatal(err)
		}
	}
	return result
}

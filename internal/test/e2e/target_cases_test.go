package e2e

import (
	"cmp"
	"flag"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

var allTargetCases = flag.Bool("all-target-cases", false, "play every case with its summaries in a second server, not only a sample")

// targetSample has the cases that depend most on the server that evaluates them.
var targetSample = []string{
	"any-select/rolling_window", "awkward/case_insensitive_collation_keys", "awkward/enum_labels_added_and_renamed",
	"awkward/query_fails_for_a_while", "one-table/values_that_do_not_survive_json", "relational/truncate_among_other_writes",
}

// beyondATarget has the cases that a second server cannot hold, and why.
var beyondATarget = map[string]string{
	"any-select/summary_of_a_summary": "a query reads only the source database, and the summaries that it names are not there",
	"fresh":                           "a summary in a target has no fresh view",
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
		if why := cmp.Or(beyondATarget[name], beyondATarget[filepath.Dir(name)]); why != "" {
			t.Logf("%s is left out: %s", name, why)
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			playCase(t, "testdata/cases/"+name+".sql", newStage(t, testenv.PostgresOn(t, source), testenv.PostgresOn(t, target)))
		})
	}
}

func (p *player) repeatInTarget(script string) {
	if repeated := sharedDefinitions.FindAllString(script, -1); repeated != nil && p.source != p.target {
		p.target.AdminScript(strings.Join(repeated, "\n"))
	}
}

func (p *player) checkTarget() {
	results, err := p.client.Verify(p.t.Context(), summaries.VerifyOptions{})
	p.must(err)
	for _, result := range results {
		if !result.Equal() {
			p.t.Errorf("verify: %+v", result)
		}
	}
	for _, summary := range p.created {
		if p.source.Value("SELECT to_regclass($1)", summary.Name) != "NULL" {
			p.t.Errorf("%s has a table in the source database", summary.Name)
		}
	}
}

// readRelation names each type, since the same type has different numbers in two servers.
func readRelation(t *testing.T, conn *pgx.Conn, relation string) oracle.Result {
	t.Helper()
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

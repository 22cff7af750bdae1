package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/summaryctl/summaryctl/internal/definitions"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// The Go example is run by TestDocsCommandsRun, as examples/README.md says to run it.
func TestExamplesFollowTheirChanges(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	t.Parallel()
	schemas, err := filepath.Glob(checkoutPath(t, "examples/*/schema.sql"))
	if err != nil || len(schemas) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, schema := range schemas {
		example := filepath.Dir(schema)
		t.Run(filepath.Base(example), func(t *testing.T) {
			t.Parallel()
			db := testenv.Postgres(t)
			play := func(name string) {
				script, err := os.ReadFile(filepath.Join(example, name))
				if err != nil {
					t.Fatal(err)
				}
				db.Exec(string(script))
			}
			folder := filepath.Join(example, "summaries")
			files, err := definitions.ReadFolder(folder)
			if err != nil {
				t.Fatal(err)
			}
			s := newSummaryctl(t, db.URL)
			play("schema.sql")
			s.call("apply", folder)
			play("changes.sql")
			contents := func(name string) string {
				return db.Value("SELECT string_agg(t::text, '' ORDER BY t::text) FROM " + name + " t")
			}
			before := map[string]string{}
			for _, file := range files {
				before[file.Name] = contents(file.Name)
			}

			s.call("run", "--once", "--timeout", "1m", "--data-dir", t.TempDir())
			for _, file := range files {
				db.AssertEqual(file.Name, file.Query)
				if contents(file.Name) == before[file.Name] {
					t.Errorf("changes.sql does not change %s", file.Name)
				}
			}
			for _, summary := range s.status() {
				if summary.Maintenance != "delta" || summary.Rebuilds != 0 {
					t.Errorf("want delta maintenance and no rebuild, got %+v", summary)
				}
			}
			s.call("apply", folder, "--dry-run")
		})
	}
}

package summaries_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

func TestEndlessRecursionFailsAndHeals(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"bag": "UNION ALL SELECT", "set": "UNION SELECT", "recomputed": "UNION ALL SELECT DISTINCT"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "CREATE TABLE link (child int, parent int); INSERT INTO link VALUES (2, 1), (3, 2)")
			query := "WITH RECURSIVE walk(id, path) AS (SELECT 1, '1' " + step + " child, path || '/' || child FROM walk JOIN link ON parent = id) TABLE walk"
			_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: query, FreshView: "s_now"})
			f.must(err)
			f.queries["s"] = query
			ctx, stop := context.WithCancel(t.Context())
			done := make(chan error)
			go func() {
				done <- f.Run(ctx, summaries.RunOptions{DataDir: t.TempDir(), RetryDelay: 50 * time.Millisecond, Tries: 1000, RecursionMaxRows: 5000})
			}()
			defer func() { stop(); f.must(<-done) }()
			f.wait()

			f.Exec("INSERT INTO link VALUES (1, 3)")
			testenv.Eventually(t, "it is failing", func() bool { return f.status("s").State == "failing" })
			const said = "recursion.max_rows, which is 5000"
			if got := f.status("s").Error; !strings.Contains(got, said) {
				t.Errorf("its error is %q", got)
			}
			f.expect("SELECT count(*) FROM s", "3")
			if _, err := f.Create(t.Context(), summaries.Definition{Name: "other", Query: query}); err == nil || !strings.Contains(err.Error(), said) {
				t.Errorf("create gives %v", err)
			}
			if name != "recomputed" { // that one's fresh view is the query itself
				if _, err := f.Connect().Exec(t.Context(), "TABLE s_now"); err == nil || !strings.Contains(err.Error(), said) {
					t.Errorf("the fresh view gives %v", err)
				}
			}

			f.Exec("UPDATE link SET child = 4 WHERE child = 1")
			testenv.Eventually(t, "it has healed", func() bool { return f.status("s").State == "live" })
			f.check() // the correction may come between a batch that fails and the rebuild that is tried after it
		})
	}
}

func TestNodeMovesUnderItsOwnChild(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE unit (id int PRIMARY KEY, parent int); INSERT INTO unit VALUES (1, NULL), (2, 1), (3, 2), (4, 3)")
	f.create("s", `WITH RECURSIVE walk AS (SELECT id, id::text AS path FROM unit WHERE parent IS NULL
		UNION ALL SELECT u.id, path || '/' || u.id FROM walk JOIN unit u ON u.parent = walk.id) TABLE walk`)
	f.run()
	for _, write := range []string{"UPDATE unit SET parent = 4 WHERE id = 2", "UPDATE unit SET parent = 1 WHERE id = 3"} {
		f.Exec(write)
		f.checkWithoutRebuilds()
	}
}

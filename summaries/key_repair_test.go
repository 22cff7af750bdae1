package summaries_test

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

func TestWorkOnOneKeyReadsOnlyItsRows(t *testing.T) {
	t.Parallel()
	const rows = 40_000
	f := newFixture(t, fmt.Sprintf(`CREATE TABLE event (org int, n int, per int); CREATE INDEX ON event (org);
		INSERT INTO event SELECT g / 100, g, 1 FROM generate_series(1, %d) g; ANALYZE event`, rows))
	f.createKeyed("s", "SELECT org AS k, sum(n / per) FROM event GROUP BY 1")
	f.Exec("CREATE INDEX ON s (k)")
	before := f.rowsRead()

	stop := f.run()
	f.Exec("INSERT INTO event VALUES (2, 1, 0)")
	f.waitForKey("s", "1")
	f.Exec("DELETE FROM event WHERE org = 2 AND per = 0")
	f.wait()
	stop()
	if because, err := f.RebuildKey(t.Context(), "s", "7"); because != "" || err != nil {
		t.Fatal(because, err)
	}
	if results, err := f.Verify(t.Context(), summaries.VerifyOptions{Key: new("8")}, "s"); err != nil || !results[0].Equal() {
		t.Fatal(results, err)
	}
	if read := f.rowsRead() - before; read > rows/4 {
		t.Errorf("holding, healing, rebuilding and verifying a key read %d rows", read)
	}
}

func TestAKeyWhoseStateIsWrongTakesAWholeRebuild(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.createKeyed("s", "SELECT org AS k, count(*) FROM event GROUP BY 1")
	f.Exec("UPDATE summaryctl_private." + f.Value("SELECT tablename FROM pg_tables WHERE tablename ^@ 'state_'") + " SET w = w + 1, s2 = s2 + 1 WHERE s1 = 2")
	if because, err := f.RebuildKey(t.Context(), "s", "2"); because == "" || err != nil {
		t.Fatal(because, err)
	}
	f.Exec("DELETE FROM event WHERE org = 2")
	f.run()
	f.check()
}

func TestVerifyLeavesOutSeveralHeldKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE event AS SELECT g % 20 AS org, 1 AS per FROM generate_series(1, 100) g")
	f.createKeyed("s", "SELECT org AS k, count(*) FROM event WHERE 1 / per > 0 GROUP BY 1")
	for _, held := range []int{7, 14} {
		f.Exec("UPDATE event SET per = 0 WHERE org < $1", held)
		if results, err := f.Verify(t.Context(), summaries.VerifyOptions{}); err != nil || !results[0].Equal() || results[0].HeldKeys != held || results[0].RebuiltFirst != "" {
			t.Fatal(results, err)
		}
	}
}

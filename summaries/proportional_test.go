package summaries_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

// rowsRead counts what PostgreSQL has read of sources, state and summaries. A session reports its counts when
// it ends, so it first ends them all. The catalog is left out: its reads follow the time that a test takes.
func (f *fixture) rowsRead() int {
	f.Close()
	testenv.Eventually(f.t, "every session has ended", func() bool {
		return f.Value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ^@ 'summaryctl'") == "0"
	})
	n, err := strconv.Atoi(f.Value(`SELECT sum(seq_tup_read + COALESCE(idx_tup_fetch, 0)) FROM pg_stat_user_tables WHERE schemaname = 'public' OR relname ^@ 'state_'`))
	f.must(err)
	return n
}

func TestWorkFollowsTheChangeAndNotTheTables(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	for name, c := range map[string]struct {
		setup, query string // the setup takes the size
		changes      []string
	}{
		"outer join with NOT EXISTS and max": {
			`CREATE TABLE customer (id int PRIMARY KEY, segment int); CREATE TABLE purchase (id int PRIMARY KEY, customer int, amount int);
			CREATE TABLE refund (id int PRIMARY KEY, purchase int);
			INSERT INTO customer SELECT g, g %% 5 FROM generate_series(1, %[1]d / 10) g; INSERT INTO purchase SELECT g, g / 10 + 1, 1000000 - g FROM generate_series(1, %[1]d) g;
			INSERT INTO refund SELECT g, g * 7 FROM generate_series(1, %[1]d / 7) g`,
			`SELECT c.segment, count(p.id), max(p.amount) FROM customer c LEFT JOIN purchase p ON p.customer = c.id
			WHERE NOT EXISTS (SELECT FROM refund r WHERE r.purchase = p.id) GROUP BY 1`,
			[]string{"DELETE FROM purchase WHERE id = 1", "INSERT INTO refund VALUES (0, 2)", "UPDATE customer SET segment = 0 WHERE id = 3", "DELETE FROM refund WHERE id = 2"},
		},
		"joins through the sources' indexes": {
			`CREATE TABLE customer (id int PRIMARY KEY, segment int); CREATE TABLE purchase (id int PRIMARY KEY, customer int, amount int);
			CREATE TABLE refund (id int PRIMARY KEY, purchase int); CREATE INDEX ON purchase (customer); CREATE INDEX ON refund (purchase);
			INSERT INTO customer SELECT g, g %% 5 FROM generate_series(1, %[1]d / 10) g; INSERT INTO purchase SELECT g, g / 10 + 1, g FROM generate_series(1, %[1]d) g;
			INSERT INTO refund SELECT g, g * 7 FROM generate_series(1, %[1]d / 7) g`,
			`SELECT c.segment, p.id FROM customer c LEFT JOIN purchase p ON p.customer = c.id WHERE NOT EXISTS (SELECT FROM refund r WHERE r.purchase = p.id)`,
			[]string{"DELETE FROM purchase WHERE id = 1", "INSERT INTO refund VALUES (0, 2)", "UPDATE customer SET segment = 0 WHERE id = 3", "DELETE FROM refund WHERE id = 2"},
		},
		"comparisons with overall values": {
			"CREATE TABLE lap (id int PRIMARY KEY, millis int); INSERT INTO lap SELECT g, g FROM generate_series(1, %d) g",
			"SELECT id FROM lap WHERE millis > (SELECT avg(millis) FROM lap) UNION ALL SELECT id FROM lap WHERE millis = (SELECT max(millis) FROM lap)",
			[]string{"DELETE FROM lap WHERE id < 5", "INSERT INTO lap SELECT 0, max(id) + 1 FROM lap"},
		},
		"keys with no hash function": {
			"CREATE TABLE fare (id int PRIMARY KEY, price money, flags bit(16)); INSERT INTO fare SELECT g, g, g::bit(16) FROM generate_series(1, %d) g",
			"SELECT a.price, count(*) FROM fare a JOIN fare b USING (flags) GROUP BY 1",
			[]string{"DELETE FROM fare WHERE id = 1", "UPDATE fare SET price = 3 WHERE id = 2"},
		},
		"a partition that is dropped, truncated and attached": {
			`CREATE TABLE event (day int, kind int, v int) PARTITION BY RANGE (day); CREATE TABLE rest PARTITION OF event FOR VALUES FROM (10) TO (99);
			CREATE TABLE one PARTITION OF event FOR VALUES FROM (1) TO (2); CREATE TABLE two PARTITION OF event FOR VALUES FROM (2) TO (3);
			INSERT INTO event SELECT 10, g %% 3, g FROM generate_series(1, %d) g; INSERT INTO event SELECT 1 + g %% 2, g %% 3, -g FROM generate_series(1, 40) g`,
			"SELECT kind, count(*), sum(v), min(v), count(DISTINCT v) AS different FROM event GROUP BY 1",
			[]string{
				"DROP TABLE one", "INSERT INTO two VALUES (2, 1, -70); TRUNCATE two; INSERT INTO two VALUES (2, 1, -50)",
				"CREATE TABLE three AS SELECT 3 AS day, 2 AS kind, -90 AS v; ALTER TABLE event ATTACH PARTITION three FOR VALUES FROM (3) TO (4)",
				"ALTER TABLE event DETACH PARTITION two",
			},
		},
		"rows with duplicates and NOT IN": {
			`CREATE TABLE t (id int PRIMARY KEY, a text); CREATE TABLE u (id int PRIMARY KEY, a text);
			INSERT INTO t SELECT g, g / 2 FROM generate_series(1, %[1]d) g; INSERT INTO u SELECT g, g * 3 FROM generate_series(1, %[1]d / 5) g`,
			"SELECT a FROM t WHERE a NOT IN (SELECT a FROM u)",
			[]string{"DELETE FROM t WHERE id = 2", "INSERT INTO u VALUES (0, '4')", "DELETE FROM u WHERE id = 1"},
		},
		"join to a maximum that stays the same": {
			`CREATE TABLE bid (id int PRIMARY KEY, lot int, amount int); CREATE TABLE watcher (id int PRIMARY KEY, lot int);
			INSERT INTO bid VALUES (1, 1, 100); INSERT INTO watcher SELECT g, 1 FROM generate_series(1, %d) g`,
			"SELECT w.id, b.best FROM watcher w JOIN (SELECT lot, max(amount) AS best FROM bid GROUP BY 1) b USING (lot)",
			[]string{"INSERT INTO bid VALUES (2, 1, 50)", "DELETE FROM watcher WHERE id = 1"},
		},
		"ranked leaderboard": {
			"CREATE TABLE lap (id int PRIMARY KEY, millis int); INSERT INTO lap SELECT g, g * 10 FROM generate_series(1, %d) g",
			"SELECT id, rank() OVER w, sum(millis) OVER w - lag(millis, 2) OVER w AS other FROM lap WINDOW w AS (ORDER BY millis)",
			[]string{"UPDATE lap SET millis = millis + CASE id WHEN 60 THEN 35 ELSE -35 END WHERE id IN (60, 70)", "INSERT INTO lap VALUES (0, 999999)"},
		},
		"median, latest rate and a tree": {
			`CREATE TABLE item (id int PRIMARY KEY, parent int, price int); CREATE TABLE rate (since int PRIMARY KEY, factor int); CREATE INDEX ON item (price);
			INSERT INTO item SELECT g, NULLIF(g / 2, 0), g FROM generate_series(1, %[1]d) g; INSERT INTO rate SELECT g * 10, g FROM generate_series(0, %[1]d / 10) g`,
			`WITH RECURSIVE tree AS (SELECT id FROM item WHERE parent IS NULL UNION ALL SELECT item.id FROM tree JOIN item ON parent = tree.id)
			SELECT count(*) FROM tree UNION ALL SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY price) FROM item
			UNION ALL SELECT sum((SELECT factor FROM rate WHERE since <= price ORDER BY since DESC LIMIT 1)) FROM item`,
			[]string{"INSERT INTO item VALUES (0, 7, 5)", "DELETE FROM rate WHERE since = 50"},
		},
		"list of each day": {
			"CREATE TABLE lap (id int PRIMARY KEY, track int, at int); CREATE INDEX ON lap (track); INSERT INTO lap SELECT g, g %% 2, g FROM generate_series(1, %d) g",
			"SELECT track, at / 10 AS day, array_agg(id ORDER BY id) FROM lap GROUP BY 1, 2",
			[]string{"DELETE FROM lap WHERE id = 15"},
		},
		"top ten": {
			"CREATE TABLE lap (id int PRIMARY KEY, millis int); INSERT INTO lap SELECT g, g FROM generate_series(1, %d) g",
			"SELECT id, millis FROM lap ORDER BY millis, id LIMIT 10",
			[]string{"DELETE FROM lap WHERE id = 1", "UPDATE lap SET millis = 0 WHERE id = 500"},
		},
		"30-day window": {
			`CREATE TABLE visit (id int PRIMARY KEY, page int, at timestamptz);
			INSERT INTO visit SELECT g, g %% 5, now() - g * interval '1 hour' + interval '30 minutes' FROM generate_series(1, %d) g`,
			"SELECT page, count(*), min(at) FROM visit WHERE at > now() - interval '30 days' GROUP BY 1",
			[]string{
				"INSERT INTO visit SELECT -g, g % 5, now() - interval '30 days' + interval '2 seconds' FROM generate_series(1, 50) g",
				"SELECT pg_sleep(2)", "DELETE FROM visit WHERE id = 3",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var read []int
			for _, size := range []int{2000, 20000} {
				f := newFixture(t, fmt.Sprintf(c.setup, size)+"; ANALYZE")
				f.create("s", c.query)
				before := f.rowsRead()
				stop := f.run()
				f.wait()
				for _, change := range c.changes {
					f.Exec(change)
					f.wait()
				}
				stop()
				if n := f.status("s").Rebuilds; n != 0 {
					t.Errorf("it was rebuilt %d times", n)
				}
				read = append(read, f.rowsRead()-before)
				f.AssertEqual("s", c.query)
			}
			t.Logf("rows read: %d, and %d at ten times the size", read[0], read[1])
			if read[0] == 0 || 2*read[1] > 3*read[0] {
				t.Errorf("the same changes read %d rows, and %d at ten times the size", read[0], read[1])
			}
		})
	}
}

func TestStateOfASumOverAJoinGrowsWithTheCustomers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE customer (id int PRIMARY KEY, segment text); CREATE TABLE purchase (id int PRIMARY KEY, customer int, amount numeric);
		INSERT INTO customer SELECT g, g % 3 FROM generate_series(0, 19) g; INSERT INTO purchase SELECT g, g % 20, g * 0.01 FROM generate_series(1, 20000) g`)
	f.create("s", "SELECT c.segment, count(*), sum(p.amount), avg(p.amount) FROM purchase p JOIN customer c ON c.id = p.customer GROUP BY 1")
	f.expect("SELECT max(reltuples) FROM pg_class WHERE relname ^@ 'state_'", "20")
	// Totals by customer and by segment. The join has no copy of those totals, nor of the customers.
	f.expect("SELECT count(*) FROM pg_class WHERE relname ^@ 'state_' AND relkind = 'r'", "2")
}

func TestRowsLeaveAWindowWithNoWriteAndNoWaiter(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE visit (at timestamptz)")
	for name, edge := range map[string]string{"by_edge": "at > now() - interval '1 month'", "by_age": "now() - at < interval '1 month'"} {
		_, err := f.Create(t.Context(), summaries.Definition{Name: name, Query: "SELECT count(*) AS n FROM visit WHERE " + edge, Every: 100 * time.Millisecond})
		f.must(err)
	}
	f.Exec("INSERT INTO visit VALUES (now() - interval '1 month' + interval '2 seconds'), (now() - interval '720 hours' + interval '2 seconds'), (now())")
	f.run()
	f.wait()
	testenv.Eventually(t, "both windows have moved on", func() bool {
		return f.Value(`SELECT (TABLE by_edge) = count(*) FILTER (WHERE at > now() + '2 s' - interval '1 month')
			AND (TABLE by_age) = count(*) FILTER (WHERE now() + '2 s' - at < interval '1 month') FROM visit`) == "t"
	})
}

func TestAutoRebuildsOnlyForABacklogThatIsDearer(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, g FROM generate_series(1, 60000) g")
	f.queries["s"] = "SELECT id % 10 AS k, sum(v) FROM t GROUP BY 1"
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: f.queries["s"]})
	f.must(err)
	f.run()
	// The rates are set, so that the choice does not depend on this machine's speed.
	f.Exec("UPDATE summaryctl_private.positions SET build_seconds = 0.1, seconds_per_change = 0.001")
	f.Exec("UPDATE t SET v = 0 WHERE id = 1")
	f.checkWithoutRebuilds()
	f.Exec("UPDATE t SET v = v + 1")
	f.check()
	if n := f.status("s").Rebuilds; n != 1 || !strings.Contains(f.log.String(), "and a rebuild about") {
		t.Errorf("there were %d rebuilds; want one, with its reason in the log", n)
	}
}

func TestRecomputeWritesOnlyTheDifference(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2); CREATE MATERIALIZED VIEW frozen AS TABLE t")
	f.queries["s"] = "TABLE frozen"
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: "TABLE frozen", Strategy: "recompute", Every: time.Hour})
	f.must(err)
	version := f.Value("SELECT xmin FROM s WHERE id = 1")
	f.run()
	f.Exec("UPDATE t SET id = 3 WHERE id = 2; REFRESH MATERIALIZED VIEW frozen")
	f.checkWithoutRebuilds()
	f.expect("SELECT xmin FROM s WHERE id = 1", version)
	f.expect("SELECT count(*) FROM summaryctl_private.sources", "0")

	for _, want := range []bool{true, false} {
		results, err := f.Verify(t.Context(), summaries.VerifyOptions{})
		if f.must(err); results[0].Equal() != want {
			t.Errorf("verify gives %+v", results[0])
		}
		f.must(f.Pause(t.Context()))
		f.Exec("SET summaryctl.writing = on; DELETE FROM s")
	}
}

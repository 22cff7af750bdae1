package summaries_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

var orderSteps = flag.Int("steps", 8, "how many random transactions the queries of orders.sql are taken through")

// The partitions are long enough to have several stretches, and every column has ties and NULLs.
const orderTables = `
CREATE TABLE e (id int PRIMARY KEY, k int, at int, v int, t text, n numeric, f float8, day timestamp);
CREATE TABLE r (id int PRIMARY KEY, k int, lo int, hi int);
CREATE TABLE node (id int PRIMARY KEY, parent int, v int);
CREATE FUNCTION roll(sides int) RETURNS int LANGUAGE sql RETURN CASE WHEN random() > 0.08 THEN floor(random() * sides) END;
CREATE FUNCTION any_e(id int) RETURNS e LANGUAGE sql RETURN (id, roll(3), roll(30), roll(10), chr(97 + roll(20)), round(roll(40) / 4.0, 1 + id % 3),
  roll(50) / 10.0, timestamp '2024-01-25' + roll(400) * interval '11 hours')::e;
CREATE FUNCTION any_r(id int) RETURNS r LANGUAGE sql RETURN (id, roll(3), roll(30), roll(30))::r;
SELECT setseed(0.5);
INSERT INTO e SELECT e.* FROM generate_series(1, 120) id, any_e(id) e;
INSERT INTO r SELECT r.* FROM generate_series(1, 12) id, any_r(id) r;
INSERT INTO node SELECT id, NULLIF(id / 2, 0), roll(5) FROM generate_series(1, 15) id`

const orderIndexes = `CREATE INDEX e_1 ON e (k, at); CREATE INDEX e_2 ON e (at DESC, id DESC); CREATE INDEX e_3 ON e (k, t); CREATE INDEX e_4 ON e (t);
CREATE INDEX e_5 ON e (day); CREATE INDEX e_6 ON e (k, id); CREATE INDEX e_7 ON e (f); CREATE INDEX r_1 ON r (lo); CREATE INDEX r_2 ON r (k, lo);
CREATE INDEX node_1 ON node (parent); ANALYZE e`

func orderWrites(random *rand.Rand) string {
	statements := []string{fmt.Sprintf("SELECT setseed(%f)", random.Float64())}
	for range 1 + random.IntN(8) {
		id := random.IntN(140)
		choices := []string{
			"INSERT INTO e SELECT * FROM any_e(%d) ON CONFLICT DO NOTHING", "DELETE FROM e WHERE id = %d", "UPDATE e SET v = roll(10) WHERE id = %d",
			"UPDATE e SET at = at + 2, day = day + interval '3 days' WHERE id = %d", "UPDATE e SET k = roll(3), t = chr(97 + roll(20)) WHERE id = %d",
			"DELETE FROM e WHERE id = %d; INSERT INTO e SELECT * FROM any_e(%[1]d)", "UPDATE e SET at = roll(30) WHERE id %% 23 = %d %% 23",
			"DELETE FROM r WHERE id = %d %% 14; INSERT INTO r SELECT * FROM any_r(%[1]d %% 14) WHERE %[1]d > 30",
			"UPDATE r SET lo = lo + %d %% 3 - 1; UPDATE e SET at = at + 1 WHERE id %% 4 = %[1]d %% 4",
			"UPDATE node SET parent = roll(16), v = roll(5) WHERE id = %d %% 14 + 2",
		}
		statements = append(statements, fmt.Sprintf(choices[random.IntN(len(choices))], id))
	}
	return strings.Join(statements, ";\n")
}

func TestOrdersRangesAndRecursionsStayEqual(t *testing.T) {
	t.Parallel()
	lines := strings.Split(strings.TrimSpace(testdata(t, "orders.sql")), "\n")
	const perDatabase = 16
	for name, indexes := range map[string]string{"copies": "", "indexes": orderIndexes} {
		for first := 1; first < len(lines); first += perDatabase {
			t.Run(fmt.Sprint(name, "_from_line_", first+1), func(t *testing.T) {
				t.Parallel()
				checkOrders(t, newFixture(t, orderTables+";"+indexes), lines[first:min(first+perDatabase, len(lines))], first+1)
			})
		}
	}
}

func checkOrders(t *testing.T, f *fixture, lines []string, firstLine int) {
	byDelta := map[string]bool{}
	for i, line := range lines {
		maintenance, query, _ := strings.Cut(line, " ")
		name := fmt.Sprintf("line_%d", firstLine+i)
		switch plan, err := f.Create(t.Context(), summaries.Definition{Name: name, Query: query, Strategy: "incremental", FreshView: name + "_now"}); {
		case err != nil:
			t.Errorf("%s: %v", name, err)
			continue
		case plan.Maintenance != maintenance:
			t.Errorf("%s has %s maintenance, want %s: %v", name, plan.Maintenance, maintenance, plan.Notes)
		}
		f.queries[name], byDelta[name] = query, maintenance != "full"
	}
	f.run()
	config, err := pgx.ParseConfig(f.URL)
	f.must(err)
	var said string
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { said += notice.Message + "; " }
	conn, err := pgx.ConnectConfig(t.Context(), config)
	f.must(err)
	defer conn.Close(t.Context())
	do := func(sql string) {
		_, err := conn.Exec(t.Context(), sql)
		f.must(err)
	}
	compare := func(suffix, writes string) {
		for name, query := range f.queries {
			said = ""
			if diff, err := oracle.Compare(t.Context(), conn, name+suffix, query); err != nil || diff != "" || byDelta[name] && strings.Contains(said, "runs its query") {
				t.Errorf("%s after\n%s\n%s %v %s", name+suffix, writes, diff, err, said)
				delete(f.queries, name)
			}
		}
	}
	random := rand.New(rand.NewPCG(*fuzzSeed, uint64(firstLine)))
	for range *orderSteps {
		writes := orderWrites(random)
		do("BEGIN; SET LOCAL client_min_messages = debug1; " + writes)
		compare("_now", writes)
		do("COMMIT")
		f.wait()
		compare("", writes)
	}
	f.expect("SELECT COALESCE(string_agg(name, ' '), 'none') FROM summaryctl.status WHERE rebuilds > 0 OR errors > 0", "none")
}

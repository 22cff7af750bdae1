package fuzz

import (
	"flag"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

var schemas = flag.Uint64("schemas", 8, "schemas per construct set on which to check the generator itself")

func TestMain(m *testing.M) { testenv.Main(m) }

func TestQueriesAreValidDeterministicAndMostlyNotEmpty(t *testing.T) {
	for _, constructs := range AllConstructs {
		t.Run(constructs.String(), func(t *testing.T) {
			conn, err := connect(t.Context(), testenv.Postgres(t).URL)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close(t.Context())
			var total, filled, changed, largest int
			for seed := range *schemas {
				s, err := player{conn: conn}.draw(t.Context(), seed, constructs)
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				execute(t, conn, s.setupScript())
				before := stableAnswers(t, conn, seed, s)
				for _, statements := range s.transactions {
					execute(t, conn, script(statements))
				}
				for i, after := range stableAnswers(t, conn, seed, s) {
					total++
					largest = max(largest, len(before[i].Rows), len(after.Rows))
					if len(after.Rows) > 0 {
						filled++
					}
					if oracle.Diff(before[i], after) != "" {
						changed++
					}
				}
				execute(t, conn, s.teardownScript())
			}
			t.Logf("of %d queries, %d end with rows and %d change; the largest has %d rows", total, filled, changed, largest)
			if filled < total*7/10 || changed < total*3/5 || largest > 5000 {
				t.Error("want seven tenths with rows, three fifths changed, and none above 5000 rows")
			}
		})
	}
}

// stableAnswers runs each query, and requires the same answer from other plans over rows in another order.
func stableAnswers(t *testing.T, conn *pgx.Conn, seed uint64, s scenario) []oracle.Result {
	t.Helper()
	answers := func() (results []oracle.Result) {
		for _, summary := range s.summaries {
			result, err := player{conn: conn}.answer(t.Context(), summary)
			if err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
			results = append(results, result)
		}
		return results
	}
	first := answers()
	for _, table := range s.tables {
		execute(t, conn, fmt.Sprintf(`WITH old AS (DELETE FROM %[1]s r RETURNING r, ctid AS place)
			INSERT INTO %[1]s SELECT (r).* FROM old ORDER BY place DESC`, table.name))
	}
	execute(t, conn, "SET enable_hashagg = off; SET enable_hashjoin = off")
	for i, second := range answers() {
		if diff := oracle.Diff(second, first[i]); diff != "" {
			t.Errorf("seed %d: order matters to %s\n%s", seed, render(s.summaries[i].body), diff)
		}
	}
	execute(t, conn, "RESET enable_hashagg; RESET enable_hashjoin")
	return first
}

func execute(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql); err != nil {
		t.Fatalf("%v\n%s", err, sql)
	}
}

func TestASeedAlwaysGivesTheSameScenario(t *testing.T) {
	for seed := range uint64(50) {
		if !reflect.DeepEqual(generate(seed, Any, 10), generate(seed, Any, 10)) {
			t.Fatalf("seed %d gave two scenarios", seed)
		}
	}
}

func TestEachSetHasItsConstructs(t *testing.T) {
	relational := []string{
		`CROSS JOIN`, `LEFT JOIN`, `RIGHT JOIN`, `FULL JOIN`, `USING`, `NATURAL`, `FROM t\d x\d+, t`, `ON \([^()]*\) AND \((NOT )?EXISTS`,
		`NOT EXISTS`, `NOT IN \(SELECT`, `\(x\d+\.\w+, x\d+\.\w+\) IN \(SELECT`, `ANY \(SELECT`, `ALL \(SELECT`, `OR \(EXISTS`,
		`SELECT \(+EXISTS|, \(+EXISTS`, `FROM \(SELECT`, `WITH w`, `w\d+ x\d+ JOIN w`, `VALUES`, `FROM v\d`, `GROUP BY`,
		`HAVING \(+(NOT )?EXISTS`, `FILTER`, `count\(DISTINCT`, `SELECT DISTINCT x`, `bool_or`, `stddev_pop`, `avg\(`, `max\(`,
		`UNION \(`, `UNION ALL`, `INTERSECT \(`, `INTERSECT ALL`, `EXCEPT \(`, `EXCEPT ALL`,
		`AS RESTRICTIVE FOR SELECT TO first_reader`, `FROM plain\.member`,
	}
	beyondRelational := []string{
		`OVER \(PARTITION`, `OVER \(ORDER`, `ROWS BETWEEN`, `DISTINCT ON`, `LIMIT`, `OFFSET`, `WITH TIES`,
		`CROSS JOIN LATERAL`, `LEFT JOIN LATERAL \(`, `ARRAY\(SELECT`, `string_agg`, `array_agg`, `jsonb_agg`,
		`percentile_cont`, `mode\(`, `bit_or`, `ROLLUP`, `CUBE`, `GROUPING SETS`, `GROUPING\(`, `JOIN unnest`, `, unnest`,
		`generate_series`, `jsonb_array_elements`, `RECURSIVE`, `now\(\)`, `current_date`,
		`routines\.f\d\(.*\) AS c`, `JOIN routines\.f`, `routines\.weigh`, `routines\.positive`, `COLLATE`, `row_number\(\) OVER \(\)`,
		`= 0 OR EXISTS`, `FROM unnest\(ARRAY`, `PARTITION BY generate_series`, `to_jsonb\(w`, `LIMIT \(SELECT`,
		`routines\.g\d`, `routines\.last_letter`, `routines\.letters_before`,
	}
	for _, constructs := range []Constructs{Relational, Any} {
		var corpus strings.Builder
		for seed := range uint64(400) {
			for _, summary := range generate(seed, constructs, queriesPerScenario).summaries {
				corpus.WriteString(render(summary.body) + "\n" + script(summary.policies))
			}
		}
		expect := func(patterns []string, want bool) {
			for _, pattern := range patterns {
				if got := regexp.MustCompile(pattern).MatchString(corpus.String()); got != want {
					t.Errorf("%s queries match %s: %t, want %t", constructs, pattern, got, want)
				}
			}
		}
		expect(relational, true)
		expect(beyondRelational, constructs == Any)
	}
}

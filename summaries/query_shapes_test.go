package summaries_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

func repeated(count int, format, separator string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

func TestWideQueriesAreMaintained(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("compiles hundreds of aggregates and branches")
	}
	f := newFixture(t, `CREATE TABLE t (shop int, kind int, amount numeric, ratio float8);
		INSERT INTO t SELECT g % 3, g % 150, round(g / 7.0, g % 4), g / 8.0 FROM generate_series(1, 600) g`)
	f.run()
	f.create("sums", "SELECT shop, "+repeated(140, "sum(amount) FILTER (WHERE kind = %d) AS s%[1]d", ", ")+" FROM t GROUP BY 1")
	f.create("averages", "SELECT shop, "+repeated(150, "avg(ratio + %d) AS a%[1]d", ", ")+" FROM t GROUP BY 1")
	f.create("branches", repeated(300, "SELECT %d AS branch, shop FROM t WHERE kind = %[1]d", " UNION ALL "))
	f.Exec("INSERT INTO t VALUES (1, 7, 'NaN', 1), (2, 8, 0.123456, 2), (0, 9, 'Infinity', 'NaN'); DELETE FROM t WHERE kind = 11")
	f.check()
	f.Exec("DELETE FROM t WHERE amount > 1000 OR scale(amount) > 2")
	f.checkWithoutRebuilds()
}

func TestSeveralValidAnswersAreNoted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE lap (id int PRIMARY KEY, team int, secs int, tags text[]); CREATE TABLE team (id int PRIMARY KEY, name text);
		CREATE FUNCTION team_name(int) RETURNS text LANGUAGE sql AS 'SELECT name FROM team WHERE id = $1'`)
	for query, want := range map[string]string{
		"SELECT id FROM lap ORDER BY secs LIMIT 3":                     "tie on lap.secs",
		"SELECT id FROM lap LIMIT 3":                                   "LIMIT has no ORDER BY",
		"SELECT DISTINCT ON (team) id FROM lap ORDER BY team, secs":    "DISTINCT ON may keep",
		"SELECT team, string_agg(secs::text, ',') FROM lap GROUP BY 1": "string_agg()",
		"SELECT id, row_number() OVER (ORDER BY secs) FROM lap":        "row_number()",

		"SELECT secs FROM lap ORDER BY secs LIMIT 3":                                          "",
		"SELECT l.id, name FROM lap l JOIN team t ON t.id = team ORDER BY secs, l.id LIMIT 3": "",
		"SELECT team, count(*) FROM lap GROUP BY 1 ORDER BY 2, 1 LIMIT 3":                     "",
		"SELECT id, row_number() OVER (PARTITION BY team ORDER BY secs, id) FROM lap":         "",
		"SELECT id, array_agg(tag) FROM lap, unnest(tags) tag GROUP BY id":                    "",
		"SELECT id, team_name(team) FROM lap":                                                 "",
	} {
		plan, err := f.ExplainQuery(t.Context(), summaries.Definition{Name: "s", Query: query})
		f.must(err)
		if notes := strings.Join(plan.Notes, "\n"); !strings.Contains(notes, want) || want == "" && strings.Contains(notes, "to fix which") {
			t.Errorf("%s: the notes are %q, want %q", query, notes, want)
		}
	}
}

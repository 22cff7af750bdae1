package summaries_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

// Each tenant has two projects, and each project three events. Tenant 2 gets the bad rows.
const tenants = `CREATE TABLE org (id bigint PRIMARY KEY, slug varchar(20));
	CREATE TABLE project (id int PRIMARY KEY, org int, parent int);
	CREATE TABLE event (id int PRIMARY KEY, org int, project int, kind text, n int, per int, at timestamptz);
	CREATE TABLE price (kind text PRIMARY KEY, cents int);
	INSERT INTO org SELECT g, 'o' || g FROM generate_series(1, 4) g;
	INSERT INTO project SELECT g, g % 4 + 1, NULLIF(GREATEST(g - 4, 0), 0) FROM generate_series(1, 8) g;
	INSERT INTO event SELECT g, p.org, p.id, 'cpu', g, 1, timestamptz '2026-01-01 00:00Z' + g * interval '1 day' FROM generate_series(1, 24) g JOIN project p ON p.id = g % 8 + 1;
	INSERT INTO price VALUES ('cpu', 2);
	CREATE INDEX ON event (org); CREATE INDEX ON event (project); CREATE INDEX ON event (kind); CREATE INDEX ON project (org);`

func TestAKeyIsAColumnByWhichTheQueryDivides(t *testing.T) {
	t.Parallel()
	f := newFixture(t, tenants)
	f.create("installed", "SELECT count(*) FROM price") // or each explain would install the catalog
	for query, obstacle := range map[string]string{
		"SELECT date_trunc('month', at) AS k, count(*) FROM event GROUP BY 1":                                                     "",
		"SELECT slug AS k, count(*) FROM org o JOIN event e ON e.org = o.id GROUP BY 1":                                           "",
		"SELECT org AS k, a, b FROM (SELECT org, n AS a FROM event) e FULL JOIN (SELECT org, id AS b FROM project) p USING (org)": "",
		"SELECT org AS k, kind, sum(n) FROM event GROUP BY org, ROLLUP (kind)":                                                    "",
		"SELECT 'events' AS k, n FROM event UNION ALL SELECT 'projects', id FROM project":                                         "",
		"SELECT p.org AS k, (SELECT parent FROM project q WHERE q.id = p.parent) FROM project p":                                  "",
		"SELECT DISTINCT ON (org) org AS k, n FROM event ORDER BY org, id DESC":                                                   "",

		"SELECT org, sum(n) AS k FROM event GROUP BY 1":                                                         "not in a GROUP BY",
		"SELECT org AS k, sum(n) FROM event GROUP BY ROLLUP (org)":                                              "ROLLUP",
		"SELECT org AS k, rank() OVER (ORDER BY n) FROM event":                                                  "no PARTITION BY",
		"SELECT org AS k, rank() OVER (PARTITION BY kind ORDER BY n) FROM event":                                "not in a window's PARTITION BY, which has event.kind",
		"SELECT org AS k, n FROM event ORDER BY id LIMIT 3":                                                     "LIMIT",
		"SELECT org AS k, sum(n) / (SELECT sum(n) FROM event) FROM event GROUP BY 1":                            "combines the rows of all keys in public.event",
		"WITH t AS (SELECT org, sum(n) FROM event GROUP BY 1) SELECT org AS k, (SELECT max(sum) FROM t) FROM t": "second use of a WITH",
		"SELECT p.org AS k, n FROM event e LEFT JOIN project p ON p.id = e.project":                             "outer join",
		"SELECT p.org + e.org AS k FROM event e JOIN project p ON p.id = e.project":                             "several tables",
		"SELECT k, n FROM event, generate_series(1, per) k":                                                     "from a function",
		"SELECT ARRAY[org] AS k FROM event":                                                                     "its type is integer[]",
		`WITH RECURSIVE t AS (SELECT org AS k, id FROM project WHERE parent IS NULL
			UNION ALL SELECT p.org, p.id FROM t JOIN project p ON p.parent = t.id) TABLE t`: "the recursion t",
	} {
		_, err := f.ExplainQuery(t.Context(), summaries.Definition{Query: query, Key: "k"})
		if obstacle == "" && err != nil || obstacle != "" && (!errors.Is(err, summaries.ErrRefused) || !strings.Contains(err.Error(), obstacle)) {
			t.Errorf("%s\ngives %v, want %q", query, err, obstacle)
		}
	}
}

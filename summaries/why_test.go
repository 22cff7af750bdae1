package summaries_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/summaries"
)

const usageTables = `CREATE TABLE plans (org int PRIMARY KEY, rate int); CREATE TABLE waived (id int);
	CREATE TABLE usage (id int, org int, month int, units int) PARTITION BY LIST (month);
	CREATE TABLE usage_1 PARTITION OF usage FOR VALUES IN (1); CREATE TABLE usage_2 PARTITION OF usage DEFAULT;
	INSERT INTO plans VALUES (1, 1), (2, 2), (3, 3); INSERT INTO waived VALUES (7);
	INSERT INTO usage SELECT i, NULLIF(i % 3, 0), i % 2 + 1, i FROM generate_series(1, 12) i;
	CREATE VIEW billable AS SELECT * FROM usage u WHERE NOT EXISTS (SELECT FROM waived WHERE id = u.id);`

// why returns the answer, and each source with the first column of its rows. An inexact one has a question mark.
func (f *fixture) why(client *summaries.Client, name string, pairs ...string) (*summaries.Lineage, string) {
	f.t.Helper()
	values := map[string]*string{}
	for _, pair := range pairs {
		if column, value, found := strings.Cut(pair, "="); found {
			values[column] = &value
		} else {
			values[column] = nil
		}
	}
	found, err := client.Why(f.t.Context(), name, values, 100)
	f.must(err)
	var sources []string
	for _, source := range found.Sources {
		var ids []string
		for _, row := range source.Rows {
			ids = append(ids, *row[source.Columns[0]])
		}
		slices.Sort(ids)
		sources = append(sources, fmt.Sprint(strings.TrimPrefix(source.Name, "public."), map[bool]string{false: "?"}[source.Exact], ids))
	}
	slices.Sort(sources)
	return found, strings.Join(sources, " ")
}

func TestWhyFollowsEachConstruct(t *testing.T) {
	t.Parallel()
	f := newFixture(t, usageTables+"CREATE FUNCTION rate_of(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT rate FROM plans WHERE org = $1'")
	f.create("monthly", "SELECT org, month, sum(units) AS units FROM billable GROUP BY 1, 2")
	for i, test := range [][3]string{
		{"SELECT org, sum(units * rate) FROM monthly JOIN plans USING (org) WHERE month = 2 GROUP BY 1", "org=1", "plans[1] usage[1]"},
		{"SELECT org, count(*) FROM monthly GROUP BY 1", "org", "usage[12 3 6 9]"},
		{"SELECT org, month, count(*) FROM usage GROUP BY ROLLUP (1, 2)", "org=2 month", "usage[11 2 5 8]"},
		{"SELECT org, (SELECT max(units) FROM usage WHERE org = p.org AND month = 1) FROM plans p", "org=2", "plans[2] usage[2 8]"},
		{"SELECT org FROM plans EXCEPT SELECT org FROM usage", "org=3", "plans[3]"},
		{"SELECT org, id FROM usage ORDER BY units DESC LIMIT 3", "org=2", "usage[11]"},
		{"SELECT id, lag(units) OVER (PARTITION BY org ORDER BY id) FROM usage", "id=5", "usage?[11 2 5 8]"},
		{"SELECT to_jsonb(j) AS doc FROM plans JOIN plans b USING (org) AS j", `doc={"org":2}`, "plans?[1 2 3]"},
		{"SELECT id, rate_of(org) FROM usage", "id=5", "plans?[1 2 3] usage[5]"},
		{"WITH RECURSIVE up(org) AS (SELECT 1 UNION SELECT p.org FROM up JOIN plans p ON p.org = up.org + 1) TABLE up", "org=2", "plans?[1 2 3]"},
	} {
		name := fmt.Sprint("s", i)
		f.create(name, test[0])
		found, got := f.why(f.Client, name, strings.Fields(test[1])...)
		if got != test[2] || found.Count != 1 || strings.Contains(got, "?") != strings.Contains(fmt.Sprint(found.Notes), "cannot narrow") {
			t.Errorf("%s for %s has %d rows from %s, want %s; %v", test[0], test[1], found.Count, got, test[2], found.Notes)
		}
	}
}

func TestWhySaysWhatIsFrozenHeldOrBehind(t *testing.T) {
	t.Parallel()
	f := newFixture(t, usageTables)
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Key: "org", FreshView: "s_now", Query: "SELECT org, month, sum(100 / units) FROM usage GROUP BY 1, 2"})
	f.must(err)
	f.Exec("CALL summaryctl.freeze('s', 'month', '2')")
	f.must(f.Rebuild(t.Context(), "s"))
	expect := func(want string, name string, pairs ...string) {
		t.Helper()
		found, _ := f.why(f.Client, name, pairs...)
		if got := fmt.Sprint(found.Frozen, found.Held, found.Behind); got != want {
			t.Errorf("%s for %v is frozen, held and behind: %s; want %s", name, pairs, got, want)
		}
	}
	expect("true false false", "s", "org=1", "month=1")
	f.Exec("UPDATE usage SET units = 0 WHERE id = 5")
	expect("false false true", "s", "org=1", "month=2")
	stop := f.run()
	f.must(f.WaitForKey(t.Context(), "s", "1"))
	stop()
	expect("false true false", "s", "org=2", "month=2")
	expect("false false false", "s", "org=1", "month=2")
	if _, got := f.why(f.Client, "s", "org=2", "month=2"); got != "usage[11 5]" {
		t.Errorf("a held key is made of %s", got)
	}
}

func TestWhyReadsWithTheCallersRightsAndByIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int, org int, open bool); INSERT INTO t SELECT i, i / 3, i % 3 > 0 FROM generate_series(1, 30000) i; CREATE INDEX ON t (org); ANALYZE t;
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (open)`)
	f.create("s", "SELECT org, count(*) FROM t GROUP BY 1")
	role, _ := f.role("ann", "LOGIN")
	ann, err := summaries.Open(summaries.Config{DatabaseURL: f.Cluster.URL(role, f.Name)})
	f.must(err)
	defer ann.Close()
	for _, table := range []string{"s", "t"} {
		if _, err := ann.Why(t.Context(), "s", nil, 1); err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("with no right to %s, why gives %v", table, err)
		}
		f.Exec("GRANT SELECT ON " + table + " TO " + role)
	}
	found, got := f.why(ann, "s", "org=2")
	if got != "t[7 8]" || !strings.Contains(fmt.Sprint(found.Notes), "policies") {
		t.Errorf("the reader sees %s, with the notes %v", got, found.Notes)
	}
	owner := f.freshReader("BEGIN;" + found.Sources[0].SQL)
	if read := owner.value("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'"); read != "0" {
		t.Errorf("its statement scans %s rows", read)
	}
}

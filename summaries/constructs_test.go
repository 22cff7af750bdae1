package summaries_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestConstructsStayEqual(t *testing.T) {
	t.Parallel()
	lines := strings.Split(strings.TrimSpace(testdata(t, "constructs.sql")), "\n")
	if testenv.Postgres(t).Value("SELECT current_setting('server_version_num')::int >= 170000") == "t" {
		lines = append(lines, strings.Split(strings.TrimSpace(testdata(t, "constructs_17.sql")), "\n")[1:]...)
	}
	// What a summary costs a test grows with the number of others in its database.
	const perDatabase = 20
	for first := 1; first < len(lines); first += perDatabase {
		t.Run(fmt.Sprint("from_line_", first+1), func(t *testing.T) {
			t.Parallel()
			checkConstructs(t, lines[first:min(first+perDatabase, len(lines))], first+1)
		})
	}
}

func checkConstructs(t *testing.T, lines []string, firstLine int) {
	f := newFixture(t, testdata(t, "schema.sql"))
	f.run()
	for i, line := range lines {
		maintenance, query, _ := strings.Cut(line, " ")
		name := fmt.Sprintf("line_%d", firstLine+i)
		switch plan, err := f.Create(t.Context(), summaries.Definition{Name: name, Query: query, Strategy: "incremental"}); {
		case err != nil:
			t.Errorf("%s: %v", name, err)
			continue
		case plan.Maintenance != maintenance:
			t.Errorf("%s has %s maintenance, want %s: %v", name, plan.Maintenance, maintenance, plan.Notes)
		}
		f.queries[name] = query
	}
	conn := f.Connect()
	for step, writes := range strings.Split("\n\n"+testdata(t, "writes.sql"), "\n\n") {
		f.Exec(writes)
		f.wait()
		for name, query := range f.queries {
			if diff, err := oracle.Compare(t.Context(), conn, name, query); err != nil || diff != "" {
				t.Errorf("%s after step %d: %s %v", name, step, diff, err)
				delete(f.queries, name)
			}
		}
		if step != 2 {
			continue
		}
		results, err := f.Verify(t.Context(), summaries.VerifyOptions{})
		f.must(err)
		for _, result := range results {
			if !result.Equal() || result.RebuiltFirst != "" {
				t.Errorf("verify: %+v", result)
			}
		}
	}
	status, err := f.Status(t.Context())
	f.must(err)
	for _, s := range status.Summaries {
		if s.Rebuilds > 0 {
			t.Errorf("%s was rebuilt", s.Name)
		}
	}
}

func TestWhatTriggersCannotFollowIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int, at timestamptz); CREATE MATERIALIZED VIEW frozen AS TABLE t;
		CREATE TABLE secret (id int); ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE FUNCTION lookup(x int) RETURNS bigint LANGUAGE plpgsql IMMUTABLE
			AS 'DECLARE n bigint := 0; BEGIN IF x > 0 THEN n := (SELECT count(*) FROM t WHERE id = x); END IF; RETURN n; END';
		CREATE FUNCTION outer_lookup(x int) RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN lookup(x); END';
		CREATE FUNCTION is_old(at timestamptz) RETURNS boolean LANGUAGE plpgsql STABLE
			AS $$ BEGIN IF at < 'today' THEN RETURN true; END IF; RETURN false; END $$;
		CREATE FUNCTION dice() RETURNS float8 LANGUAGE sql IMMUTABLE AS 'SELECT random()';
		CREATE FUNCTION built() RETURNS int LANGUAGE plpgsql STABLE AS $$ DECLARE n int; BEGIN EXECUTE 'SELECT 1' INTO n; RETURN n; END $$;
		CREATE FUNCTION logged(int) RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES ($1); SELECT $1';
		CREATE FUNCTION tenant() RETURNS text LANGUAGE sql STABLE AS $$ SELECT current_setting('app.tenant', true) $$;
		CREATE FUNCTION secrets() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM secret';
		CREATE FUNCTION chain(x int) RETURNS int LANGUAGE sql STABLE AS 'SELECT chain(id) FROM t WHERE id < x';
		CREATE FUNCTION known(int, int) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT $1 + $2 IN (SELECT id FROM t)';
		CREATE OPERATOR <+> (LEFTARG = int, RIGHTARG = int, FUNCTION = known);
		CREATE VIEW shuffled AS SELECT id, gen_random_uuid() FROM t`)
	for query, word := range map[string]string{
		"SELECT lookup(id) FROM t":                    "reads the table t",
		"SELECT outer_lookup(id) FROM t":              "lookup(), which outer_lookup() calls",
		"SELECT is_old(at) FROM t":                    "reads the clock",
		"SELECT dice() FROM t":                        "random()",
		"SELECT built() FROM t":                       "SQL that it builds",
		"SELECT logged(id) FROM t":                    "no SELECT",
		"SELECT tenant() FROM t":                      "app.tenant, which tenant() uses",
		"SELECT secrets() FROM t":                     "NO FORCE ROW LEVEL SECURITY",
		"SELECT chain(id) FROM t":                     "calls itself",
		"SELECT id <+> 1 AS known FROM t":             "through an operator",
		"SELECT pg_relation_size('t') FROM t":         "pg_relation_size()",
		"SELECT obj_description(id) FROM t":           "system catalog",
		"TABLE shuffled":                              "gen_random_uuid()",
		"SELECT FROM t":                               "no columns",
		"TABLE information_schema.views":              "system catalog",
		"TABLE frozen":                                "materialized view",
		"TABLE secret":                                "row-level security",
		"SELECT count(*) FROM pg_class":               "system table",
		"SELECT id, current_user AS who FROM t":       "current_user",
		"SELECT current_setting('app.tenant') FROM t": "current_setting()",
		"SELECT ctid::text AS place FROM t":           "ctid",
		"SELECT id FROM t TABLESAMPLE SYSTEM (5)":     "TABLESAMPLE",
	} {
		if _, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: query}); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%s: got %v, want a refusal that mentions %s", query, err, word)
		}
	}
	if left := f.Value("SELECT count(*) FROM pg_namespace WHERE nspname ^@ 'summaryctl'"); left != "0" {
		t.Errorf("the refusals left %s schemas behind", left)
	}
}

func TestFloatsAreAddedWithEveryDigit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (x float8)")
	f.create("total", "SELECT sum(x) FROM t")
	wrong := f.Value(`SELECT count(*) FROM generate_series(-1074, 1022) e, LATERAL (SELECT 2::float8 ^ e AS p) p,
		LATERAL (VALUES (p), (p * -1.2345678901234567::float8)) v(x)
		WHERE summaryctl_private.exact(x)::float8 <> x OR summaryctl_private.exact(x) * 2 <> summaryctl_private.exact(x * 2)`)
	if wrong != "0" {
		t.Errorf("%s floats lose digits on their way to numeric", wrong)
	}
}

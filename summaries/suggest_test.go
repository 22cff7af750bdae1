package summaries_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
	"github.com/summaryctl/summaryctl/summaries"
)

const prismaTables = `CREATE TYPE "Status" AS ENUM ('PAID', 'OPEN');
	CREATE TABLE "Order" (id int PRIMARY KEY, "orgId" int, status "Status", kind varchar(20), amount numeric(10, 2), day date, "createdAt" timestamp(3), customer int);
	INSERT INTO "Order" SELECT i, i % 5, (enum_range(NULL::"Status"))[i % 7 % 2 + 1], 'k' || i % 3, i % 1000 / 10.0, date '2026-01-01' + i % 97,
		timestamp '2026-01-01' + i * interval '1 min', i % 9000 FROM generate_series(1, 30000) i;
	CREATE TABLE hot AS SELECT i % 5 AS org, i AS n FROM generate_series(1, 20000) i; CREATE TABLE secured AS TABLE hot; CREATE TABLE hidden AS TABLE hot;
	ALTER TABLE secured ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON secured USING (org = 1); CREATE VIEW shown AS SELECT * FROM hidden WHERE n > 5;
	CREATE MATERIALIZED VIEW kept AS SELECT count(*) FROM hot; GRANT SELECT ON "Order", hot, secured, shown TO PUBLIC; ANALYZE`

func TestSuggestReadsWhatRailsAndPrismaSent(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testenv.PostgresOn(t, testenv.Cluster(t, cluster.Settings{"shared_preload_libraries": "pg_stat_statements"})), prismaTables)
	if _, err := f.Suggest(t.Context()); err == nil || !strings.Contains(err.Error(), "CREATE EXTENSION pg_stat_statements") {
		t.Fatalf("without the extension, suggest gives %v", err)
	}
	f.AdminExec("CREATE EXTENSION pg_stat_statements; GRANT pg_read_all_stats TO " + f.Name)
	role, app := f.role("app", "")
	served := map[string]string{ // with their constants, in order
		`SELECT COUNT(*) FROM "Order" WHERE "Order"."orgId" = 3 /*application:Shop*/`:                                                                        "3",
		`SELECT AVG("Order"."amount") AS "average_amount" FROM "Order" WHERE "Order"."orgId" = 3 AND "Order"."kind" IN ('k1')`:                               "3 k1",
		`SELECT SUM("amount"), "public"."Order"."status"::text FROM "public"."Order" WHERE 1=1 GROUP BY "public"."Order"."status" OFFSET 0`:                  "1 1 0",
		`SELECT SUM("amount") FROM (SELECT "id", "amount" FROM "Order" WHERE ("orgId" = 3 AND "status" = CAST('PAID'::text AS "Status")) OFFSET 0) AS "sub"`: "3 PAID 0",
		`SELECT EXTRACT(month FROM day), count(*) FROM "Order" WHERE "orgId" = 3 AND day > now() - interval '9000 days' GROUP BY 1`:                          "month 3 9000days",
		`SELECT max(n) FROM shown WHERE org = 2`: "2",
	}
	skipped := map[string]string{
		`SELECT sum(amount * 1.2) FROM "Order" WHERE "orgId" = 3`:                                   "give the statement with its constants",
		`SELECT date_trunc('day', "createdAt"), count(*) FROM "Order" WHERE "orgId" = 3 GROUP BY 1`: "give the statement with its constants",
		`SELECT count(*) FROM "Order" WHERE customer = 3`:                                           "an index would do",
		`SELECT * FROM "Order" WHERE customer = 3`:                                                  "an index would do",
		`SELECT sum(n) FROM hot WHERE org = 1`:                                                      "written far more often than read",
		`SELECT sum(n) FROM secured WHERE org = 1`:                                                  "row security",
	}
	f.on(app.Conn, `PREPARE by_kind(text) AS SELECT min(day) FROM "Order" WHERE kind = $1`)
	for range 3 {
		f.on(app.Conn, "EXECUTE by_kind('k2')")
		for _, statements := range []map[string]string{served, skipped} {
			for statement := range statements {
				f.on(app.Conn, statement)
			}
		}
		f.Exec("UPDATE hot SET n = n + 1; UPDATE hot SET n = n - 1; REFRESH MATERIALIZED VIEW kept")
	}
	advice, err := f.Suggest(t.Context())
	f.must(err)
	f.expect("SELECT count(*) FROM pg_namespace WHERE nspname ^@ 'summaryctl'", "0")
	if len(advice.Adopt) != 1 || advice.Adopt[0].Name != "public.kept" || len(advice.Suggestions) != len(served)+1 {
		t.Fatalf("the advice is %+v", advice)
	}
	isOf := func(found, sent string) bool {
		pieces := strings.FieldsFunc(found, func(r rune) bool { return r == '$' })
		return !slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(sent, strings.TrimLeft(piece, "0123456789")) })
	}
	for statement, reason := range skipped {
		if !slices.ContainsFunc(advice.Skipped, func(s summaries.Skipped) bool { return isOf(s.Query, statement) && strings.Contains(s.Reason, reason) }) {
			t.Errorf("%s is not skipped with %q: %+v", statement, reason, advice.Skipped)
		}
	}
	f.applySuggestions(advice)
	for statement, constants := range served {
		s := advice.Suggestions[slices.IndexFunc(advice.Suggestions, func(s summaries.Suggestion) bool { return isOf(s.Query, statement) })]
		var parameters [][]byte
		for constant := range strings.FieldsSeq(constants) {
			parameters = append(parameters, []byte(constant))
		}
		// Its text with the constants hidden need not be SQL.
		s.Query = strings.NewReplacer("EXTRACT($1 FROM day)", `"extract"($1, day)`, "interval $3", "$3::interval").Replace(s.Query)
		if strings.Contains(statement, "shown") {
			f.expect("SELECT has_table_privilege('"+role+"', '"+s.Name+"', 'SELECT')", "f")
			f.expectSameRows(f.Connect(), s, parameters...)
		} else {
			f.expectSameRows(app.Conn, s, parameters...)
		}
		if strings.Contains(statement, `"sub"`) {
			app.refused(strings.NewReplacer("$1", "3", "$2", "'PAID'", "$3", "1").Replace(s.Rewritten), "needs OFFSET 0")
		}
	}

	prepared := advice.Suggestions[slices.IndexFunc(advice.Suggestions, func(s summaries.Suggestion) bool { return strings.Contains(s.Query, "min(day)") })]
	prepared.Query = `SELECT min(day) FROM "Order" WHERE kind = $1`
	f.expectSameRows(app.Conn, prepared, []byte("k2"))

	// What is there already keeps its name.
	again, err := f.Suggest(t.Context(), `SELECT max(n) FROM shown WHERE org = $1`)
	if f.must(err); again.Suggestions[0].Name != "public.shown_by_org" {
		t.Errorf("the same summary is suggested as %s", again.Suggestions[0].Name)
	}
}

func TestARewritingNeverMergesValuesThatItsStatementTellsApart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE t (name text COLLATE caseless, price numeric); CREATE TABLE u (name text);
		CREATE AGGREGATE product(numeric) (SFUNC = numeric_mul, STYPE = numeric, INITCOND = 1)`)
	for statement, reason := range map[string]string{
		"SELECT count(*) FROM t WHERE price / $1 = 0.33333333333333333333":                                    "digit for digit",
		"SELECT count(*) FROM t WHERE name || $1 = 'a'":                                                       "digit for digit",
		"SELECT count(*) FROM u WHERE name = $1 COLLATE caseless":                                             "collation",
		"SELECT count(*) FROM t WHERE name = $1 AND EXISTS (SELECT FROM u WHERE u.name = $1)":                 "subquery",
		"SELECT count(*) FROM t WHERE random() < $1":                                                          "volatile",
		"SELECT product(price) FROM t WHERE name = $1":                                                        "no rows",
		"SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY price) FROM t WHERE name IN ($1, $2)":             "totalled again",
		"WITH RECURSIVE r(n) AS (SELECT price FROM t UNION ALL SELECT n + 1 FROM r) SELECT n FROM r LIMIT $1": "in a recursion",
		"SELECT to_jsonb(j), count(*) FROM t a JOIN t b USING (price) AS j GROUP BY 1":                        "USING",
		"DELETE FROM t": "not a SELECT",
	} {
		advice, err := f.Suggest(t.Context(), statement)
		if f.must(err); len(advice.Skipped) != 1 || !strings.Contains(advice.Skipped[0].Reason, reason) {
			t.Errorf("%s gives %+v; want %q", statement, advice, reason)
		}
	}
}

package oracle_test

import (
	"strings"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCompare(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
	conn := db.Connect()
	for _, c := range []struct{ name, table, query, want string }{
		{"OrderIsIgnored", "VALUES (1), (2), (1)", "VALUES (2), (1), (1);\n", ""},
		{"NoEqualityIsNeeded", "SELECT '{}'::json", "SELECT '{}'::json -- empty", ""},
		{"DuplicatesCount", "VALUES (1), (1), (2)", "VALUES (1), (2), (2)", "extra (\"1\")\n  missing (\"2\")"},
		{"DigitsCount", "VALUES (2.5)", "VALUES (2.50)", `missing ("2.50")`},
		{"NullIsNotEmpty", "VALUES ('')", "VALUES (NULL)", "missing (NULL)"},
		{"NamesCount", "SELECT 1 AS a", "SELECT 1 AS b", "has columns"},
		{"TypesCountWithNoRows", "SELECT 1 AS a LIMIT 0", "SELECT 1::bigint AS a LIMIT 0", "bigint"},
		{"DomainsCount", "SELECT 1 AS a", "SELECT 1::positive AS a", "positive"},
		{"DoublesRound", "VALUES (0.1::float8 + 0.2), ('NaN')", "VALUES (0.3::float8), ('NaN')", ""},
		{"DoublesDiffer", "VALUES (1.00001::float8)", "VALUES (1::float8)", "extra"},
		{"RealsRound", "VALUES (1.00001::float4)", "VALUES (1::float4)", ""},
		{"InfinitiesDiffer", "VALUES ('Infinity'::float8)", "VALUES ('-Infinity'::float8)", "extra"},
		{"RoundingHidesNoOtherColumn", "VALUES (1, 0.1::float8 + 0.2)", "VALUES (2, 0.3::float8)", "extra"},
	} {
		t.Run(c.name, func(t *testing.T) {
			db.Exec("DROP TABLE IF EXISTS kept; CREATE TABLE kept AS " + c.table)
			diff, err := oracle.Compare(t.Context(), conn, "kept", c.query)
			if err != nil || !strings.Contains(diff, c.want) || (diff == "") != (c.want == "") {
				t.Errorf("got %q, %v; want %q", diff, err, c.want)
			}
		})
	}
}

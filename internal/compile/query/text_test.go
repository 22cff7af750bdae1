package query_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

func TestDeepQueriesAreRefusedBeforeTheyAreParsed(t *testing.T) {
	const n = 100000
	for name, sql := range map[string]string{
		"sum":      "SELECT 1" + strings.Repeat("+1", n),
		"brackets": "SELECT " + strings.Repeat("(", n) + "1" + strings.Repeat(")", n),
		"casts":    "SELECT 1" + strings.Repeat("::int", n),
		"unions":   "SELECT 1,2" + strings.Repeat(" UNION SELECT 1,2", n/2),
		"joins":    "SELECT FROM t" + strings.Repeat(" JOIN t ON a AND b", n/2),
		"nots":     "SELECT " + strings.Repeat("NOT ", n) + "true",
		"cases":    "SELECT " + strings.Repeat("CASE WHEN a THEN ", n/4) + "1" + strings.Repeat(" END", n/4),
		"mixed":    "SELECT " + strings.Repeat("(", 300) + "1" + strings.Repeat(strings.Repeat("+1", 300)+")", 300),
		"long":     "SELECT '" + strings.Repeat("x", query.MaxBytes) + "'",
	} {
		if _, err := query.Select(sql); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s: got %.200v, want the limit named", name, err)
		}
	}
}

func TestWideQueriesAreAccepted(t *testing.T) {
	for name, sql := range map[string]string{
		"list": "SELECT FROM t WHERE a IN (0" + strings.Repeat(", -1", 20000) + ")",
		"or":   "SELECT FROM t WHERE a = 0" + strings.Repeat(" OR a = 1", 5000),
		"case": "SELECT CASE" + strings.Repeat(" WHEN a = 1 THEN 'x'", 5000) + " END FROM t",
	} {
		if _, err := query.Select(sql); err != nil {
			t.Errorf("%s: %.200v", name, err)
		}
	}
}

func TestMistakeIsShownUnderItsCharacter(t *testing.T) {
	_, err := query.Select("SELECT 'größe',\n\t'é' FROM FROM t")
	if want := "syntax error at or near \"FROM\"\nLINE 2:  'é' FROM FROM t\n                  ^"; err == nil || err.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

func TestLayoutIsNotMeaning(t *testing.T) {
	plain := query.Normal(`SELECT a, 'X y' FROM "T"`)
	for sql, same := range map[string]bool{
		"select /* c */ A ,'X y'\n\tfrom \"T\"; -- end": true,
		`SELECT a, 'x y' FROM "T"`:                      false,
		`SELECT a, 'X  y' FROM "T"`:                     false,
		`SELECT a, 'X y' FROM T`:                        false,
	} {
		if got := query.Normal(sql) == plain; got != same {
			t.Errorf("%s: same is %t", sql, got)
		}
	}
}

func FuzzFrontEnd(f *testing.F) {
	for _, seed := range []string{
		"SELECT a, count(*) FROM t GROUP BY 1;", "\xef\xbb\xbfSELECT 1\r\n", "\xff\xfeS\x00E\x00", "SELECT $a$;$a$ -- x", "VALUES (1)",
		"WITH RECURSIVE r AS (SELECT 1 UNION SELECT n FROM r) SELECT (ARRAY[1])[1] IS NULL, now() AT TIME ZONE 'UTC' FROM r",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := query.Decode(data)
		if err != nil {
			return
		}
		if !utf8.ValidString(text) {
			t.Fatalf("decoding gave %q, which is not UTF-8", text)
		}
		query.ReadSQLBody(text, false)
		one, err := query.Select(text)
		if err != nil {
			if err.Error() == "" {
				t.Fatal("the refusal has no message")
			}
			return
		}
		if _, err := query.Select(one); err != nil {
			t.Fatalf("%q was accepted as %q, which is refused: %v", text, one, err)
		}
	})
}

package summaries_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/fuzz/reports"
	"github.com/summaryctl/summaryctl/internal/test/testenv/oracle"
	"github.com/summaryctl/summaryctl/summaries"
)

var (
	fuzzLifted  = flag.Int("lifted", 15, "how many random statements to lift")
	fuzzAnswers = flag.Int("answers", 15, "how many answers of why to check")
)

// inDatabases shares out some checks among databases of their own. Each call of check returns how many it made.
func inDatabases(t *testing.T, wanted int, check func(f *fixture, conn *pgx.Conn, random *rand.Rand) int) {
	const perDatabase = 250
	t.Parallel()
	for start := 0; start < wanted; start += perDatabase {
		seed := *fuzzSeed + uint64(start)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			f := newFixture(t, fmt.Sprintf(reports.Schema, random.Float64()))
			f.create("first", "SELECT count(*) FROM orgs") // or each rehearsal would install the catalog
			conn, done := f.Connect(), 0
			for draws := 0; done < min(perDatabase, wanted-start) && !t.Failed(); draws++ {
				if done += check(f, conn, random); draws > 20+2*done {
					t.Fatal("too few statements can be checked")
				}
			}
			t.Logf("%d passed", done)
		})
	}
}

// values gives each parameter a value that rows have, and then one of them something else.
func values(r reports.Report, random *rand.Rand, odd int, instead func(reports.Parameter) []byte) (all [][]byte) {
	for i, p := range r.Parameters {
		if all = append(all, []byte(p.Present[random.IntN(len(p.Present))])); i == odd && !p.Fixed {
			all[i] = instead(p)
		}
	}
	return all
}

func (f *fixture) applySuggestions(advice *summaries.Advice) {
	f.t.Helper()
	folder := f.t.TempDir()
	for _, s := range advice.Suggestions {
		f.must(os.WriteFile(filepath.Join(folder, s.FileName), []byte(s.Definition), 0o600))
	}
	_, err := f.Apply(f.t.Context(), folder, summaries.ApplyOptions{})
	f.must(err)
}

func (f *fixture) expectSameRows(conn *pgx.Conn, s summaries.Suggestion, parameters ...[]byte) {
	f.t.Helper()
	want, err := oracle.Read(f.t.Context(), conn, s.Query, parameters...)
	if err != nil {
		f.t.Fatalf("%s fails for %q: %v", s.Query, parameters, err)
	}
	got, err := oracle.Read(f.t.Context(), conn, s.Rewritten, parameters...)
	if diff := oracle.Diff(got, want); err != nil || diff != "" {
		f.t.Fatalf("for %q the rewriting of\n%s\nis\n%s\nover\n%s\nand differs: %v %s", parameters, s.Query, s.Rewritten, s.Definition, err, diff)
	}
}

func TestRandomStatementsAreLifted(t *testing.T) {
	inDatabases(t, *fuzzLifted, func(f *fixture, conn *pgx.Conn, random *rand.Rand) int {
		drawn, scripts := map[string]reports.Report{}, []string{}
		for range 8 {
			r := reports.Any(random)
			drawn[r.SQL], scripts = r, append(scripts, r.SQL)
		}
		advice, err := f.Suggest(f.t.Context(), scripts...)
		f.must(err)
		for _, s := range advice.Skipped {
			if !regexp.MustCompile(`no condition outside|cannot be totalled again|digit for digit|key is in two columns`).MatchString(s.Reason) {
				f.t.Errorf("%s\nis skipped: %s", s.Query, s.Reason)
			}
		}
		// A definition is also plain SQL, which is quicker to run than to apply.
		applied, made := random.IntN(8) == 0, []string{}
		if applied {
			f.applySuggestions(advice)
		}
		for _, s := range advice.Suggestions {
			if !slices.Contains(made, s.Name) {
				if made = append(made, s.Name); !applied {
					_, err = conn.Exec(f.t.Context(), s.Definition)
					f.must(err)
				}
			}
			r := drawn[s.Query]
			for odd := range len(r.Parameters) + 1 {
				f.expectSameRows(conn, s, values(r, random, -1, nil)...)
				f.expectSameRows(conn, s, values(r, random, odd, func(p reports.Parameter) []byte { return []byte(p.Absent) })...)
				f.expectSameRows(conn, s, values(r, random, odd, func(reports.Parameter) []byte { return nil })...)
			}
		}
		if len(made) > 0 && applied {
			_, err = f.Drop(f.t.Context(), summaries.DropOptions{}, made...)
		} else if len(made) > 0 {
			_, err = conn.Exec(f.t.Context(), "DROP MATERIALIZED VIEW "+strings.Join(made, ", "))
		}
		f.must(err)
		return len(advice.Suggestions)
	})
}

func TestRandomGroupsAreMadeOfTheRowsThatWhyNames(t *testing.T) {
	inDatabases(t, *fuzzAnswers, func(f *fixture, conn *pgx.Conn, random *rand.Rand) int {
		r := reports.Grouped(random)
		chosen := values(r, random, -1, nil)
		withConstants := func(sql string) string {
			return regexp.MustCompile(`\$\d+`).ReplaceAllStringFunc(sql, func(parameter string) string {
				number, _ := strconv.Atoi(parameter[1:])
				return "'" + string(chosen[number-1]) + "'"
			})
		}
		r.SQL, r.Input = withConstants(r.SQL), withConstants(r.Input)
		groups, err := oracle.Read(f.t.Context(), conn, r.SQL)
		if f.must(err); len(groups.Rows) == 0 {
			return 0
		}
		f.create("report", r.SQL)
		random.Shuffle(len(groups.Rows), func(i, j int) { groups.Rows[i], groups.Rows[j] = groups.Rows[j], groups.Rows[i] })
		groups.Rows = groups.Rows[:min(5, len(groups.Rows))]
		for _, row := range groups.Rows {
			f.checkLineage(conn, r, oracle.Result{Columns: groups.Columns, Rows: []oracle.Row{row}})
		}
		_, err = f.Drop(f.t.Context(), summaries.DropOptions{}, "report")
		f.must(err)
		return len(groups.Rows)
	})
}

// checkLineage makes sure that the rows which why names give a group again, and that it names no others of the joined tables.
func (f *fixture) checkLineage(conn *pgx.Conn, r reports.Report, group oracle.Result) {
	ctx, wanted := f.t.Context(), map[string]*string{}
	var outer, inner []string
	for i, key := range r.Groups {
		test := " IS NULL"
		if wanted[group.Columns[i].Name] = group.Rows[0][i]; group.Rows[0][i] != nil {
			test = " = '" + *group.Rows[0][i] + "'"
		}
		outer, inner = append(outer, group.Columns[i].Name+test), append(inner, "("+key+")"+test)
	}
	found, err := f.Why(ctx, "report", wanted, 1000)
	if err != nil || found.Count != 1 {
		f.t.Fatalf("why of %s for %v gives %v, %v", r.SQL, outer, found, err)
	}
	tx, err := conn.Begin(ctx)
	f.must(err)
	defer tx.Rollback(ctx)
	shadows := ""
	for _, source := range found.Sources {
		table, ids := strings.TrimPrefix(source.Name, "public."), []string{}
		for _, row := range source.Rows {
			ids = append(ids, *row["id"])
		}
		joined := int64(len(ids))
		if alias := r.Tables[table]; alias != "" && (table != "events" || !strings.Contains(r.Input, "DISTINCT ON")) {
			f.must(tx.QueryRow(ctx, fmt.Sprintf("SELECT count(DISTINCT %s.id) %s AND %s", alias, r.Input, strings.Join(inner, " AND ")), pgx.QueryExecModeExec).Scan(&joined))
		}
		if !source.Exact || source.Count != joined || table == "bans" {
			f.t.Fatalf("%s\nfor %v: why names %d rows of %s, and the group has %d: %v\n%s", r.SQL, outer, source.Count, table, joined, found.Notes, source.SQL)
		}
		shadows += fmt.Sprintf("CREATE TEMP TABLE %s AS SELECT * FROM public.%[1]s WHERE id = ANY ('{%s}');", table, strings.Join(ids, ","))
	}
	for _, table := range []string{"orgs", "users", "events", "tags", "refunds"} {
		shadows += fmt.Sprintf("CREATE TEMP TABLE IF NOT EXISTS %s (LIKE public.%[1]s);", table)
	}
	_, err = tx.Exec(ctx, shadows)
	f.must(err)
	again, err := oracle.Read(ctx, conn, fmt.Sprintf("SELECT * FROM (%s) q WHERE %s", r.SQL, strings.Join(outer, " AND ")))
	if diff := oracle.Diff(again, group); err != nil || diff != "" {
		f.t.Fatalf("%s\nfor %v, over the rows that why names: %v %s", r.SQL, outer, err, diff)
	}
}

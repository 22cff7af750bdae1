package inspect

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/optimizer"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/sql"
)

var rewrite = flag.Bool("rewrite", false, "ask PostgreSQL again, and rewrite the golden files")

func TestMain(m *testing.M) { testenv.Main(m) }

const goldenDir = "../testdata"

// answers are what PostgreSQL said while a query was compiled. With them, compiling it needs no database.
type answers struct {
	SQL                      string
	Aggregates, SetFunctions []string
	Relations                map[string]*query.Relation
	Fields                   map[string][]algebra.Field

	t     *testing.T
	asked query.Catalog // set while they are recorded
}

func (a *answers) Relation(schema, name string) (_ *query.Relation, err error) {
	key := schema + "." + name
	if a.asked != nil {
		if a.Relations[key], err = a.asked.Relation(schema, name); err == nil {
			a.Relations[key].Table.Selectivity = nil
		}
	} else if a.Relations[key] == nil {
		err = fmt.Errorf("no answer on %s; run with -rewrite", key)
	}
	return a.Relations[key], err
}

func (a *answers) Describe(sql string) (_ []algebra.Field, err error) {
	if a.asked != nil {
		a.Fields[sql], err = a.asked.Describe(sql)
	} else if _, known := a.Fields[sql]; !known {
		err = fmt.Errorf("no answer on %s; run with -rewrite", sql)
	}
	return a.Fields[sql], err
}

func (a *answers) Report(fault *algebra.Fault) { a.t.Errorf("compiler fault: %v", fault) }

func (a *answers) bind() (*query.Query, error) {
	return query.Bind(query.Definition{Source: &query.Source{SQL: a.SQL}, Texts: []string{a.SQL}, Aggregates: a.Aggregates, SetFunctions: a.SetFunctions}, a)
}

// printPlan returns the sections of a golden file.
func (a *answers) printPlan() string {
	bound, err := a.bind()
	if err != nil {
		return "-- refusal --\n" + err.Error() + "\n"
	}
	root, err := optimizer.Optimize(bound.Root, bound.Out, bound.Builder, optimizer.Rules(bound.Out, bound.Builder))
	check(a.t, err)
	return plan.Compile(root, bound.Out, 1).String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// goldenDatabase has schema.sql and summaryctl's catalog.
func goldenDatabase(t *testing.T) (*testenv.DB, *database.Conn) {
	t.Helper()
	db := testenv.Postgres(t)
	schema, err := os.ReadFile(filepath.Join(goldenDir, "schema.sql"))
	check(t, err)
	db.Exec(string(schema))
	db.Exec(sql.Install)
	address, err := database.Parse(db.URL)
	check(t, err)
	conn, err := address.Connect(t.Context(), "test")
	check(t, err)
	t.Cleanup(conn.Close)
	return db, conn
}

// record compiles a query on a real server.
func record(t *testing.T, text string, print func(*answers) string) *answers {
	t.Helper()
	ctx := t.Context()
	db, conn := goldenDatabase(t)
	db.Exec("SELECT summaryctl.define('golden', $1)", text)
	d, err := store.LoadDefinition(ctx, conn, 1)
	check(t, err)
	check(t, conn.Do(ctx, "BEGIN"))
	r := newReader(newInspector(ctx, conn, store.Statistics{}), d)
	check(t, r.readDefinition())
	a := &answers{
		SQL: r.definition.SQL, Aggregates: r.definition.Aggregates, SetFunctions: r.definition.SetFunctions,
		Relations: map[string]*query.Relation{}, Fields: map[string][]algebra.Field{}, asked: r, t: t,
	}
	print(a)
	for _, relation := range a.Relations {
		relation.Table.OID = uint32(len(relation.Table.Name))<<8 | uint32(relation.Table.Name[len("public.")])
	}
	a.asked = nil
	return a
}

// storedAnswers returns those for a golden file, whose name has no extension.
func storedAnswers(t *testing.T, name string) *answers {
	t.Helper()
	stored, err := os.ReadFile(filepath.Join(goldenDir, "answers", name+".json"))
	check(t, err)
	a := &answers{t: t}
	check(t, json.Unmarshal(stored, a))
	return a
}

// checkGolden compares a file with what print makes of the query at its top.
func checkGolden(t *testing.T, name string, print func(*answers) string) {
	path := filepath.Join(goldenDir, name+".txtar")
	golden, err := txtar.ParseFile(path)
	check(t, err)
	if *rewrite {
		stored, err := json.Marshal(record(t, string(golden.Comment), print))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(goldenDir, "answers", name+".json"), append(stored, '\n'), 0o644))
	}
	got := []byte(string(golden.Comment) + print(storedAnswers(t, name)))
	if *rewrite {
		check(t, os.WriteFile(path, got, 0o644))
	} else if changed := diff.Diff(path, txtar.Format(golden), "now", got); changed != nil {
		t.Errorf("it has changed; if that is right, run with -rewrite:\n%s", changed)
	}
}

func goldenNames(t *testing.T, pattern string) (names []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(goldenDir, pattern+".txtar"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no golden file %s.txtar: %v", pattern, err)
	}
	for _, path := range paths {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(path, goldenDir+"/"), ".txtar"))
	}
	return names
}

// A golden file shows a change to a plan. Whether the plan is right is for the tests that run it.
func TestGoldenPlans(t *testing.T) {
	for _, name := range goldenNames(t, "*") {
		t.Run(name, func(t *testing.T) { checkGolden(t, name, (*answers).printPlan) })
	}
}

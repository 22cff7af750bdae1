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

// compile returns the sections of a golden file.
func (a *answers) compile(t *testing.T) []txtar.File {
	t.Helper()
	definition := query.Definition{Source: &query.Source{SQL: a.SQL}, Texts: []string{a.SQL}, Aggregates: a.Aggregates, SetFunctions: a.SetFunctions}
	bound, err := query.Bind(definition, a)
	if err != nil {
		return []txtar.File{{Name: "refusal", Data: []byte(err.Error() + "\n")}}
	}
	root, err := optimizer.Optimize(bound.Root, bound.Out, bound.Builder)
	if err != nil {
		t.Fatal(err)
	}
	p := plan.Compile(root, bound.Out, 1)
	var fills []string
	for _, fill := range p.Fills {
		fills = append(append(fills, fill.Create+"\n"+fill.Query), fill.Finish...)
	}
	lines := func(items ...string) []byte { return []byte(strings.Join(items, "\n") + "\n") }
	return []txtar.File{
		{Name: "operators", Data: lines(append(outline(p.Tree, ""), p.Notes...)...)},
		{Name: "build", Data: lines(strings.Join(append(fills, p.Rows()), ";\n"))},
		{Name: "batch", Data: lines(p.Shown)},
	}
}

func outline(op *plan.Operator, indent string) []string {
	lines := []string{indent + op.Name + " [" + op.Maintenance + "]"}
	for _, read := range op.Reads {
		lines = append(lines, indent+"  reads "+read)
	}
	for _, state := range op.State {
		lines = append(lines, indent+"  keeps "+state.Holds)
	}
	for _, in := range op.Inputs {
		lines = append(lines, outline(in, indent+"  ")...)
	}
	return lines
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// record compiles a query on a real server, over schema.sql.
func record(t *testing.T, text string) *answers {
	t.Helper()
	ctx, db := t.Context(), testenv.Postgres(t)
	schema, err := os.ReadFile(filepath.Join(goldenDir, "schema.sql"))
	check(t, err)
	db.Exec(string(schema))
	db.Exec(sql.Install)
	db.Exec("SELECT summaryctl.define('golden', $1)", text)
	address, err := database.Parse(db.URL)
	check(t, err)
	conn, err := address.Connect(ctx, "test")
	check(t, err)
	defer conn.Close()
	d, err := store.LoadDefinition(ctx, conn, 1)
	check(t, err)
	check(t, conn.Do(ctx, "BEGIN"))
	r := newReader(newInspector(ctx, conn, store.Statistics{}), d)
	check(t, r.readDefinition())
	a := &answers{
		SQL: r.definition.SQL, Aggregates: r.definition.Aggregates, SetFunctions: r.definition.SetFunctions,
		Relations: map[string]*query.Relation{}, Fields: map[string][]algebra.Field{}, asked: r,
	}
	a.compile(t)
	for _, relation := range a.Relations {
		relation.Table.OID = uint32(len(relation.Table.Name))<<8 | uint32(relation.Table.Name[len("public.")])
	}
	a.asked = nil
	return a
}

// A golden file shows a change to a plan. Whether the plan is right is for the tests that run it.
func TestGoldenPlans(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(goldenDir, "*.txtar"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no golden files: %v", err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		t.Run(name, func(t *testing.T) {
			golden, err := txtar.ParseFile(path)
			check(t, err)
			answersPath := filepath.Join(goldenDir, "answers", name+".json")
			if *rewrite {
				stored, err := json.Marshal(record(t, string(golden.Comment)))
				check(t, err)
				check(t, os.WriteFile(answersPath, append(stored, '\n'), 0o644))
			}
			stored, err := os.ReadFile(answersPath)
			check(t, err)
			var a answers
			check(t, json.Unmarshal(stored, &a))
			got := txtar.Format(&txtar.Archive{Comment: golden.Comment, Files: a.compile(t)})
			if *rewrite {
				check(t, os.WriteFile(path, got, 0o644))
			} else if changed := diff.Diff(path, txtar.Format(golden), "now", got); changed != nil {
				t.Errorf("the plan has changed; if that is right, run with -rewrite:\n%s", changed)
			}
		})
	}
}

package fuzz

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/internal/test/testenv/cases"
)

// recomputer is an engine that reruns every query, with a defect in those that contain a word.
type recomputer struct {
	conn    *pgx.Conn
	queries map[string]string
	order   []string // of creation
	defect  symptom
	word    string
}

func (r *recomputer) afflicts(query string, defect symptom) bool {
	return r.defect == defect && strings.Contains(query, r.word)
}

func (r *recomputer) Create(ctx context.Context, name, query string) error {
	if r.afflicts(query, refused) {
		return errors.New("not supported")
	}
	r.queries[name], r.order = query, append(r.order, name)
	_, err := r.conn.Exec(ctx, "CREATE TABLE "+name+" AS "+query)
	return err
}

func (r *recomputer) Wait(ctx context.Context) error {
	for _, name := range r.order {
		query := r.queries[name]
		if r.afflicts(query, stuck) {
			return errors.New("timed out")
		}
		if r.afflicts(query, differs) {
			continue
		}
		if _, err := r.conn.Exec(ctx, "DELETE FROM "+name+"; INSERT INTO "+name+" "+query); err != nil {
			return err
		}
	}
	return nil
}

func (r *recomputer) Rebuilds(_ context.Context, name string) (int, error) {
	if r.afflicts(r.queries[name], rebuilt) {
		return 1, nil
	}
	return 0, nil
}

func (r *recomputer) Drop(ctx context.Context, names ...string) error {
	for _, name := range names {
		r.order = slices.DeleteFunc(r.order, func(other string) bool { return other == name })
	}
	_, err := r.conn.Exec(ctx, "DROP TABLE "+strings.Join(names, ", "))
	return err
}

func recomputing(t *testing.T, db *testenv.DB, defect symptom, word string) Options {
	t.Helper()
	conn := db.Connect()
	execute(t, conn, "SET jit = off")
	engine := &recomputer{conn: conn, queries: map[string]string{}, defect: defect, word: word}
	return Options{URL: db.URL, Engine: engine, Seed: 1, Queries: 200, ShrinkFor: 30 * time.Second}
}

func TestACorrectEnginePassesAndNothingIsLeft(t *testing.T) {
	db := testenv.Postgres(t)
	options, passed := recomputing(t, db, "", ""), 0
	options.Queries, options.Constructs, options.Progress = 25, Any, func(n int) { passed = n }
	if err := Run(t.Context(), options); err != nil || passed != 25 {
		t.Fatalf("%d queries passed: %v", passed, err)
	}
	if left := db.Value("SELECT string_agg(relname, ' ') FROM pg_class WHERE relnamespace = 'public'::regnamespace"); left != "NULL" {
		t.Errorf("the run left %s", left)
	}
}

func TestAFaultyEngineIsCaughtAndTheCaseShrunk(t *testing.T) {
	const word = "LEFT JOIN"
	for name, defect := range map[string]symptom{"Stale": differs, "Refuses": refused, "Rebuilds": rebuilt, "Stuck": stuck} {
		t.Run(name, func(t *testing.T) {
			db := testenv.Postgres(t)
			options := recomputing(t, db, defect, word)
			err := Run(t.Context(), options)
			failure, ok := errors.AsType[*Failure](err)
			if !ok || !strings.Contains(failure.Problem, string(defect)) {
				t.Fatalf("got %v, want a failure that says %q", err, defect)
			}
			t.Logf("\n%v", failure)
			if strings.Count(failure.Case, "--@ summary") != 1 || strings.Count(failure.Case, "--@ step") > 1 ||
				strings.Count(failure.Case, ";") > 10 || len(failure.Case) > 800 || !strings.Contains(failure.Case, word) {
				t.Errorf("want a small case, with one summary that has a %s", word)
			}

			options.Seed, options.Queries, options.ShrinkFor = failure.Seed, queriesPerScenario, -1
			if _, ok := errors.AsType[*Failure](Run(t.Context(), options)); !ok {
				t.Errorf("seed %d does not fail again", failure.Seed)
			}
			replay(t, db, failure.Error())
		})
	}
}

// replay requires that a printed failure is a case whose SQL runs.
func replay(t *testing.T, db *testenv.DB, printed string) {
	t.Helper()
	parsed, err := cases.Parse(printed)
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range parsed.Sections {
		db.Exec(section.Body)
	}
}

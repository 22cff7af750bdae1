package summaries_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
	"github.com/summaryctl/summaryctl/summaries"
)

const salesTable = "CREATE TABLE sales (day int, amount int); INSERT INTO sales VALUES (1, 10), (2, 20), (3, 30)"

const dailySales = "SELECT day, sum(amount) AS total FROM sales GROUP BY day"

func TestErrorsHaveOneKindEach(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, salesTable), t.Context()
	kinds := []error{summaries.ErrNotFound, summaries.ErrAlreadyExists, summaries.ErrRefused, summaries.ErrNotInstalled}
	expect := func(what string, want, err error) {
		t.Helper()
		for _, kind := range kinds {
			if err == nil || errors.Is(err, kind) != errors.Is(want, kind) {
				t.Errorf("%s: want only the kind %q, and got %v", what, want, err)
			}
		}
	}
	create := func(name, query string) error {
		_, err := f.Create(ctx, summaries.Definition{Name: name, Query: query})
		return err
	}
	expect("pause in a new database", summaries.ErrNotInstalled, f.Pause(ctx, "daily"))
	f.create("daily", dailySales)
	f.create("all_time", "SELECT sum(total) FROM daily")

	expect("pause", summaries.ErrNotFound, f.Pause(ctx, "nothing"))
	expect("wait", summaries.ErrNotFound, f.Wait(ctx, "nothing"))
	_, err := f.Adopt(ctx, summaries.Definition{Name: "nothing"})
	expect("adopt", summaries.ErrNotFound, err)
	expect("a summary's name", summaries.ErrAlreadyExists, create("daily", "SELECT 1"))
	expect("a table's name", summaries.ErrAlreadyExists, create("sales", "SELECT 1"))
	expect("a volatile query", summaries.ErrRefused, create("x", "SELECT random() FROM sales"))
	expect("an unknown type", summaries.ErrRefused, create("x", "SELECT 1::nothing"))
	expect("a long name", summaries.ErrRefused, create(strings.Repeat("x", 64), "SELECT 1"))
	_, err = f.Drop(ctx, summaries.DropOptions{}, "daily")
	expect("drop under a reader", summaries.ErrRefused, err)
	_, err = f.Freeze(ctx, "daily", "day", "soon")
	expect("a bound of the wrong type", summaries.ErrRefused, err)
}

func TestCallersOwnConnectionSettingsAreUsed(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(salesTable)
	config, err := pgx.ParseConfig(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	config.User = "nobody_until_the_hook_says"
	var logins atomic.Int32
	client, err := summaries.Open(summaries.Config{ConnConfig: config, BeforeConnect: func(_ context.Context, c *pgx.ConnConfig) error {
		logins.Add(1)
		c.User = db.Name
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Create(t.Context(), summaries.Definition{Name: "daily", Query: dailySales}); err != nil || logins.Load() == 0 {
		t.Fatalf("after %d logins: %v", logins.Load(), err)
	}
	db.AssertEqual("daily", dailySales)
}

// An application's transaction may hold locks on the sources while it waits for the summary.
func TestRefreshGetsPastAWorkerThatWaitsForItsCaller(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, salesTable), t.Context()
	f.create("daily", dailySales)
	f.Exec("TRUNCATE sales")
	app := f.Connect()
	_, err := app.Exec(ctx, "SET statement_timeout = '30s'; BEGIN; ALTER TABLE sales ADD note text; INSERT INTO sales VALUES (4, 40)")
	f.must(err)
	f.run()
	testenv.Eventually(t, "the worker to stall", func() bool {
		return f.Value("SELECT EXISTS (SELECT FROM summaryctl.status WHERE stall_cause = 'lock')") == "t"
	})
	_, err = app.Exec(ctx, "SELECT summaryctl.refresh('daily'); COMMIT")
	f.must(err)
	f.AssertEqual("daily", dailySales)
	f.Exec("INSERT INTO sales VALUES (4, 2)")
	f.check()
}

func TestFrozenRowsStayInATarget(t *testing.T) {
	t.Parallel()
	f, ctx, target := newFixture(t, salesTable), t.Context(), testenv.Postgres(t)
	client, err := summaries.Open(summaries.Config{DatabaseURL: f.URL, Targets: map[string]string{"reports": target.URL}})
	f.must(err)
	defer client.Close()
	_, err = client.Create(ctx, summaries.Definition{Name: "daily", Query: dailySales, Target: "reports"})
	f.must(err)
	f.Exec("INSERT INTO sales VALUES (1, 1)")
	_, err = client.Freeze(ctx, "daily", "day", "3")
	f.must(err)
	f.Exec("DELETE FROM sales WHERE day < 3; INSERT INTO sales VALUES (3, 3)")
	_, err = client.Create(ctx, summaries.Definition{Name: "daily", Target: "reports", Replace: true,
		Query: "SELECT count(*) AS n, day, sum(amount) AS total FROM sales GROUP BY day"})
	f.must(err)
	target.AssertEqual("daily", "SELECT n::bigint, day, total::bigint FROM (VALUES (NULL, 1, 11), (NULL, 2, 20), (2, 3, 33)) v(n, day, total)")
	if _, err := client.Drop(ctx, summaries.DropOptions{}, "daily"); !errors.Is(err, summaries.ErrRefused) {
		t.Fatalf("drop gave %v", err)
	}
	f.must(client.Thaw(ctx, "daily"))
	target.AssertEqual("daily", "SELECT 2::bigint AS n, 3 AS day, 33::bigint AS total")
	_, err = client.Drop(ctx, summaries.DropOptions{}, "daily")
	f.must(err)
}

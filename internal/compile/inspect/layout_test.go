package inspect

import (
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/plan"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

// planner returns a database with the tables of the golden files, and a function that compiles a query in it.
func planner(t *testing.T) (*testenv.DB, func(text string) *plan.Plan) {
	db, conn := goldenDatabase(t)
	return db, func(text string) *plan.Plan {
		t.Helper()
		if text != "" {
			db.Exec("SELECT summaryctl.define('s', $1)", text)
		}
		summary, err := store.Find(t.Context(), conn, "s")
		check(t, err)
		d, err := store.LoadDefinition(t.Context(), conn, summary.Definition)
		check(t, err)
		check(t, conn.Do(t.Context(), "BEGIN"))
		defer conn.Rollback()
		compiled, err := Compile(t.Context(), conn, d, 1)
		check(t, err)
		return compiled.Plan
	}
}

func TestStateOfOneShapeGetsDifferentLayouts(t *testing.T) {
	t.Parallel()
	_, compile := planner(t)
	const recursion = "WITH RECURSIVE r(n) AS (SELECT id FROM products UNION SELECT n + %d FROM r WHERE n < 9) TABLE r"
	for _, pair := range [][2]string{
		{"SELECT product, sum(cents) FROM orders GROUP BY 1", "SELECT product, sum(customer) FROM orders GROUP BY 1"},
		{"SELECT product, count(*) FROM orders WHERE cents > 1 GROUP BY 1", "SELECT product, count(*) FROM orders WHERE cents > 2 GROUP BY 1"},
		{"SELECT count(*) FROM products WHERE name = 'c1'", "SELECT count(*) FROM products WHERE name = 'c2'"},
		{"SELECT count(*) FROM orders", "SELECT count(*) FROM products"},
		{"SELECT count(*) + 1 FROM orders", "SELECT count(*) + 2 FROM orders"},
		{"SELECT rank() OVER (ORDER BY cents) FROM orders", "SELECT dense_rank() OVER (ORDER BY cents) FROM orders"},
		{fmt.Sprintf(recursion, 1), fmt.Sprintf(recursion, 2)},
	} {
		if one, other := compile(pair[0]), compile(pair[1]); one.Shape != other.Shape || one.Layout() == other.Layout() {
			t.Errorf("%q have the shapes %s and %s, and the layouts %s and %s", pair, one.Shape, other.Shape, one.Layout(), other.Layout())
		}
	}
}

func TestLayoutOutlastsRenamesAndNewColumns(t *testing.T) {
	t.Parallel()
	db, compile := planner(t)
	before := compile(`WITH RECURSIVE r AS (SELECT id FROM products WHERE parent IS NULL UNION SELECT p.id FROM products p JOIN r ON parent = r.id)
		SELECT r.id, sum(cents) FROM r JOIN orders ON product = r.id GROUP BY 1`)
	db.Exec("ALTER TABLE products RENAME parent TO above; ALTER TABLE products ADD note text; ALTER TABLE products RENAME TO goods; ALTER TABLE orders RENAME cents TO price")
	if after := compile(""); after.Layout() != before.Layout() {
		t.Errorf("the layout has changed from that of\n%s\nto that of\n%s", before, after)
	}
}

func TestOperatorsKnowTheirOrderAndFrame(t *testing.T) {
	root := func(name string) algebra.Node {
		bound, err := storedAnswers(t, name).bind()
		check(t, err)
		return bound.Root
	}
	want := algebra.Frame{Unit: "GROUPS", Start: algebra.FrameBound{Side: -1, Offset: "2"}, End: algebra.FrameBound{Side: 1}, Exclude: "TIES"}
	if window := first[*algebra.Window](root("window_frame")); window.Calls[0].Name != "sum" || window.Calls[0].Frame != want || len(window.Order) != 1 {
		t.Errorf("the window is %+v", window)
	}
	if recursion := first[*algebra.Recursive](root("recursion")); recursion.Distinct || !recursion.Previous.Under(recursion.Step) {
		t.Errorf("the recursion is\n%s", algebra.Print(recursion))
	}
}

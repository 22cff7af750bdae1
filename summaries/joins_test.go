package summaries_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/summaryctl/summaryctl/summaries"
)

const shopTables = `CREATE TABLE customer (id int PRIMARY KEY, name text); CREATE TABLE purchase (id int PRIMARY KEY, customer int, amount int);
	CREATE INDEX by_customer ON purchase (customer);
	INSERT INTO customer SELECT g, 'c' || g FROM generate_series(1, 50) g; INSERT INTO purchase SELECT g, g % 60, g FROM generate_series(1, 200) g`

const purchases = "SELECT c.name, p.amount FROM customer c JOIN purchase p ON p.customer = c.id"

func TestJoinsOnIndexedKeysKeepNoState(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	for i, query := range []string{
		purchases, strings.Replace(purchases, "JOIN", "FULL JOIN", 1),
		"SELECT name FROM customer c WHERE NOT EXISTS (SELECT FROM purchase p WHERE p.customer = c.id)",
		"SELECT c.name, q.amount FROM customer c LEFT JOIN purchase p ON p.customer = c.id LEFT JOIN purchase q ON q.id = p.id + 0 AND q.id = p.id",
	} {
		if plan := f.create(fmt.Sprint("s", i), query); !strings.Contains(fmt.Sprint(allReads(plan.Root)), "by_customer") {
			t.Errorf("the plan of %s does not name its index: %v", query, allReads(plan.Root))
		}
	}
	f.expect("SELECT count(*) FROM pg_class WHERE relname ^@ 'state_'", "0")
	f.run()
	f.Exec("UPDATE customer SET id = id + 50, name = 'moved' WHERE id < 9; UPDATE purchase SET customer = customer + 1; DELETE FROM purchase WHERE customer = 20")
	f.checkWithoutRebuilds()
	f.expect("SELECT count(*) FROM pg_class WHERE relpersistence = 't'", "0")
}

func allReads(op *summaries.Operator) []string {
	reads := op.Reads
	for _, in := range op.Inputs {
		reads = append(reads, allReads(in)...)
	}
	return reads
}

func TestAJoinFollowsItsIndexes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.create("s", purchases)
	stop := f.run()
	f.Exec("REINDEX INDEX CONCURRENTLY by_customer")
	// Statistics and further indexes would give another plan, which waits for a rebuild.
	f.Exec("CREATE UNIQUE INDEX ON purchase (amount); ALTER TABLE customer ADD note text; ANALYZE; UPDATE customer SET name = 'x' WHERE id = 1")
	f.checkWithoutRebuilds()
	stop()
	f.run()
	f.Exec("UPDATE customer SET name = 'y' WHERE id = 1")
	f.checkWithoutRebuilds()

	f.Exec("DROP INDEX by_customer; SELECT pg_sleep(1); UPDATE customer SET name = 'z' WHERE id = 1")
	f.check()
	plan, err := f.Explain(t.Context(), "s")
	if f.must(err); !strings.Contains(fmt.Sprint(plan.Notes), "CREATE INDEX ON public.purchase (customer)") {
		t.Errorf("with the index gone, the notes are %q", plan.Notes)
	}
}

func TestAJoinFollowsNamesThatAreSwapped(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shopTables)
	f.create("s", purchases)
	f.run()
	f.Exec("UPDATE customer SET name = 'x' WHERE id = 1")
	f.check()
	f.Exec(`ALTER TABLE purchase RENAME TO bought; CREATE TABLE purchase (LIKE bought); UPDATE customer SET name = 'y' WHERE id = 2`)
	f.queries["s"] = strings.Replace(purchases, "purchase", "bought", 1)
	f.check()
	f.Exec(`ALTER TABLE bought RENAME amount TO price; ALTER TABLE bought ADD amount int DEFAULT 0; UPDATE customer SET name = 'z' WHERE id = 3`)
	f.queries["s"] = "SELECT c.name, p.price AS amount FROM customer c JOIN bought p ON p.customer = c.id"
	f.checkWithoutRebuilds()
}

func TestAConditionThatCanFailMeetsOnlyRowsThatExistedTogether(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE a (k int PRIMARY KEY, v int); CREATE TABLE b (k int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 2)")
	f.create("s", "SELECT k, 10 / (a.v - b.v) AS ratio FROM a JOIN b USING (k) WHERE 5 / (a.v - b.v) <> 0")
	f.run()
	f.Exec("UPDATE a SET v = 2; UPDATE b SET v = 1")
	f.checkWithoutRebuilds()
}

func TestARollingWindowKeepsNoRowThatHasLeft(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE visit (at timestamptz); INSERT INTO visit SELECT now() - g * interval '1 day' + '1 hour' FROM generate_series(1, 500) g")
	f.create("s", "SELECT at FROM visit WHERE at > now() - interval '30 days'")
	f.expect("SELECT max(reltuples) BETWEEN 30 AND 35 FROM pg_class WHERE relname ^@ 'state_'", "t")
	f.run()
	f.Exec("DELETE FROM visit WHERE at < now() - interval '20 days'; INSERT INTO visit VALUES ('2001-01-01')")
	f.checkWithoutRebuilds()
}

func TestStatePastTheLimitIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (v int)")
	var sums []string
	for i := range 600 {
		sums = append(sums, fmt.Sprintf("sum(v + %d) AS s%[1]d", i))
	}
	_, err := f.Create(t.Context(), summaries.Definition{Name: "s", Query: "SELECT " + strings.Join(sums, ", ") + " FROM t"})
	if err == nil || !strings.Contains(err.Error(), "the limits are") {
		t.Errorf("got %v, want the limit named", err)
	}
}

func TestAPlanThatFailsGivesWayToTheQuery(t *testing.T) {
	t.Parallel()
	// The query stops at its first row, and the plan computes the value for all.
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
	f.create("s", "SELECT id, 10 / v AS share FROM t ORDER BY id LIMIT 1")
	f.Exec("ANALYZE t; ALTER ROLE " + f.Name + " SET enable_sort = off")
	f.Close()
	f.run()
	for _, write := range []string{"INSERT INTO t VALUES (3, 0)", "UPDATE t SET v = 5 WHERE id = 1"} {
		f.Exec(write)
		f.wait()
		if status := f.status("s"); status.State != "live" || !strings.Contains(status.Error, "runs its query") {
			t.Fatalf("status gives %+v", status)
		}
	}
	f.expect("SELECT share FROM s", "2")
	f.Exec("DELETE FROM t WHERE id = 3")
	f.wait()
	f.Exec("UPDATE t SET v = 2") // the run that took in the DELETE may have tried its plan before it
	f.check()
	if status := f.status("s"); status.Error != "" || status.Maintenance != "delta" {
		t.Errorf("it has not returned to deltas: %+v", status)
	}
}

// The function makes the plan's SQL look as if PostgreSQL had rejected it, while the query succeeds.
func TestCompilerFaultIsReportedOrFatal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 0); ANALYZE t;
		CREATE FUNCTION checked(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN IF v = 0 THEN RAISE syntax_error; END IF; RETURN v; END $$`)
	f.Exec("ALTER ROLE " + f.Name + " SET enable_sort = off")
	d := summaries.Definition{Name: "s", Query: "SELECT id, checked(v) FROM t ORDER BY id LIMIT 1"}
	if _, err := f.Create(t.Context(), d); err == nil || !strings.Contains(err.Error(), "compiler fault") {
		t.Fatalf("under the tests' setting, create ended with %v", err)
	}

	f.AdminExec("ALTER ROLE " + f.Name + " SET summaryctl.fail_on_compiler_fault = off")
	f.Close()
	f.create(d.Name, d.Query)
	f.expect("SELECT checked FROM s", "1")
	plan, err := f.Explain(t.Context(), "s")
	f.must(err)
	for where, text := range map[string]string{
		"the log": f.log.String(), "explain": fmt.Sprint(plan.Notes), "doctor": fmt.Sprint(f.Doctor(t.Context(), summaries.NATSOptions{}, time.Hour)),
	} {
		if !strings.Contains(text, "a bug in summaryctl") || !strings.Contains(text, "42601") {
			t.Errorf("%s does not report the fault: %s", where, text)
		}
	}
}

package main

import (
	"fmt"
	"time"
)

// The contenders that several workloads have.
const (
	ours          = "summaryctl"
	noCapture     = "no capture"
	captureAlone  = "capture alone"
	directTrigger = "direct trigger"
	leanOutbox    = "leanest outbox trigger"
	pgIvm         = "pg_ivm"
	refresh       = "REFRESH"
)

// contender is one way to keep the table "totals" equal to totalsQuery, or not to keep it at all.
type contender struct {
	*site
	label string
	// verify catches up if need be, and compares with the query.
	verify func()
}

func (t *trial) withoutCapture(setup ...string) contender {
	return contender{t.newSite(setup...), noCapture, func() {}}
}

// withCapture has summaries and no run. They differ in a filter, and read the same columns.
func (t *trial) withCapture(label string, summaries int, setup ...string) contender {
	s := t.newSite(setup...)
	queries := map[string]string{"totals": totalsQuery}
	for i := 1; i < summaries; i++ {
		queries[fmt.Sprintf("totals_%d", i)] = totalsAbove("orders", i*1000)
	}
	for name, query := range queries {
		s.create(name, query, "--strategy", "incremental")
	}
	return contender{s, label, func() {
		s.call("run", "--once", "--timeout", patience.String(), "--data-dir", s.binary.Dir+"/data")
		for name, query := range queries {
			s.check(name, query)
		}
	}}
}

// withTrigger is what one would write by hand. It follows inserts only, which flatters it.
func (t *trial) withTrigger(setup ...string) contender {
	s := t.newSite(setup...)
	s.exec("CREATE TABLE totals AS "+totalsQuery, "ALTER TABLE totals ADD PRIMARY KEY (product_id)",
		`CREATE FUNCTION add_to_totals() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO totals AS t VALUES (NEW.product_id, 1, NEW.cents)
			ON CONFLICT (product_id) DO UPDATE SET orders = t.orders + 1, cents = t.cents + excluded.cents;
			RETURN NULL;
		END $$`,
		"CREATE TRIGGER add_to_totals AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION add_to_totals()")
	return contender{s, directTrigger, func() { s.check("totals", totalsQuery) }}
}

// withLeanOutbox is the least that any outbox has to do for an insert.
func (t *trial) withLeanOutbox(setup ...string) contender {
	s := t.newSite(setup...)
	s.exec("CREATE TABLE outbox (xid xid8, product_id integer, cents integer)", "CREATE INDEX ON outbox (xid)",
		`CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO outbox SELECT pg_current_xact_id(), product_id, cents FROM new_rows;
			RETURN NULL;
		END $$`,
		"CREATE TRIGGER enqueue AFTER INSERT ON orders REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION enqueue()")
	return contender{s, leanOutbox, func() { s.check("(SELECT count(*) FROM outbox) enqueued", "SELECT count(*) FROM orders") }}
}

// withPgIvm returns no contender if the server lacks the extension.
func (t *trial) withPgIvm(setup ...string) []contender {
	if t.setting.PgIvm == "" {
		return nil
	}
	s := t.newSite(setup...)
	s.createImmv("totals", totalsQuery)
	return []contender{{s, pgIvm, func() { s.check("(SELECT product_id, orders, cents FROM totals) shown", totalsQuery) }}}
}

func (s *site) createImmv(name, query string) {
	s.exec("CREATE EXTENSION IF NOT EXISTS pg_ivm", "LOAD 'pg_ivm'", "ALTER DATABASE "+s.name+" SET session_preload_libraries = 'pg_ivm'",
		fmt.Sprintf("SELECT pgivm.create_immv('%s', $query$%s$query$)", name, query))
}

// compete interleaves the contenders' turns.
func (t *trial) compete(contenders []contender, turn func(contender)) {
	var turns []func()
	for _, c := range contenders {
		turns = append(turns, func() { turn(c) })
	}
	t.interleave(turns...)
}

// competeBriefly gives three times the turns, each shorter. Throughput drifts with a shared machine, and so the
// contenders meet more of the same weather.
func (t *trial) competeBriefly(contenders []contender, turn func(contender, time.Duration)) {
	for range 3 {
		t.compete(contenders, func(c contender) { turn(c, t.duration(2*time.Second)) })
	}
}

// refreshTurn makes a materialized view, and returns a turn that times its refresh.
func (s *site) refreshTurn(query string, measures ...string) func() {
	s.exec("CREATE MATERIALIZED VIEW refreshed AS " + query + " WITH NO DATA")
	s.t.cleanup(func() { s.exec("DROP MATERIALIZED VIEW refreshed") })
	return func() {
		s.t.settle()
		took := timed(func() { s.exec("REFRESH MATERIALIZED VIEW refreshed") })
		for _, measure := range measures {
			s.t.record(measure, refresh, took)
		}
	}
}

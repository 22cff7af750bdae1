package main

const (
	drainTime = "Time to insert or to drain, ms"

	plainInsert  = "inserting with no capture"
	drainOfSums  = "draining count and sum"
	drainOfJoin  = "draining the join"
	drainOfRange = "draining min and max"
)

var drains = workload{
	name: "drains", title: "Draining 1 million inserts into 1,000 groups", run: runDrains,
	goals: []goal{
		{"Draining 1 million inserts, count and sum: time over inserting them", ratio(drainTime, drainOfSums, plainInsert), atMost(0.75)},
		{"The same through a join to 100,000 customers", ratio(drainTime, drainOfJoin, plainInsert), atMost(1)},
		{"The same with min and max of 100,000 values", ratio(drainTime, drainOfRange, plainInsert), atMost(2.5)},
	},
}

func runDrains(t *trial) {
	rows := t.count(1_000_000)
	plain := t.newSite(createOrders)
	t.interleave(
		func() {
			plain.exec("TRUNCATE orders")
			t.settle()
			wal := t.walBytes()
			t.record(drainTime, plainInsert, timed(func() { plain.exec(t.insertOrders(rows)) }))
			t.record(walPerChange, plainInsert, (t.walBytes()-wal)/float64(rows))
			plain.exec("TRUNCATE orders")
		},
		drainTurn(t, drainOfSums, totalsQuery, rows),
		drainTurn(t, drainOfJoin, regionsQuery, rows),
		drainTurn(t, drainOfRange, extremesQuery, rows),
	)
}

// drainTurn leaves the source empty, so that every round does the same work and autovacuum finds none.
func drainTurn(t *trial, label, query string, rows int) func() {
	s := t.newSite(createOrders, t.createCustomers())
	s.create("totals", query, "--strategy", "incremental")
	s.startRun(insertOrder)
	return func() {
		rebuilds := s.status().Rebuilds
		t.settle()
		wal := t.walBytes()
		_, draining := s.timeChange(t.insertOrders(rows), totalCents)
		t.record(drainTime, label, draining)
		t.record(walPerChange, label, (t.walBytes()-wal)/float64(rows))
		if s.status().Rebuilds != rebuilds {
			failf("%s: the summary was rebuilt, so the time is not that of a drain%s", label, s.runLog())
		}
		s.recordState(label, rows)
		s.check("totals", query)
		s.exec("TRUNCATE orders")
		s.wait()
	}
}

package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	oneTableRead = "Read by key of a count and max, µs"
	joinRead     = "Read by key of a join and a count, µs"
	ownWriteRate = "Transactions a second that write and then read their total"

	tableItself  = "the summary table"
	nonePending  = "fresh view, none pending"
	fewPending   = "fresh view, 50 pending"
	manyPending  = "fresh view, 10,000 pending"
	underLoad    = "fresh view, under 2,000 writes a second"
	largerSource = "fresh view, 50 pending, ten times the source"
	withView     = "capture with a fresh view"
)

var fresh = workload{
	name: "fresh", title: "Fresh views over 100,000 orders in 1,000 groups, read by a prepared statement", run: runFresh,
	goals: []goal{
		{"Fresh view of a count and max, with ten times the source: growth", ratio(oneTableRead, largerSource, fewPending), atMost(1.5)},
		{"The same of a join and a count", ratio(joinRead, largerSource, fewPending), atMost(1.5)},
		{"16 writers with a fresh view that nobody reads: tps over capture alone", ratio(transactionRate, withView, captureAlone), atLeast(0.95)},
	},
}

var freshSummaries = []struct{ measure, name, column, query string }{
	{oneTableRead, "highest", "product_id", "SELECT product_id, count(*), max(cents) FROM orders GROUP BY 1"},
	{joinRead, "regions", "region", "SELECT c.region, count(*) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1"},
}

func (t *trial) freshSite(orders int) *site {
	s := t.newSite(createOrders, t.createCustomers(), t.insertOrders(orders), "CREATE INDEX ON orders (customer_id)", "VACUUM ANALYZE")
	for _, summary := range freshSummaries {
		s.create(summary.name, summary.query, "--fresh-view", summary.name+"_now")
		s.exec(fmt.Sprintf("CREATE INDEX ON %s (%s)", summary.name, summary.column))
	}
	return s
}

// timeReads records the median time of reading one group of each summary, through the relation with that suffix.
func (s *site) timeReads(contender, suffix string, reads int) {
	for _, summary := range freshSummaries {
		var times []float64
		for range reads {
			times = append(times, 1000*timed(func() {
				_, err := s.conn.Exec(s.t.ctx, fmt.Sprintf("SELECT * FROM %s%s WHERE %s = $1", summary.name, suffix, summary.column), 1+rand.N(groups))
				must(err)
			}))
		}
		s.t.record(summary.measure, contender, median(times))
	}
}

func (s *site) leavePending(changes int) {
	for i := range changes {
		s.exec(fmt.Sprintf("INSERT INTO orders (customer_id, product_id, cents) VALUES (%d, %d, %d)", 1+rand.N(s.t.customers()), 1+rand.N(groups), i))
	}
}

func runFresh(t *trial) {
	s, larger := t.freshSite(t.count(100_000)), t.freshSite(t.count(1_000_000))
	t.interleave(func() { s.timeReads(nonePending, "_now", 300) })
	s.leavePending(50)
	larger.leavePending(50)
	t.interleave(
		func() { s.timeReads(tableItself, "", 300) },
		func() { s.timeReads(fewPending, "_now", 300) },
		func() { larger.timeReads(largerSource, "_now", 300) },
	)
	s.exec(t.insertOrders(t.count(10_000) - t.count(50)))
	t.interleave(func() { s.timeReads(manyPending, "_now", 5) })
	for _, summary := range freshSummaries {
		s.check(summary.name+"_now", summary.query)
	}

	s.startRun(insertOrder)
	t.interleave(func() {
		loaded := make(chan error)
		go func() { loaded <- catch(func() { s.drive(t.pacedOrders(t.sampleTime())) }) }()
		t.sleep(t.sampleTime() / 3)
		s.timeReads(underLoad, "_now", 100)
		must(<-loaded)
	})
	s.stopRun()
	compareOwnWrites(t)
}

// compareOwnWrites sets a fresh view beside the alternatives that show a transaction its own write.
func compareOwnWrites(t *trial) {
	viewed := t.withoutCapture(createOrders)
	viewed.label = withView
	viewed.create("totals", totalsQuery, "--fresh-view", "totals_now")
	t.compete([]contender{viewed, t.withCapture(captureAlone, 1, createOrders)}, func(c contender) {
		t.settle()
		t.record(transactionRate, c.label, c.drive(load{script: orderScript(t.customers(), 10), clients: 16, duration: t.sampleTime()}).perSecond)
	})
	t.compete(append([]contender{viewed, t.withTrigger(createOrders)}, t.withPgIvm(createOrders)...), func(c contender) {
		relation := "totals"
		if c.label == withView {
			relation = "totals_now"
			c.startRun(insertOrder)
		}
		t.settle()
		script := "BEGIN;\n" + orderScript(t.customers(), 10) + "\nSELECT cents FROM " + relation + " WHERE product_id = :product;\nCOMMIT;"
		t.record(ownWriteRate, c.label, c.drive(load{script: script, clients: 16, duration: t.duration(2 * time.Second)}).perSecond)
		c.stopRun()
	})
	viewed.check("totals_now", totalsQuery)
}

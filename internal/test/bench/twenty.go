package main

import (
	"fmt"
	"time"
)

const (
	primaryCores = "CPU of PostgreSQL, cores"
	noSummary    = "no summary"
)

var twenty = workload{
	name: "twenty", title: "20 summaries (sums, extremes, joins) of one table, at 200 writes a second", run: runTwenty,
	goals: []goal{
		{"20 summaries at 200 writes a second: cores of PostgreSQL, less those of the writes alone", func(f figures) float64 {
			return f.median(key{primaryCores, ours}) - f.median(key{primaryCores, noSummary})
		}, atMost(0.35)},
		{"The same: median lag of a join, ms", value(medianLag, ours), under(150)},
	},
}

func runTwenty(t *trial) {
	setup := []string{createOrders, t.createCustomers(), t.insertOrders(t.count(100_000)), "CREATE INDEX ON orders (customer_id)", "ANALYZE"}
	bare, s := t.newSite(setup...), t.newSite(setup...)
	queries := map[string]string{"totals": regionsQuery}
	for i := 1; i < 20; i++ {
		queries[fmt.Sprintf("totals_%d", i)] = fmt.Sprintf([]string{
			"SELECT c.region, sum(o.cents) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.cents > %d GROUP BY 1",
			"SELECT product_id, count(*), sum(cents) FROM orders WHERE cents > %d GROUP BY 1",
			"SELECT product_id, min(cents), max(cents) FROM orders WHERE cents > %d GROUP BY 1",
		}[i%3], i)
	}
	for name, query := range queries {
		s.create(name, query)
	}
	s.exec("CREATE INDEX ON totals (region)")
	writes := load{script: orderScript(t.customers(), groups), clients: 4, rate: 200, duration: t.duration(5 * time.Second)}
	measureCPU := func(on *site, contender string) {
		t.settle()
		used, start := serverCPU(t.primary), time.Now()
		on.drive(writes)
		t.record(primaryCores, contender, float64(serverCPU(t.primary)-used)/float64(time.Since(start)))
	}
	t.interleave(func() { measureCPU(bare, noSummary) })

	s.startRun(probeInsert)
	s.drive(writes) // each session prepares its statements
	p := probe{s, s.connect()}
	t.interleave(func() { measureCPU(s, ours) }, func() {
		// The probes are half of the writes.
		lags, _ := p.lagsUnder(load{script: writes.script, clients: 4, rate: 100, duration: t.sampleTime()})
		t.record(medianLag, ours, median(lags))
		t.record(tailLag, ours, quantile(lags, 0.99))
	})
	s.wait()
	for name, query := range queries {
		s.check(name, query)
	}
}

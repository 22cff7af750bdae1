package main

import "time"

const (
	medianLag  = "Commit to visible, median, ms"
	tailLag    = "Commit to visible, p99, ms"
	createTime = "Time to create, ms"

	usual       = "usual"
	whileOpen   = "with the open transaction"
	inLastFifth = "in the last fifth of that time"
)

var latency = workload{
	name: "latency", title: "Commit to visible at 2,000 writes a second, for a join over 5 million rows", run: runLatency,
	goals: []goal{
		{"Join over 5 million rows at 2,000 writes a second: REFRESH over median lag", ratio(medianLag, refresh, ours), atLeast(200)},
		{"The same: REFRESH over p99 lag", ratio(tailLag, refresh, ours), atLeast(60)},
	},
}

var openTransaction = workload{
	name: "open", title: "The same load, with a writing transaction left open for 2 minutes", run: runOpenTransaction,
	goals: []goal{
		{"A writing transaction open for 2 minutes: p99 lag over the usual", ratio(tailLag, whileOpen, usual), atMost(5)},
	},
}

// startProbe keeps the join over the shared shop current until the trial ends.
func startProbe(t *trial) probe {
	rows := t.count(5_000_000)
	s := t.sharedShop(rows)
	t.settle()
	t.record(createTime, ours, timed(func() { s.create("totals", regionsQuery) }))
	t.cleanup(func() { s.call("drop", "totals") })
	s.recordState(ours, rows)
	s.exec("CREATE INDEX ON totals (region)")
	s.startRun(probeInsert)
	return probe{s, s.connect()}
}

func (p probe) sample(contender string, duration time.Duration) []float64 {
	p.t.settle()
	lags, achieved := p.lagsUnder(p.t.pacedOrders(duration))
	p.t.record(medianLag, contender, median(lags))
	p.t.record(tailLag, contender, quantile(lags, 0.99))
	p.t.record(achievedRate, contender, achieved.perSecond)
	return lags
}

func runLatency(t *trial) {
	p := startProbe(t)
	t.interleave(func() { p.sample(ours, t.sampleTime()) }, p.refreshTurn(regionsQuery, medianLag, tailLag))
	p.check("totals", regionsQuery)
}

func runOpenTransaction(t *trial) {
	p := startProbe(t)
	t.interleave(func() { p.sample(usual, t.sampleTime()) })

	open, err := p.connect().Begin(t.ctx)
	must(err)
	t.cleanup(func() { open.Rollback(t.ctx) })
	_, err = open.Exec(t.ctx, insertOrder)
	must(err)
	lags := p.sample(whileOpen, t.duration(2*time.Minute))
	late := lags[len(lags)*4/5:]
	t.record(medianLag, inLastFifth, median(late))
	t.record(tailLag, inLastFifth, quantile(late, 0.99))
	must(open.Commit(t.ctx))
	p.wait()
	p.check("totals", regionsQuery)
}

package main

import "time"

const (
	transactionRate = "Transactions a second"
	walPerChange    = "WAL per change, bytes"
	statementTime   = "Time of the statement, ms"

	tenSummaries = "capture alone, ten summaries"
	keepingUp    = "run keeping up"
	backlogTime  = "Time of summaryctl wait after the last write, ms"
)

var writers = workload{
	name: "writers", title: "16 writers, one-row inserts, 10 hot groups", run: runWriters,
	goals: []goal{
		{"16 writers, capture alone: tps over the leanest outbox trigger", pairedRatio(transactionRate, captureAlone, leanOutbox), atLeast(0.95)},
		{"16 writers, capture alone: tps over no capture", pairedRatio(transactionRate, captureAlone, noCapture), target{}},
		{"16 writers, `run` keeping up: tps over the direct trigger", pairedRatio(transactionRate, keepingUp, directTrigger), atLeast(1.3)},
		{"16 writers, `run` keeping up: tps over pg_ivm", pairedRatio(transactionRate, keepingUp, pgIvm), atLeast(7)},
		{"16 writers, capture alone: tps with ten summaries over one", pairedRatio(transactionRate, tenSummaries, captureAlone), atLeast(0.95)},
	},
}

func runWriters(t *trial) {
	contenders := append([]contender{
		t.withoutCapture(createOrders),
		t.withLeanOutbox(createOrders),
		t.withCapture(captureAlone, 1, createOrders),
		t.withCapture(tenSummaries, 10, createOrders),
		t.withCapture(keepingUp, 1, createOrders),
		t.withTrigger(createOrders),
	}, t.withPgIvm(createOrders)...)
	t.competeBriefly(contenders, func(c contender, turn time.Duration) {
		if c.label == keepingUp {
			c.startRun(insertOrder)
		}
		t.settle()
		wal := t.walBytes()
		done := c.drive(load{script: orderScript(t.customers(), 10), clients: 16, duration: turn})
		t.record(transactionRate, c.label, done.perSecond)
		if c.label == keepingUp {
			t.record(backlogTime, c.label, timed(c.wait))
		}
		t.record(walPerChange, c.label, (t.walBytes()-wal)/done.transactions)
		c.stopRun()
	})
	for _, c := range contenders {
		c.verify()
	}
}

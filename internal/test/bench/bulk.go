package main

var bulkInsert = workload{
	name: "bulk", title: "One INSERT of 200,000 rows into 1,000 groups", run: runBulkInsert,
	goals: []goal{
		{"One INSERT of 200,000 rows: time over no capture", ratio(statementTime, captureAlone, noCapture), atMost(1.5)},
	},
}

func runBulkInsert(t *trial) {
	rows := t.count(200_000)
	contenders := append([]contender{
		t.withoutCapture(createOrders), t.withCapture(captureAlone, 1, createOrders), t.withTrigger(createOrders),
	}, t.withPgIvm(createOrders)...)
	t.compete(contenders, func(c contender) {
		if c.label == directTrigger {
			c.exec("VACUUM FULL totals") // the last round left a dead version for each row inserted
		}
		t.settle()
		wal := t.walBytes()
		t.record(statementTime, c.label, timed(func() { c.exec(t.insertOrders(rows)) }))
		t.record(walPerChange, c.label, (t.walBytes()-wal)/float64(rows))
	})
	for _, c := range contenders {
		c.verify()
	}
}

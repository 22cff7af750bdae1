package main

import (
	"fmt"
	"time"
)

const readUpdateTime = "Time of updating a column that is read, ms"

var unreadUpdates = workload{
	name: "updates", title: "Updates in a table of 200,000 rows, of a column that no summary reads unless noted", run: runUnreadUpdates,
	goals: []goal{
		{"One-row updates of an unread column: tps over no capture", ratio(transactionRate, captureAlone, noCapture), atLeast(0.9)},
		{"One UPDATE of an unread column in 200,000 rows: time over no capture", ratio(statementTime, captureAlone, noCapture), atMost(2)},
		{"The same of a column that is read", ratio(readUpdateTime, captureAlone, noCapture), atMost(2)},
		{"The same under pg_ivm", ratio(readUpdateTime, pgIvm, noCapture), target{}},
	},
}

func runUnreadUpdates(t *trial) {
	rows := t.count(200_000)
	setup := []string{createOrders, t.insertOrders(rows), "VACUUM ANALYZE orders"}
	contenders := append([]contender{t.withoutCapture(setup...), t.withCapture(captureAlone, 1, setup...)}, t.withPgIvm(setup...)...)
	script := fmt.Sprintf(`\set id random(1, %d)
\set note random(1, 1000000)
UPDATE orders SET note = :note WHERE id = :id;`, rows)
	t.competeBriefly(contenders, func(c contender, turn time.Duration) {
		t.settle()
		t.record(transactionRate, c.label, c.drive(load{script: script, clients: 16, duration: turn}).perSecond)
	})
	t.compete(contenders, func(c contender) {
		c.exec("VACUUM orders")
		t.settle()
		t.record(statementTime, c.label, timed(func() { c.exec("UPDATE orders SET note = 'seen'") }))
		c.exec("VACUUM orders")
		t.settle()
		t.record(readUpdateTime, c.label, timed(func() { c.exec("UPDATE orders SET cents = cents + 1") }))
	})
	for _, c := range contenders {
		c.verify()
	}
}

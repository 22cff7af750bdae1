package main

import (
	"errors"
	"math"
	"sync"
)

const (
	catchUpTime    = "Time to catch up, ms"
	bulkRebuilds   = "Rebuilds after updating every row"
	singleRebuilds = "Rebuilds after updating one row, in all rounds"

	auto        = "auto"
	incremental = "incremental"
	byRebuild   = "summaryctl rebuild"
)

var strategy = workload{
	name: "strategy", title: "Catching up after an UPDATE of every row of 1 million", run: runStrategy,
	goals: []goal{
		{"UPDATE of 1 million rows: time of `auto` over the better of applying and rebuilding", func(f figures) float64 {
			return math.Max(ratio(catchUpTime, auto, incremental)(f), ratio(catchUpTime, auto, byRebuild)(f))
		}, atMost(1.5)},
		{"UPDATE of one row: rebuilds by `auto`", value(singleRebuilds, auto), none},
	},
}

func runStrategy(t *trial) {
	const updateOne = "UPDATE orders SET cents = cents + 1 WHERE id = 1"
	var contenders []contender
	for _, label := range []string{auto, incremental, byRebuild} {
		// Room on each page makes the UPDATE, which is not timed, quicker.
		s := t.newSite(createOrders+" WITH (fillfactor = 45)", t.insertOrders(t.count(1_000_000)), "VACUUM ANALYZE orders")
		if label == byRebuild {
			s.create("totals", totalsQuery)
		} else {
			s.create("totals", totalsQuery, "--strategy", label)
			s.startRun(updateOne)
		}
		contenders = append(contenders, contender{site: s, label: label})
	}
	var needlessRebuilds float64
	turns := 0
	t.compete(contenders, func(c contender) {
		if turns%len(contenders) == 0 {
			updateAllUncommitted(contenders)
		}
		turns++
		before := c.status().Rebuilds
		t.settle()
		if c.label == byRebuild {
			c.exec("COMMIT")
			t.record(catchUpTime, c.label, timed(func() { c.call("rebuild", "totals") }))
		} else {
			_, catchingUp := c.timeChange("COMMIT", totalCents)
			t.record(catchUpTime, c.label, catchingUp)
		}
		c.check("totals", totalsQuery)
		after := c.status().Rebuilds
		t.record(bulkRebuilds, c.label, after-before)
		if c.label == auto {
			for range 5 {
				c.timeChange(updateOne, totalCents)
			}
			needlessRebuilds += c.status().Rebuilds - after
			c.check("totals", totalsQuery)
		}
	})
	t.record(singleRebuilds, auto, needlessRebuilds)
}

// updateAllUncommitted runs a round's UPDATEs side by side, since they take longer than all that is timed.
// Each contender commits its own in its turn.
func updateAllUncommitted(contenders []contender) {
	var updates sync.WaitGroup
	errs := make([]error, len(contenders))
	for i, c := range contenders {
		updates.Go(func() {
			errs[i] = catch(func() { c.exec("VACUUM orders", "BEGIN", "UPDATE orders SET cents = cents + 1") })
		})
	}
	updates.Wait()
	must(errors.Join(errs...))
}

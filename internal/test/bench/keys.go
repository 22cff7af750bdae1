package main

import (
	"fmt"
	"time"
)

const (
	largeKeyRead = "Read of a key with 10,000 orders, µs"

	viewFew        = "view, 50 pending"
	viewUpdated    = "view, 50 updates to both sides pending"
	functionFew    = "function, 50 pending"
	functionOthers = "function, 10,000 of other keys pending"
	queryForKey    = "the query for that key"
	withFunction   = "capture with a function of one key"
)

var keys = workload{
	name: "keys", title: "One key, read by pgbench with a prepared statement; a key has 100 orders unless it says otherwise", run: runKeys,
	goals: []goal{
		{"Function of one key, a count and max, 50 changes pending: time over reading the table", ratio(oneTableRead, functionFew, tableItself), atMost(8)},
		{"The same of a join and a count", ratio(joinRead, functionFew, tableItself), atMost(8)},
		{"The same of a key with 10,000 orders", ratio(largeKeyRead, functionFew, tableItself), atMost(8)},
		{"Function, 10,000 changes of other keys pending: time over 50 pending", ratio(oneTableRead, functionOthers, functionFew), atMost(3)},
		{"The same of the join", ratio(joinRead, functionOthers, functionFew), atMost(3)},
		{"The same of a key with 10,000 orders", ratio(largeKeyRead, functionOthers, functionFew), atMost(3)},
		{"Fresh view of a count and max, 50 changes pending: time over reading the table", ratio(oneTableRead, viewFew, tableItself), atMost(15)},
		{"The same of a join and a count", ratio(joinRead, viewFew, tableItself), atMost(40)},
		{"The same of the join, when they are updates to both sides", ratio(joinRead, viewUpdated, tableItself), atMost(40)},
		{"16 writers that read their own total through the function: tps over the direct trigger", ratio(ownWriteRate, withFunction, directTrigger), target{}},
	},
}

// keyedRead is a summary with a key, which has the values from 1 to keys.
type keyedRead struct {
	*site
	measure, name, column, query string
	keys                         int
}

// timeRead records how long pgbench takes to read one key. It leaves out the first, which gets the other keys' changes.
func (r keyedRead) timeRead(contender, statement string) {
	r.t.settle()
	script := fmt.Sprintf("\\set key random(2, %d)\n%s;", r.keys, statement)
	r.t.record(r.measure, contender, 1e6/r.drive(load{script: script, clients: 1, duration: time.Second}).perSecond)
}

func (r keyedRead) from(relation string) string {
	return fmt.Sprintf("SELECT * FROM %s WHERE %s = :key", relation, r.column)
}

func (r keyedRead) function() string { return "SELECT * FROM " + r.name + "_now(:key)" }

func (t *trial) keyedReads() (reads []keyedRead) {
	small := t.newSite(createOrders, t.createCustomers(), t.insertOrders(t.count(100_000)),
		"CREATE INDEX ON orders (customer_id)", "CREATE INDEX ON orders (product_id)", "CREATE INDEX ON customers (region)", "VACUUM ANALYZE")
	for _, s := range freshSummaries {
		reads = append(reads, keyedRead{small, s.measure, s.name, s.column, s.query, groups})
	}
	large := t.newSite(createOrders, t.createCustomers(), t.insertOrders(t.count(1_000_000)), "UPDATE orders SET product_id = product_id % 100 + 1",
		"VACUUM FULL orders", "CREATE INDEX ON orders (product_id)", "VACUUM ANALYZE")
	reads = append(reads, keyedRead{large, largeKeyRead, freshSummaries[0].name, freshSummaries[0].column, freshSummaries[0].query, 100})
	for _, r := range reads {
		r.create(r.name, r.query, "--key", r.column, "--fresh-view", r.name+"_now")
		r.exec(fmt.Sprintf("CREATE INDEX ON %s (%s)", r.name, r.column))
	}
	return reads
}

func runKeys(t *trial) {
	reads := t.keyedReads()
	small, join, large := reads[0].site, reads[1], reads[2].site
	each := func(turn func(keyedRead)) {
		t.interleave(func() {
			for _, r := range reads {
				turn(r)
			}
		})
	}
	small.leavePending(50)
	large.leavePending(50)
	each(func(r keyedRead) {
		r.timeRead(tableItself, r.from(r.name))
		r.timeRead(functionFew, r.function())
		r.timeRead(viewFew, r.from(r.name+"_now"))
		r.timeRead(queryForKey, r.from("("+r.query+") q"))
	})

	small.call("run", "--once")
	for i := range 25 {
		small.exec(fmt.Sprintf("UPDATE orders SET customer_id = customer_id %% 100 + 1 WHERE id = %d", i+1), fmt.Sprintf("UPDATE customers SET region = region %% 100 + 1 WHERE id = %d", 3*i+1))
	}
	t.interleave(func() { join.timeRead(viewUpdated, join.from(join.name+"_now")) })

	// Each is a transaction of its own, as an application's are.
	for _, s := range []*site{small, large} {
		s.exec("SET synchronous_commit = off", fmt.Sprintf(`DO $$ DECLARE customer int := (SELECT min(id) FROM customers WHERE region = 1); BEGIN
			FOR i IN 1..%d LOOP INSERT INTO orders (customer_id, product_id, cents) VALUES (COALESCE(customer, 0), 1, i); COMMIT; END LOOP; END $$`, t.count(10_000)))
	}
	each(func(r keyedRead) { r.timeRead(functionOthers, r.function()) })
	for _, r := range reads {
		r.check(fmt.Sprintf("(SELECT f.* FROM generate_series(1, 3) key, %s_now(key) f) f", r.name), fmt.Sprintf("SELECT * FROM (%s) q WHERE %s BETWEEN 1 AND 3", r.query, r.column))
	}
	compareOwnTotals(t)
}

// compareOwnTotals has each writer read the total that it has just added to.
func compareOwnTotals(t *trial) {
	setup := []string{createOrders, "CREATE INDEX ON orders (product_id)", t.insertOrders(t.count(100_000)), "VACUUM ANALYZE"}
	keyed := t.withoutCapture(setup...)
	keyed.label = withFunction
	keyed.create("totals", totalsQuery, "--key", "product_id", "--fresh-view", "totals_now")
	keyed.exec("CREATE INDEX ON totals (product_id)")
	t.compete([]contender{keyed, t.withTrigger(setup...)}, func(c contender) {
		read := "SELECT cents FROM totals WHERE product_id = :product"
		if c.label == withFunction {
			read = "SELECT cents FROM totals_now(:product)"
			c.startRun(insertOrder)
		}
		t.settle()
		script := "BEGIN;\n" + orderScript(t.customers(), groups) + "\n" + read + ";\nCOMMIT;"
		t.record(ownWriteRate, c.label, c.drive(load{script: script, clients: 16, duration: t.duration(2 * time.Second)}).perSecond)
		c.stopRun()
	})
	keyed.check("totals_now", totalsQuery)
}

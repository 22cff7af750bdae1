package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	visibleTime = "From sending the write to visible, ms"
	copyingTime = "Time to create with no index on the join's key, ms"
	afterQuiet  = "summaryctl, after 2 s with no write"

	accountsQuery    = "SELECT a.aid, b.bid, a.abalance, b.bbalance FROM pgbench_accounts a JOIN pgbench_branches b USING (bid)"
	indexBranch      = "CREATE INDEX ON pgbench_accounts (bid)"
	accountsPerScale = 100_000
)

var accounts = workload{
	name: "accounts", title: "pgbench scale 10, every account joined to its branch; one account updated", run: runAccounts,
	goals: []goal{
		{"`create` of a million joined rows, on indexed keys: time over CREATE MATERIALIZED VIEW", ratio(createTime, ours, materializedView), atMost(2)},
		{"The same under pg_ivm", ratio(createTime, pgIvm, materializedView), target{}},
		{"`create` of the same with no index on the join's key, which takes a copy", ratio(copyingTime, ours, materializedView), atMost(2)},
		{"pgbench scale 10, one account updated: REFRESH over time to visible", ratio(visibleTime, refresh, ours), target{}},
		{"The same after 2 s with no write", ratio(visibleTime, refresh, afterQuiet), target{}},
	},
}

func runAccounts(t *trial) {
	branches := t.count(10)
	load := func() *site {
		s := t.newSite()
		s.pgbench("", "--initialize", "--quiet", "--scale="+strconv.Itoa(branches))
		return s
	}
	updateOne := func(s *site) float64 {
		account := 1 + rand.N(branches*accountsPerScale)
		writing, catchingUp := s.timeChange(fmt.Sprintf("UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = %d", account),
			fmt.Sprintf("SELECT abalance FROM balances WHERE aid = %d", account))
		return writing + catchingUp
	}

	s := load()
	s.compareCreation(copyingTime, accountsQuery)
	s.exec(indexBranch)
	s.compareCreation(createTime, accountsQuery)
	s.create("balances", accountsQuery)
	s.recordState(ours, branches*accountsPerScale)
	s.exec("CREATE INDEX ON balances (aid)")
	s.startRun("UPDATE pgbench_accounts SET abalance = 1 WHERE aid = 1")
	turns := []func(){
		func() {
			t.settle()
			t.sleep(t.duration(2 * time.Second))
			t.record(visibleTime, afterQuiet, updateOne(s))
			t.record(visibleTime, ours, t.medianOfSpaced(func() float64 { return updateOne(s) }))
		},
		s.refreshTurn(accountsQuery, visibleTime),
	}
	if t.setting.PgIvm != "" {
		rival := load()
		rival.exec(indexBranch)
		rival.createImmv("balances", accountsQuery)
		turns = append(turns, func() {
			t.settle()
			t.record(visibleTime, pgIvm, t.medianOfSpaced(func() float64 { return updateOne(rival) }))
		})
		t.cleanup(func() { rival.checkLarge("(SELECT aid, bid, abalance, bbalance FROM balances) shown", accountsQuery) })
	}
	t.interleave(turns...)
	s.checkLarge("balances", accountsQuery)
}

// medianOfSpaced takes a few samples of a single write, with pauses between them.
func (t *trial) medianOfSpaced(sample func() float64) float64 {
	var samples []float64
	for range 9 {
		t.sleep(jittered(50 * time.Millisecond))
		samples = append(samples, sample())
	}
	return median(samples)
}

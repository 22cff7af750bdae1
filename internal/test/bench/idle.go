package main

import (
	"fmt"
	"time"
)

const (
	idleCPU         = "CPU of run and PostgreSQL, % of a core"
	idleWAL         = "WAL, bytes"
	idleConnections = "Connections"
)

var idle = workload{
	name: "idle", title: "100 summaries over 10 sources, with no writes", run: runIdle,
	goals: []goal{
		{"100 idle summaries: CPU of `run` and PostgreSQL, % of a core", value(idleCPU, ours), under(2)},
		{"100 idle summaries: WAL, bytes", value(idleWAL, ours), none},
		{"100 idle summaries: connections", value(idleConnections, ours), atMost(20)},
	},
}

func runIdle(t *trial) {
	const perSource = 10
	s := t.newSite()
	queries := map[string]string{}
	var writeToAll string
	for i := range t.count(100) {
		source := fmt.Sprintf("orders_%d", i/perSource)
		if i%perSource == 0 {
			s.exec("CREATE TABLE " + source + " " + orderColumns)
			writeToAll += "INSERT INTO " + source + " (customer_id, product_id, cents) SELECT g, g % 10, g FROM generate_series(1, 1000) g;"
		}
		name := fmt.Sprintf("totals_%d", i)
		queries[name] = totalsAbove(source, i)
		s.create(name, queries[name])
	}
	s.startRun(writeToAll)
	t.sleep(t.duration(3 * time.Second)) // for the outboxes to be trimmed, and the polling to slow down
	s.exec("VACUUM ANALYZE")             // or autovacuum would come during a sample, to tidy up after the creation
	t.settle()

	used := func() time.Duration { return serverCPU(t.primary) + cpuTime(s.run.PID()) }
	window := t.duration(5 * time.Second) // 2% of it is only ten clock ticks
	t.interleave(func() {
		wal, cpu, start := t.walBytes(), used(), time.Now()
		t.sleep(window)
		t.record(idleCPU, ours, 100*float64(used()-cpu)/float64(time.Since(start)))
		t.record(idleWAL, ours, t.walBytes()-wal)
		t.figures.keepHighest(key{idleConnections, ours}, s.number(`SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND backend_type = 'client backend' AND application_name <> 'bench'`))
	})
	for name, query := range queries {
		s.check(name, query)
	}
}

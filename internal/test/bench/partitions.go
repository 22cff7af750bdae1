package main

import "fmt"

const (
	followTime   = "Time to follow, ms"
	batchBuffers = "Buffers read for one change"

	droppedPartition = "a dropped partition"
	wholeRebuild     = "summaryctl rebuild"
	fewPartitions    = "5 partitions"
	manyPartitions   = "500 partitions"

	eventTotals = "SELECT kind, count(*), sum(cents) AS cents, max(cents) AS highest FROM events GROUP BY kind"
)

var partitions = workload{
	name: "partitions", title: "Count, sum and max over 2 million events in 100 partitions", run: runPartitions,
	goals: []goal{
		{"One partition of 100 dropped: a rebuild's time over following it", ratio(followTime, wholeRebuild, droppedPartition), target{}},
		{"Buffers that `run` reads for one change: 500 partitions over 5", ratio(batchBuffers, manyPartitions, fewPartitions), atMost(2)},
	},
}

func (t *trial) eventSite(days, rows int) *site {
	s := t.newSite("CREATE TABLE events (day int, kind int, cents int) PARTITION BY LIST (day)")
	for day := range days {
		s.exec(fmt.Sprintf("CREATE TABLE events_%d PARTITION OF events FOR VALUES IN (%[1]d)", day))
	}
	s.exec(fmt.Sprintf("INSERT INTO events SELECT g %% %d, g %% 23, g %% 101 FROM generate_series(1, %d) g", days, rows), "VACUUM ANALYZE")
	s.create("totals", eventTotals)
	return s
}

const insertEvent = "INSERT INTO events_1 VALUES (1, 1, 1)"

func runPartitions(t *trial) {
	s := t.eventSite(100, max(1000, t.count(2_000_000)))
	s.startRun(insertEvent)
	day := 1
	t.interleave(
		func() {
			t.settle()
			day++
			_, following := s.timeChange(fmt.Sprintf("DROP TABLE events_%d", day), totalCents)
			t.record(followTime, droppedPartition, following)
		},
		func() {
			t.settle()
			t.record(followTime, wholeRebuild, timed(func() { s.call("rebuild", "totals") }))
		},
	)
	s.check("totals", eventTotals)
	s.stopRun()

	// The counts are those of a whole database, so a visit by autovacuum would drown them.
	t.setAutovacuum("off")
	defer t.setAutovacuum("on")
	t.record(batchBuffers, fewPartitions, t.eventSite(5, 1000).buffersPerChange())
	t.record(batchBuffers, manyPartitions, t.eventSite(500, 1000).buffersPerChange())
}

func (t *trial) setAutovacuum(value string) {
	t.administer("ALTER SYSTEM SET autovacuum = " + value)
	t.administer("SELECT pg_reload_conf()")
	t.settle()
}

// buffersPerChange takes two runs, of which one has more changes, so that what starting costs cancels. A session
// reports its counts when it ends.
func (s *site) buffersPerChange() float64 {
	const few, many = 10, 110
	read := func(changes int) float64 {
		const counted = "SELECT blks_hit + blks_read FROM pg_stat_database WHERE datname = current_database()"
		s.exec("SELECT pg_stat_force_next_flush()")
		before := s.number(counted)
		s.startRun(insertEvent)
		for range changes {
			s.timeChange(insertEvent, totalCents)
		}
		s.stopRun()
		s.exec("SELECT pg_sleep(0.2), pg_stat_force_next_flush()")
		return s.number(counted) - before
	}
	read(few) // the first compiles, and warms the caches
	buffers := (read(many) - read(few)) / (many - few)
	if buffers <= 0 {
		failf("%d changes read no more buffers than %d, so something else used the database meanwhile", many, few)
	}
	return buffers
}

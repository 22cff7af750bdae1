package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	everyLaterRow = "The first entry of a ledger corrected: time to catch up, ms"
	manyChanges   = "100,000 scattered changes to a moving average: time to catch up, ms"
)

// There are few periods, because PostgreSQL itself compares each entry with half of them.
const orderTables = `
CREATE TABLE entry (id int PRIMARY KEY, account int NOT NULL, at timestamptz NOT NULL, cents int NOT NULL);
INSERT INTO entry SELECT g, g % 4, timestamptz '2024-01-01' + g * interval '1 minute', g::bigint * 7919 % 100003 FROM generate_series(1, {n}) g;
CREATE INDEX ON entry (account, at); CREATE INDEX ON entry (at);
CREATE TABLE period (since timestamptz PRIMARY KEY, until timestamptz NOT NULL, factor int NOT NULL);
INSERT INTO period SELECT t, t + interval '5 days', 1 FROM generate_series(timestamptz '2024-01-01', (SELECT max(at) FROM entry), '5 days') t;
CREATE TABLE rate (since timestamptz PRIMARY KEY, factor int NOT NULL);
INSERT INTO rate SELECT t, 1 FROM generate_series(timestamptz '2024-01-01', (SELECT max(at) FROM entry), '20 minutes') t;
CREATE TABLE unit (id int PRIMARY KEY, parent int, name text);
INSERT INTO unit SELECT g, NULLIF((g + 18) / 20, 0), 'u' || g FROM generate_series(1, {n}) g; CREATE INDEX ON unit (parent)`

// shape is a query that reads its whole source, a write that changes few of its rows, and a number that shows the write.
type shape struct{ name, query, write, shown string }

const (
	correctLastEntry = "UPDATE entry SET cents = cents + 1 WHERE id = {n}"
	lastEntry        = "SELECT v FROM shown WHERE id = {n}"
	movingAverage    = "SELECT id, avg(cents) OVER (ORDER BY id ROWS 6 PRECEDING) AS v FROM entry"
)

// Each has a column id, which readers would index.
var shapes = []shape{
	{"Running balance", "SELECT id, sum(cents) OVER (PARTITION BY account ORDER BY at) AS v FROM entry", correctLastEntry, lastEntry},
	{"Moving average", movingAverage, correctLastEntry, lastEntry},
	{"Leaderboard", "SELECT id, rank() OVER (ORDER BY cents DESC) AS v FROM entry", correctLastEntry, lastEntry},
	{
		"Median", "SELECT account AS id, percentile_cont(0.5) WITHIN GROUP (ORDER BY cents) AS v, sum(cents) FROM entry GROUP BY 1",
		correctLastEntry, "SELECT sum(sum) FROM shown",
	},
	{
		"Join on a range", "SELECT r.since AS id, sum(e.cents * r.factor) AS v FROM period r JOIN entry e ON e.at >= r.since AND e.at < r.until GROUP BY 1",
		correctLastEntry, "SELECT sum(v) FROM shown",
	},
	{
		"Latest rate", "SELECT id, (SELECT factor FROM rate WHERE since <= e.at ORDER BY since DESC LIMIT 1) AS v FROM entry e",
		"UPDATE rate SET factor = factor + 1 WHERE since = '2024-01-01'", "SELECT v FROM shown WHERE id = 1",
	},
	{
		"Paths in a tree", `WITH RECURSIVE walk AS (SELECT id, name AS path FROM unit WHERE parent IS NULL
			UNION ALL SELECT u.id, path || '/' || u.name FROM walk JOIN unit u ON u.parent = walk.id) TABLE walk`,
		"UPDATE unit SET name = name || 'x' WHERE id = {n}", "SELECT length(path) FROM shown WHERE id = {n}",
	},
}

func (s shape) visible() string { return s.name + ": from sending one write to visible, ms" }
func (s shape) created() string { return s.name + ": time to create, ms" }

var orders = workload{name: "orders", title: "Windows, percentiles, range joins and recursion over a million rows", run: runOrders, goals: orderGoals()}

func orderGoals() (goals []goal) {
	for _, s := range shapes {
		goals = append(goals,
			goal{s.name + " over a million rows: REFRESH over time to visible", ratio(s.visible(), refresh, ours), atLeast(100)},
			goal{"The same: `create` over CREATE MATERIALIZED VIEW", ratio(s.created(), ours, materializedView), atMost(3)})
	}
	return slices.Concat(goals, []goal{
		{"A change to every later row of a million: time over a rebuild", ratio(everyLaterRow, ours, byRebuild), atMost(1.5)},
		{"100,000 changes to a window in one batch: time of `auto` over a rebuild", ratio(manyChanges, ours, byRebuild), atMost(1)},
	})
}

func runOrders(t *trial) {
	sized := strings.NewReplacer("{n}", fmt.Sprint(max(t.count(1_000_000), 100))).Replace
	s := t.newSite(sized(orderTables), "VACUUM ANALYZE")
	for _, shape := range shapes {
		// The last summary that was made serves for the writes.
		t.interleave(func() {
			t.settle()
			t.record(shape.created(), materializedView, timed(func() { s.exec("CREATE MATERIALIZED VIEW made AS " + shape.query) }))
			t.settle()
			t.record(shape.visible(), refresh, timed(func() { s.exec("REFRESH MATERIALIZED VIEW made") }))
			s.exec("DROP MATERIALIZED VIEW made")
		}, func() {
			if s.number("SELECT count(to_regclass('shown'))") > 0 {
				s.call("drop", "shown")
			}
			t.settle()
			t.record(shape.created(), ours, timed(func() { s.create("shown", shape.query) }))
		})
		s.exec("CREATE INDEX ON shown (id)")
		s.startRun(sized(shape.write))
		t.interleave(func() {
			t.settle()
			t.record(shape.visible(), ours, t.medianOfSpaced(func() float64 {
				writing, catchingUp := s.timeChange(sized(shape.write), sized(shape.shown))
				return writing + catchingUp
			}))
		})
		s.checkLarge("shown", shape.query)
		s.stopRun()
	}
	s.call("drop", "shown")
	s.compareWithRebuild(everyLaterRow, "SELECT id, sum(cents) OVER (ORDER BY at) AS v FROM entry", "UPDATE entry SET cents = cents + 1 WHERE id = 1", sized(lastEntry))
	s.compareWithRebuild(manyChanges, movingAverage, sized("UPDATE entry SET cents = cents + 1 WHERE ({n} - id) % 10 = 0"), sized(lastEntry))
}

// compareWithRebuild times run on a write, and a rebuild that has the same difference to write.
func (s *site) compareWithRebuild(measure, query, write, shown string) {
	s.create("shown", query)
	s.exec("CREATE INDEX ON shown (id)")
	s.t.interleave(func() {
		s.exec("VACUUM")
		s.startRun("SELECT")
		s.t.settle()
		_, catchingUp := s.timeChange(write, shown)
		s.t.record(measure, ours, catchingUp)
		s.stopRun()
	}, func() {
		s.exec("VACUUM", write)
		s.t.settle()
		s.t.record(measure, byRebuild, timed(func() { s.call("rebuild", "shown") }))
	})
	s.checkLarge("shown", query)
	s.call("drop", "shown")
}

package main

import "fmt"

const (
	stateShare = "State over the size of the sources, in thousandths"
	batchTime  = "Time to apply a change to both sides of a join, ms"

	smallBatch = "2,000 rows of each"
	largeBatch = "20,000 rows of each"

	starJoin = `sales s JOIN buyers b ON b.id = s.buyer JOIN wares w ON w.id = s.ware JOIN shops h ON h.id = s.shop JOIN days d ON d.id = s.day`
	starSum  = "SELECT b.segment, w.brand, h.region, d.year, sum(s.cents) AS cents FROM " + starJoin + " GROUP BY 1, 2, 3, 4"
)

var starJoins = []struct{ label, query string }{
	{"five tables and a sum", starSum},
	{"inner join of two", "SELECT s.id, b.segment FROM sales s JOIN buyers b ON b.id = s.buyer WHERE s.shop = 1"},
	{"outer join", "SELECT b.segment, count(s.id) FROM buyers b LEFT JOIN sales s ON s.buyer = b.id GROUP BY 1"},
	{"anti join", "SELECT b.id FROM buyers b WHERE NOT EXISTS (SELECT FROM sales s WHERE s.buyer = b.id AND s.cents > 90000)"},
}

var star = workload{
	name: "star", title: "A million sales with four dimensions, and an index on every key", run: runStar,
	goals: []goal{
		{"Inner, outer and anti joins on indexed keys: the largest state over the sources' size", largestShare, atMost(0.05)},
		{"`create` of five tables and a sum: time over CREATE MATERIALIZED VIEW", ratio(createTime, ours, materializedView), atMost(3)},
		{"The same under pg_ivm", ratio(createTime, pgIvm, materializedView), target{}},
		{"Ten times the batch, with both sides of a join changed: growth of the time", ratio(batchTime, largeBatch, smallBatch), atMost(15)},
	},
}

func largestShare(f figures) (largest float64) {
	for _, join := range starJoins {
		largest = max(largest, f.median(key{stateShare, join.label})/1000)
	}
	return largest
}

func (t *trial) starTables() []string {
	buyers, wares := t.count(200_000), t.count(20_000)
	dimension := func(table, column string, rows, values int) string {
		return fmt.Sprintf(`CREATE TABLE %s (id int PRIMARY KEY, %s int NOT NULL, name text NOT NULL);
			INSERT INTO %[1]s SELECT g, g %% %[4]d, md5(g::text) FROM generate_series(0, %[3]d - 1) g`, table, column, rows, values)
	}
	return []string{
		dimension("buyers", "segment", buyers, 5), dimension("wares", "brand", wares, 25), dimension("shops", "region", 200, 5), dimension("days", "year", 1000, 3),
		fmt.Sprintf(`CREATE TABLE sales AS SELECT g::int AS id, (g * 7919 %% 1000003 %% %d)::int AS buyer, (g * 104729 %% 1000033 %% %d)::int AS ware,
			(g %% 199)::int AS shop, (g %% 997)::int AS day, (g * 31 %% 100000)::int AS cents FROM generate_series(1::bigint, %d) g`, buyers, wares, t.count(1_000_000)),
		"ALTER TABLE sales ADD PRIMARY KEY (id); CREATE INDEX ON sales (buyer); CREATE INDEX ON sales (ware); CREATE INDEX ON sales (shop); CREATE INDEX ON sales (day)",
		"VACUUM ANALYZE",
	}
}

func runStar(t *trial) {
	s := t.newSite(t.starTables()...)
	size := s.number("pg_table_size('sales') + pg_table_size('buyers')")
	for _, join := range starJoins {
		s.create("totals", join.query)
		t.record(stateShare, join.label, 1000*s.status().StateBytes/size)
		s.call("drop", "totals")
	}
	s.compareCreation(createTime, starSum)

	const query = "SELECT b.segment, sum(s.cents) AS cents FROM sales s JOIN buyers b ON b.id = s.buyer GROUP BY 1"
	s.create("totals", query, "--strategy", "incremental")
	s.startRun("UPDATE sales SET cents = cents + 1 WHERE id = 1")
	turn := func(label string, rows int) func() {
		return func() {
			t.settle()
			// The changed sales are those of the changed buyers, which is the case that a nested loop makes quadratic.
			_, applying := s.timeChange(fmt.Sprintf(`UPDATE buyers SET segment = (segment + 1) %% 5 WHERE id < %d;
				UPDATE sales SET cents = cents + 1 WHERE id IN (SELECT min(id) FROM sales WHERE buyer < %[1]d GROUP BY buyer)`, t.count(rows)), totalCents)
			t.record(batchTime, label, applying)
		}
	}
	t.interleave(turn(smallBatch, 2000), turn(largeBatch, 20_000))
	s.check("totals", query)
}

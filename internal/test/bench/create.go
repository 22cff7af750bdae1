package main

const materializedView = "CREATE MATERIALIZED VIEW"

var create = workload{
	name: "create", title: "Creating a count and sum over 10 million rows", run: runCreate,
	goals: []goal{
		{"`create` over 10 million rows: time over CREATE MATERIALIZED VIEW", ratio(createTime, ours, materializedView), atMost(2)},
	},
}

func runCreate(t *trial) {
	rows := t.count(10_000_000)
	s := t.sharedShop(rows)
	t.interleave(
		func() {
			t.settle()
			t.record(createTime, materializedView, timed(func() { s.exec("CREATE MATERIALIZED VIEW expected AS " + totalsQuery) }))
			s.exec("DROP TABLE IF EXISTS answer", "CREATE TABLE answer AS TABLE expected", "DROP MATERIALIZED VIEW expected")
		},
		func() {
			t.settle()
			t.record(createTime, ours, timed(func() { s.create("totals", totalsQuery) }))
			s.recordState(ours, rows)
			s.check("totals", "TABLE answer") // nothing writes, so the view's answer stands
			s.call("drop", "totals")
		},
	)
}

// compareCreation times making a summary of a query, a materialized view and pg_ivm's. It leaves none of them.
func (s *site) compareCreation(measure, query string) {
	turn := func(contender string, create, drop func()) func() {
		return func() {
			s.t.settle()
			s.t.record(measure, contender, timed(create))
			drop()
		}
	}
	turns := []func(){
		turn(materializedView, func() { s.exec("CREATE MATERIALIZED VIEW made AS " + query) }, func() { s.exec("DROP MATERIALIZED VIEW made") }),
		turn(ours, func() { s.create("made", query) }, func() { s.call("drop", "made") }),
	}
	if s.t.setting.PgIvm != "" {
		turns = append(turns, turn(pgIvm, func() { s.createImmv("made", query) }, func() { s.exec("DROP TABLE made") }))
	}
	s.t.interleave(turns...)
}

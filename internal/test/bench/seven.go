package main

import "fmt"

const (
	oneClaim = "summaryctl, one new claim"
	oneHold  = "summaryctl, a hold that blocks 1 claim in 250"

	claimsQuery = `SELECT DISTINCT coalesce(c.queue_id, r.queue_id) AS queue_id, q.label, count(c.id) AS claims
		FROM request r, claim c, claim_phase p, queue q
		WHERE r.id = c.request_id AND c.queue_id = q.id AND p.claim_id = c.id
			AND (p.phase = 'open' OR (p.phase = 'review' AND p.urgent))
			AND NOT EXISTS (SELECT 1 FROM claim_lock l, lock_kind k, hold h
				WHERE l.lock_id = k.id AND k.hold_id = h.id AND l.claim_id = c.id AND h.blocking = 'Y')
		GROUP BY coalesce(c.queue_id, r.queue_id), q.label
		ORDER BY q.label`

	// claimTables takes the numbers of claims and of requests.
	claimTables = `
		CREATE TABLE queue (id integer PRIMARY KEY, label text NOT NULL);
		CREATE TABLE request (id integer PRIMARY KEY, queue_id integer);
		CREATE TABLE claim (id integer PRIMARY KEY, request_id integer, queue_id integer);
		CREATE TABLE claim_phase (claim_id integer, phase text, urgent boolean, PRIMARY KEY (claim_id, phase));
		CREATE TABLE hold (id integer PRIMARY KEY, blocking char(1));
		CREATE TABLE lock_kind (id integer PRIMARY KEY, hold_id integer);
		CREATE TABLE claim_lock (claim_id integer, lock_id integer, PRIMARY KEY (claim_id, lock_id));
		INSERT INTO queue SELECT g, 'queue ' || g FROM generate_series(1, 100) g;
		INSERT INTO request SELECT g, 1 + g %% 100 FROM generate_series(1, %[2]d) g;
		INSERT INTO claim SELECT g, 1 + g * 7 %% %[2]d, CASE WHEN g %% 9 <> 0 THEN 1 + g %% 100 END FROM generate_series(1, %[1]d) g;
		INSERT INTO claim_phase SELECT g, (ARRAY['open', 'review', 'done'])[1 + g %% 7 %% 3], g %% 2 = 0 FROM generate_series(1, %[1]d) g;
		INSERT INTO hold SELECT g, CASE g %% 2 WHEN 0 THEN 'Y' ELSE 'N' END FROM generate_series(1, 50) g;
		INSERT INTO lock_kind SELECT g, 1 + g %% 50 FROM generate_series(1, 200) g;
		INSERT INTO claim_lock SELECT g * 5, 1 + g %% 200 FROM generate_series(1, %[1]d / 5) g`
)

var sevenTables = workload{
	name: "seven", title: "A count over four joined tables with NOT EXISTS over three more; 500,000 claims", run: runSevenTables,
	goals: []goal{
		{"Seven tables, one new claim: REFRESH over time to visible", ratio(visibleTime, refresh, oneClaim), target{}},
	},
}

func runSevenTables(t *trial) {
	const totalClaims = "SELECT sum(claims) FROM workable"
	claims := max(1000, t.count(500_000)) // with fewer, the hold might block none
	requests, locks := claims/5, claims/5
	s := t.newSite(fmt.Sprintf(claimTables, claims, requests), "VACUUM ANALYZE")
	t.record(createTime, ours, timed(func() { s.create("workable", claimsQuery) }))
	s.recordState(ours, 2*claims+requests+locks)

	newClaim := func() string {
		claims++
		return fmt.Sprintf("INSERT INTO claim VALUES (%[1]d, 1, 1); INSERT INTO claim_phase VALUES (%[1]d, 'open', false)", claims)
	}
	timeToVisible := func(write string) float64 {
		writing, catchingUp := s.timeChange(write, totalClaims)
		return writing + catchingUp
	}
	s.startRun(newClaim())
	t.interleave(
		func() {
			t.settle()
			t.record(visibleTime, oneClaim, t.medianOfSpaced(func() float64 { return timeToVisible(newClaim()) }))
			t.record(visibleTime, oneHold, timeToVisible("UPDATE hold SET blocking = CASE blocking WHEN 'Y' THEN 'N' ELSE 'Y' END WHERE id = 4"))
		},
		s.refreshTurn(claimsQuery, visibleTime),
	)
	s.check("workable", claimsQuery)
}

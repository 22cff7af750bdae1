package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The load is a bank in which money only moves. Each writer has accounts and branches of its own, so no write
// has a reason to wait or fail, while all of them meet in the summaries' groups.
const (
	writers  = 4
	accounts = 120
	branches = 12
	opening  = 1000
)

// Every transaction raises some account's touches, so their sum tells how far a summary has come. Every balance has two
// decimals, since max() may give either of 1000 and 1000.00.
var schema = fmt.Sprintf(`
CREATE TABLE branches (id int PRIMARY KEY, region int NOT NULL, remark text);
CREATE TABLE accounts (id int PRIMARY KEY, branch int NOT NULL, balance numeric NOT NULL, touches int NOT NULL, remark text);
CREATE TABLE ledger (id bigserial PRIMARY KEY, account int NOT NULL, amount numeric NOT NULL, memo text, remark text);
CREATE INDEX ON ledger (account);
INSERT INTO branches SELECT i, i %% 3 FROM generate_series(0, %[1]d - 1) i;
INSERT INTO accounts SELECT i, i %% %[1]d, %[3]d.00, 0 FROM generate_series(0, %[2]d - 1) i`, branches, accounts, opening)

type summary struct {
	name, strategy, query string
	// invariant is an aggregate over the summary that is true of every snapshot of the sources.
	invariant string
	remote    bool // in the target, if there is one
	// oracle is what it must equal, where that is not its query: it reads another summary, or has frozen rows.
	oracle string
	purged bool // it loses rows, so its touches say nothing of how far it has come
}

func (s summary) expected() string { return cmp.Or(s.oracle, s.query) }

var allMoney = fmt.Sprintf("sum(balance) = %d AND sum(accounts) = %d", accounts*opening, accounts)

// chooseSummaries returns the seven that differ in kind, and then as many sums, extremes and joins as make up the count.
func chooseSummaries(count int) []summary {
	all := slices.Concat(bankSummaries, eventSummaries)
	for i := len(all); i < count; i++ {
		all = append(all, summary{
			name: fmt.Sprintf("totals_%d", i), strategy: "auto", invariant: allMoney, remote: i%4 == 0,
			query: fmt.Sprintf([]string{
				"SELECT id %% %d AS lot, %s FROM accounts GROUP BY 1",
				"SELECT branch %% %d AS lot, %s, min(balance), max(balance) FROM accounts GROUP BY 1",
				"SELECT (a.id + region) %% %d AS lot, %s FROM accounts a JOIN branches b ON b.id = a.branch GROUP BY 1",
			}[i%3], i, "sum(balance) AS balance, count(*) AS accounts, sum(touches) AS touches"),
		})
	}
	return all
}

var bankSummaries = []summary{
	{
		name: "region_totals", strategy: "incremental", invariant: allMoney,
		query: `SELECT region, sum(balance) AS balance, count(*) AS accounts, max(balance) AS richest, sum(touches) AS touches
			FROM accounts a JOIN branches b ON b.id = a.branch GROUP BY region`,
	},
	{
		name: "grand_total", strategy: "auto", invariant: allMoney + " AND count(*) = 1",
		query:  "SELECT sum(balance) AS balance, sum(accounts) AS accounts, sum(touches) AS touches FROM region_totals",
		oracle: "SELECT sum(balance) AS balance, count(*)::numeric AS accounts, sum(touches)::numeric AS touches FROM accounts",
	},
	{
		name: "reconciliation", strategy: "incremental", remote: true,
		invariant: fmt.Sprintf("bool_and(balance - booked = %d) AND sum(booked) = 0 AND count(*) = %d", opening, accounts),
		query: `SELECT id, balance, COALESCE(booked, 0) AS booked, memos, touches FROM accounts
			LEFT JOIN (SELECT account, sum(amount) AS booked, sum(length(memo)) AS memos FROM ledger GROUP BY account) l ON account = id`,
	},
	{
		name: "ranking", strategy: "auto", remote: true, invariant: allMoney + " AND count(DISTINCT (region, place)) = count(*)",
		query: `SELECT a.id, region, balance, 1 AS accounts, touches, row_number() OVER (PARTITION BY region ORDER BY balance, a.id) AS place
			FROM accounts a JOIN branches b ON b.id = a.branch`,
	},
}

// transaction returns a writer's next transaction, without its BEGIN and COMMIT.
func transaction(random *rand.Rand, writer int) string {
	own := func(count int) int { return random.IntN(count/writers)*writers + writer }
	book := func(account, cents int) string {
		return fmt.Sprintf(`UPDATE accounts SET balance = balance + %[2]d * 0.01, touches = touches + 1 WHERE id = %[1]d;
			INSERT INTO ledger (account, amount) VALUES (%[1]d, %[2]d * 0.01)`, account, cents)
	}
	account, cents := own(accounts), 1+random.IntN(9999)
	var between string
	switch n := random.IntN(100); {
	case n < 10:
		between = fmt.Sprintf("UPDATE accounts SET branch = %d WHERE id = %d", random.IntN(branches), account)
	case n < 15:
		between = fmt.Sprintf("UPDATE branches SET region = %d WHERE id = %d", random.IntN(5), own(branches))
	case n < 20:
		between = fmt.Sprintf(`WITH closed AS (DELETE FROM accounts WHERE id = %d RETURNING id, branch, balance, touches)
			INSERT INTO accounts (id, branch, balance, touches) TABLE closed`, account)
	case n < 40: // keeps the ledger small
		between = fmt.Sprintf(`WITH folded AS (DELETE FROM ledger WHERE account = %d RETURNING account, amount)
			INSERT INTO ledger (account, amount) SELECT account, sum(amount) FROM folded GROUP BY account`, account)
	case n < 45:
		between = "SAVEPOINT mistake; " + book(account, cents) + "; ROLLBACK TO mistake"
	case n < 48: // stays open over several batches
		between = "SELECT pg_sleep(0.15)"
	case n < 49: // takes several messages
		between = fmt.Sprintf(`INSERT INTO ledger (account, amount, memo)
			SELECT %d, i %% 2 * 2 - 1, repeat(md5(i::text), 20) FROM generate_series(1, 500) i`, account)
	}
	return strings.Join([]string{
		betweenMigrations, book(account, -cents), between, book(own(accounts), cents), bookEvents(random.IntN(2), random.IntN(5), cents),
	}, ";\n")
}

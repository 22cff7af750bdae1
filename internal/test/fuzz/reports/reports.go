// Package reports draws the statements that an application's reports send, with parameters, over one small schema.
package reports

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Schema makes the tables, with NULLs, duplicates and rows that nothing joins. It takes a seed between 0 and 1.
const Schema = `SELECT setseed(%g);
CREATE TYPE tier AS ENUM ('free', 'team', 'large');
CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql RETURN CASE WHEN random() > 0.1 THEN floor(random() * n)::int + 1 END;
CREATE TABLE orgs (id int PRIMARY KEY, region varchar(9), tier tier);
CREATE TABLE users (id int PRIMARY KEY, org bigint, name text, active bool);
CREATE TABLE events (id int PRIMARY KEY, org int, who int, kind varchar(9), day date, at timestamptz, n smallint, cents bigint, price numeric, ratio real, took interval, paid bool);
CREATE TABLE tags (id int PRIMARY KEY, org int, event int, label text);
CREATE TABLE refunds (id int PRIMARY KEY, org int, event int, cents int);
CREATE TABLE bans (id int PRIMARY KEY, org int, who int);
INSERT INTO orgs SELECT i, 'r' || pick(2), (enum_range(NULL::tier))[pick(3)] FROM generate_series(1, 4) i;
INSERT INTO users SELECT i, pick(4), 'u' || pick(5), pick(3) > 1 FROM generate_series(1, 12) i;
INSERT INTO events SELECT i, pick(5), pick(14), 'k' || pick(3), date '2026-01-28' + pick(8), timestamptz '2026-01-31' + pick(50) * interval '1 hour', pick(5), pick(900) - 100,
  round(pick(9) / 4.0, 2), pick(40) / 8.0, pick(90) * interval '1 minute', pick(2) = 1 FROM generate_series(1, 90) i;
INSERT INTO tags SELECT i, pick(4), pick(70), 't' || pick(3) FROM generate_series(1, 80) i;
INSERT INTO refunds SELECT i, pick(4), pick(60), pick(50) FROM generate_series(1, 40) i;
INSERT INTO bans SELECT i, pick(4), pick(14) FROM generate_series(1, 5) i;
ANALYZE`

// Parameter has some values that rows have, and one that none has.
type Parameter struct {
	Present []string
	Absent  string
	// Fixed is set if it stands for a constant that an ORM writes.
	Fixed bool
}

var (
	org   = Parameter{Present: []string{"1", "2", "3", "4"}, Absent: "99"}
	kind  = Parameter{Present: []string{"k1", "k2", "k3"}, Absent: "none"}
	day   = Parameter{Present: []string{"2026-01-29", "2026-01-31", "2026-02-02", "2026-02-05"}, Absent: "2030-01-01"}
	small = Parameter{Present: []string{"1", "2", "3"}, Absent: "0"}
)

// Report is a statement, and the parts from which a test can tell which rows it reads.
type Report struct {
	SQL        string
	Parameters []Parameter
	// Input is the FROM and WHERE clauses, and Groups the expressions that are its first columns. Both are empty unless it
	// is one GROUP BY.
	Input  string
	Groups []string
	// Tables has the alias of each table in that FROM clause.
	Tables map[string]string
}

type drawer struct {
	*rand.Rand
	Report
	tenant string // the parameter that is the org
	keys   []string
	// exact is set if all parameters in WHERE are compared for equality.
	exact bool
}

func (d *drawer) one(choices ...string) string { return choices[d.IntN(len(choices))] }

// fill gives each name in braces a new parameter, and {tenant} the same one each time.
func (d *drawer) fill(text string) string {
	known := map[string]Parameter{
		"org": org, "kind": kind, "day": day, "small": small, "zero": {Present: []string{"0"}, Fixed: true}, "one": {Present: []string{"1"}, Fixed: true},
		"region": {Present: []string{"r1", "r2"}, Absent: "r9"}, "tier": {Present: []string{"free", "team"}, Absent: "large"},
		"bool": {Present: []string{"true"}, Absent: "false"}, "price": {Present: []string{"0.5", "1.250", "2"}, Absent: "7.7"},
		"unit": {Present: []string{"month", "week"}, Absent: "year"}, "kinds": {Present: []string{"{k1,k3}", "{k2,NULL}"}, Absent: "{}"},
	}
	for {
		before, rest, found := strings.Cut(text, "{")
		if !found {
			return text
		}
		name, after, _ := strings.Cut(rest, "}")
		if name == "tenant" && d.tenant == "" {
			d.tenant = d.fill("{org}")
		}
		number := d.tenant
		if name != "tenant" {
			d.Parameters = append(d.Parameters, known[name])
			number = fmt.Sprint("$", len(d.Parameters))
		}
		text = before + number + after
	}
}

func (d *drawer) input() string {
	d.keys = []string{"e.kind", "e.day", "e.org", "e.paid", "e.who", "e.n % 2", "date_trunc('day', e.at)", "COALESCE(e.kind, '-')", "e.price"}
	from, where := "events e", []string{d.one("e.org = {tenant}", "{tenant} = e.org")}
	d.Tables = map[string]string{"events": "e"}
	switch d.IntN(8) {
	case 0:
		from, where = "(SELECT * FROM events WHERE org = {tenant} AND n > 1) e", nil
	case 1:
		from, where = "(SELECT DISTINCT ON (who, kind) * FROM events WHERE org = {tenant} ORDER BY who, kind, id DESC) e", nil
	case 2:
		from, where = "(SELECT * FROM events WHERE org = {tenant} AND paid UNION ALL SELECT * FROM events WHERE org = {tenant} AND n < 3) e", nil
	}
	if d.IntN(3) == 0 {
		from += d.one(" JOIN orgs o ON o.id = e.org", " LEFT JOIN orgs o ON o.id = e.org", " JOIN orgs o ON o.id = e.org AND o.region = {region}", " JOIN orgs o ON o.id = {tenant}",
			" JOIN orgs o ON o.id = e.org AND o.tier = {tier}")
		d.keys, d.Tables["orgs"] = append(d.keys, "o.region", "o.tier", "o.id"), "o"
	}
	if d.IntN(3) == 0 {
		from += d.one(" JOIN users u ON u.id = e.who", " LEFT JOIN users u ON u.id = e.who AND u.org = {tenant}", " LEFT JOIN users u ON u.id = e.who AND u.active",
			" LEFT JOIN (SELECT * FROM users WHERE org = {tenant}) u ON u.id = e.who", " FULL JOIN users u ON u.id = e.who", " RIGHT JOIN users u ON u.id = e.who")
		d.keys, d.Tables["users"] = append(d.keys, "u.name", "u.active"), "u"
	}
	if d.IntN(4) == 0 {
		from += d.one(" LEFT JOIN (SELECT event, sum(cents) AS back FROM refunds WHERE org = {tenant} GROUP BY event) r ON r.event = e.id",
			" CROSS JOIN (SELECT max(cents) AS back FROM refunds WHERE org = {tenant}) r", " CROSS JOIN LATERAL (SELECT count(*) AS back FROM refunds WHERE event = e.id) r")
		d.keys = append(d.keys, "r.back > 1")
	}
	for _, choices := range [][]string{
		{"e.kind = {kind}", "e.paid = {bool}", "e.price = {price}", "lower(e.kind) = {kind}", "e.n > 1", "e.cents IS NOT NULL", "e.kind = {kind}::text"},
		{
			"EXISTS (SELECT FROM tags t WHERE t.event = e.id)", "e.id IN (SELECT event FROM tags WHERE org = {tenant})", "EXISTS (SELECT {one} AS a FROM tags t WHERE t.event = e.id LIMIT {one})",
			"e.n < (SELECT count(*) + 2 FROM tags t WHERE t.event = e.id AND t.org = {tenant})", "(e.paid OR e.id IN (SELECT event FROM tags WHERE label = 't1'))",
		},
		{"NOT EXISTS (SELECT FROM bans b WHERE b.who = e.who AND b.org = {tenant})", "e.who NOT IN (SELECT who FROM bans WHERE who > 0)"},
	} {
		if d.IntN(4) == 0 {
			where = append(where, d.one(choices...))
		}
	}
	for range 2 {
		if !d.exact && d.IntN(3) > 0 {
			where = append(where, d.one("e.day BETWEEN {day} AND {day}", "e.day >= {day}", "e.kind IN ({kind}, {kind})", "e.kind IN ({kind})", "e.kind = ANY ({kinds})", "e.n NOT IN ({small}, {small})",
				"(e.kind = {kind} OR e.paid)", "e.price < {price}", "e.kind IS NOT DISTINCT FROM {kind}", "e.at::date < {day}", "(e.n, e.day) > ({small}, {day})", "{one} = {one}"))
		}
	}
	return "FROM " + from + " WHERE " + strings.Join(append(where, "true")[:max(1, len(where))], " AND ")
}

func (d *drawer) aggregate() string {
	if d.exact && d.IntN(4) == 0 {
		return d.one("percentile_cont(0.5) WITHIN GROUP (ORDER BY e.cents)", "string_agg(e.kind, ',' ORDER BY e.id, e.kind)", "stddev(e.n)", "array_agg(e.n ORDER BY e.n)", "regr_count(e.n, e.cents)")
	}
	return d.one("count(*)", "count(e.n)", "sum(e.n)", "sum(e.cents)", "sum(e.price)", "sum(e.took)", "sum(e.ratio)", "avg(e.n)", "avg(e.cents)", "avg(e.price)", "avg(e.ratio)", "avg(e.took)",
		"min(e.kind)", "max(e.at)", "bool_or(e.paid)", "count(DISTINCT e.who)", "sum(DISTINCT e.n) FILTER (WHERE e.paid)", "avg(e.cents) FILTER (WHERE e.n > 2)",
		"COALESCE(sum(e.cents), {zero})", "sum(e.n) * {small} / NULLIF(count(*), 0)", "round(avg(e.cents), 2)", "sum(e.n * e.price)", "array_agg(DISTINCT e.kind)")
}

func (d *drawer) list(least, most int, item func() string) (items []string) {
	for range least + d.IntN(most-least+1) {
		if next := item(); !slices.Contains(items, next) {
			items = append(items, next)
		}
	}
	return items
}

func named(values ...[]string) string {
	var columns []string
	for i, value := range slices.Concat(values...) {
		columns = append(columns, fmt.Sprintf("%s AS c%d", value, i+1))
	}
	return strings.Join(columns, ", ")
}

// Grouped draws one GROUP BY.
func Grouped(random *rand.Rand) Report {
	d := &drawer{Rand: random, exact: random.IntN(2) == 0}
	d.Input = d.fill(d.input())
	d.Groups = d.list(1, 2, func() string { return d.one(d.keys...) })
	d.SQL = d.fill(fmt.Sprintf("SELECT %s %s GROUP BY %s%s", named(d.Groups, d.list(1, 3, d.aggregate)), d.Input, strings.Join(d.Groups, ", "),
		d.one("", "", "", " HAVING count(*) > 1", " HAVING sum(e.n) >= {small}")))
	return d.Report
}

// Any draws a statement of any shape.
func Any(random *rand.Rand) Report {
	if random.IntN(4) == 0 {
		return Grouped(random)
	}
	d := &drawer{Rand: random, exact: random.IntN(2) == 0}
	input, aggregates := d.fill(d.input()), d.list(1, 3, d.aggregate)
	key, other := d.one(d.keys...), d.one(d.keys...)
	shapes := []string{
		fmt.Sprintf("SELECT %s %s", named(aggregates), input),
		fmt.Sprintf("SELECT %s %s HAVING count(*) > {small}", strings.Join(aggregates, ", "), input),
		fmt.Sprintf("SELECT %s, count(*) FILTER (WHERE e.kind = {kind}), avg(e.n) FILTER (WHERE e.day < {day}) %s GROUP BY 1", key, input),
		fmt.Sprintf("SELECT %s, sum(e.n) %s GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {small} OFFSET {zero}", key, input),
		fmt.Sprintf("SELECT %s, %s, GROUPING(%[1]s), avg(e.cents) %[3]s GROUP BY ROLLUP (1, 2)", key, other, input),
		fmt.Sprintf("SELECT %s, %s, rank() OVER (ORDER BY count(*)), sum(sum(e.n)) OVER () %s GROUP BY 1", key, aggregates[0], input),
		fmt.Sprintf("SELECT date_trunc({unit}, e.day) AS period, count(*) %s GROUP BY 1", input),
		fmt.Sprintf("SELECT DISTINCT %s, %s %s", key, other, input),
		fmt.Sprintf("SELECT count(*) FROM (SELECT DISTINCT %s AS c %s) subquery", key, input),
		fmt.Sprintf("SELECT max(total), count(*) FROM (SELECT %s AS c, sum(e.n) AS total %s GROUP BY 1) per", key, input),
		fmt.Sprintf("SELECT count(*) FROM (SELECT e.id %s OFFSET {small}) sub", input),
		fmt.Sprintf("SELECT sum(cents), avg(n) FROM (SELECT e.id, e.cents, e.n %s OFFSET {zero}) sub", input),
		fmt.Sprintf("WITH mine AS (SELECT %s AS c, e.cents %s) SELECT c, sum(cents) FROM mine GROUP BY c", key, input),
	}
	if d.exact {
		shapes = append(shapes,
			fmt.Sprintf("SELECT e.id, sum(e.n) OVER w, rank() OVER w + {small} %s WINDOW w AS (PARTITION BY %s ORDER BY e.id)", input, key),
			fmt.Sprintf("SELECT DISTINCT ON (%s) %[1]s, e.id %s ORDER BY 1, 2 DESC", key, input),
			fmt.Sprintf("SELECT e.who, count(*), (SELECT count(*) FROM users x WHERE x.id = e.who AND x.org = {tenant}) AS known %s GROUP BY 1", input),
			fmt.Sprintf("SELECT e.who %s %s SELECT id FROM users WHERE org = {tenant} ORDER BY 1", input, d.one("UNION", "EXCEPT", "INTERSECT ALL")),
		)
	}
	d.SQL = d.fill(d.one(shapes...))
	return d.Report
}

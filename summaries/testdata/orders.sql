-- Each line is the maintenance that a query gets, and the query. Its tables are in orders_test.go.
delta SELECT id, sum(v) OVER (PARTITION BY k ORDER BY at) FROM e
delta SELECT id, sum(v) OVER w, count(v) OVER w, avg(v) OVER w, min(v) OVER w, max(t) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY at DESC, id ROWS UNBOUNDED PRECEDING)
delta SELECT id, sum(n) OVER w AS a, avg(n) OVER w AS b, sum(f) OVER w AS c, avg(f) OVER w AS d, sum(v * interval '7 hours') OVER w AS e FROM e WINDOW w AS (ORDER BY at NULLS FIRST, id)
delta SELECT id, sum(v) OVER (ORDER BY at, id ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS a, max(v) OVER (ORDER BY at, id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS b FROM e
delta SELECT id, count(*) FILTER (WHERE v > 3) OVER w, bool_or(v = 9) OVER w, stddev(v) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY at RANGE BETWEEN UNBOUNDED PRECEDING AND 2 FOLLOWING EXCLUDE TIES)
delta SELECT id, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY v DESC NULLS LAST)
delta SELECT id, dense_rank() OVER (ORDER BY t, at DESC) FROM e
delta SELECT id, row_number() OVER w, ntile(4) OVER w, lag(v) OVER w, lead(t, 2, 'end') OVER w FROM e WINDOW w AS (ORDER BY k, at, id)
delta SELECT k, at, row_number() OVER w, lag(at) OVER w, sum(at) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM e WINDOW w AS (PARTITION BY k ORDER BY at)
delta SELECT id, at - lag(at) OVER (PARTITION BY k ORDER BY at, id) AS gap FROM e
delta SELECT id, lag(v, -1) OVER w, avg(v) OVER (w ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) FROM e WHERE v <> 4 WINDOW w AS (ORDER BY id DESC)
delta SELECT id, sum(v) OVER (PARTITION BY k ORDER BY at RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING), count(*) OVER (PARTITION BY k ORDER BY at GROUPS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE GROUP) FROM e
delta SELECT id, sum(v) OVER (ORDER BY day DESC RANGE BETWEEN interval '1 month' PRECEDING AND interval '1 month' FOLLOWING) FROM e
delta SELECT id, count(*) OVER (ORDER BY f RANGE 0.3 PRECEDING), max(v) OVER (ORDER BY n RANGE BETWEEN CURRENT ROW AND 1.5 FOLLOWING) FROM e
delta SELECT id, first_value(v) OVER w, last_value(v) OVER w, nth_value(v, 3) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY at, id)
delta SELECT id, first_value(t) OVER w, last_value(t) OVER w, nth_value(v, 2) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY at, id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
delta SELECT id, nth_value(v, 3) OVER w, array_agg(v) OVER (ORDER BY t DESC, id ROWS 2 PRECEDING) FROM e WINDOW w AS (ORDER BY t DESC, id ROWS BETWEEN 1 PRECEDING AND UNBOUNDED FOLLOWING)
delta SELECT id, v - avg(v) OVER (PARTITION BY k) AS off, max(v) OVER (), count(*) OVER (PARTITION BY k, t) FROM e
delta SELECT k, session, count(*) FROM (SELECT k, sum(starts::int) OVER (PARTITION BY k ORDER BY id) AS session FROM (SELECT k, id, v < lag(v) OVER (PARTITION BY k ORDER BY id) AS starts FROM e) a) b GROUP BY 1, 2
delta SELECT at, count(*), sum(sum(v)) OVER (ORDER BY at), lag(count(*)) OVER (ORDER BY at) FROM e GROUP BY 1
delta SELECT at, lag(count(*)) OVER (ORDER BY at) FROM e GROUP BY 1
delta SELECT id, rank() OVER (PARTITION BY k % 2 ORDER BY lower(t) COLLATE "C", v + 1) FROM e
delta SELECT max(id), max(place) AS places FROM (SELECT row_number() OVER () AS place, id FROM e) i
keyed SELECT id, string_agg(t, '') OVER (PARTITION BY k ORDER BY id) FROM e
full SELECT id, lag(v, k) OVER (ORDER BY id) FROM e
delta SELECT * FROM (SELECT id, k, row_number() OVER w AS nth, lead(v) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY at DESC, id DESC)) i WHERE nth <= 2
delta SELECT * FROM (SELECT id, rank() OVER (PARTITION BY k ORDER BY at) AS nth FROM e) i WHERE 3 > nth
delta SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY k ORDER BY at) AS nth FROM e) i WHERE nth = 2
delta SELECT DISTINCT ON (k) k, id, t FROM e ORDER BY k, at DESC, id
delta SELECT id, v FROM e WHERE k = 1 ORDER BY at, id LIMIT 3 OFFSET 1
delta SELECT id FROM e ORDER BY t DESC FETCH FIRST 4 ROWS WITH TIES
delta SELECT id FROM e ORDER BY v, id OFFSET 5
delta SELECT at, count(*) FROM e GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3
delta SELECT r.id, top.id AS top FROM r LEFT JOIN LATERAL (SELECT id FROM e WHERE e.k = r.k ORDER BY at, id LIMIT 2) top ON true
delta SELECT k, min(at), max(at), max(t) AS last, count(DISTINCT at) AS moments FROM e GROUP BY 1
delta SELECT min(t), count(DISTINCT t) FROM e WHERE v > 2
delta SELECT k, percentile_cont(0.5) WITHIN GROUP (ORDER BY v), percentile_disc(0.9) WITHIN GROUP (ORDER BY t DESC), min(v), sum(v) FROM e GROUP BY 1
delta SELECT percentile_cont(ARRAY[0, 0.33, 1]) WITHIN GROUP (ORDER BY f DESC) FILTER (WHERE v > 1), percentile_disc('{0.25,0.75}'::float8[]) WITHIN GROUP (ORDER BY id) FROM e
delta SELECT r.id, (SELECT percentile_cont(0.7) WITHIN GROUP (ORDER BY v * interval '1 day') FROM e WHERE e.k = r.k) FROM r
delta SELECT k, mode() WITHIN GROUP (ORDER BY v) FROM e GROUP BY 1
delta SELECT count(*), mode() WITHIN GROUP (ORDER BY t DESC) FILTER (WHERE v > 5) FROM e
keyed SELECT k, sum(v), array_agg(id ORDER BY id) FILTER (WHERE v = 3), string_agg(t, ',' ORDER BY id), mode() WITHIN GROUP (ORDER BY at) FROM e GROUP BY 1
keyed SELECT r.id, r.lo, jsonb_agg(e.v ORDER BY e.id) FROM r LEFT JOIN e ON e.k = r.k GROUP BY r.id
delta SELECT r.id, sum(e.v) FROM r JOIN e ON e.at >= r.lo AND e.at < r.hi GROUP BY 1
delta SELECT e.id, r.id AS rate FROM e LEFT JOIN r ON e.at >= r.lo AND (r.hi IS NULL OR e.at <= r.hi)
delta SELECT r.id, e.id AS entry FROM r FULL JOIN e ON e.k = r.k AND e.at BETWEEN r.lo AND r.hi
delta SELECT r.id FROM r WHERE NOT EXISTS (SELECT FROM e WHERE e.at BETWEEN r.lo AND r.lo + 1)
delta SELECT a.id, b.id AS other FROM r a JOIN r b ON a.lo < b.hi AND b.lo < a.hi
delta SELECT r.id, count(e.id) FROM r LEFT JOIN e ON int4range(LEAST(r.lo, r.hi), r.hi) @> e.at GROUP BY 1
delta SELECT e.id, r.id AS rate FROM e JOIN r ON e.n BETWEEN r.lo AND r.hi AND e.f < r.hi
delta SELECT a.id, count(*) FROM e a JOIN e b ON a.t < b.t AND a.day > b.day GROUP BY 1
delta SELECT a.id, (SELECT b.id FROM e b WHERE b.t > a.t ORDER BY b.t, b.id LIMIT 1) AS next FROM e a
delta SELECT e.id, (SELECT r.id * e.v FROM r WHERE lo <= e.at ORDER BY lo DESC, id LIMIT 1) AS worth FROM e
delta SELECT e.id, next.id AS next FROM e, LATERAL (SELECT id FROM r WHERE r.k = e.k AND lo > e.at AND lo < e.at + 9 ORDER BY lo, id LIMIT 2) next
delta SELECT e.id, (SELECT max(lo) FROM r WHERE lo < e.at) FROM e
delta SELECT e.id, (SELECT lo FROM r WHERE r.id = e.v), (SELECT hi FROM r WHERE r.id = e.at LIMIT 1), (SELECT k FROM r WHERE r.id = e.k) FROM e
delta SELECT k, sum(v), count(*) FILTER (WHERE day > current_date) AS later FROM e WHERE day > now() - interval '90 years' GROUP BY 1
delta WITH RECURSIVE walk AS (SELECT id, id::text AS path, 0 AS depth FROM node WHERE parent IS NULL UNION ALL SELECT c.id, path || '/' || c.id, depth + 1 FROM walk JOIN node c ON c.parent = walk.id) TABLE walk
delta WITH RECURSIVE up AS (SELECT id, v, id AS above, 0 AS steps FROM node UNION ALL SELECT up.id, up.v, p.parent, steps + 1 FROM up JOIN node p ON p.id = above WHERE steps < 5) SELECT above, sum(v) FROM up GROUP BY 1
delta WITH RECURSIVE reach AS (SELECT id, parent FROM node UNION SELECT reach.id, p.parent FROM reach JOIN node p ON p.id = reach.parent) TABLE reach
delta WITH RECURSIVE reach(n) AS (SELECT lo FROM r WHERE k = 1 UNION SELECT e.v FROM reach JOIN e ON e.at = reach.n WHERE NOT EXISTS (SELECT FROM node WHERE node.id = e.v AND node.v = 0)) TABLE reach
delta WITH RECURSIVE up AS (SELECT id AS start, id, parent FROM node UNION ALL SELECT start, p.id, p.parent FROM up JOIN node p ON p.id = up.parent) CYCLE id SET looped USING path SELECT start, id, looped, path::text FROM up
delta WITH RECURSIVE walk AS (SELECT id FROM node WHERE parent IS NULL UNION ALL SELECT c.id FROM walk JOIN node c ON c.parent = walk.id) SEARCH DEPTH FIRST BY id SET place SELECT id, row_number() OVER (ORDER BY place) FROM walk ORDER BY place
delta WITH RECURSIVE walk AS (SELECT id, v FROM node WHERE parent IS NULL UNION ALL SELECT c.id, r.lo FROM walk JOIN node c ON c.parent = walk.id LEFT JOIN r ON r.id = walk.id) SEARCH BREADTH FIRST BY id SET place SELECT id, v, to_jsonb(place) FROM walk
delta SELECT n.id, (WITH RECURSIVE below AS (SELECT n.id UNION SELECT c.id FROM below JOIN node c ON c.parent = below.id) SELECT count(*) FROM below) FROM node n
full WITH RECURSIVE up AS (SELECT id, 0 AS steps FROM node UNION ALL SELECT DISTINCT p.parent, steps + 1 FROM up JOIN node p ON p.id = up.id WHERE steps < 3) TABLE up

-- One query a line, after the worst maintenance that it may get. The fuzzer draws none of these.
delta SELECT c1, sum(w) AS w, max(h) AS h, count(n) AS n, min(tid) AS tid, max(hole1 || 'hole1 %s $1') AS o1, sum("select") FROM odd GROUP BY c1
delta SELECT o.c1, (SELECT sum(c1) FROM unnest(ARRAY[o.w, o.h]) c1) AS total FROM odd o
delta SELECT s.id, x.* FROM sale s, LATERAL (SELECT s.note, (least(s.tags, ARRAY['t1']))[1], (s.qty IS NULL) IS NULL AS never, (s.at AT TIME ZONE 'UTC')::date) x
delta SELECT prefs FROM shop
delta SELECT 1 AS one, 'a' AS letter
delta VALUES (1, 'a'), (2, 'b')
delta TABLE shop
delta SELECT sum(v) FROM parent
delta SELECT p.v, (SELECT count(*) FROM parent) FROM ONLY parent p
delta SELECT shop_id, sum(price) AS a, avg(price) AS b, sum(rate) AS c, avg(rate) AS d, sum(fee) AS e, sum(took) AS f, avg(took) AS g, avg(qty) AS h, sum(id) AS i FROM sale GROUP BY 1
delta SELECT shop_id, var_pop(qty) AS a, var_samp(price) AS b, stddev(rate) AS c, stddev_pop(id * 100000) AS d, variance(ratio) AS e, stddev(ratio::real) AS f, stddev(id * 10000000000) AS g FROM sale GROUP BY 1
delta SELECT shop_id, max(tags) AS a, min(addr) AS b, max(took) AS c, min(fee) AS d, every(qty > 1) FROM sale GROUP BY 1
delta SELECT count(DISTINCT (shop_id, qty)) AS pairs, count(DISTINCT doc) AS docs, sum(DISTINCT qty) FILTER (WHERE id > 3), count(*) FROM sale
delta SELECT count(home) AS homes, count(*) FILTER (WHERE home IS NULL) AS blank, count(prefs) AS prefs FROM shop
delta SELECT home, count(*) FROM shop GROUP BY home
delta SELECT (home).city, mood, count(*) FROM shop GROUP BY 1, 2
delta SELECT lower(mail::text), count(*) FROM shop GROUP BY mail
delta SELECT a.id AS a, b.id AS b FROM shop a JOIN shop b USING (mail)
delta SELECT s.id, g.n FROM shop s FULL JOIN (SELECT mail, count(*) AS n FROM shop GROUP BY 1) g USING (mail)
delta SELECT s.id, g.n FROM shop s LEFT JOIN (SELECT name, code, count(*) AS n FROM shop GROUP BY 1, 2) g ON g.name = s.name AND g.code IS NOT DISTINCT FROM s.code
delta SELECT s.id, g.n FROM sale s RIGHT JOIN (SELECT qty, count(*) AS n FROM sale GROUP BY 1) g ON g.qty = s.id
delta SELECT s.id, g.n FROM sale s JOIN (SELECT shop_id, qty, count(*) AS n FROM sale GROUP BY 1, 2) g ON g.shop_id = s.id AND g.qty = s.shop_id
delta SELECT s.id, g.n FROM sale s JOIN (SELECT qty, count(*) AS n FROM sale GROUP BY 1) g ON g.qty = s.rate
delta SELECT a.*, b.n FROM (SELECT qty, max(day) FROM sale GROUP BY 1) a FULL JOIN (SELECT shop_id, count(*) AS n FROM sale GROUP BY 1) b ON b.shop_id = a.qty
delta SELECT a.id AS a, b.id AS b FROM shop a JOIN shop b ON a.mail IS NOT DISTINCT FROM b.mail OR a.code = b.code
delta SELECT id FROM shop WHERE mail IN (SELECT mail FROM shop WHERE id < 3)
delta SELECT code, count(*), max(name) FROM shop GROUP BY code
delta SELECT (qty * 1.5)::amount AS a, max(rate::amount) AS b, count(*) FROM sale GROUP BY 1
delta SELECT s.id, s.a, rank() OVER (PARTITION BY s.a ORDER BY s.id) FROM (SELECT id, (qty * 1.5)::amount AS a FROM sale) s JOIN shop h ON h.id::amount < s.a
delta SELECT flags, count(*) FROM sale GROUP BY flags
delta SELECT fee, count(*) FROM sale GROUP BY fee
delta SELECT h.id, h.prefs, h.home, count(s.id) FROM shop h LEFT JOIN sale s ON s.shop_id = h.id GROUP BY h.id
delta SELECT h.id, h.prefs, h.mail, count(DISTINCT s.qty) AS a, count(DISTINCT s.day) AS b FROM shop h LEFT JOIN sale s ON s.shop_id = h.id GROUP BY h.id
delta SELECT s.id, s.rate, s.ratio, s.took, count(DISTINCT t.qty) AS a, count(*) AS b FROM sale s JOIN sale t USING (shop_id) GROUP BY s.id
keyed SELECT h.id, h.prefs, json_agg(s.id ORDER BY s.id) FROM shop h LEFT JOIN sale s ON s.shop_id = h.id GROUP BY h.id
delta SELECT h.mood, sum(s.price * s.qty) AS a, avg(s.rate) AS b, count(h.mail) AS c, count(*) AS d, max(s.day), min(h.name) FROM shop h FULL JOIN sale s ON s.shop_id = h.id GROUP BY 1
delta SELECT h.id, count(*) FROM shop h JOIN sale s ON h.open @> s.day GROUP BY 1
delta SELECT id, name, qty FROM shop NATURAL FULL JOIN sale
delta SELECT j.id, j.name FROM (shop JOIN sale USING (id)) j
delta SELECT u.id, qty FROM shop RIGHT JOIN sale USING (id) AS u
delta SELECT a, b FROM shop x(a, b) WHERE a > 1
delta SELECT s.id FROM sale s JOIN sale t ON s.day = t.day::timestamp AND s.id::numeric = t.qty
delta SELECT sum(n) FROM (SELECT id, note::int AS n FROM sale) s JOIN (SELECT id FROM sale WHERE note ~ '^[0-9]+$') ok USING (id)
delta SELECT id, r FROM (SELECT id, qty, 100 / qty AS r FROM sale) s WHERE qty <> 0
delta SELECT shop_id, sum(100 / qty) FILTER (WHERE qty <> 0) FROM sale GROUP BY 1
delta SELECT id, CASE WHEN qty <> 0 THEN (SELECT sum(h.id / s.qty) FROM shop h) END FROM sale s
delta SELECT id, CASE WHEN id = 0 THEN (SELECT s.id FROM sale s WHERE s.shop_id = h.id) END FROM shop h
delta WITH numeric_notes AS MATERIALIZED (SELECT note FROM sale WHERE note ~ '^[0-9]+$') SELECT count(*) FROM numeric_notes WHERE note::int > 5
delta SELECT count(*) FROM (SELECT note FROM sale WHERE note ~ '^[0-9]+$' OFFSET 0) n WHERE note::int > 5
delta SELECT id, (SELECT h.prefs FROM shop h WHERE h.id = s.shop_id) FROM sale s
delta SELECT id, (SELECT count(*) FROM sale s WHERE s.note < h.prefs::text) FROM shop h
delta SELECT id, (SELECT s.rate::text || count(*) FROM shop h WHERE h.id < s.rate) FROM sale s
delta SELECT id, (SELECT count(DISTINCT qty) + count(*) FROM sale s WHERE s.shop_id = h.id) FROM shop h
delta SELECT shop_id, (SELECT name FROM shop h WHERE h.id = s.shop_id), count(*) FROM sale s GROUP BY shop_id
delta SELECT (SELECT name FROM shop h WHERE h.id = s.shop_id) AS name, sum((SELECT max(id) FROM shop h WHERE h.id < s.qty)) FROM sale s GROUP BY 1
delta SELECT * FROM (VALUES ((SELECT count(*) FROM sale), 'sales'), ((SELECT count(*) FROM shop), 'shops')) v(n, what)
delta SELECT id FROM sale WHERE (shop_id, qty) < ANY (SELECT id, id FROM shop)
delta SELECT id, note LIKE ANY (SELECT id || '%' FROM shop) AS liked FROM sale
delta SELECT id, qty = ANY (ARRAY[1, 2]) AS a, qty BETWEEN SYMMETRIC 4 AND 2 AS b, (qty IS NULL) IS NOT TRUE AS c, -(-qty) AS d, NOT (qty > 1) = (id > 1) AS e, (qty - (id - 1)) AS f FROM sale
delta SELECT id, tags[1] AS a, tags[1:2] AS b, doc['l'][0] AS c, (string_to_array(note, '/'))[2] AS d, ARRAY[[qty, 1], [2, id]] AS e, ARRAY[]::int[] AS f, ARRAY[qty, NULL]::text[] AS g FROM sale
delta SELECT id, substring(note FROM 1 FOR 1) AS a, trim(BOTH 'n' FROM note) AS b, position('a' IN note) AS c, overlay(note PLACING 'x' FROM 1) AS d, note SIMILAR TO '[0-9]+' AS e, note LIKE 'n!/%' ESCAPE '!' AS f, normalize(note, NFD) AS g, note IS NORMALIZED AS h FROM sale
delta SELECT id, extract(dow FROM day) AS a, at AT TIME ZONE 'Asia/Tokyo' AS b, (day, day + 3) OVERLAPS (date '2024-01-05', date '2024-01-06') AS c, took::interval day to second(0) AS d, make_interval(days => qty) AS e, concat_ws('-', VARIADIC tags) AS f FROM sale
delta SELECT id, CASE qty WHEN 1 THEN 'one' WHEN 2 THEN 'two' END AS a, NULLIF(qty, 1) AS b, GREATEST(qty, 2, id) AS c, B'101' & flags AS d, E'it''s\\\n' AS e, '\x00ff'::bytea AS f, 1e-3 AS g, -2147483648 AS h, note::char(2) AS i, note::"char" AS j FROM sale
delta SELECT id, xmlelement(NAME a, xmlattributes(qty AS q), note)::text AS a, xmlserialize(CONTENT xmlforest(id, note) AS text) AS b FROM sale
delta SELECT id, quadrupled(qty) AS a, ROW(note, qty)::place AS b, (ROW(note, qty)::place).zip AS c, (shop_id, qty) = (1, 1) AS d, (shop_id, qty) < (2, 3) AS e, (shop_id, qty) IS NULL AS f FROM sale
delta SELECT s.id, to_jsonb(h) AS whole FROM sale s LEFT JOIN shop h ON h.id = s.shop_id
delta SELECT row_to_json(x)::text AS a, row_to_json(v)::text AS b FROM (SELECT id, name AS "Name" FROM shop) x LEFT JOIN big_sale v ON v.shop_id = x.id
delta SELECT h.id, count(s.*) FROM shop h LEFT JOIN sale s ON s.shop_id = h.id GROUP BY 1
delta SELECT id, (SELECT row_to_json(x) FROM (SELECT h.name, h.mood) x)::text FROM shop h
keyed SELECT id, (SELECT json_agg(x) FROM (SELECT s.id, s.note FROM sale s WHERE s.shop_id = h.id ORDER BY s.qty DESC, s.id) x)::text FROM shop h
keyed SELECT id, (SELECT array_to_json(array_agg(x ORDER BY x.id)) FROM (SELECT s.id FROM sale s WHERE s.shop_id = h.id) x)::text FROM shop h
keyed SELECT shop_id, string_agg(note, ',') FROM (SELECT * FROM sale ORDER BY day DESC, id) s GROUP BY 1
keyed SELECT shop_id, product(qty) AS a, corr(qty, id) AS b, jsonb_object_agg(id, qty) AS c, rank(3) WITHIN GROUP (ORDER BY qty) AS d, range_agg(int4range(0, qty)) AS e FROM sale GROUP BY 1
keyed SELECT shop_id, array_agg(ARRAY[id, qty] ORDER BY id) FROM sale GROUP BY 1
keyed SELECT id, ARRAY(SELECT ARRAY[s.id, s.qty] FROM sale s WHERE s.shop_id = h.id ORDER BY s.id DESC) FROM shop h
delta SELECT id, sum(qty) FILTER (WHERE qty > 1) OVER (w ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE CURRENT ROW) AS a, count(*) OVER (PARTITION BY shop_id ORDER BY day RANGE interval '3 days' PRECEDING) AS b, ntile(3) OVER (PARTITION BY qty ORDER BY id) AS c FROM sale WINDOW p AS (PARTITION BY shop_id), w AS (p ORDER BY id)
delta SELECT id, max(qty) OVER (PARTITION BY (SELECT name FROM shop h WHERE h.id = s.shop_id)) NOT IN (SELECT id FROM shop) AS rare FROM sale s
delta SELECT shop_id, day, sum(sum(qty)) OVER (PARTITION BY shop_id ORDER BY day) FROM sale GROUP BY 1, 2
delta SELECT DISTINCT ON (shop_id) shop_id, note FROM sale ORDER BY shop_id, repeat(note, 3000) DESC, id
delta SELECT DISTINCT ON (1) qty % 2 AS parity, id AS qty FROM sale ORDER BY 1, sale.qty, id
delta SELECT note FROM sale ORDER BY repeat(md5(note), 200), id LIMIT 3 OFFSET 1
delta SELECT id FROM sale ORDER BY id LIMIT ALL
delta (SELECT id FROM sale ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM shop ORDER BY id DESC LIMIT 1) ORDER BY 1 LIMIT 2
delta SELECT name FROM shop UNION SELECT note FROM sale UNION SELECT NULL UNION SELECT 'x'
delta SELECT qty FROM sale UNION ALL SELECT price FROM sale UNION ALL SELECT ratio FROM sale
delta SELECT id, unnest(tags) AS tag, generate_series(1, qty) AS n FROM sale
delta SELECT unnest(tags) AS tag, count(*) FROM sale GROUP BY 1
delta SELECT id, (jsonb_each(doc)).* FROM sale
delta SELECT id, (halves(qty)).high FROM sale
delta SELECT s.id, r.a, x.* FROM sale s, jsonb_to_recordset(s.doc -> 'l') r(a int), ROWS FROM (unnest(s.tags), halves(r.a)) WITH ORDINALITY x
delta SELECT s.id, x.t FROM sale s LEFT JOIN LATERAL (SELECT t FROM unnest(s.tags) t WHERE t <> 't0' ORDER BY t LIMIT 1) x ON s.id > 2
delta SELECT s.id, x.v FROM sale s, XMLTABLE('/a' PASSING xmlelement(NAME a, s.id) COLUMNS v int PATH '.') x
delta SELECT d::date, count(s.id) FROM generate_series('2024-01-01'::timestamp, '2024-01-20', '1 day') d LEFT JOIN sale s ON s.day = d GROUP BY 1
delta SELECT g, (SELECT count(*) FROM sale WHERE qty = g) FROM generate_series(1, (SELECT max(id) FROM shop)) g
delta SELECT shop_id, qty, day, GROUPING(qty, shop_id), count(*) FROM sale GROUP BY DISTINCT ROLLUP ((shop_id, qty), day), CUBE (shop_id)
delta SELECT count(*) FROM sale GROUP BY ()
delta SELECT shop_id, count(*) FILTER (WHERE at > now() - interval '8 days') AS week, sum(CASE WHEN now() - at < '20 days' THEN qty END) AS recent FROM sale GROUP BY 1
delta SELECT id, current_date - day AS days, age(day) AS age FROM sale
delta SELECT id FROM sale WHERE current_date - day > 30 AND at + interval '10 days' > localtimestamp(0) OR extract(epoch FROM at) > extract(epoch FROM now()) - 200000
delta SELECT d::date, count(s.id) FROM generate_series(current_date - 6, current_date, '1 day') d LEFT JOIN sale s ON s.at::date = d::date GROUP BY 1
delta SELECT h.id, count(s.id) FROM shop h LEFT JOIN sale s ON s.shop_id = h.id AND s.at > now() - h.id * interval '4 days' GROUP BY 1
delta SELECT id, EXISTS (SELECT FROM sale s WHERE s.shop_id = h.id AND s.at > current_timestamp - interval '4 days') FROM shop h
delta SELECT shop_id FROM sale GROUP BY 1 HAVING max(at) < now() - interval '4 days'
keyed SELECT shop_id, string_agg(DISTINCT (at < now())::text || (day - current_date), ',' ORDER BY (at < now())::text || (day - current_date)), ('{1,2}'::int[])[1] FROM sale GROUP BY 1
full SELECT h.id, h.name, count(s.id) FROM shop h LEFT JOIN sale s ON s.shop_id = h.id GROUP BY h.id ORDER BY h.id LIMIT (SELECT count(*) - 1 FROM shop)
full SELECT (SELECT sum(s.qty)) FROM sale s
full SELECT id FROM sale ORDER BY id LIMIT (SELECT count(*) FROM shop)
full SELECT h.id, x.id AS sale FROM shop h, LATERAL (SELECT id FROM sale ORDER BY id LIMIT h.id) x
full SELECT id FROM sale WHERE (shop_id, qty) = (SELECT min(id), min(id) FROM shop)
full SELECT count(*) FROM (SELECT DISTINCT (shop_id, qty) FROM sale) pairs
delta SELECT id, (WITH RECURSIVE up(n) AS (SELECT h.id UNION SELECT s.qty FROM up JOIN sale s ON s.id = up.n) SELECT count(*) FROM up) FROM shop h
full WITH RECURSIVE e AS (SELECT id, qty FROM big_sale), up(n) AS (SELECT 3::bigint UNION ALL SELECT e.qty::bigint FROM up JOIN e ON e.id = up.n + 1) CYCLE n SET looped USING path SELECT n, looped FROM up
full WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < (SELECT count(*) FROM sale WHERE at > now() - interval '10 days')) SELECT n FROM up
full SELECT id, (WITH own AS (SELECT qty FROM sale WHERE shop_id = h.id) SELECT count(*) FROM (SELECT qty FROM own LIMIT h.id) x) FROM shop h
delta WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT i, count(s.id) FROM n LEFT JOIN sale s ON s.qty = i GROUP BY 1

-- A domain survives subqueries, grouping, unions, padding and a recomputed SELECT, and so picks the same functions.
--@ setup
CREATE DOMAIN pence AS int NOT NULL;
CREATE FUNCTION shown(int) RETURNS text IMMUTABLE LANGUAGE sql RETURN $1::text;
CREATE FUNCTION shown(pence) RETURNS text IMMUTABLE LANGUAGE sql RETURN COALESCE($1::text || 'p', 'free');
CREATE TABLE stamps (id int PRIMARY KEY, price pence);
INSERT INTO stamps VALUES (1, 85), (2, 85);
--@ summary grouped
SELECT shown(price), pg_typeof(price)::text AS type, array_agg(price) AS prices, shown(max(price)) AS highest FROM stamps GROUP BY price
--@ summary padded
SELECT a.id, shown(b.price), shown((SELECT price FROM stamps c WHERE c.id = a.id + 1)) AS next FROM stamps a LEFT JOIN stamps b ON b.id = a.id - 1
--@ summary united
SELECT shown(price) FROM (SELECT price FROM stamps UNION SELECT (id + 1)::pence FROM stamps) s
--@ summary recomputed full
SELECT shown(price) FROM stamps ORDER BY id LIMIT (SELECT count(*) FROM stamps)
--@ step
INSERT INTO stamps VALUES (3, 135);

-- Sources' own indexes serve orders on a partitioned table, an enum, a case-blind collation and values too long for an index.
--@ setup
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE grade AS ENUM ('low', 'mid', 'high');
CREATE TABLE visit (id int, shop text COLLATE blind, grade grade, at timestamptz, note text) PARTITION BY RANGE (id);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES FROM (0) TO (20);
CREATE TABLE visit_2 PARTITION OF visit FOR VALUES FROM (20) TO (99);
CREATE INDEX ON visit (at);
CREATE INDEX ON visit (grade, id);
INSERT INTO visit SELECT g, (ARRAY['a', 'A', 'b', NULL])[g % 4 + 1], (enum_range(NULL::grade))[g % 4], now() - g * interval '1 day' + interval '5 hours',
  (SELECT string_agg(md5(g || '.' || i), '') FROM generate_series(1, g % 3 * 60) i) FROM generate_series(1, 40) g;
CREATE TABLE plain AS TABLE visit;
CREATE INDEX ON plain (shop, id);
--@ summary recent
SELECT grade, count(*), max(id) FROM visit WHERE at > now() - interval '25 days' GROUP BY 1;
--@ summary firsts
SELECT DISTINCT ON (grade) grade, id FROM visit ORDER BY grade, id;
--@ summary neighbours
SELECT id, lag(id) OVER (ORDER BY grade DESC, id) AS a, rank() OVER (ORDER BY note) AS b FROM visit;
--@ summary by_shop
SELECT id, lead(id) OVER (PARTITION BY shop ORDER BY id) AS a, dense_rank() OVER (ORDER BY shop) AS b, count(*) OVER (PARTITION BY shop) AS c FROM plain;
--@ summary middle
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY grade) AS a, md5(percentile_disc(0.8) WITHIN GROUP (ORDER BY note)) AS b FROM plain;
--@ step
UPDATE visit SET id = id + 50 WHERE id IN (1, 4, 11);
UPDATE plain SET shop = upper(shop), grade = 'high' WHERE id % 5 = 0;
--@ step
DELETE FROM visit WHERE id % 7 = 2;
DELETE FROM plain WHERE id % 6 = 2;
UPDATE plain SET shop = 'B' WHERE id = 7;

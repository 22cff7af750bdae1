-- ROWS FROM, column definition lists and whole rows of functions that read tables.
--@ setup
CREATE TABLE crew (id int PRIMARY KEY, boat int, name text);
CREATE TABLE boat (id int PRIMARY KEY);
INSERT INTO boat VALUES (1), (2);
INSERT INTO crew VALUES (1, 1, 'ann'), (2, 1, 'bob');
CREATE FUNCTION aboard(b int) RETURNS SETOF crew STABLE LANGUAGE sql AS 'SELECT * FROM crew WHERE boat = b ORDER BY id';
CREATE FUNCTION sizes() RETURNS SETOF record STABLE LANGUAGE sql AS 'SELECT boat, count(*) FROM crew GROUP BY 1 ORDER BY 1';
--@ summary seats full
SELECT b.id AS of_boat, r.* FROM boat b, ROWS FROM (generate_series(5, 7), aboard(b.id), sizes() AS (which bigint, size numeric)) WITH ORDINALITY r
--@ summary manifests
SELECT b.id, c AS member, to_jsonb(c) AS doc, count(c) OVER (PARTITION BY b.id) AS members FROM boat b LEFT JOIN aboard(b.id) c ON true
--@ summary left_as_text full
SELECT b.id, c AS member, t AS first FROM boat b LEFT JOIN aboard(b.id) c ON true LEFT JOIN crew t ON t.boat = b.id AND t.id = 1 LIMIT (SELECT 9 + count(*) FROM boat)
--@ step
INSERT INTO boat VALUES (3);
INSERT INTO crew VALUES (3, 3, 'cy'), (4, 1, NULL), (5, 1, 'di');

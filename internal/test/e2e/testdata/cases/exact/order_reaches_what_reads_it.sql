-- The order of a view, a WITH item, an array, a window and a UNION ALL reaches whatever takes rows in order.
--@ setup
CREATE TABLE laps (id int PRIMARY KEY, team int, secs int, splits int[]);
CREATE VIEW fastest AS SELECT id, team FROM laps ORDER BY secs, id;
INSERT INTO laps SELECT g, g % 2, g * 5 % 7, ARRAY[g * 3 % 5, 9 - g, g] FROM generate_series(1, 6) g;
--@ summary through_layers
WITH slow AS (SELECT id + 1 AS next FROM fastest WHERE id <> 2) SELECT * FROM (SELECT next FROM slow) s OFFSET 1 LIMIT 2
--@ summary first_of_team
SELECT DISTINCT ON (team) team, id FROM (SELECT * FROM laps ORDER BY team, secs DESC) s
--@ summary neighbours full
SELECT id, lag(id) OVER () AS before, first_value(id) OVER () AS first, sum(id) OVER (ROWS 1 PRECEDING) AS pair, count(*) OVER () AS n FROM fastest
--@ summary by_window full
SELECT id, rank() OVER (ORDER BY secs DESC) AS place FROM laps LIMIT 2
--@ summary elements
SELECT id, (SELECT string_agg(l.secs::text, ',') FROM (SELECT (SELECT secs FROM laps WHERE id = s) AS secs FROM unnest(o.splits) s) l) AS listed,
  (SELECT s FROM unnest(o.splits) s WHERE (SELECT secs FROM laps WHERE id = s) > 2 LIMIT 1) AS known
FROM laps o
--@ summary regrouped
SELECT id, array_agg(s * 2) AS doubled FROM (SELECT id, unnest(splits) AS s FROM laps) x GROUP BY id
--@ summary with_fallback
(SELECT id FROM fastest WHERE team = 7) UNION ALL (SELECT -id FROM laps ORDER BY id DESC) LIMIT 2
--@ summary recomputed full
SELECT id FROM fastest LIMIT (SELECT count(*) / 2 FROM laps)
--@ step
INSERT INTO laps VALUES (7, 7, -1, '{8,7,1}');
DELETE FROM laps WHERE id = 3;

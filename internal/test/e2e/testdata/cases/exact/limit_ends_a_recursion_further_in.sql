-- A LIMIT ends a recursion in a view, in a subquery and in an outer WITH.
--@ setup
CREATE TABLE seed (n int);
INSERT INTO seed VALUES (1);
CREATE RECURSIVE VIEW counting (v) AS SELECT n FROM seed UNION ALL SELECT v + 1 FROM counting;
CREATE VIEW evens AS SELECT v FROM counting WHERE v % 2 = 0;
--@ summary from_view full
SELECT v FROM evens LIMIT 3
--@ summary from_outer_item full
WITH RECURSIVE same (v) AS (SELECT n FROM seed UNION ALL SELECT v + 0 FROM same) SELECT sum(v) FROM (SELECT v FROM same LIMIT 4) s
--@ summary from_subquery full
SELECT v FROM (WITH RECURSIVE same (v) AS (SELECT n FROM seed UNION ALL SELECT v FROM same) TABLE same) s LIMIT 2
--@ summary first_match full
SELECT n FROM seed WHERE EXISTS (SELECT FROM evens WHERE v > n + 2)
--@ step
UPDATE seed SET n = 6;

-- An aggregate that names no column belongs to the SELECT in which it stands, though the clock is kept outside that.
--@ setup
CREATE TABLE stock (id int PRIMARY KEY, n int);
INSERT INTO stock VALUES (1, 2), (2, 0);
--@ summary no_table
SELECT max((date '2020-01-01' < now())::int) AS late, count(now()) FILTER (WHERE current_date < '2020-01-01') AS early FROM (VALUES (1), (1), (2)) v(k) GROUP BY k
--@ summary in_a_subquery
SELECT id, (SELECT count(now()) FROM generate_series(1, n)) AS counted FROM stock
--@ summary in_a_recursion full
WITH RECURSIVE up(n) AS (SELECT count(current_date) FROM stock UNION ALL SELECT n + 1 FROM up WHERE n < 4) SELECT n FROM up
--@ step
INSERT INTO stock VALUES (3, 5);
--@ step
DELETE FROM stock WHERE id = 1;

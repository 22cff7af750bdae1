-- Two output columns with one expression are two keys of grouping sets.
--@ setup
CREATE TABLE sales (region text NOT NULL, amount int NOT NULL);
INSERT INTO sales VALUES ('north', 5), ('south', 7);
--@ summary twice
SELECT region AS a, region AS b, sum(amount) FROM sales GROUP BY GROUPING SETS (1, 2)
--@ summary constants
SELECT 1 AS a, 1 AS b, amount + 1 AS c, count(*) FROM sales GROUP BY ROLLUP (2, amount)
--@ summary computed
SELECT 1 + 1 AS a, (1 + 1) * 2 AS b, current_date AS c, current_date + 1 AS d, count(*) FROM sales GROUP BY ROLLUP (1, 3)
--@ step
INSERT INTO sales VALUES ('north', 1);

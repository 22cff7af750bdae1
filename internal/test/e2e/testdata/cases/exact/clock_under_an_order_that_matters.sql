-- A SELECT that stays text has its rows numbered when something above needs their order. It may read the clock too.
--@ setup
CREATE TABLE tasks (id int PRIMARY KEY, due date);
INSERT INTO tasks VALUES (1, '2001-01-01'), (2, '2999-01-01');
--@ summary reminders full
WITH RECURSIVE r AS (SELECT id, 0 AS n FROM tasks WHERE due < current_date UNION ALL SELECT id, n + 1 FROM r WHERE n < 2)
SELECT array_agg(n) AS rounds FROM r
--@ summary first_reminders full
WITH RECURSIVE r AS (SELECT id, 0 AS n FROM tasks WHERE due < current_date UNION ALL SELECT id, n + 1 FROM r WHERE n < 2)
SELECT DISTINCT ON (id) id, n FROM r ORDER BY id, n
--@ summary last_years
SELECT id, array_agg(extract(year FROM current_date) - year) AS ago
FROM tasks, (SELECT year FROM generate_series(extract(year FROM current_date) - 2, extract(year FROM current_date)) year) years GROUP BY id
--@ step
INSERT INTO tasks VALUES (3, '2002-01-01');
--@ step
DELETE FROM tasks WHERE id = 1;

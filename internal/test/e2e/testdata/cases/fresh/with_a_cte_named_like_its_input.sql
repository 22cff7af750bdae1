-- A fresh view reads through the summary under it, also where a WITH item has that summary's name, as dbt models write it.
--@ setup
CREATE TABLE tickets (venue int, cents int);
INSERT INTO tickets VALUES (1, 10), (2, 20);
--@ summary takings
SELECT venue, sum(cents) AS cents FROM tickets GROUP BY venue
--@ summary venue_ranks full
WITH takings AS (SELECT * FROM takings)
SELECT venue, cents, rank() OVER (ORDER BY cents DESC) AS place FROM takings
--@ step
INSERT INTO tickets VALUES (1, 100);

-- A fresh view reads down to the first sources, also where a function is what reads the summary under it.
--@ setup
CREATE TABLE players (id int PRIMARY KEY);
CREATE TABLE goals (player int);
INSERT INTO players VALUES (1), (2);
INSERT INTO goals VALUES (1);
--@ summary tallies
SELECT player, count(*) AS goals FROM goals GROUP BY player
--@ setup
CREATE FUNCTION tally(who int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT goals FROM tallies WHERE player = who';
--@ summary standings full
SELECT id, rank() OVER (ORDER BY tally(id) DESC NULLS LAST) AS place FROM players
--@ setup
CREATE OR REPLACE VIEW acceptance_oracle.v1 AS
SELECT id, rank() OVER (ORDER BY (SELECT count(*) FROM goals WHERE player = id) DESC) AS place FROM players;
--@ step
INSERT INTO goals VALUES (2), (2);

-- A function that returns rows is followed in FROM and in the select list, in its own order.
--@ setup
CREATE TABLE teams (id int PRIMARY KEY);
CREATE TABLE players (id int PRIMARY KEY, team int, name varchar(10), goals int);
CREATE VIEW scorers AS SELECT * FROM players WHERE goals > 0;
CREATE FUNCTION squad(int) RETURNS SETOF players STABLE LANGUAGE sql AS 'SELECT * FROM scorers WHERE team = $1 ORDER BY goals DESC, id';
CREATE FUNCTION best(int) RETURNS players STABLE LANGUAGE sql AS 'SELECT p FROM players p WHERE team = $1 ORDER BY goals DESC, id';
CREATE FUNCTION tally(t int, OUT n int, OUT goals bigint) STRICT LANGUAGE sql AS 'SELECT count(*), sum(goals) FROM players WHERE team = t';
CREATE FUNCTION names(t int) RETURNS TABLE (who text) LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY SELECT name::text FROM squad(t); END $$;
INSERT INTO teams VALUES (1), (2), (3);
INSERT INTO players VALUES (1, 1, 'Ida', 1), (2, 1, 'Ola', 4), (3, 2, 'Per', 0);
--@ summary ranked
SELECT t.id, s.name, s.ordinality FROM teams t, squad(t.id) WITH ORDINALITY s
--@ summary stars
SELECT t.id, b.name, (best(t.id)).goals, (tally(t.id)).n, x.goals AS total FROM teams t, best(t.id) b, tally(NULLIF(t.id, 2)) x
--@ summary listed
SELECT id, names(id) AS who, ARRAY(SELECT who FROM names(id)) AS everyone FROM teams
--@ step
UPDATE players SET goals = 5 WHERE id IN (1, 3);
INSERT INTO players VALUES (4, 3, 'Liv', 2);

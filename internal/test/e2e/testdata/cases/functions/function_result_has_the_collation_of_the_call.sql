-- A function's result is compared in the collation of its call, not in that of the column which its body reads.
--@ needs icu
--@ setup
CREATE TABLE fruit (id int PRIMARY KEY, name text COLLATE "en-x-icu");
CREATE TABLE picks (fruit int);
CREATE FUNCTION fruit_name(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT name FROM fruit WHERE id = $1';
INSERT INTO fruit VALUES (1, 'apple'), (2, 'Banana');
INSERT INTO picks VALUES (1);
--@ summary first_pick
SELECT min(fruit_name(fruit)) AS name FROM picks
--@ step
INSERT INTO picks VALUES (2);

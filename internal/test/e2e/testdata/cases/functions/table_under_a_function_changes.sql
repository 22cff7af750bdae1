-- No dependency protects a table that only a function's body names, so writes must go on after any change to it.
--@ allow rebuild
--@ setup
CREATE TABLE limits (id int, most int);
CREATE TABLE orders (id int PRIMARY KEY);
CREATE FUNCTION most(int) RETURNS int LANGUAGE sql AS 'SELECT max(most) FROM limits WHERE id = $1';
INSERT INTO limits VALUES (1, 5);
INSERT INTO orders VALUES (1);
--@ summary limited
SELECT id, most(id) FROM orders
--@ step
ALTER TABLE limits ALTER most TYPE bigint;
INSERT INTO limits VALUES (1, 6);
--@ step
ALTER TABLE limits DROP most;
INSERT INTO limits VALUES (2);
ALTER TABLE limits ADD most int DEFAULT 7;
--@ step
DROP TABLE limits;
CREATE TABLE limits AS SELECT 1 AS id, 8 AS most;
--@ step
UPDATE limits SET most = 9;

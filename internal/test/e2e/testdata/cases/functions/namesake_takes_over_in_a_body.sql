-- A body looks its names up at each call, so an object that is made later can take over.
--@ allow rebuild
--@ setup
CREATE SCHEMA local;
CREATE TABLE rates (id int, rate int);
CREATE TABLE orders (id int PRIMARY KEY);
CREATE FUNCTION fee(numeric) RETURNS int LANGUAGE sql RETURN 1;
CREATE FUNCTION charged(int) RETURNS int LANGUAGE sql AS 'SELECT fee($1)';
CREATE FUNCTION rounded(int) RETURNS numeric LANGUAGE sql AS 'SELECT round($1, 1)';
CREATE FUNCTION rate(int) RETURNS int LANGUAGE sql SET search_path = local, public AS 'SELECT max(rate) FROM rates WHERE id = $1';
INSERT INTO rates VALUES (1, 5);
INSERT INTO orders VALUES (1);
--@ summary priced
SELECT id, charged(id), rounded(id), rate(id) FROM orders
--@ step
CREATE FUNCTION fee(int) RETURNS int LANGUAGE sql RETURN 2;
--@ step
CREATE FUNCTION round(int, int) RETURNS numeric LANGUAGE sql RETURN 3;
--@ step
CREATE TABLE local.rates AS SELECT 1 AS id, 6 AS rate;
--@ step
UPDATE local.rates SET rate = 7;
--@ step
DROP TABLE local.rates;

-- A new tenant's schema has the same names, and causes no rebuild.
--@ setup
CREATE TABLE rates (id int, rate int);
CREATE TABLE orders (id int PRIMARY KEY);
CREATE FUNCTION rate(int) RETURNS int LANGUAGE sql AS 'SELECT max(rate) FROM rates WHERE id = $1';
INSERT INTO rates VALUES (1, 5);
--@ summary priced
SELECT id, rate(id) FROM orders
--@ step
CREATE SCHEMA tenant;
CREATE TABLE tenant.rates (id int, rate int);
CREATE FUNCTION tenant.rate(int) RETURNS int LANGUAGE sql RETURN 0;
INSERT INTO orders VALUES (1);

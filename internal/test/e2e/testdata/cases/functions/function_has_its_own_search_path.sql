-- Names in a body, and in the functions that it calls, resolve under its own search path. Replacing it is followed.
--@ allow rebuild
--@ setup
CREATE SCHEMA billing;
CREATE TABLE fees (fee int);
CREATE TABLE billing.fees (fee int);
CREATE TABLE orders (id int PRIMARY KEY);
CREATE FUNCTION markup(int) RETURNS int LANGUAGE sql AS 'SELECT $1 + 1';
CREATE FUNCTION billing.markup(int) RETURNS int LANGUAGE sql AS 'SELECT $1 + 100';
CREATE FUNCTION billing.marked(int) RETURNS int LANGUAGE sql AS 'SELECT markup($1)';
CREATE FUNCTION fee() RETURNS int LANGUAGE sql SET search_path = billing AS 'SELECT marked(max(fee)) FROM fees';
INSERT INTO fees VALUES (1);
INSERT INTO billing.fees VALUES (2);
INSERT INTO orders VALUES (1);
--@ summary charged
SELECT id, fee() AS fee, markup(id) AS marked FROM orders
--@ step
UPDATE billing.fees SET fee = 3;
--@ step
CREATE OR REPLACE FUNCTION fee() RETURNS int LANGUAGE sql AS 'SELECT max(fee) FROM fees';
--@ step
UPDATE fees SET fee = 9;
--@ step
ALTER TABLE fees RENAME TO old_fees;
ALTER TABLE billing.fees SET SCHEMA public;

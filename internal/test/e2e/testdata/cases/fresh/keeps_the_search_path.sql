-- A function in a fresh view's query finds the tables that it finds for the summary, whatever schema the other inputs are in.
--@ setup
CREATE SCHEMA reports;
CREATE TABLE refunds (shop int, amount int);
INSERT INTO refunds VALUES (1, 10), (1, 30), (2, 25);
CREATE FUNCTION largest(which int) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT max(amount)::bigint FROM refunds WHERE shop = which';
--@ summary reports.refunds
SELECT shop, sum(amount) AS amount FROM refunds GROUP BY shop
--@ summary refund_ranks full
SELECT shop, largest(shop), rank() OVER (ORDER BY amount) AS place FROM reports.refunds

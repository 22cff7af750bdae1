-- The same join, aggregated. A change to either table rewrites one row.
SELECT b.bid, b.bbalance, count(*) AS accounts, sum(a.abalance) AS total
FROM pgbench_accounts a
JOIN pgbench_branches b USING (bid)
GROUP BY b.bid;

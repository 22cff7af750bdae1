-- A join with no aggregate. A change to an account rewrites one row; a change to a branch rewrites all of its accounts.
SELECT a.aid, b.bid, a.abalance, b.bbalance
FROM pgbench_accounts a
JOIN pgbench_branches b USING (bid);

CREATE UNIQUE INDEX account_balances_aid ON account_balances (aid);

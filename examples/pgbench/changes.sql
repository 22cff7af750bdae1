BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + 100 WHERE aid = 1;
UPDATE pgbench_branches SET bbalance = bbalance + 100 WHERE bid = 1;
COMMIT;

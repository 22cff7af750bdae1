-- Two of pgbench's tables, small. For the real ones, run pgbench -i in place of this file.
CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int, filler char(88));
CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));

INSERT INTO pgbench_branches SELECT bid, 0 FROM generate_series(1, 10) bid;
INSERT INTO pgbench_accounts SELECT aid, 1 + (aid - 1) / 500, 0, '' FROM generate_series(1, 5000) aid;
ANALYZE pgbench_branches, pgbench_accounts;

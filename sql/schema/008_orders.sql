ALTER TABLE summaryctl_private.meta ADD recursion_max_rows bigint;
DROP FUNCTION IF EXISTS summaryctl_private.join_indexes;

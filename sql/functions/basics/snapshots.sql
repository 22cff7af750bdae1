-- Returns the lowest transaction id that upto can see and since cannot. Transactions that are still open in upto are
-- skipped.
CREATE OR REPLACE FUNCTION summaryctl_private.first_unseen(since pg_snapshot, upto pg_snapshot) RETURNS xid8
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN LEAST(pg_snapshot_xmax(since), (SELECT min(x) FROM pg_snapshot_xip(since) x WHERE pg_visible_in_snapshot(x, upto)));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.covers(later pg_snapshot, earlier pg_snapshot) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN earlier IS NULL OR COALESCE(summaryctl_private.first_unseen(later, earlier) >= pg_catalog.pg_snapshot_xmax(earlier), false);

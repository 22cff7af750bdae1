-- Counts the changes visible in upto but not in since, and returns the oldest one's time. The argument most limits the
-- outbox rows read.
CREATE OR REPLACE FUNCTION summaryctl_private.pending(source integer, since pg_snapshot, upto pg_snapshot, most bigint,
  OUT changes bigint, OUT weighted bigint, OUT oldest timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
  -- A partition may have been attached or detached before upto, and been enqueued after it.
  IF (SELECT NOT pg_visible_in_snapshot(followed, since) FROM summaryctl_private.sources WHERE id = source) THEN
    upto := pg_current_snapshot();
  END IF;
  EXECUTE format($q$SELECT COALESCE(sum(CASE op WHEN 'u' THEN 0 WHEN 'B' THEN 1 ELSE n END), 0), COALESCE(sum(n), 0), min(at) FROM (
    SELECT op, at, n FROM summaryctl_private.outbox_%s
    WHERE xid >= $1 AND xid < pg_snapshot_xmax($3) AND NOT pg_visible_in_snapshot(xid, $2) AND pg_visible_in_snapshot(xid, $3)
    LIMIT $4) o$q$, source)
  INTO changes, weighted, oldest USING summaryctl_private.first_unseen(since, upto), since, upto, most;
END $$;

-- Counts all changes past a position, or returns 0 if the outbox is being dropped.
CREATE OR REPLACE FUNCTION summaryctl_private.backlog(source integer, since pg_snapshot, OUT changes bigint, OUT oldest timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT p.changes, p.oldest INTO changes, oldest FROM summaryctl_private.pending(source, since, pg_current_snapshot(), NULL) p;
EXCEPTION WHEN undefined_table THEN
  changes := 0;
END $$;

-- Estimates the rows past a position. Counting a large backlog would take a good part of the time of a rebuild,
-- so past 10,000 outbox rows it reads a sample of 300 pages.
CREATE OR REPLACE FUNCTION summaryctl_private.estimate_backlog(source integer, since pg_snapshot) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  outbox regclass := summaryctl_private.outbox(source);
  counted bigint := (summaryctl_private.pending(source, since, pg_current_snapshot(), 10000)).weighted;
  share double precision := 300.0 / GREATEST(300, pg_relation_size(outbox) / current_setting('block_size')::integer);
  sampled bigint;
BEGIN
  IF counted >= 10000 THEN
    EXECUTE format('SELECT count(*) FROM %s TABLESAMPLE SYSTEM ($1) REPEATABLE (0) WHERE NOT pg_visible_in_snapshot(xid, $2)', outbox)
    INTO sampled USING 100 * share, since;
  END IF;
  RETURN GREATEST(counted, sampled / share);
END $$;

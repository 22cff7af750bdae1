-- Says why a summary does not yet reflect a snapshot and a time, or returns NULL if it does.
CREATE OR REPLACE FUNCTION summaryctl_private.behind(summary_id integer, upto pg_snapshot, clock timestamptz) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  s record;
  reason text;
BEGIN
  SELECT m.definition, m.building, m.state, m.error, c.paused, c.wanted, d.tick, p.snapshot, p.fingerprint, p.clock INTO s
  FROM summaryctl_private.summaries m JOIN summaryctl_private.controls c ON c.summary = m.id
  JOIN summaryctl_private.definitions d ON d.id = m.definition LEFT JOIN summaryctl_private.positions p ON p.uid = m.uid
  WHERE m.id = summary_id;
  IF NOT FOUND THEN
    RETURN NULL;
  ELSIF s.building OR s.snapshot IS NULL OR s.wanted IS NOT NULL OR s.state = 'broken' THEN
    reason := 'it is being built';
  ELSIF s.tick IS NOT NULL AND s.clock < clock THEN
    reason := 'its clock has yet to advance';
  ELSIF EXISTS (SELECT FROM summaryctl_private.reads r JOIN summaryctl_private.sources o ON o.id = r.source
      WHERE r.definition = s.definition AND NOT summaryctl_private.covers(s.snapshot, upto)
      AND (NOT summaryctl_private.covers(s.snapshot, o.trimmed) OR (summaryctl_private.pending(o.id, s.snapshot, upto, 1)).weighted > 0)) THEN
    reason := 'changes are pending';
  ELSIF s.fingerprint IS DISTINCT FROM summaryctl_private.fingerprint(s.definition) THEN
    reason := 'its tables, functions or capture changed, and it has yet to follow';
  ELSE
    RETURN NULL;
  END IF;
  RETURN CASE
    WHEN (SELECT suspended FROM summaryctl_private.meta) THEN 'capture is suspended'
    WHEN s.paused THEN 'it is paused'
    WHEN s.state <> 'live' THEN 'it is ' || s.state || ': ' || s.error
    ELSE reason || COALESCE(' (' || s.error || ')', '')
  END;
EXCEPTION WHEN undefined_table THEN
  RETURN 'its capture is being changed';
END $$;

-- Returns once a summary, or every one, reflects all that was committed before the call.
CREATE OR REPLACE PROCEDURE summaryctl.wait(name text DEFAULT NULL, timeout interval DEFAULT '30 seconds')
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  called timestamptz := clock_timestamp();
  ids integer[];
  step record;
  upto pg_snapshot;
  reason text;
BEGIN
  IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
    RAISE EXCEPTION 'summaryctl.wait cannot wait for a write that is not committed'
      USING ERRCODE = 'active_sql_transaction', HINT = 'COMMIT first, then call it.';
  ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE EXCEPTION 'summaryctl.wait cannot see a summary advance from a % transaction', upper(current_setting('transaction_isolation'))
      USING ERRCODE = 'active_sql_transaction', HINT = 'Call it in a READ COMMITTED transaction.';
  ELSIF pg_is_in_recovery() THEN
    RAISE EXCEPTION 'summaryctl.wait cannot run on a standby' USING ERRCODE = 'feature_not_supported', HINT = 'Call it on the primary.';
  END IF;
  ids := CASE WHEN name IS NULL THEN ARRAY(SELECT id FROM summaryctl_private.summaries) ELSE ARRAY[summaryctl_private.find(name, '{}')] END;
  FOR step IN SELECT array_agg(summary) AS ids FROM summaryctl_private.with_upstream(ids) GROUP BY level ORDER BY level LOOP
    upto := pg_current_snapshot();
    -- Each block ends in an exception, which lets go of the locks that it took.
    BEGIN
      PERFORM pg_advisory_xact_lock_shared(1935868420, id) FROM unnest(step.ids) id;
      LOOP
        BEGIN
          SELECT n.name || ': ' || why INTO reason FROM summaryctl_private.named n, summaryctl_private.behind(n.id, upto, called) why
          WHERE n.id = ANY (step.ids) AND why IS NOT NULL LIMIT 1;
          RAISE SQLSTATE 'SCT01';
        EXCEPTION WHEN SQLSTATE 'SCT01' THEN
        END;
        IF reason IS NULL THEN
          RAISE SQLSTATE 'SCT01';
        ELSIF clock_timestamp() > called + timeout THEN
          RAISE EXCEPTION 'timed out waiting for %', reason USING ERRCODE = 'query_canceled', HINT = 'See that summaryctl run is up.';
        END IF;
        PERFORM pg_sleep(LEAST(0.1, 0.002 + extract(epoch FROM clock_timestamp() - called) / 10));
      END LOOP;
    EXCEPTION WHEN SQLSTATE 'SCT01' THEN
    END;
  END LOOP;
END $$;

-- Says why a summary does not yet reflect a snapshot and a time, or returns NULL if it does. Any held key is a
-- reason, unless keys is set: to the result of read_key for only that one, or to {} for none.
CREATE OR REPLACE FUNCTION summaryctl_private.behind(summary_id integer, upto pg_snapshot, clock timestamptz, keys jsonb DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET lock_timeout = '20ms' AS $$
DECLARE
  s record;
  reason text;
BEGIN
  SELECT m.definition, m.building, m.state, m.error, c.paused, c.wanted, d.tick, d.strategy, p.snapshot, p.fingerprint, p.clock, p.held INTO s
  FROM summaryctl_private.summaries m JOIN summaryctl_private.controls c ON c.summary = m.id
  JOIN summaryctl_private.definitions d ON d.id = m.definition LEFT JOIN summaryctl_private.positions p ON p.uid = m.uid
  WHERE m.id = summary_id;
  IF NOT FOUND THEN
    RETURN NULL;
  ELSIF s.building OR s.snapshot IS NULL OR s.wanted IS NOT NULL OR s.state = 'broken' THEN
    reason := 'it is being built';
  -- A standby cannot ask for a tick. Only a recomputed summary needs one to see what was replayed.
  ELSIF s.tick IS NOT NULL AND s.clock < clock AND (s.strategy = 'recompute' OR NOT pg_is_in_recovery()) THEN
    reason := 'its clock has yet to advance';
  ELSIF EXISTS (SELECT FROM summaryctl_private.reads r JOIN summaryctl_private.sources o ON o.id = r.source
      WHERE r.definition = s.definition AND NOT summaryctl_private.covers(s.snapshot, upto)
      AND (NOT summaryctl_private.covers(s.snapshot, o.trimmed) OR (summaryctl_private.pending(o.id, s.snapshot, upto, 1)).weighted > 0)) THEN
    reason := 'changes are pending';
  ELSIF s.fingerprint IS DISTINCT FROM summaryctl_private.fingerprint(s.definition) THEN
    reason := 'its tables, functions or capture changed, and it has yet to follow';
  ELSIF summaryctl_private.policies_differ(summary_id) THEN
    reason := 'its row security changed, and its fresh view has yet to follow';
  END IF;
  IF EXISTS (SELECT FROM summaryctl_private.positions WHERE held IS NOT NULL) THEN
    reason := COALESCE(summaryctl_private.held_back(s.definition, s.held, keys), reason);
  END IF;
  RETURN CASE
    WHEN reason IS NULL THEN NULL
    WHEN (SELECT suspended FROM summaryctl_private.meta) THEN 'capture is suspended'
    WHEN s.paused THEN 'it is paused'
    WHEN s.state <> 'live' THEN 'it is ' || s.state || ': ' || s.error
    ELSE reason || COALESCE(' (' || s.error || ')', '')
  END;
EXCEPTION WHEN undefined_table OR lock_not_available THEN
  RETURN 'its capture is being changed';
END $$;

-- Starts a wait for the named summaries, or for all. A summary's changes are the input of those that read it, so
-- the wait goes level by level, each with a snapshot of its own. With a key, no other key has to be current.
CREATE OR REPLACE FUNCTION summaryctl_private.begin_wait(names text[], path text[], key text) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT jsonb_build_object('called', clock_timestamp(), 'levels', COALESCE(jsonb_agg(ids ORDER BY level), '[]'), 'keys', (
    SELECT jsonb_object_agg(id, summaryctl_private.read_key(id, key)) FROM unnest(names) name, summaryctl_private.find(name, path) id WHERE key IS NOT NULL)) FROM (
    SELECT level, array_agg(summary) AS ids FROM summaryctl_private.with_upstream(CASE
      WHEN names IS NULL THEN ARRAY(SELECT id FROM summaryctl_private.summaries)
      ELSE ARRAY(SELECT summaryctl_private.find(name, path) FROM unnest(names) name) END)
    GROUP BY level) levels
$$;

-- Returns a text that changes whenever one of the summaries' positions does.
CREATE OR REPLACE FUNCTION summaryctl_private.position_versions(ids integer[]) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT pg_catalog.array_agg(p.xmin ORDER BY s.id)::text FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p USING (uid) WHERE s.id = ANY (ids));
END $$;

-- Continues a wait for up to at_most. holdups is NULL when the wait is over, and otherwise says what it is waiting for.
CREATE OR REPLACE FUNCTION summaryctl_private.continue_wait(INOUT progress jsonb, at_most interval, OUT holdups text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  called timestamptz := progress ->> 'called';
  deadline timestamptz := clock_timestamp() + at_most;
  upto pg_snapshot := progress ->> 'upto';
  watched integer[];
  ids integer[];
  reasons text[];
  seen text;
  moved boolean;
  look_again timestamptz;
BEGIN
  WHILE progress -> 'levels' <> '[]' LOOP
    ids := ARRAY(SELECT jsonb_array_elements_text(progress -> 'levels' -> 0)::integer);
    watched := ids;
    upto := COALESCE(upto, (SELECT pg_current_snapshot()));
    -- Each block ends in an exception, which releases the locks that it took.
    BEGIN
      PERFORM pg_advisory_xact_lock_shared(summaryctl_private.lock_class('clock'), id) FROM unnest(ids) id;
      LOOP
        BEGIN
          seen := summaryctl_private.position_versions(watched);
          SELECT array_agg(id), array_agg(why) INTO ids, reasons FROM unnest(ids) id, summaryctl_private.behind(id, upto, called,
            CASE WHEN progress -> 'keys' <> 'null' THEN COALESCE(progress -> 'keys' -> id::text, '{}') END) why WHERE why IS NOT NULL;
          RAISE SQLSTATE 'SCT01';
        EXCEPTION WHEN SQLSTATE 'SCT01' THEN
        END;
        EXIT WHEN ids IS NULL OR clock_timestamp() > deadline;
        -- A full check is expensive, and seldom finds anything new until a position has moved.
        look_again := LEAST(deadline, clock_timestamp() + interval '100 ms');
        LOOP
          PERFORM pg_sleep(LEAST(0.05, 0.002 + extract(epoch FROM clock_timestamp() - called) / 20));
          BEGIN
            moved := seen IS DISTINCT FROM summaryctl_private.position_versions(watched);
            RAISE SQLSTATE 'SCT01';
          EXCEPTION WHEN SQLSTATE 'SCT01' THEN
          END;
          EXIT WHEN moved OR clock_timestamp() > look_again;
        END LOOP;
      END LOOP;
      RAISE SQLSTATE 'SCT01';
    EXCEPTION WHEN SQLSTATE 'SCT01' THEN
    END;
    IF ids IS NOT NULL THEN
      progress := jsonb_set(progress, '{levels, 0}', to_jsonb(ids)) || jsonb_build_object('upto', upto::text);
      SELECT COALESCE(string_agg(n.name || ': ' || b.why || COALESCE(' (' || t.detail || ')', ''), '; ' ORDER BY n.name), 'a summary that is being dropped')
      INTO holdups FROM unnest(ids, reasons) b(id, why) JOIN summaryctl_private.named n USING (id)
      LEFT JOIN summaryctl_private.stall_causes() t ON t.summary = n.id;
      holdups := holdups || CASE WHEN summaryctl_private.running() THEN '' ELSE '; summaryctl run is not up' END;
      RETURN;
    END IF;
    progress := (progress #- '{levels, 0}') - 'upto';
    upto := NULL;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.wait(name text, path text[], timeout interval, key text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + timeout;
  progress jsonb;
  holdups text;
  warned boolean := false;
BEGIN
  IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
    RAISE EXCEPTION 'summaryctl.wait cannot wait for a write that is not committed'
      USING ERRCODE = 'active_sql_transaction', HINT = 'COMMIT first, then call it. A fresh view or summaryctl.refresh sees such a write.';
  ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE EXCEPTION 'summaryctl.wait cannot see a summary advance from a % transaction', upper(current_setting('transaction_isolation'))
      USING ERRCODE = 'active_sql_transaction', HINT = 'Call it in a READ COMMITTED transaction.';
  ELSIF key IS NOT NULL AND name IS NULL THEN
    RAISE EXCEPTION 'a key belongs to a summary; name one' USING ERRCODE = 'invalid_parameter_value';
  END IF;
  LOOP
    -- The block ends in an exception, which releases its locks: an upgrade needs them.
    BEGIN
      IF progress IS NULL AND summaryctl_private.needs_recovery() THEN
        holdups := 'summaryctl run to recover a database that was restored or emptied';
        PERFORM pg_sleep(0.05);
      ELSE
        progress := COALESCE(progress, summaryctl_private.begin_wait(CASE WHEN name IS NOT NULL THEN ARRAY[name] END, path, key));
        SELECT w.progress, w.holdups INTO progress, holdups FROM summaryctl_private.continue_wait(progress, LEAST(deadline - clock_timestamp(), '200 ms')) w;
      END IF;
      RAISE SQLSTATE 'SCT01';
    EXCEPTION WHEN SQLSTATE 'SCT01' THEN
    END;
    EXIT WHEN holdups IS NULL OR clock_timestamp() > deadline;
    IF NOT warned AND NOT summaryctl_private.running() THEN
      warned := true;
      RAISE WARNING 'summaryctl run is not up, so this waits until one is started';
    END IF;
  END LOOP;
  IF holdups IS NOT NULL THEN
    RAISE EXCEPTION 'timed out waiting for %', CASE WHEN summaryctl_private.may_see_errors() THEN holdups ELSE COALESCE(name, 'the summaries') END
      USING ERRCODE = 'query_canceled', HINT = 'Check that summaryctl run is up.';
  END IF;
END $$;

-- Returns once a summary, or every one, reflects all that was committed before the call; on a standby, all that
-- was replayed. It has no search path of its own because the name is looked up along the caller's.
CREATE OR REPLACE PROCEDURE summaryctl.wait(name text DEFAULT NULL, timeout interval DEFAULT '30 seconds', key anycompatible DEFAULT NULL::text)
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
  PERFORM summaryctl_private.wait(name, summaryctl_private.callers_path(pg_catalog.current_setting('search_path')), timeout, key::pg_catalog.text);
END $$;

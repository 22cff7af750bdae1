-- Lists the locks of other transactions that conflict with locking the tables in the wanted mode.
CREATE OR REPLACE FUNCTION summaryctl_private.locks_in_the_way(tables oid[], wanted text) RETURNS SETOF pg_catalog.pg_locks
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT * FROM pg_locks
  WHERE relation = ANY (tables) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND locktype = 'relation' AND granted AND pid IS DISTINCT FROM pg_backend_pid() AND mode <> 'SIReadLock'
    AND CASE wanted
      WHEN 'ACCESS SHARE' THEN mode = 'AccessExclusiveLock'
      WHEN 'ACCESS EXCLUSIVE' THEN true
      ELSE mode NOT IN ('AccessShareLock', 'RowShareLock')
    END
$$;

-- Locks tables, without their children, for the rest of the transaction. It gets all the locks quickly or raises
-- lock_not_available, so that the caller backs off before any deadlock check runs. The time limit is lock_timeout, or
-- half of deadlock_timeout if that is shorter.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_tables(tables oid[], mode text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  timeout text := current_setting('lock_timeout');
  deadlock_check interval := current_setting('deadlock_timeout');
  moment interval := LEAST(NULLIF(timeout::interval, '0'), deadlock_check / 2);
  present regclass[] := ARRAY(SELECT c.oid FROM unnest(tables) WITH ORDINALITY t(id, place) JOIN pg_class c ON c.oid = t.id
    WHERE c.relkind IN ('r', 'p') ORDER BY t.place);
  holders text[];
  deadline timestamptz;
  one regclass;
BEGIN
  -- Usually there is no conflicting lock.
  BEGIN
    EXECUTE (SELECT COALESCE('LOCK TABLE ' || string_agg('ONLY ' || t::text, ', ') || ' IN ' || mode || ' MODE NOWAIT', '') FROM unnest(present) t);
    RETURN;
  EXCEPTION WHEN lock_not_available THEN
  END;

  -- Autovacuum is cancelled only for a session that has waited for deadlock_timeout. No writer queues behind this mode.
  SELECT l.relation INTO one FROM summaryctl_private.locks_in_the_way(tables, mode) l, pg_stat_get_activity(l.pid) a
  WHERE l.mode = 'ShareUpdateExclusiveLock' AND l.pid IS NOT NULL AND a.usesysid IS NULL LIMIT 1;
  IF FOUND THEN
    PERFORM set_config('lock_timeout', ceil(2000 * extract(epoch FROM deadlock_check))::text, true);
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', one);
  END IF;

  -- A lock request that waits for a long transaction blocks other sessions, so first poll until the current holders
  -- finish.
  holders := ARRAY(SELECT virtualtransaction FROM summaryctl_private.locks_in_the_way(tables, mode));
  deadline := clock_timestamp() + moment;
  WHILE holders <> '{}' LOOP
    PERFORM pg_sleep(0.005);
    SELECT l.relation INTO one FROM summaryctl_private.locks_in_the_way(tables, mode) l WHERE l.virtualtransaction = ANY (holders) LIMIT 1;
    EXIT WHEN NOT FOUND;
    IF clock_timestamp() > deadline THEN
      RAISE EXCEPTION 'an open transaction holds a lock on %', one USING ERRCODE = 'lock_not_available';
    END IF;
  END LOOP;

  deadline := clock_timestamp() + moment;
  FOREACH one IN ARRAY present LOOP
    PERFORM set_config('lock_timeout', GREATEST(1, ceil(1000 * extract(epoch FROM deadline - clock_timestamp())))::text, true);
    EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', one, mode);
  END LOOP;
  PERFORM set_config('lock_timeout', timeout, true);
END $$;

-- pg_dump fails if something that it has listed is dropped, so background work drops nothing while this is true. A dump
-- with another application_name is recognised by its locks on tables that nothing else reads together.
CREATE OR REPLACE FUNCTION summaryctl_private.dump_is_running() RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_stat_clear_snapshot();
  SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_dump')
    OR EXISTS (SELECT FROM summaryctl_private.locks_in_the_way(
        '{summaryctl_private.batches, summaryctl_private.canary, summaryctl_private.exceptions}'::regclass[]::oid[], 'ACCESS EXCLUSIVE')
      WHERE mode = 'AccessShareLock' AND pid NOT IN (SELECT pid FROM pg_stat_activity WHERE application_name ^@ 'summaryctl ')
      GROUP BY pid HAVING count(*) = 3)
$$;

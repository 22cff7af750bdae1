-- With no run up to trim it, an outbox stops taking changes at outbox.max_bytes. The sequence outbox_<n>_overflows then
-- has an odd value. Sequences are not transactional, so writers never wait for one another, and whoever sees a write that
-- was left out also sees the value, which is part of the source's digest.

CREATE OR REPLACE FUNCTION summaryctl_private.overflow_sequence(source integer) RETURNS text
LANGUAGE sql IMMUTABLE RETURN pg_catalog.textcat(summaryctl_private.outbox(source), '_overflows');

CREATE OR REPLACE FUNCTION summaryctl_private.overflows(source integer) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN COALESCE(pg_catalog.pg_sequence_last_value(pg_catalog.to_regclass(summaryctl_private.overflow_sequence(source))), 0);
EXCEPTION WHEN internal_error OR undefined_table THEN
  RETURN 0; -- it has just been dropped
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.outbox_limit() RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE((SELECT outbox_max_bytes FROM summaryctl_private.meta), 4::bigint << 30)
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.stop_enqueueing(source integer) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT setval(to_regclass(summaryctl_private.overflow_sequence(source)), summaryctl_private.overflows(source) | 1)
$$;

-- Says whether an outbox takes another change. The limit is an argument, so that a writer locks nothing of the catalog.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_has_room(source integer, most bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_sequence_last_value(summaryctl_private.overflow_sequence(source)::regclass) % 2 = 1 THEN
    RETURN false;
  ELSIF pg_total_relation_size(summaryctl_private.outbox(source)::regclass) <= most THEN
    RETURN true;
  ELSIF 1 = ANY (summaryctl_private.held_locks('leader')) THEN
    RETURN true; -- the producer drops only the changes of the summaries that are behind
  END IF;
  PERFORM summaryctl_private.stop_enqueueing(source);
  RETURN false;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.has_room_sql(source integer) RETURNS text
LANGUAGE sql STABLE RETURN pg_catalog.format('summaryctl_private.outbox_has_room(%s, %s)', source, summaryctl_private.outbox_limit());

-- Returns the test with which a trigger starts. Measuring the files costs more than a write, so only one call in 127 does
-- it, chosen by the clock: random() and nextval() would disturb the writer's own use of them.
CREATE OR REPLACE FUNCTION summaryctl_private.is_full_sql(source integer) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format($sql$((pg_catalog.pg_sequence_last_value(%L) OPERATOR(pg_catalog.&) 1::bigint OPERATOR(pg_catalog.=) 1::bigint) IS TRUE
      OR pg_catalog.date_part('microseconds', pg_catalog.clock_timestamp())::integer OPERATOR(pg_catalog.%%) 127 OPERATOR(pg_catalog.=) 0 AND NOT %s)$sql$,
    summaryctl_private.overflow_sequence(source), summaryctl_private.has_room_sql(source))
$$;

-- Makes a source's sequence, if it lacks it, and returns the statements. A role that may dump the outbox may dump that too.
CREATE OR REPLACE FUNCTION summaryctl_private.prepare_overflow(source integer) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  name text := summaryctl_private.overflow_sequence(source);
  statements text[];
BEGIN
  IF to_regclass(name) IS NULL THEN
    statements := summaryctl_private.run(ARRAY['CREATE SEQUENCE ' || name]);
    PERFORM summaryctl_private.make_private('TABLE', name, relacl) FROM pg_class WHERE oid = name::regclass;
    PERFORM summaryctl_private.run(ARRAY(SELECT format('GRANT SELECT ON %s TO %s', name, grantee::regrole) FROM pg_class, aclexplode(relacl)
      WHERE oid = summaryctl_private.outbox(source)::regclass AND privilege_type = 'SELECT' AND grantee NOT IN (0, relowner)));
  END IF;
  RETURN statements;
END $$;

-- Drops a source's sequence, or leaves that to a later call. A transaction that has read it holds a lock on it until it
-- ends, and may itself be waiting for us.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_overflow(source integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' SET client_min_messages = warning AS $$
BEGIN
  EXECUTE 'DROP SEQUENCE IF EXISTS ' || summaryctl_private.overflow_sequence(source);
EXCEPTION WHEN lock_not_available THEN
  RETURN;
END $$;

-- Lets a full outbox take changes again, in a new epoch. The caller has locked out writers.
CREATE OR REPLACE FUNCTION summaryctl_private.resume_enqueueing(source integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  counter regclass := summaryctl_private.overflow_sequence(source);
  outbox regclass := summaryctl_private.outbox(source);
BEGIN
  IF summaryctl_private.overflows(source) % 2 = 0 THEN
    RETURN;
  END IF;
  -- A transaction with a lock on the sequence may have read it before the overflow, and would take an empty outbox to
  -- mean no changes.
  IF NOT EXISTS (SELECT FROM summaryctl_private.locks_in_the_way(ARRAY[counter, outbox]::oid[], 'ACCESS EXCLUSIVE')) THEN
    EXECUTE format('TRUNCATE %s', outbox);
  ELSIF 1 <> ALL (summaryctl_private.held_locks('leader')) THEN
    RAISE EXCEPTION 'an open transaction holds a lock on %', outbox USING ERRCODE = 'lock_not_available';
  END IF;
  PERFORM setval(counter, summaryctl_private.overflows(source) + 1);
END $$;

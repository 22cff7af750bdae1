-- Returns the first key of an advisory lock. Package store has the same numbers, for use before there is a catalog.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_class(kind text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE kind
  WHEN 'install' THEN 1935868416
  WHEN 'leader' THEN 1935868417 -- second key 0: every run; 1: the producer
  WHEN 'consumer' THEN 1935868418 -- the summary's id: the process that consumes for it
  WHEN 'apply' THEN 1935868419 -- hashtext of the summary's uid: whoever changes its table or state
  WHEN 'clock' THEN 1935868420 -- the summary's id: shared by those who wait for its clock
END;

-- Lists the second keys of one kind that some session holds in this database.
CREATE OR REPLACE FUNCTION summaryctl_private.held_locks(kind text) RETURNS bigint[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = summaryctl_private.lock_class(kind)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
$$;

-- Reports whether some summaryctl run is up. A standby cannot see the primary's locks, and supposes that one is.
CREATE OR REPLACE FUNCTION summaryctl_private.running() RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_is_in_recovery() OR cardinality(summaryctl_private.held_locks('leader')) > 0
$$;

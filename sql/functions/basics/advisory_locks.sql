-- Lists the second keys of one kind of advisory lock that some session holds in this database.
CREATE OR REPLACE FUNCTION summaryctl_private.held_locks(kind text) RETURNS bigint[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = summaryctl_private.lock_class(kind)
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
$$;

-- Reports whether some summaryctl run is up. A standby cannot see the primary's locks, so it assumes that one is.
CREATE OR REPLACE FUNCTION summaryctl_private.running() RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT pg_is_in_recovery() OR cardinality(summaryctl_private.held_locks('leader')) > 0
$$;

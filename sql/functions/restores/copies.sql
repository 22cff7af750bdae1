-- A logical copy of a clone, as in a blue/green deployment, has our oids and system identifier but its own transaction
-- ids. So the rows that hold such ids have replica triggers, and the first to arrive marks the database as restored.

CREATE OR REPLACE FUNCTION summaryctl_private.note_copy() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  UPDATE summaryctl_private.meta SET identity = identity || ' copied' WHERE identity NOT LIKE '% copied';
  IF FOUND THEN
    -- Nothing here will apply changes, or trim them, before all is built again.
    PERFORM summaryctl_private.stop_enqueueing(source) FROM summaryctl_private.installed_sources() source;
  END IF;
  -- A subscriber keeps no copied changes, since it would repeat each trim with a scan for every row. PostgreSQL 18 logs
  -- each row that it cannot find to delete, so there it keeps them.
  IF current_setting('server_version_num')::integer >= 180000 THEN
    RETURN NEW;
  END IF;
  RETURN NULL;
END $$;

-- Returns the statements that give a table a row trigger for writes that other programs make in the replica role. The
-- condition names that role because ENABLE TRIGGER ALL, which test fixtures run, makes it an ordinary trigger.
CREATE OR REPLACE FUNCTION summaryctl_private.replica_trigger_sql(name text, relation regclass, events text, condition text, function text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT array_remove(ARRAY[CASE WHEN t.oid IS NULL THEN format($sql$CREATE TRIGGER %I %s ON %s FOR EACH ROW WHEN (
      pg_catalog.current_setting('session_replication_role') = 'replica' AND pg_catalog.current_setting('summaryctl.writing', true) IS DISTINCT FROM 'on' AND %s)
      EXECUTE FUNCTION %s$sql$, name, events, relation, condition, function) END,
    CASE WHEN t.tgenabled IS DISTINCT FROM 'R' THEN format('ALTER TABLE %s ENABLE REPLICA TRIGGER %I', relation, name) END], NULL)
  FROM (SELECT) one LEFT JOIN pg_trigger t ON t.tgrelid = relation AND t.tgname = name::name
$$;

-- Our own inserts into an outbox come from a trigger.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_trigger_sql(source integer) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.replica_trigger_sql('note_copy', to_regclass(summaryctl_private.outbox(source)), 'BEFORE INSERT',
    'pg_catalog.pg_trigger_depth() = 0', 'summaryctl_private.note_copy()')
$$;

SELECT summaryctl_private.run(
  summaryctl_private.replica_trigger_sql('note_copy', 'summaryctl_private.positions', 'AFTER INSERT OR UPDATE OF snapshot',
    'NEW.snapshot IS NOT NULL', 'summaryctl_private.note_copy()')
  -- A replicated update must not clear the "copied" mark.
  || summaryctl_private.replica_trigger_sql('note_copy', 'summaryctl_private.meta', 'AFTER UPDATE',
    $$OLD.identity LIKE '% copied' AND NEW.generation = OLD.generation$$, 'summaryctl_private.note_copy()'));

CREATE OR REPLACE FUNCTION summaryctl_private.is_subscription() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN current_query() IS NULL AND current_setting('session_replication_role') = 'replica';
END $$;

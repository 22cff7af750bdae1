-- Takes a summary's apply lock for the rest of the transaction.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_summary(uid uuid, wait boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  class CONSTANT integer := summaryctl_private.lock_class('apply');
BEGIN
  IF wait THEN
    PERFORM pg_advisory_xact_lock(class, hashtext(uid::text));
  END IF;
  RETURN wait OR pg_try_advisory_xact_lock(class, hashtext(uid::text));
END $$;

-- Notes that a summary's table no longer matches its state, so that it is rebuilt.
CREATE OR REPLACE FUNCTION summaryctl_private.invalidate(summary uuid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.summaries SET building = true WHERE uid = summary AND NOT building;
  UPDATE summaryctl_private.positions SET fingerprint = NULL WHERE uid = summary AND fingerprint IS NOT NULL;
$$;

-- Rejects manual writes to a summary's table, except in the replica role, which data restores and subscriptions use.
CREATE OR REPLACE FUNCTION summaryctl_private.guard() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  summary uuid;
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    summary := COALESCE(TG_ARGV[0]::uuid, (SELECT uid FROM summaryctl_private.positions WHERE relation = TG_RELID));
    -- A batch releases the lock quickly. A rebuild may be waiting for this very table, and starts again after it.
    FOR try IN 1..100 LOOP
      EXIT WHEN summary IS NULL OR summaryctl_private.lock_summary(summary, false);
      PERFORM pg_sleep(0.005);
    END LOOP;
    PERFORM summaryctl_private.protect_frozen(summary, 'TRUNCATE', 'Skip this table, or discard the frozen rows with summaryctl thaw.')
    WHERE NOT summaryctl_private.is_subscription();
    PERFORM summaryctl_private.invalidate(summary);
  ELSIF current_setting('summaryctl.writing', true) IS DISTINCT FROM 'on' AND current_setting('session_replication_role') <> 'replica' THEN
    RAISE EXCEPTION '%.% is a summary, and only summaryctl writes to it', quote_ident(TG_TABLE_SCHEMA), quote_ident(TG_TABLE_NAME)
      USING ERRCODE = 'wrong_object_type', HINT = 'Change the tables that its query reads, or remove it with summaryctl drop.';
  END IF;
  RETURN NULL;
END $$;

-- Runs for each row that is written in the replica role. A subscription may bring the table without its state.
CREATE OR REPLACE FUNCTION summaryctl_private.guard_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  summary uuid := TG_ARGV[0];
  is_frozen boolean;
BEGIN
  IF summaryctl_private.is_subscription() THEN
    PERFORM summaryctl_private.invalidate(summary);
  ELSIF TG_OP = 'DELETE' AND EXISTS (SELECT FROM summaryctl_private.frozen WHERE uid = summary) THEN
    EXECUTE format('SELECT %s FROM (SELECT ($1).*) old_row', summaryctl_private.frozen_condition(summary)) INTO is_frozen USING OLD;
    PERFORM summaryctl_private.protect_frozen(summary, 'DELETE', 'Skip this table, or discard the frozen rows with summaryctl thaw.') WHERE is_frozen;
  END IF;
  RETURN NULL;
END $$;

-- Returns the statements that give a summary's table the triggers that it lacks, or that fire in the wrong role.
CREATE OR REPLACE FUNCTION summaryctl_private.guard_sql(relation regclass, summary uuid) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'summaryctl_guard' AND tgenabled = 'A' AND tgnargs = 1) THEN ARRAY[
      format('CREATE OR REPLACE TRIGGER summaryctl_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
        FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard(%L)', relation, summary),
      format('ALTER TABLE %s ENABLE ALWAYS TRIGGER summaryctl_guard', relation)] END
    || summaryctl_private.replica_trigger_sql('summaryctl_replica', relation, 'AFTER INSERT OR UPDATE OR DELETE', 'true',
      format('summaryctl_private.guard_row(%L)', summary))
$$;

-- Runs guard_sql on every summary's table that is not locked. A guard that someone has disabled stays disabled.
CREATE OR REPLACE FUNCTION summaryctl_private.restore_guards() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
  t record;
BEGIN
  FOR t IN SELECT p.relation, statements FROM summaryctl_private.positions p JOIN pg_trigger g ON g.tgrelid = p.relation AND g.tgname = 'summaryctl_guard',
      summaryctl_private.guard_sql(p.relation, p.uid) statements WHERE g.tgenabled <> 'D' AND statements <> '{}' LOOP
    BEGIN
      PERFORM summaryctl_private.run(t.statements);
    EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN
      CONTINUE;
    END;
  END LOOP;
END $$;

-- Sets a table up as a summary's: protected from manual writes, and with a replica identity for publications. A new one
-- is made private too. The trigger's argument identifies the summary when the catalog is empty.
CREATE OR REPLACE FUNCTION summaryctl_private.claim(relation regclass, summary uuid, is_new boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s SET (fillfactor = 90)', relation) || (SELECT CASE WHEN relreplident = 'i' THEN '' ELSE ', REPLICA IDENTITY FULL' END FROM pg_class WHERE oid = relation);
  PERFORM summaryctl_private.run(summaryctl_private.guard_sql(relation, summary));
  INSERT INTO summaryctl_private.positions (uid, relation) VALUES (summary, $1) ON CONFLICT (uid) DO UPDATE SET relation = excluded.relation;
  IF is_new THEN
    PERFORM summaryctl_private.make_private(relation);
    PERFORM summaryctl_private.store_bound(summary, NULL);
  END IF;
END $$;

-- Finds a summary's table by its trigger alone. One from catalog version 1 has no argument, and is found by the table's
-- name.
CREATE OR REPLACE FUNCTION summaryctl_private.claimed_table(summary uuid, schema_name text, table_name text) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN (SELECT c.oid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE t.tgname = 'summaryctl_guard' AND (t.tgargs = convert_to(summary::text, 'UTF8') || decode('00', 'hex')
    OR t.tgnargs = 0 AND n.nspname = schema_name AND c.relname = table_name));
END $$;

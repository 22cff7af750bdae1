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
  UPDATE summaryctl_private.positions SET fingerprint = NULL WHERE uid = summary;
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.guard() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  summary uuid;
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    summary := (SELECT uid FROM summaryctl_private.positions WHERE relation = TG_RELID);
    -- A batch lets go within a moment. A rebuild may be waiting for this very table, and starts again after it.
    FOR try IN 1..100 LOOP
      EXIT WHEN summary IS NULL OR summaryctl_private.lock_summary(summary, false);
      PERFORM pg_sleep(0.005);
    END LOOP;
    PERFORM summaryctl_private.protect_frozen(uid, 'TRUNCATE', 'Leave it out, or give them up with summaryctl thaw.')
    FROM summaryctl_private.frozen WHERE relation = TG_RELID;
    PERFORM summaryctl_private.invalidate(summary);
  ELSIF current_setting('summaryctl.writing', true) IS DISTINCT FROM 'on' THEN
    RAISE EXCEPTION '%.% is a summary, and only summaryctl writes to it', quote_ident(TG_TABLE_SCHEMA), quote_ident(TG_TABLE_NAME)
      USING ERRCODE = 'wrong_object_type', HINT = 'Change the tables that its query reads, or remove it with summaryctl drop.';
  END IF;
  RETURN NULL;
END $$;

-- Makes a table a summary's: closed to hand edits, and fit for any publication. A new one is made private too.
-- The trigger's argument tells whose table it is where the catalog is empty.
CREATE OR REPLACE FUNCTION summaryctl_private.claim(relation regclass, summary uuid, is_new boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL, SET (fillfactor = 90)', relation);
  EXECUTE format('CREATE OR REPLACE TRIGGER summaryctl_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
    FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard(%L)', relation, summary);
  INSERT INTO summaryctl_private.positions (uid, relation) VALUES (summary, $1) ON CONFLICT (uid) DO UPDATE SET relation = excluded.relation;
  IF is_new THEN
    PERFORM summaryctl_private.make_private(relation);
    DELETE FROM summaryctl_private.frozen WHERE uid = summary;
  END IF;
END $$;

-- Finds a summary's table by its trigger alone. One from catalog version 1 has no argument, and goes by its name.
CREATE OR REPLACE FUNCTION summaryctl_private.claimed_table(summary uuid, schema_name text, table_name text) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN (SELECT c.oid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE t.tgname = 'summaryctl_guard' AND (t.tgargs = convert_to(summary::text, 'UTF8') || decode('00', 'hex')
    OR t.tgnargs = 0 AND n.nspname = schema_name AND c.relname = table_name));
END $$;

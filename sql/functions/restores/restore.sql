-- Says whether the catalog's rows are another database's, or gone, as after a schema-only dump or a test cleaner.
CREATE OR REPLACE FUNCTION summaryctl_private.is_restored() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN NOT EXISTS (SELECT FROM summaryctl_private.meta WHERE identity = summaryctl_private.identity());
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.needs_recovery() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN summaryctl_private.is_restored() OR summaryctl_private.needs_revival(); END $$;

-- Recreates missing catalog rows and discards all stored transaction ids and oids. It reports whether recovery was
-- needed. It locks no source: leftover triggers and outboxes are removed later, by reconcile.
CREATE OR REPLACE FUNCTION summaryctl_private.recover() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  is_clone boolean := EXISTS (SELECT FROM summaryctl_private.meta WHERE identity = summaryctl_private.identity() || ' copied');
BEGIN
  IF NOT summaryctl_private.needs_recovery() THEN
    RETURN false;
  END IF;
  INSERT INTO summaryctl_private.meta AS m (version, identity) VALUES (summaryctl_private.catalog_version(), summaryctl_private.identity())
  ON CONFLICT (single) DO UPDATE SET identity = excluded.identity, generation = excluded.generation WHERE m.identity IS DISTINCT FROM excluded.identity;
  IF FOUND THEN
    PERFORM summaryctl_private.close_objects(true) WHERE NOT is_clone;
    INSERT INTO summaryctl_private.token SELECT WHERE NOT EXISTS (TABLE summaryctl_private.token);
    DELETE FROM summaryctl_private.sources;
    DELETE FROM summaryctl_private.batches;
    UPDATE summaryctl_private.definitions SET watch = '[]';
    UPDATE summaryctl_private.positions SET snapshot = NULL, fingerprint = NULL WHERE uid IN (SELECT uid FROM summaryctl_private.summaries);
    PERFORM summaryctl_private.advance_sequences();
  END IF;
  PERFORM summaryctl_private.revive();
  RETURN true;
END $$;

-- A summaryctl run from before an upgrade may still be up. Whatever it did to a summary would start or end with a write
-- to this table, so that is refused, with an error that it treats as temporary.
CREATE OR REPLACE FUNCTION summaryctl_private.refuse_older_program() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('application_name') ^@ 'summaryctl ' AND current_setting('summaryctl.writing', true) = 'on'
      AND COALESCE(NULLIF(current_setting('summaryctl.catalog_version', true), ''), '1')::integer < summaryctl_private.catalog_version() THEN
    RAISE EXCEPTION 'the catalog has been upgraded, and this summaryctl is older'
      USING ERRCODE = 'cannot_connect_now', HINT = 'Replace this process with the newer release.';
  END IF;
  RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER refuse_older_program BEFORE INSERT OR UPDATE OR DELETE ON summaryctl_private.summaries
FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.refuse_older_program();

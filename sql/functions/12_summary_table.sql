CREATE OR REPLACE FUNCTION summaryctl_private.guard() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('summaryctl.writing', true) IS DISTINCT FROM 'on' THEN
    RAISE EXCEPTION '%.% is a summary, and only summaryctl writes to it', quote_ident(TG_TABLE_SCHEMA), quote_ident(TG_TABLE_NAME)
      USING ERRCODE = 'wrong_object_type', HINT = 'Change the tables that its query reads, or remove it with summaryctl drop.';
  END IF;
  RETURN NULL;
END $$;

-- Makes a new table a summary table: private, closed to hand edits, and fit for any publication.
CREATE OR REPLACE FUNCTION summaryctl_private.claim(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL, SET (fillfactor = 90)', relation);
  EXECUTE format('CREATE TRIGGER summaryctl_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
    FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard()', relation);
  PERFORM summaryctl_private.make_private(relation);
END $$;

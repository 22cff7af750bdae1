-- Drops a summary's table and state, in the database that holds them.
CREATE OR REPLACE FUNCTION summaryctl_private.drop_output(summary uuid, discard_frozen boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF discard_frozen IS NOT TRUE THEN
    PERFORM summaryctl_private.protect_frozen(summary, 'a drop', 'To drop it anyway, add --discard-frozen, or in SQL discard_frozen => true.');
  END IF;
  PERFORM summaryctl_private.remove_output(summary, false);
  PERFORM summaryctl_private.store_bound(summary, NULL);
END $$;

-- Removes a summary from the catalog. Its capture is left for reconcile.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_summary(summary_id integer, discard_frozen boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  readers text := (SELECT string_agg(n.name, ', ' ORDER BY n.name) FROM summaryctl_private.dependencies d
    JOIN summaryctl_private.named n ON n.id = d.summary WHERE d.upstream = summary_id);
BEGIN
  IF readers IS NOT NULL THEN
    RAISE EXCEPTION '% is read by %', (SELECT name FROM summaryctl_private.named WHERE id = summary_id), readers
      USING ERRCODE = 'dependent_objects_still_exist', SCHEMA = 'summaryctl', HINT = 'Drop those first, or use summaryctl drop --cascade.';
  END IF;
  PERFORM summaryctl_private.release_tenant_view(summary_id);
  PERFORM summaryctl_private.set_fresh_view(summary_id, NULL, NULL);
  PERFORM summaryctl_private.remove_definition(id) FROM summaryctl_private.definitions WHERE summary = summary_id;
  PERFORM summaryctl_private.drop_output(uid, discard_frozen) FROM summaryctl_private.summaries WHERE id = summary_id;
  DELETE FROM summaryctl_private.summaries WHERE id = summary_id;
  EXECUTE format('DROP FUNCTION IF EXISTS summaryctl_private.summary_%s()', summary_id);
END $$;

CREATE OR REPLACE FUNCTION summaryctl.drop(name text, discard_frozen boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  s record := summaryctl_private.find_here(name, pg_catalog.current_schemas(false));
  patience text := pg_catalog.current_setting('lock_timeout');
  sources integer[];
  source_id integer;
BEGIN
  PERFORM summaryctl_private.lock_summary(s.uid);
  sources := ARRAY(SELECT r.source FROM summaryctl_private.reads r JOIN summaryctl_private.definitions d ON d.id = r.definition WHERE d.summary = s.id);
  PERFORM summaryctl_private.remove_summary(s.id, discard_frozen);
  PERFORM pg_catalog.set_config('lock_timeout', '100ms', true);
  FOREACH source_id IN ARRAY sources LOOP
    BEGIN
      PERFORM summaryctl_private.reconcile(source_id);
    EXCEPTION WHEN lock_not_available THEN
      RAISE NOTICE 'a table is busy, so summaryctl run will remove its triggers later';
    END;
  END LOOP;
  PERFORM pg_catalog.set_config('lock_timeout', patience, true);
END $$;

-- Makes each fresh view that something depends on a plain view of its table, so that an uninstall drops nothing of the
-- user's. Where the table has row security, the view then checks each reader's own privileges. Tenant views get their
-- queries back.
CREATE OR REPLACE FUNCTION summaryctl_private.release_fresh_views() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statement text;
  keyed record;
BEGIN
  PERFORM summaryctl_private.release_tenant_view(id) FROM summaryctl_private.summaries;
  FOR keyed IN SELECT n.id, function, fresh, k.place FROM summaryctl_private.named n, summaryctl_private.key_function(n.id) function,
      to_regclass(summaryctl_private.fresh_view_name(n.id)) fresh, summaryctl_private.key_column(n.id, n.relid) k WHERE function IS NOT NULL LOOP
    IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = keyed.function) THEN
      EXECUTE format('CREATE OR REPLACE FUNCTION %1$s(%2$s) RETURNS SETOF %1$s LANGUAGE sql STABLE BEGIN ATOMIC
        SELECT * FROM %1$s summary WHERE summary.%3$I = $1 OR $1 IS NULL AND summary.%3$I IS NULL; END',
        keyed.fresh, pg_get_function_arguments(keyed.function), (summaryctl_private.columns_of(keyed.fresh)).names[keyed.place]);
    END IF;
    PERFORM summaryctl_private.drop_key_function(keyed.id);
  END LOOP;
  FOR statement IN SELECT format('CREATE OR REPLACE VIEW %s WITH (security_invoker = %L) AS SELECT %4$s FROM %3$s summary(%4$s)', fresh, c.relrowsecurity::text, n.name,
      (SELECT string_agg(name, ', ') FROM summaryctl_private.fresh_columns(fresh)))
    FROM summaryctl_private.named n JOIN pg_class c ON c.oid = n.relid, to_regclass(summaryctl_private.fresh_view_name(n.id)) fresh
    WHERE EXISTS (SELECT FROM pg_depend WHERE (refclassid, refobjid) IN (('pg_class'::regclass, fresh), ('pg_type'::regclass, (SELECT reltype FROM pg_class WHERE oid = fresh)))
      AND deptype = 'n' AND objid NOT IN (SELECT oid FROM pg_rewrite WHERE ev_class = fresh))
  LOOP
    EXECUTE statement;
  END LOOP;
END $$;

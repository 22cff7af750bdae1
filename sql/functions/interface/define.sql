-- Returns the schema and the name that a summary's fresh view would get, or says why it cannot have them. A bare name
-- goes in the summary's schema.
CREATE OR REPLACE FUNCTION summaryctl_private.check_fresh_view(summary_id integer, sql_name text, OUT schema_name text, OUT name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s record;
  qualified text;
BEGIN
  SELECT n.*, m.target INTO STRICT s FROM summaryctl_private.named n JOIN summaryctl_private.summaries m USING (id) WHERE id = summary_id;
  IF s.target <> '' THEN
    RAISE EXCEPTION '% cannot have a fresh view: it lives in another database, where a reader cannot see the changes that are pending', s.name
      USING ERRCODE = 'feature_not_supported', SCHEMA = 'summaryctl', HINT = 'Keep it in the same database as its sources, or use summaryctl wait.';
  END IF;
  SELECT * INTO schema_name, name FROM summaryctl_private.new_name(sql_name, s.schema_name);
  qualified := format('%I.%I', schema_name, name);
  IF to_regnamespace(quote_ident(schema_name)) IS NULL THEN
    RAISE EXCEPTION 'the schema % does not exist; create it, or choose another', quote_ident(schema_name)
      USING ERRCODE = 'invalid_schema_name', SCHEMA = 'summaryctl';
  ELSIF qualified = s.name OR to_regclass(qualified) <> COALESCE(to_regclass(summaryctl_private.fresh_view_name(summary_id)), 0) THEN
    RAISE EXCEPTION '% already exists; choose another name for the fresh view', qualified USING ERRCODE = 'duplicate_table', SCHEMA = 'summaryctl';
  END IF;
END $$;

-- Gives a summary a fresh view of this name, or none if the name is empty. NULL changes nothing.
CREATE OR REPLACE FUNCTION summaryctl_private.name_fresh_view(summary_id integer, sql_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF sql_name <> '' THEN
    PERFORM summaryctl_private.set_fresh_view(summary_id, n.schema_name, n.name) FROM summaryctl_private.check_fresh_view(summary_id, sql_name) n;
  ELSIF sql_name = '' AND summaryctl_private.fresh_view_name(summary_id) IS NOT NULL THEN
    PERFORM summaryctl_private.set_fresh_view(summary_id, NULL, NULL);
  END IF;
END $$;

-- Reports whether name_fresh_view would change anything.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_view_differs(summary_id integer, sql_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  present regclass := summaryctl_private.fresh_view_name(summary_id);
BEGIN
  IF sql_name <> '' THEN
    RETURN (SELECT to_regclass(format('%I.%I', n.schema_name, n.name)) IS NULL FROM summaryctl_private.check_fresh_view(summary_id, sql_name) n);
  END IF;
  RETURN sql_name IS NOT NULL AND present IS NOT NULL;
END $$;

-- Gives an existing summary a new definition. summaryctl run builds it in the background if the caller does not need the
-- result at once; otherwise the table is refreshed in this transaction.
CREATE OR REPLACE FUNCTION summaryctl_private.redefine(summary_id integer, added bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s record;
BEGIN
  SELECT m.target, m.building OR m.state = 'broken' AS unbuilt, n.relid, COALESCE(c.wanted, m.definition) AS latest INTO STRICT s
  FROM summaryctl_private.summaries m JOIN summaryctl_private.named n USING (id) JOIN summaryctl_private.controls c ON c.summary = m.id WHERE m.id = summary_id;
  IF s.target = '' AND (s.unbuilt OR s.relid IS NULL OR summaryctl_private.view_of(s.latest) IS NULL OR NOT summaryctl_private.running()
      OR EXISTS (SELECT FROM summaryctl_private.frozen f WHERE f.relation = s.relid)
      OR NOT (summaryctl_private.columns_of(s.relid)).names @> (summaryctl_private.columns_of(summaryctl_private.view_of(added))).names) THEN
    PERFORM summaryctl_private.lock_summary(uid) FROM summaryctl_private.summaries WHERE id = summary_id;
    UPDATE summaryctl_private.controls SET wanted = added WHERE summary = summary_id;
    PERFORM summaryctl_private.remove_definition(d.id) FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries m ON m.id = d.summary
    WHERE m.id = summary_id AND d.id NOT IN (m.definition, added);
    PERFORM summaryctl_private.refresh(summary_id);
  ELSE
    UPDATE summaryctl_private.controls SET wanted = added WHERE summary = summary_id;
  END IF;
END $$;

-- Defines a summary, or gives one a new query. A new table or column is filled at once, so that a migration can go on
-- to index it and grant on it; summaryctl run builds the state and keeps it current.
CREATE OR REPLACE FUNCTION summaryctl.define(name text, query text, strategy text DEFAULT 'auto', every interval DEFAULT NULL,
  fresh_view text DEFAULT NULL, key text DEFAULT NULL, feed boolean DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  new record := summaryctl_private.new_name(name, pg_catalog.current_schema());
  settings jsonb := summaryctl_private.session_settings();
  summary_id integer;
BEGIN
  IF strategy IS NULL OR strategy NOT IN ('auto', 'incremental', 'recompute') OR every <= '0' THEN
    RAISE EXCEPTION 'strategy must be auto, incremental or recompute, and every must be positive' USING ERRCODE = 'invalid_parameter_value';
  END IF;
  PERFORM summaryctl_private.recover();
  SELECT n.id INTO summary_id FROM summaryctl_private.named n WHERE n.schema_name = new.schema_name AND n.table_name = new.name;
  IF FOUND THEN
    IF NOT summaryctl_private.is_same_definition((SELECT COALESCE(c.wanted, s.definition) FROM summaryctl_private.summaries s
        JOIN summaryctl_private.controls c ON c.summary = s.id WHERE s.id = summary_id), query, settings ->> 'search_path', strategy, every, key) THEN
      PERFORM summaryctl_private.redefine(summary_id, summaryctl_private.add_definition(summary_id, query, settings, strategy, every, key));
    END IF;
  ELSE
    summary_id := summaryctl_private.add_summary(new.schema_name, new.name, '');
    PERFORM summaryctl_private.add_definition(summary_id, query, settings, strategy, every, key);
    PERFORM summaryctl_private.refresh(summary_id);
  END IF;
  IF summaryctl_private.fresh_view_differs(summary_id, fresh_view) THEN
    PERFORM summaryctl_private.name_fresh_view(summary_id, fresh_view);
  END IF;
  PERFORM summaryctl_private.sync_policies(summary_id), summaryctl_private.want_feed(summary_id, feed);
END $$;

-- Drops the definition views that depend on a table, so that ALTER COLUMN TYPE can run on a column that summaries read in
-- the same transaction. summaryctl run then resolves their queries again and rebuilds them.
CREATE OR REPLACE FUNCTION summaryctl.release(source regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND pg_has_role(summaryctl_private.session_role(), relowner, 'USAGE'))
      AND NOT pg_has_role(summaryctl_private.session_role(), current_user, 'USAGE') THEN
    RAISE EXCEPTION 'must be owner of table % to release it', source USING ERRCODE = 'insufficient_privilege';
  END IF;
  PERFORM summaryctl_private.recover();
  PERFORM summaryctl_private.release_view(id) FROM unnest(ARRAY(SELECT d.id FROM summaryctl_private.definitions d
    WHERE source::oid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of(d.id))))) id;
END $$;

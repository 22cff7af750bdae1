-- What a fresh view runs when pending changes cannot answer. None of it needs a row of the catalog, so it also works in
-- a database that was loaded from a schema-only dump.

-- Lists the summaries that a view reads directly, and the views through which it reads others (with no summary).
CREATE OR REPLACE FUNCTION summaryctl_private.stale_inputs(view regclass) RETURNS TABLE (relation regclass, summary integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY SELECT input::regclass, summaryctl_private.recorded_summary(input)
  FROM (SELECT DISTINCT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    WHERE r.ev_class = view AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> view) inputs(input)
  WHERE EXISTS (SELECT FROM summaryctl_private.relations_under(input) under WHERE summaryctl_private.recorded_summary(under) IS NOT NULL);
END $$;

-- Returns a view's query with each summary under it hidden by a WITH item of its name, which runs that summary's query.
-- It puts their schemas on the search path where a name would otherwise be printed in full.
CREATE OR REPLACE FUNCTION summaryctl_private.query_over_sources(view regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  input record;
  items text[];
BEGIN
  FOR input IN SELECT i.*, c.relname, c.relnamespace::pg_catalog.regnamespace AS schema
      FROM summaryctl_private.stale_inputs(view) i JOIN pg_catalog.pg_class c ON c.oid = i.relation LOOP
    IF NOT pg_catalog.pg_table_is_visible(input.relation) THEN
      PERFORM pg_catalog.set_config('search_path', pg_catalog.format('pg_catalog, %s, %s', input.schema, pg_catalog.current_setting('search_path')), true);
    END IF;
    items := items || pg_catalog.format('%I AS (%s)', input.relname, CASE
      WHEN input.summary IS NULL THEN summaryctl_private.query_over_sources(input.relation)
      ELSE pg_catalog.format('SELECT * FROM summaryctl_private.query_rows(%s, NULL::%s.%I)', input.summary, input.schema, input.relname) END);
  END LOOP;
  IF items IS NULL THEN
    RETURN pg_catalog.format('TABLE %s', (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, view, 0)).identity);
  ELSIF EXISTS (SELECT FROM summaryctl_private.stale_inputs(view) i WHERE NOT pg_catalog.pg_table_is_visible(i.relation)) THEN
    RAISE EXCEPTION 'a fresh view cannot run a query over summaries whose names hide each other'
      USING ERRCODE = 'feature_not_supported', HINT = 'Give them names that differ in more than their schema.';
  END IF;
  RETURN pg_catalog.format('WITH %s SELECT * FROM (%s) query', pg_catalog.array_to_string(items, ', '), pg_catalog.rtrim(pg_catalog.pg_get_viewdef(view), ';'));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.rows_in_new_snapshot(query text, table_row anyelement) RETURNS SETOF anyelement
LANGUAGE plpgsql VOLATILE AS $$ BEGIN RETURN QUERY EXECUTE query; END $$;

-- Returns what a summary's table should hold at the caller's snapshot: its frozen rows, and the rest from its query.
CREATE OR REPLACE FUNCTION summaryctl_private.query_rows(summary_id integer, table_row anyelement) RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  recorded record;
  frozen record;
  query text;
  relation text := pg_typeof(table_row);
  previous jsonb;
BEGIN
  SELECT to_regclass(view_name) AS view, settings INTO recorded FROM summaryctl_private.recorded_definition(summary_id);
  SELECT (summaryctl_private.frozen_bound(uid)).*, summaryctl_private.query_of(definition) AS query INTO frozen
  FROM summaryctl_private.summaries WHERE id = summary_id;
  RAISE DEBUG 'the fresh view of % runs its query', relation;
  previous := (SELECT jsonb_object_agg(key, current_setting(key, true)) FROM jsonb_object_keys(recorded.settings) key);
  PERFORM set_config(key, CASE key WHEN 'search_path' THEN concat_ws(', ', NULLIF(value, ''), 'pg_temp') ELSE value END, true)
  FROM jsonb_each_text(recorded.settings);
  query := CASE WHEN recorded.view IS NULL THEN frozen.query ELSE summaryctl_private.query_over_sources(recorded.view) END;
  IF frozen.column_name IS NOT NULL THEN
    -- The union gives the table's columns the query's names.
    query := pg_catalog.format(E'SELECT * FROM (%1$s\n) query WHERE (%2$I < %3$s) IS NOT TRUE UNION ALL '
      'SELECT * FROM (SELECT * FROM (%1$s\n) query WHERE false UNION ALL TABLE ONLY %4$s) kept WHERE %2$I < %3$s',
      query, frozen.column_name, frozen.bound, relation);
  END IF;
  -- The reader took its snapshot before these locks. A query that names its tables takes it after, and so does this one if it matters.
  EXECUTE pg_catalog.format(E'SELECT FROM (%s\n) query LIMIT 0', query);
  IF summaryctl_private.was_rewritten(ARRAY(SELECT summaryctl_private.relations_under(recorded.view))) THEN
    RETURN QUERY SELECT * FROM summaryctl_private.rows_in_new_snapshot(query, table_row);
  ELSE
    RETURN QUERY EXECUTE query;
  END IF;
  PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(previous);
END $$;

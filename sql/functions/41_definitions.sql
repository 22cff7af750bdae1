-- Returns a view's text in a form that means the same under any settings.
CREATE OR REPLACE FUNCTION summaryctl_private.view_text(view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
  SELECT pg_get_viewdef(view)
$$;

-- Creates a definition's view, under its settings, unless it exists.
CREATE OR REPLACE FUNCTION summaryctl_private.resolve(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  d summaryctl_private.definitions;
  previous jsonb := summaryctl_private.session_settings() || jsonb_build_object('row_security', current_setting('row_security'));
  statement text;
  probe refcursor;
BEGIN
  IF summaryctl_private.view_of(definition) IS NOT NULL THEN
    RETURN;
  END IF;
  SELECT * INTO STRICT d FROM summaryctl_private.definitions WHERE id = definition;
  statement := format('CREATE VIEW summaryctl_private.definition_%s AS ', d.id) || COALESCE(d.renamed, d.query);
  PERFORM set_config(key, value, true) FROM jsonb_each_text(d.settings);
  -- A cursor takes exactly one query, and runs none of it until it is fetched from.
  OPEN probe FOR EXECUTE COALESCE(d.renamed, d.query);
  CLOSE probe;
  EXECUTE statement;
  PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(previous);
  PERFORM summaryctl_private.make_private(summaryctl_private.view_of(d.id));
  UPDATE summaryctl_private.definitions SET resolved = COALESCE(resolved, summaryctl_private.view_text(summaryctl_private.view_of(id))) WHERE id = d.id;
END $$;

-- Remembers renames, so that a view that gets dropped is made again over the same tables and columns.
CREATE OR REPLACE FUNCTION summaryctl_private.note_renames(definition bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.definitions d SET renamed = NULLIF(present, d.resolved)
  FROM summaryctl_private.view_text(summaryctl_private.view_of(definition)) present
  WHERE d.id = definition AND present <> COALESCE(d.renamed, d.resolved)
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.add_definition(summary integer, query text, settings jsonb, strategy text, every interval)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added bigint;
BEGIN
  INSERT INTO summaryctl_private.definitions (summary, query, settings, strategy, every)
  VALUES (summary, query, settings, strategy, every) RETURNING id INTO added;
  PERFORM summaryctl_private.resolve(added);
  UPDATE summaryctl_private.summaries s SET definition = added WHERE s.id = summary AND s.definition IS NULL;
  RETURN added;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_definition(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('DROP VIEW IF EXISTS summaryctl_private.definition_%s', definition);
  UPDATE summaryctl_private.controls SET wanted = NULL WHERE wanted = definition;
  DELETE FROM summaryctl_private.definitions WHERE id = definition;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.add_summary(schema_name text, table_name text, target text) RETURNS integer
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  WITH added AS (INSERT INTO summaryctl_private.summaries (schema_name, table_name, target) VALUES ($1, $2, $3) RETURNING id)
  INSERT INTO summaryctl_private.controls (summary) SELECT id FROM added RETURNING summary
$$;

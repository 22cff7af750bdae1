-- Returns the place of the column that a user means, who may write its name as it is, in capitals, or quoted.
CREATE OR REPLACE FUNCTION summaryctl_private.find_column(names name[], sql_name text) RETURNS integer
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT place::integer FROM unnest(names) WITH ORDINALITY n(name, place)
  WHERE name::text IN (sql_name, lower(sql_name)) OR '"' || replace(name, '"', '""') || '"' = sql_name ORDER BY name::text <> sql_name LIMIT 1
$$;

-- Makes a column the key of a new definition. Whether the query divides by it is for the compiler to say.
CREATE OR REPLACE FUNCTION summaryctl_private.declare_key(definition bigint, sql_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  names name[] := (summaryctl_private.columns_of(summaryctl_private.view_of(definition))).names;
  place integer := summaryctl_private.find_column(names, sql_name);
BEGIN
  IF place IS NULL THEN
    RAISE EXCEPTION 'the column % cannot be the key: the query has no such column', sql_name USING ERRCODE = 'undefined_column', SCHEMA = 'summaryctl',
      HINT = 'Its columns are ' || array_to_string(names, ', ') || '. Name one of them, or give an empty key to have none.';
  ELSIF (SELECT strategy FROM summaryctl_private.definitions WHERE id = definition) = 'recompute' THEN
    RAISE EXCEPTION 'the column % cannot be the key: the strategy recompute always runs the whole query', sql_name
      USING ERRCODE = 'feature_not_supported', SCHEMA = 'summaryctl', HINT = 'Choose another strategy, or give an empty key to have none.';
  END IF;
  UPDATE summaryctl_private.definitions SET key = names[place], key_place = place WHERE id = definition;
END $$;

-- Describes the key's column in a summary's table or its definition's view, or gives NULLs. Values are compared in the
-- type wide, since each table may have another size of integer.
CREATE OR REPLACE FUNCTION summaryctl_private.key_column(summary integer, relation regclass,
  OUT place integer, OUT attnum smallint, OUT name text, OUT base text, OUT wide text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  definition jsonb := summaryctl_private.record_of(summary) #> '{definitions,0}';
  present record;
BEGIN
  IF NOT definition ? 'key' THEN
    RETURN;
  END IF;
  present := summaryctl_private.columns_of(relation);
  -- During a replace, the table has the columns of a definition that is not yet the present one.
  place := CASE WHEN present.types <> (summaryctl_private.columns_of(to_regclass(definition ->> 'view_name'))).types
    THEN array_position(present.names, (definition ->> 'key')::name) ELSE (definition ->> 'key_place')::integer END;
  SELECT c.attnum, c.name, c.base, CASE WHEN c.base IN ('smallint', 'integer') THEN 'bigint' ELSE c.base END INTO attnum, name, base, wide
  FROM summaryctl_private.fresh_columns(relation) c WHERE c.name = quote_ident(present.names[place]);
END $$;

-- Reads a value of a summary's key under its settings, and returns it as text that means the same under any.
CREATE OR REPLACE FUNCTION summaryctl_private.read_key(summary_id integer, value text, OUT portable text, OUT type text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  d record;
  previous jsonb;
BEGIN
  SELECT f.key, f.settings, n.name, k.wide INTO STRICT d FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id)
  JOIN summaryctl_private.definitions f ON f.id = s.definition, summaryctl_private.key_column(s.id, COALESCE(n.relid, to_regclass(f.view_name))) k WHERE s.id = summary_id;
  IF d.wide IS NULL THEN
    RAISE EXCEPTION '% has no key', d.name USING ERRCODE = 'object_not_in_prerequisite_state', SCHEMA = 'summaryctl',
      HINT = 'Leave out the key, or give the summary one with summaryctl create --replace --key.';
  END IF;
  type := d.wide;
  previous := summaryctl_private.swap_settings(d.settings);
  EXECUTE pg_catalog.format('SELECT summaryctl_private.portable_text(%L::%s)', value, type) INTO portable;
  PERFORM summaryctl_private.swap_settings(previous);
EXCEPTION WHEN data_exception THEN
  RAISE EXCEPTION 'that is no value of the key % of %: %', quote_ident(d.key), d.name, SQLERRM USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl';
END $$;

-- Says what the summaries that a definition reads have held. It has to hold the same keys where it divides by the same
-- column. Any other summary with a held key stalls it.
CREATE OR REPLACE FUNCTION summaryctl_private.held_beneath(definition bigint, OUT keys text[], OUT stalled_by text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  WITH beneath AS MATERIALIZED (
    SELECT p.relation, p.held, (r.key_attnum = (summaryctl_private.key_column(s.id, p.relation)).attnum) IS TRUE AS same
    FROM summaryctl_private.reads r JOIN summaryctl_private.sources o ON o.id = r.source
    JOIN summaryctl_private.positions p ON p.relation::oid = o.relid AND p.held IS NOT NULL JOIN summaryctl_private.summaries s ON s.uid = p.uid
    WHERE r.definition = held_beneath.definition)
  SELECT ARRAY(SELECT DISTINCT h ->> 'key' FROM beneath, jsonb_array_elements(held) h WHERE same ORDER BY 1),
    (SELECT min(format('it reads %s, which has held keys, and it does not have the same key', relation)) FROM beneath WHERE NOT same)
  INTO keys, stalled_by;
END $$;

-- Says why held keys keep a summary from being current: any of them, or with a list only those. Keys stay out of the text.
CREATE OR REPLACE FUNCTION summaryctl_private.held_back(definition bigint, held jsonb, keys jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  beneath record := summaryctl_private.held_beneath(definition);
  is_held boolean;
BEGIN
  IF beneath.stalled_by IS NOT NULL THEN
    RETURN beneath.stalled_by;
  ELSIF EXISTS (SELECT unnest(beneath.keys) EXCEPT SELECT h ->> 'key' FROM jsonb_array_elements(held) h) THEN
    RETURN 'it has yet to hold the keys that are held beneath it';
  ELSIF held IS NULL OR keys = '{}' THEN
    RETURN NULL;
  ELSIF keys IS NULL THEN
    RETURN summaryctl_private.held_note(jsonb_array_length(held));
  END IF;
  EXECUTE format($q$SELECT EXISTS (SELECT FROM jsonb_array_elements($1) h WHERE (h ->> 'key')::%s = $2::%1$s)$q$, keys ->> 'type') INTO is_held USING held, keys ->> 'portable';
  RETURN CASE WHEN is_held THEN 'that key is held; summaryctl exceptions says why' END;
EXCEPTION WHEN data_exception THEN
  RETURN 'the type of its key has changed, and it has yet to follow';
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.held_note(keys bigint) RETURNS text
LANGUAGE sql STABLE STRICT
RETURN pg_catalog.format('%s %s held; summaryctl exceptions says why', keys, CASE keys WHEN 1 THEN 'key is' ELSE 'keys are' END);

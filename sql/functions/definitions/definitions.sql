CREATE OR REPLACE FUNCTION summaryctl_private.view_of(definition bigint) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT pg_catalog.to_regclass(d.view_name) FROM summaryctl_private.definitions d WHERE d.id OPERATOR(pg_catalog.=) view_of.definition);
END $$;

-- Returns a definition's query: as it was written, unless something that it names has been renamed since.
CREATE OR REPLACE FUNCTION summaryctl_private.query_of(definition bigint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN (SELECT COALESCE(renamed, query) FROM summaryctl_private.definitions WHERE id = definition);
END $$;

-- Returns a view's text in a form that means the same under any settings.
CREATE OR REPLACE FUNCTION summaryctl_private.view_text(view regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
BEGIN
  RETURN pg_get_viewdef(view);
END $$;

-- PostgreSQL names the view when it refuses DDL on a source, so the view's name has the summary's in it.
CREATE OR REPLACE FUNCTION summaryctl_private.view_name_for(definition bigint, table_name text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN (SELECT format('summary_%s_%s', part, definition) FROM generate_series(45, 1, -1) length, left(regexp_replace(table_name, '\W', '_', 'g'), length) part
  WHERE octet_length(part || definition) <= 54 ORDER BY length DESC LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.create_view(name text, query text, settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statement text := format('CREATE VIEW %s AS %s', name, query);
  previous jsonb := summaryctl_private.swap_settings(summaryctl_private.temp_last(settings));
  probe refcursor;
BEGIN
  -- A cursor takes exactly one query, and runs none of it until it is fetched from.
  OPEN probe FOR EXECUTE query;
  CLOSE probe;
  EXECUTE statement;
  PERFORM summaryctl_private.swap_settings(previous);
END $$;

-- Reports whether a query, read now along a search path, means what a definition's view does. One that does not
-- resolve means something else.
CREATE OR REPLACE FUNCTION summaryctl_private.means_the_same(definition bigint, query text, path text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  same boolean := false;
BEGIN
  PERFORM summaryctl_private.create_view('pg_temp.summaryctl_probe', means_the_same.query, d.settings || jsonb_build_object('search_path', path))
  FROM summaryctl_private.definitions d WHERE d.id = definition;
  same := summaryctl_private.view_text('pg_temp.summaryctl_probe'::text::regclass) = summaryctl_private.view_text(summaryctl_private.view_of(definition));
  RAISE SQLSTATE 'SCT01'; -- rolls back the temporary view
EXCEPTION WHEN SQLSTATE 'SCT01' OR syntax_error_or_access_rule_violation OR invalid_schema_name OR data_exception OR feature_not_supported THEN
  RETURN same IS TRUE;
END $$;

-- Reports whether giving a summary this query, strategy, interval and key, in place of one of its definitions, would
-- change nothing. One that is broken or has lost its table is never the same, since defining it again may repair it.
CREATE OR REPLACE FUNCTION summaryctl_private.is_same_definition(definition bigint, query text, path text, strategy text, every interval, key text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries s ON s.id = d.summary JOIN summaryctl_private.named n ON n.id = s.id
  WHERE d.id = $1 AND d.strategy = $4 AND d.every IS NOT DISTINCT FROM $5 AND (s.state <> 'broken' OR s.definition <> d.id)
    AND (n.relid IS NOT NULL OR s.target <> '') AND ($6 IS NULL OR $6 = '' AND d.key IS NULL
      OR d.key_place = summaryctl_private.find_column((summaryctl_private.columns_of(to_regclass(d.view_name))).names, $6));
  RETURN FOUND AND summaryctl_private.means_the_same($1, $2, $3);
END $$;

-- Gives the relations in a view's text their present names. A relation in FROM keeps its old name as an alias.
CREATE OR REPLACE FUNCTION summaryctl_private.follow_renames(view_text text, relations regclass[], names text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT string_agg(CASE
    WHEN c.oid IS NULL OR c.oid::regclass::text = word OR use = 'call' THEN word
    WHEN use = 'bare' THEN format('%s %I', c.oid::regclass, (parse_ident(word))[2])
    ELSE c.oid::regclass::text
  END, '' ORDER BY place)
  FROM summaryctl_private.view_words(view_text) LEFT JOIN pg_class c ON c.oid = relations[array_position(names, word)]
$$;

-- Saves the current text of a definition's view, so that if it is dropped it can be recreated over the same tables and
-- columns.
CREATE OR REPLACE FUNCTION summaryctl_private.note_view(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  UPDATE summaryctl_private.definitions d
  SET resolved = COALESCE(d.resolved, present), renamed = NULLIF(present, COALESCE(d.resolved, present)),
    earlier = (array_remove(array_remove(d.renamed || d.earlier, NULL), present))[:10],
    relations = read.relations, relation_names = read.relations::text[]
  FROM summaryctl_private.view_of(definition) view, summaryctl_private.view_text(view) present,
    LATERAL (SELECT ARRAY(SELECT DISTINCT p.refobjid::regclass FROM pg_rewrite r JOIN pg_depend p ON p.classid = 'pg_rewrite'::regclass AND p.objid = r.oid
      WHERE r.ev_class = view AND p.refclassid = 'pg_class'::regclass AND p.refobjid <> view ORDER BY 1)) read(relations)
  WHERE d.id = definition AND present IS NOT NULL
    AND (present IS DISTINCT FROM COALESCE(d.renamed, d.resolved) OR NOT (d.relations @> read.relations));
END $$;

-- Follows renames and new owners of what a definition reads, and renames of its summary.
CREATE OR REPLACE FUNCTION summaryctl_private.note_renames(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  stale record;
  patience jsonb;
BEGIN
  PERFORM summaryctl_private.note_view(definition);
  PERFORM summaryctl_private.grant_to_owners(definition);
  SELECT s.uid, d.view_name, wanted INTO stale
  FROM summaryctl_private.definitions d JOIN summaryctl_private.summaries s ON s.id = d.summary JOIN summaryctl_private.named n ON n.id = s.id,
    summaryctl_private.view_name_for(d.id, n.table_name) wanted
  WHERE d.id = note_renames.definition AND d.view_name <> format('summaryctl_private.%I', wanted);
  IF FOUND AND summaryctl_private.lock_summary(stale.uid, false) THEN
    BEGIN
      patience := summaryctl_private.swap_settings('{"lock_timeout": "20ms", "client_min_messages": "warning"}');
      EXECUTE format('ALTER VIEW IF EXISTS %s RENAME TO %I', stale.view_name, stale.wanted);
      UPDATE summaryctl_private.definitions d SET view_name = format('summaryctl_private.%I', stale.wanted) WHERE d.id = note_renames.definition;
      PERFORM summaryctl_private.swap_settings(patience);
    EXCEPTION WHEN lock_not_available THEN
      RETURN; -- keep the old name until the next call
    END;
  END IF;
END $$;

-- Creates a definition's view, under its settings, unless it exists. It prefers the tables and columns that the view
-- last read, whatever they are called now. If one is gone, as after a swap by renames, it tries each earlier name.
CREATE OR REPLACE FUNCTION summaryctl_private.resolve(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  d summaryctl_private.definitions;
  candidate text;
  made boolean := false;
BEGIN
  IF summaryctl_private.view_of(definition) IS NOT NULL THEN
    RETURN;
  END IF;
  SELECT * INTO STRICT d FROM summaryctl_private.definitions WHERE id = definition;
  candidate := NULLIF(summaryctl_private.follow_renames(COALESCE(d.renamed, d.resolved), d.relations, d.relation_names), d.resolved);
  FOREACH candidate IN ARRAY array_remove(ARRAY[candidate, d.renamed] || d.earlier, NULL) LOOP
    BEGIN
      PERFORM summaryctl_private.create_view(d.view_name, candidate, d.settings);
      made := true;
      EXIT;
    EXCEPTION WHEN undefined_table OR undefined_column OR undefined_function OR undefined_object OR invalid_schema_name THEN
      CONTINUE;
    END;
  END LOOP;
  IF NOT made THEN
    PERFORM summaryctl_private.create_view(d.view_name, d.query, d.settings);
    UPDATE summaryctl_private.definitions SET resolved = NULL WHERE id = d.id;
  END IF;
  PERFORM summaryctl_private.make_private(summaryctl_private.view_of(d.id));
  PERFORM summaryctl_private.note_view(d.id);
  PERFORM summaryctl_private.grant_to_owners(d.id);
END $$;

-- Adds a definition to a summary, as its current one if it has none. An empty key is none, and NULL keeps the summary's.
CREATE OR REPLACE FUNCTION summaryctl_private.add_definition(summary integer, query text, settings jsonb, strategy text, every interval, key_column text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added bigint := nextval(pg_get_serial_sequence('summaryctl_private.definitions', 'id'));
  named record;
BEGIN
  SELECT * INTO STRICT named FROM summaryctl_private.named WHERE id = summary;
  IF summaryctl_private.tenant_view(summary) IS NOT NULL THEN
    RAISE EXCEPTION '% has its query from the view %', named.name, summaryctl_private.tenant_view(summary) USING ERRCODE = 'feature_not_supported',
      SCHEMA = 'summaryctl', HINT = 'Drop the summary, change the view, and adopt it again.';
  END IF;
  INSERT INTO summaryctl_private.definitions (id, summary, query, settings, strategy, every, view_name) OVERRIDING SYSTEM VALUE
  VALUES (added, summary, query, settings, strategy, every, format('summaryctl_private.%I', summaryctl_private.view_name_for(added, named.table_name)));
  PERFORM summaryctl_private.resolve(added);
  PERFORM summaryctl_private.refuse_cycle(added);
  key_column := COALESCE(key_column, (SELECT d.key FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
    JOIN summaryctl_private.definitions d ON d.id = COALESCE(c.wanted, s.definition) WHERE s.id = add_definition.summary));
  PERFORM summaryctl_private.declare_key(added, key_column) WHERE key_column <> '';
  PERFORM summaryctl_private.protect_frozen(s.uid, format('a query without the column %I', f.column_name), 'Keep the column, or discard the frozen rows with summaryctl thaw.')
  FROM summaryctl_private.summaries s, summaryctl_private.bound_of(s.uid) f
  WHERE s.id = summary AND f.column_name <> ALL ((summaryctl_private.columns_of(summaryctl_private.view_of(added))).names);
  UPDATE summaryctl_private.summaries s SET definition = added WHERE s.id = summary AND s.definition IS NULL;
  RETURN added;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_definition(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF summaryctl_private.view_of(definition) IS NOT NULL THEN
    EXECUTE format('DROP VIEW %s', summaryctl_private.view_of(definition));
  END IF;
  UPDATE summaryctl_private.controls SET wanted = NULL WHERE wanted = definition;
  DELETE FROM summaryctl_private.definitions WHERE id = definition;
END $$;

-- Drops a definition's view until resolve makes it again, so that what it reads can be altered.
CREATE OR REPLACE FUNCTION summaryctl_private.release_view(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF summaryctl_private.view_of(definition) IS NOT NULL THEN
    PERFORM summaryctl_private.note_view(definition);
    EXECUTE format('DROP VIEW %s', summaryctl_private.view_of(definition));
  END IF;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.add_summary(schema_name text, table_name text, target text) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added integer;
BEGIN
  PERFORM summaryctl_private.check_length(schema_name), summaryctl_private.check_length(table_name);
  IF EXISTS (SELECT FROM summaryctl_private.named n WHERE n.schema_name = $1 AND n.table_name = $2) THEN
    RAISE EXCEPTION 'the summary %.% already exists; choose another name', quote_ident($1), quote_ident($2)
      USING ERRCODE = 'duplicate_table', SCHEMA = 'summaryctl';
  END IF;
  INSERT INTO summaryctl_private.summaries (schema_name, table_name, target) VALUES ($1, $2, $3) RETURNING id INTO added;
  INSERT INTO summaryctl_private.controls (summary) VALUES (added);
  RETURN added;
END $$;

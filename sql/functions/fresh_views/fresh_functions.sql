-- Creates or replaces a function that a fresh view calls, unless it has this body.
CREATE OR REPLACE FUNCTION summaryctl_private.write_fresh_function(signature text, options text, body text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
BEGIN
  IF body IS DISTINCT FROM (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure(signature)) THEN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s %s AS %L', signature, options, body);
    PERFORM summaryctl_private.open_to_readers(signature::regprocedure);
  END IF;
END $$;

-- Returns the options of a function that a fresh view calls. Only a superuser may put an extension's setting in a SET
-- clause, so the body sets those.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_options(settings jsonb, OUT clauses text, OUT extensions text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT 'RETURNS SETOF record LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 '
    || string_agg(format('SET %s TO %s', key, CASE key WHEN 'search_path' THEN value ELSE quote_literal(value) END), ' ' ORDER BY key) FILTER (WHERE key NOT LIKE '%.%'),
    quote_literal(COALESCE(jsonb_object_agg(key, value) FILTER (WHERE key LIKE '%.%'), '{}'))
  FROM jsonb_each_text('{"search_path": "pg_catalog, pg_temp"}' || COALESCE(settings, '{}'))
$$;

-- Writes changes_<n> and query_<n> from a compiled plan: for the whole summary, or with a type for one key of it.
CREATE OR REPLACE FUNCTION summaryctl_private.write_function_pair(summary_id integer, relation regclass, build jsonb, changes text, compiled jsonb, key_type text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- These errors are raised again, so that the reader releases its locks or retries. Falling back to the query would wait
  -- a second time, and could make a migration fail.
  passing CONSTANT text := 'transaction_rollback OR lock_not_available OR insufficient_resources OR operator_intervention';
  parameters text := format('%s(uuid, boolean%s)', summary_id, CASE WHEN key_type IS NOT NULL THEN ', anyelement' END);
  key text := COALESCE(E'\n  summaryctl_key ' || key_type || ' := $3;', '');
  direct text := CASE WHEN key_type IS NOT NULL THEN summaryctl_private.direct_read_sql(summary_id, relation, compiled) END;
  options record := summaryctl_private.fresh_options(build -> 'BatchSettings');
  own record;
BEGIN
  SELECT array_agg(base) AS types, string_agg('NULL::' || base, ', ') AS nulls, string_agg(format('a%s %s', attnum, base), ', ') AS definitions
  INTO own FROM summaryctl_private.own_columns(summary_id, relation);

  IF changes IS NULL THEN
    PERFORM summaryctl_private.write_fresh_function('summaryctl_private.changes_' || parameters, 'RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 10', 'BEGIN END');
  ELSE
    PERFORM summaryctl_private.write_fresh_function('summaryctl_private.changes_' || parameters, options.clauses, summaryctl_private.fill($body$#variable_conflict use_column
DECLARE{key}
  summaryctl_settings pg_catalog.jsonb := summaryctl_private.begin_fresh_read($1, $2, {extensions});
BEGIN
  <<summaryctl_answer>>
  BEGIN
{changes};
    RETURN QUERY SELECT 0::bigint, NULL::tid, {nulls};
  EXCEPTION
    WHEN {passing} THEN RAISE;
    WHEN OTHERS THEN RAISE DEBUG 'pending changes cannot answer: SQLSTATE %', SQLSTATE;
  END;
  IF summaryctl_settings IS NOT NULL THEN
    PERFORM summaryctl_private.swap_settings(summaryctl_settings);
  END IF;
END$body$, 'changes', changes, 'nulls', own.nulls, 'passing', passing, 'extensions', options.extensions, 'key', key));
  END IF;

  options := summaryctl_private.fresh_options(CASE WHEN direct IS NOT NULL THEN build -> 'Settings' || '{"standard_conforming_strings": "on", "jit": "off"}' END);
  PERFORM summaryctl_private.write_fresh_function('summaryctl_private.query_' || parameters, options.clauses, summaryctl_private.fill($body$#variable_conflict use_column
DECLARE{key}
  summaryctl_settings pg_catalog.jsonb := summaryctl_private.begin_fresh_read($1, $2, {extensions});
  summaryctl_answered boolean := false;
BEGIN
  RAISE DEBUG 'the fresh view of summary {summary} runs its query';{direct}
  IF NOT summaryctl_answered THEN
    BEGIN
      RETURN QUERY SELECT * FROM summaryctl_private.query_rows({summary}, {types}, {columns}, {compiled}{wanted}) query({definitions});
    EXCEPTION
      WHEN {passing} THEN RAISE;
      WHEN OTHERS THEN
        IF NOT $2 OR SQLSTATE = 'SCT02' THEN
          RAISE;
        END IF;
        PERFORM summaryctl_private.raise_without_text(SQLSTATE);
    END;
  END IF;
  IF summaryctl_settings IS NOT NULL THEN
    PERFORM summaryctl_private.swap_settings(summaryctl_settings);
  END IF;
END$body$, 'summary', summary_id::text, 'types', quote_literal(own.types), 'definitions', own.definitions, 'passing', passing, 'key', key, 'extensions', options.extensions,
    'direct', COALESCE(E'\n  BEGIN' || direct || format(E'\n  EXCEPTION\n    WHEN %s THEN RAISE;\n    WHEN OTHERS THEN NULL;\n  END;', passing), ''),
    'columns', quote_literal((SELECT (c.names[:cardinality(own.types)], c.types[:cardinality(own.types)])::text FROM summaryctl_private.columns_of(relation) c)),
    'compiled', quote_nullable(compiled - 'changes' - 'direct'),
    'wanted', CASE WHEN key_type IS NOT NULL THEN format(', %s, pg_catalog.concat(pg_catalog.quote_nullable(summaryctl_private.portable_text(summaryctl_key)), %L)',
      (summaryctl_private.key_column(summary_id, relation)).place, '::' || key_type) ELSE '' END));
END $$;

-- Regenerates a summary's fresh view functions for its table and its current build.
CREATE OR REPLACE FUNCTION summaryctl_private.write_fresh_functions(summary_id integer, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  pending text := 'summaryctl_private.pending_' || summary_id;
  key_type text := (summaryctl_private.key_column(summary_id, relation)).wide;
  fresh jsonb;
  build jsonb;
BEGIN
  SELECT b.fresh, b.content - 'Plan' INTO fresh, build
  FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p ON p.uid = s.uid AND p.definition = s.definition
  JOIN summaryctl_private.builds b ON b.id = p.build WHERE s.id = summary_id;
  PERFORM summaryctl_private.write_function_pair(summary_id, relation, build, fresh ->> 'changes', fresh -> 'query', NULL);
  IF key_type IS NOT NULL THEN
    PERFORM summaryctl_private.write_function_pair(summary_id, relation, build, fresh #>> '{key,changes}', fresh -> 'key', key_type);
  END IF;
  PERFORM summaryctl_private.write_key_function(summary_id, relation);

  IF (summaryctl_private.columns_of(to_regclass(pending))).names IS DISTINCT FROM
      '{w, tid}'::name[] || ARRAY(SELECT ('a' || attnum)::name FROM summaryctl_private.own_columns(summary_id, relation)) THEN
    EXECUTE format('DROP VIEW IF EXISTS %s; CREATE VIEW %1$s AS SELECT * FROM %s', pending, summaryctl_private.fresh_call_sql('changes', summary_id, relation, 'false'));
    PERFORM summaryctl_private.make_private(pending::regclass);
  END IF;
END $$;

-- Writes a summary's functions, and gives functions to the summaries under it that have none.
CREATE OR REPLACE FUNCTION summaryctl_private.create_fresh_functions(summary_id integer, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  under record;
BEGIN
  PERFORM summaryctl_private.write_fresh_functions(summary_id, relation);
  FOR under IN SELECT u.summary, u.relation FROM summaryctl_private.definitions d, summaryctl_private.summaries_under(to_regclass(d.view_name)) u
      WHERE d.summary = summary_id LOOP
    IF summaryctl_private.changes_function(under.summary) IS NULL THEN
      PERFORM summaryctl_private.create_fresh_functions(under.summary, under.relation);
    END IF;
  END LOOP;
END $$;

-- Brings a summary's functions up to date, if it has any.
CREATE OR REPLACE FUNCTION summaryctl_private.update_fresh_functions(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.create_fresh_functions(id, relid) FROM summaryctl_private.named
  WHERE id = summary_id AND relid IS NOT NULL AND summaryctl_private.changes_function(id) IS NOT NULL;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.drop_fresh_functions(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  PERFORM summaryctl_private.drop_key_function(summary_id);
  EXECUTE format('DROP VIEW IF EXISTS summaryctl_private.pending_%s;
    DROP FUNCTION IF EXISTS summaryctl_private.changes_%1$s(uuid, boolean), summaryctl_private.query_%1$s(uuid, boolean),
      summaryctl_private.changes_%1$s(uuid, boolean, anyelement), summaryctl_private.query_%1$s(uuid, boolean, anyelement)', summary_id);
END $$;

-- Says whether a summary's plan has to be compiled again for a fresh view: after an upgrade, or a rename in a chain of
-- summaries.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_is_outdated(summary_id integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN summaryctl_private.changes_function(summary_id) IS NOT NULL AND EXISTS (
    SELECT FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
    JOIN summaryctl_private.positions p ON p.uid = s.uid JOIN summaryctl_private.builds b ON b.id = p.build
    WHERE s.id = summary_id AND s.state = 'live' AND NOT s.building AND NOT c.paused AND b.content -> 'RunsQuery' = 'false'
      AND CASE WHEN b.fresh ? 'query' THEN b.fresh #>> '{query,basis}' <> summaryctl_private.query_basis(summaryctl_private.view_of(s.definition))
        ELSE b.fresh IS NULL END);
END $$;

-- The two functions behind the fresh view of summary n. A build replaces them without locking any reader.
--
--   changes_<n>   the rows to add (w = 1) and to remove (w = -1, with their tid), and last one with w = 0 if it could answer
--   query_<n>     all rows, from the query, for when it could not
--
-- PostgreSQL checks EXECUTE against a view's reader, so everybody has it. Their arguments cannot select data: one is the
-- token, and the other says that a policy hides rows from the reader. The view pending_<n> gives the changes to the
-- summaries that read this one, by attribute number.

-- Lists a relation's columns, with the base type in which the functions give each.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_columns(relation regclass)
RETURNS TABLE (attnum smallint, name text, declared text, base text, collate_clause text, is_domain boolean)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY WITH RECURSIVE based(attnum, type) AS (
    SELECT a.attnum, a.atttypid FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT b.attnum, t.typbasetype FROM based b JOIN pg_type t ON t.oid = b.type AND t.typtype = 'd'
  )
  SELECT a.attnum, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod), format_type(t.oid, -1),
    CASE WHEN a.attcollation <> 0 THEN ' COLLATE ' || a.attcollation::regcollation ELSE '' END, a.atttypid <> t.oid
  FROM based b JOIN pg_type t ON t.oid = b.type AND t.typtype <> 'd' JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = b.attnum
  ORDER BY a.attnum;
END $$;

-- Like fresh_columns, for a summary's table, without the columns that the user has added after the query's.
CREATE OR REPLACE FUNCTION summaryctl_private.own_columns(summary_id integer, relation regclass)
RETURNS TABLE (attnum smallint, name text, declared text, base text, collate_clause text, is_domain boolean)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  -- During a replace, the table has the columns of a definition that is not yet the present one.
  RETURN QUERY SELECT * FROM summaryctl_private.fresh_columns(relation) LIMIT (
    SELECT max(c.relnatts) FROM (
      SELECT d.view_name FROM summaryctl_private.definitions d WHERE d.summary = summary_id
      UNION SELECT summaryctl_private.record_of(summary_id) #>> '{definitions,0,view_name}') d
    JOIN pg_class c ON c.oid = to_regclass(d.view_name));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.changes_function(summary integer) RETURNS regprocedure
LANGUAGE sql STABLE RETURN pg_catalog.to_regprocedure('summaryctl_private.changes_' || summary::text || '(pg_catalog.uuid, boolean)');

-- Returns a FROM item that calls one of a summary's two functions, with the columns a<attnum>.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_call_sql(kind text, summary integer, relation regclass, restricted text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT format('summaryctl_private.%s_%s((SELECT value FROM summaryctl_private.token), %s) %1$s(%4$s%5$s)', kind, summary, restricted,
    CASE kind WHEN 'changes' THEN 'w bigint, tid tid, ' END, string_agg(format('a%s %s%s', attnum, base, collate_clause), ', '))
  FROM summaryctl_private.own_columns(summary, relation));
END $$;

-- Checks the token, applies the settings, and returns their previous values. A restricted reader gets no notices, since a
-- function in the query may put any row's value in one.
CREATE OR REPLACE FUNCTION summaryctl_private.begin_fresh_read(shown uuid, restricted boolean, settings jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF shown IS DISTINCT FROM (SELECT value FROM summaryctl_private.token) THEN
    RAISE EXCEPTION 'permission denied for a function that only a fresh view may call' USING ERRCODE = 'insufficient_privilege', HINT = 'Read the view.';
  END IF;
  IF restricted THEN
    settings := settings || '{"client_min_messages": "error"}';
  END IF;
  RETURN CASE WHEN settings <> '{}' THEN summaryctl_private.swap_settings(settings) END;
END $$;

-- Says whether this transaction may have written source rows that are not in the outbox yet. That happens in a row
-- trigger, and in a function that a writing statement calls. It answers false only if one of three tests proves it.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_may_lag(definition_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  own xid8 := pg_current_xact_id_if_assigned();
  stack text;
  callers text;
  source record;
  enqueued bigint;
BEGIN
  -- The transaction has written nothing.
  IF own IS NULL THEN
    RETURN false;
  END IF;

  -- The call stack shows that no running statement writes. The stack lacks the text of a SQL function and of a cursor.
  GET DIAGNOSTICS stack = PG_CONTEXT;
  callers := regexp_replace(stack, '^.*summaryctl_private\.(changes|query)_\d+\([^\n]*\n?', '');
  IF pg_trigger_depth() = 0 AND (callers = '' OR stack ^@ 'PL/pgSQL function '
      AND callers || ' ' || current_query() !~* '\m(insert|update|delete|merge|copy|execute|fetch|move|for over|sql function)\M|\mPL/(?!pgSQL)') THEN
    RETURN false;
  END IF;

  -- The outboxes hold as many rows from this transaction as the statistics say it wrote. The statistics may count too
  -- many, never too few.
  FOR source IN SELECT s.id, (SELECT sum(pg_stat_get_xact_tuples_inserted(member) + pg_stat_get_xact_tuples_deleted(member)
        + 2 * pg_stat_get_xact_tuples_updated(member)) FROM unnest(s.members) member) AS written
      FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source WHERE r.definition = definition_id AND current_setting('track_counts')::boolean
  LOOP
    CONTINUE WHEN source.written = 0;
    EXECUTE format('SELECT sum(n) FROM %s WHERE xid = $1', summaryctl_private.outbox(source.id)) INTO enqueued USING own;
    IF enqueued IS DISTINCT FROM source.written THEN
      RETURN true;
    END IF;
  END LOOP;
  RETURN NOT FOUND;
END $$;

-- Creates or replaces a function that a fresh view calls, unless it has this body.
CREATE OR REPLACE FUNCTION summaryctl_private.write_fresh_function(signature text, options text, body text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
BEGIN
  IF body IS DISTINCT FROM (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure(signature)) THEN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s %s AS %L', signature, options, body);
    PERFORM summaryctl_private.open_to_readers(signature::regprocedure);
  END IF;
END $$;

-- Regenerates a summary's fresh view functions for its table and its current build.
CREATE OR REPLACE FUNCTION summaryctl_private.write_fresh_functions(summary_id integer, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  -- These errors are raised again, so that the reader releases its locks or retries. Falling back to the query would wait
  -- a second time, and could make a migration fail.
  passing CONSTANT text := 'transaction_rollback OR lock_not_available OR insufficient_resources OR operator_intervention';
  options CONSTANT text := 'RETURNS SETOF record LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 ';
  pending text := 'summaryctl_private.pending_' || summary_id;
  fresh jsonb;
  settings jsonb;
  own record;
BEGIN
  SELECT b.fresh, b.content -> 'BatchSettings' INTO fresh, settings
  FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p ON p.uid = s.uid AND p.definition = s.definition
  JOIN summaryctl_private.builds b ON b.id = p.build WHERE s.id = summary_id;
  SELECT array_agg(base) AS types, '{w, tid}'::name[] || array_agg(('a' || attnum)::name) AS names, string_agg('NULL::' || base, ', ') AS nulls,
    string_agg(format('a%s %s', attnum, base), ', ') AS definitions INTO own FROM summaryctl_private.own_columns(summary_id, relation);

  -- Only a superuser may put an extension's setting in a SET clause, so the body sets those.
  PERFORM summaryctl_private.write_fresh_function(format('summaryctl_private.changes_%s(uuid, boolean)', summary_id),
    options || (SELECT string_agg(format('SET %s TO %s', key, CASE key WHEN 'search_path' THEN value ELSE quote_literal(value) END), ' ' ORDER BY key)
      FROM jsonb_each_text('{"search_path": "pg_catalog, pg_temp"}' || COALESCE(settings, '{}')) WHERE key NOT LIKE '%.%'),
    summaryctl_private.fill($body$#variable_conflict use_column
DECLARE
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
END$body$, 'changes', COALESCE(fresh ->> 'changes', 'EXIT summaryctl_answer'), 'nulls', own.nulls, 'passing', passing,
      'extensions', quote_literal((SELECT COALESCE(jsonb_object_agg(key, value), '{}') FROM jsonb_each(settings) WHERE key LIKE '%.%'))));

  PERFORM summaryctl_private.write_fresh_function(format('summaryctl_private.query_%s(uuid, boolean)', summary_id),
    options || 'SET search_path = pg_catalog, pg_temp', summaryctl_private.fill($body$
DECLARE
  settings jsonb;
BEGIN
  RAISE DEBUG 'the fresh view of summary {summary} runs its query';
  settings := summaryctl_private.begin_fresh_read($1, $2, '{}');
  BEGIN
    RETURN QUERY SELECT * FROM summaryctl_private.query_rows({summary}, {types}, {columns}, {compiled}) query({definitions});
  EXCEPTION
    WHEN {passing} THEN RAISE;
    WHEN OTHERS THEN
      IF NOT $2 OR SQLSTATE = 'SCT02' THEN
        RAISE;
      END IF;
      PERFORM summaryctl_private.raise_without_text(SQLSTATE);
  END;
  PERFORM summaryctl_private.swap_settings(settings);
END$body$, 'summary', summary_id::text, 'types', quote_literal(own.types), 'definitions', own.definitions, 'passing', passing,
      'columns', quote_literal((SELECT (c.names[:cardinality(own.types)], c.types[:cardinality(own.types)])::text FROM summaryctl_private.columns_of(relation) c)),
      'compiled', quote_nullable(fresh -> 'query')));

  IF (summaryctl_private.columns_of(to_regclass(pending))).names IS DISTINCT FROM own.names THEN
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
  EXECUTE format('DROP VIEW IF EXISTS summaryctl_private.pending_%s;
    DROP FUNCTION IF EXISTS summaryctl_private.changes_%1$s(uuid, boolean), summaryctl_private.query_%1$s(uuid, boolean)', summary_id);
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

-- The two functions behind the fresh view of summary n. A build replaces them without locking any reader.
--
--   changes_<n>   the rows to add (w = 1) and to remove (w = -1, with their tid), and last one with w = 0 if it could answer
--   query_<n>     all rows, from the query, for when it could not
--
-- PostgreSQL checks EXECUTE against a view's reader, so everybody has it. The first argument is the token, and the second
-- says that a policy hides rows from the reader. A summary with a key has each function a second time, with a third
-- argument that narrows it to one key. The view pending_<n> gives the changes to the summaries that read this one, by
-- attribute number.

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
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_call_sql(kind text, summary integer, relation regclass, arguments text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT format('summaryctl_private.%s_%s((SELECT value FROM summaryctl_private.token), %s) %1$s(%4$s%5$s)', kind, summary, arguments,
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

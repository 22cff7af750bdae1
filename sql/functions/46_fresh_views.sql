-- A fresh view reads changes_<summary>(), which a build replaces without locking any reader. That function gives the rows
-- to add (w = 1), those to remove (w = -1, with their tid), and one with w = 0 to show that it could answer. If it gives
-- no row at all, the view runs the query.

-- Lists the columns of a summary table, with the base type in which the function gives each.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_columns(relation regclass)
RETURNS TABLE (attnum smallint, name text, declared text, base text, collate_clause text, is_domain boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH RECURSIVE based(attnum, type) AS (
    SELECT a.attnum, a.atttypid FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT b.attnum, t.typbasetype FROM based b JOIN pg_type t ON t.oid = b.type AND t.typtype = 'd'
  )
  SELECT a.attnum, quote_ident(a.attname), format_type(a.atttypid, a.atttypmod), format_type(t.oid, -1),
    CASE WHEN a.attcollation <> 0 THEN ' COLLATE ' || a.attcollation::regcollation ELSE '' END, a.atttypid <> t.oid
  FROM based b JOIN pg_type t ON t.oid = b.type AND t.typtype <> 'd' JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = b.attnum
  ORDER BY a.attnum
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.changes_function(summary integer) RETURNS regprocedure
LANGUAGE sql STABLE RETURN pg_catalog.to_regprocedure('summaryctl_private.changes_' || summary::text || '()');

-- Returns a query for a summary's pending changes: w, tid and a<attnum> for each column of its table.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_changes_sql(summary integer, relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('SELECT * FROM summaryctl_private.changes_%s() changes(w bigint, tid tid, %s)', summary,
    string_agg(format('a%s %s%s', attnum, base, collate_clause), ', '))
  FROM summaryctl_private.fresh_columns(relation)
$$;

-- Makes a summary's function that of its present build. The settings are the plan's.
CREATE OR REPLACE FUNCTION summaryctl_private.create_changes_function(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET check_function_bodies = off AS $$
DECLARE
  signature text := format('summaryctl_private.changes_%s()', summary_id);
  body text;
  settings text;
BEGIN
  SELECT b.fresh_body, (SELECT string_agg(format('SET %s TO %s', key,
      CASE WHEN key <> 'search_path' THEN quote_literal(value) ELSE COALESCE(NULLIF(value, ''), 'pg_catalog') END), ' ' ORDER BY key)
    FROM jsonb_each_text(b.content -> 'BatchSettings'))
  INTO body, settings
  FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p ON p.uid = s.uid AND p.definition = s.definition
  JOIN summaryctl_private.builds b ON b.id = p.build AND b.fresh_body IS NOT NULL WHERE s.id = summary_id;
  EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS SETOF record LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 10 %s AS %L',
    signature, settings, COALESCE(body, 'BEGIN END'));
  PERFORM summaryctl_private.make_private('FUNCTION', signature, proacl) FROM pg_proc WHERE oid = signature::regprocedure;
  -- PostgreSQL checks this against the view's reader, who cannot call it by name.
  EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', signature);
END $$;

-- Gives a function to a summary and to all that it reads.
CREATE OR REPLACE FUNCTION summaryctl_private.create_changes_functions(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.create_changes_function(summary_id);
  PERFORM summaryctl_private.create_changes_functions(upstream.id) FROM summaryctl_private.summaries s
  JOIN summaryctl_private.reads r ON r.definition = s.definition JOIN summaryctl_private.sources o ON o.id = r.source
  JOIN summaryctl_private.positions p ON p.relation::oid = o.relid JOIN summaryctl_private.summaries upstream ON upstream.uid = p.uid
  WHERE s.id = summary_id AND summaryctl_private.changes_function(upstream.id) IS NULL;
END $$;

-- The schema itself says which view is a summary's, so this holds after a rename and in a schema-only dump.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_view_name(summary integer) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT min(r.ev_class::regclass::text) FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
  WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = summaryctl_private.changes_function(summary)
$$;

-- Returns a fresh view's query. A reader's condition reaches the summary's indexes, unless row security applies to that
-- reader: then it sees only rows that have passed the policies.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_view_sql(summary integer, relation regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- A cast of NULL would fail for a NOT NULL domain, which an outer join may pad.
  added text := (SELECT string_agg(format(CASE WHEN is_domain THEN '(SELECT a%1$s::%2$s WHERE num_nonnulls(a%1$s) = 1)' ELSE 'a%s::%s' END,
    attnum, declared), ', ') FROM summaryctl_private.fresh_columns(relation));
  secured text := format('row_security_active(%L::regclass)', relation);
BEGIN
  RETURN concat_ws(E'\n',
    format('WITH changes AS MATERIALIZED (%s), fresh AS NOT MATERIALIZED (', summaryctl_private.fresh_changes_sql(summary, relation)),
    format('SELECT * FROM ONLY %s s WHERE EXISTS (TABLE changes) AND s.ctid NOT IN (SELECT tid FROM changes WHERE w < 0)', relation),
    format('UNION ALL SELECT %s FROM changes WHERE w > 0', added),
    format('UNION ALL SELECT * FROM summaryctl_private.query_rows(%s, NULL::%s) WHERE NOT EXISTS (TABLE changes))', summary, relation),
    format('SELECT * FROM fresh WHERE NOT %s', secured),
    format('UNION ALL SELECT * FROM summaryctl_private.rows_past_policies(ARRAY(SELECT ROW(f.*)::%s FROM fresh f)) WHERE %s', relation, secured));
END $$;

-- Makes or renames a summary's fresh view, or drops it if view_name is NULL.
CREATE OR REPLACE FUNCTION summaryctl_private.set_fresh_view(summary integer, schema_name text, view_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  present regclass := summaryctl_private.fresh_view_name(summary);
  relation regclass := (SELECT n.relid FROM summaryctl_private.named n WHERE n.id = summary);
  wanted text;
BEGIN
  IF view_name IS NULL THEN
    IF present IS NOT NULL THEN
      EXECUTE format('DROP VIEW %s', present);
    END IF;
    IF summaryctl_private.changes_function(summary) IS NULL THEN
      RETURN;
    ELSIF NOT EXISTS (SELECT FROM summaryctl_private.sources WHERE relid = relation) THEN
      EXECUTE format('DROP FUNCTION %s', summaryctl_private.changes_function(summary));
    END IF;
    RETURN;
  ELSIF relation IS NULL THEN
    RAISE EXCEPTION 'a fresh view needs the summary''s table in the database that has its sources'
      USING ERRCODE = 'feature_not_supported', HINT = 'Keep the summary beside its sources, or rebuild it if its table was dropped.';
  END IF;
  wanted := format('%I.%I', schema_name, view_name);
  PERFORM summaryctl_private.create_changes_functions(summary);
  IF present IS NULL THEN
    EXECUTE format('CREATE VIEW %s AS %s', wanted, summaryctl_private.fresh_view_sql(summary, relation));
    PERFORM summaryctl_private.make_private(wanted::regclass);
  ELSIF present IS DISTINCT FROM to_regclass(wanted) THEN
    EXECUTE format('ALTER VIEW %s SET SCHEMA %I', present, schema_name);
    IF present IS DISTINCT FROM to_regclass(wanted) THEN
      EXECUTE format('ALTER VIEW %s RENAME TO %I', present, view_name);
    END IF;
  END IF;
END $$;

-- Keeps the rows of a table that its policies show to the caller. The view's owner has read them, and is subject to none.
CREATE OR REPLACE FUNCTION summaryctl_private.rows_past_policies(all_rows anyarray) RETURNS SETOF anyelement
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  relation pg_class := (SELECT c FROM pg_class c JOIN pg_type t ON t.typrelid = c.oid WHERE t.typarray = pg_typeof(all_rows));
  condition text;
BEGIN
  SELECT format('(%s) AND %s', COALESCE(string_agg(test, ' OR ') FILTER (WHERE polpermissive), 'false'),
    COALESCE(string_agg(test, ' AND ') FILTER (WHERE NOT polpermissive), 'true'))
  INTO condition FROM pg_policy, format('(%s)', pg_get_expr(polqual, polrelid)) test
  WHERE polrelid = relation.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL
    AND EXISTS (SELECT FROM unnest(polroles) role WHERE role = 0 OR pg_has_role(role, 'USAGE'));
  RETURN QUERY EXECUTE format('SELECT * FROM unnest($1) %I WHERE %s', relation.relname, condition) USING all_rows;
END $$;

-- Finds a summary's fresh view through pg_depend, so that it works after a rename and in a schema-only dump.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_view_name(summary integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT min(r.ev_class::regclass::text) FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
    WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = (SELECT to_regprocedure(format('summaryctl_private.query_%s(uuid, boolean)', summary))));
END $$;

-- Returns what fresh_rows_sql and key_rows_sql are both made from, as arguments for fill. The parts of the correction come
-- from one row, so the function runs once.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_parts(summary integer, relation regclass, arguments text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT ARRAY['relation', relation::text, 'named', named, 'numbered', numbered, 'stored', stored,
    'correction', format($sql$(
    SELECT bool_or(w = 0) IS TRUE AS answered, jsonb_object_agg(tid::text, true) FILTER (WHERE w < 0) AS removed,
      array_agg(ROW(%s)) FILTER (WHERE w > 0) AS added
    FROM %s) correction$sql$, numbered, summaryctl_private.fresh_call_sql('changes', summary, relation, arguments)),
    'computed', format($sql$(SELECT NULL::tid, %s FROM (
      SELECT * FROM unnest(correction.added) added(%s) WHERE correction.answered
      UNION ALL
      SELECT * FROM %s WHERE NOT correction.answered) computed OFFSET 0)$sql$, declared, definitions, summaryctl_private.fresh_call_sql('query', summary, relation, arguments))]
  FROM (SELECT string_agg(format('fresh.a%s AS %s', attnum, name), ', ') AS named, string_agg('a' || attnum, ', ') AS numbered,
      string_agg('s.' || name, ', ') AS stored, string_agg(format('a%s %s%s', attnum, base, collate_clause), ', ') AS definitions,
      -- A cast of NULL would fail for a NOT NULL domain, and an outer join can produce such a NULL.
      string_agg(format(CASE WHEN is_domain THEN '(SELECT a%1$s::%2$s WHERE num_nonnulls(a%1$s) = 1)' ELSE 'a%s::%s' END, attnum, declared), ', ') AS declared
    FROM summaryctl_private.own_columns(summary, relation)) lists);
END $$;

-- Returns a query for a summary's fresh rows, under its table's column names. A reader's condition and a join's key reach
-- the table's indexes as long as there is no WITH, the table's branch has no WHERE, and the other branch is a subquery.
-- The filter goes after the last FROM item.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_rows_sql(summary integer, relation regclass, restricted text, filter text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN summaryctl_private.fill($sql$SELECT {named} FROM {correction}, LATERAL (
    SELECT s.ctid, {stored} FROM ONLY {relation} s
    UNION ALL
    {computed}
  ) fresh(tid, {numbered}){filter} (fresh.tid IS NULL OR correction.answered AND (correction.removed ? fresh.tid::text) IS NOT TRUE)$sql$,
    VARIADIC summaryctl_private.fresh_parts(summary, relation, restricted) || ARRAY['filter', filter]);
END $$;

-- Returns the filter that applies a table's present row security to its fresh rows.
CREATE OR REPLACE FUNCTION summaryctl_private.policy_filter(summary integer, relation regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT (SELECT relrowsecurity FROM pg_class WHERE oid = relation) THEN
    RETURN format(' WHERE summaryctl_private.check_unrestricted(%L) AND', relation);
  END IF;
  RETURN (SELECT format(', summaryctl_private.visible_%s(ROW(%s)::%s) visible WHERE', summary, string_agg(COALESCE('fresh.a' || own.attnum, 'NULL'), ', ' ORDER BY attnum), relation)
    FROM summaryctl_private.fresh_columns(relation) LEFT JOIN summaryctl_private.own_columns(summary, relation) own USING (attnum));
END $$;

-- Returns the argument which tells a fresh view's functions that a policy hides rows from the reader.
CREATE OR REPLACE FUNCTION summaryctl_private.restricted_sql(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN relrowsecurity THEN format('row_security_active(%L::regclass)', relation) ELSE 'false' END FROM pg_class WHERE oid = relation
$$;

-- Writes a fresh view for the table's present row security. With that on it is a security barrier, so that no function of
-- a reader's sees a hidden row. A change of policies alone does not replace the view, and so blocks no reader, unless
-- anew is set.
CREATE OR REPLACE FUNCTION summaryctl_private.write_fresh_view(summary integer, relation regclass, view text, anew boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  secured boolean := (SELECT relrowsecurity FROM pg_class WHERE oid = relation);
BEGIN
  IF secured THEN
    anew := anew OR to_regproc('summaryctl_private.visible_' || summary) IS NULL
      OR NOT EXISTS (SELECT FROM pg_class WHERE oid = to_regclass(view) AND reloptions @> '{security_barrier=true}');
    PERFORM summaryctl_private.bind_policies(summary, relation);
    PERFORM summaryctl_private.try_to_hide('summaryctl_private.token');
  END IF;
  IF anew OR NOT secured THEN
    -- Its columns keep any names that the user gave them.
    EXECUTE format('CREATE OR REPLACE VIEW %s %s %s AS %s', view,
      (SELECT '(' || string_agg(name, ', ') || ')' FROM summaryctl_private.fresh_columns(to_regclass(view))),
      CASE WHEN secured THEN 'WITH (security_barrier = true)' END,
      summaryctl_private.fresh_rows_sql(summary, relation, summaryctl_private.restricted_sql(relation), summaryctl_private.policy_filter(summary, relation)));
  END IF;
  PERFORM summaryctl_private.write_key_function(summary, relation);
  IF NOT secured THEN
    PERFORM summaryctl_private.unbind_policies(summary);
  END IF;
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
    PERFORM summaryctl_private.drop_key_function(summary);
    IF present IS NOT NULL THEN
      EXECUTE format('DROP VIEW %s', present);
    END IF;
    PERFORM summaryctl_private.unbind_policies(summary);
    IF NOT EXISTS (SELECT FROM summaryctl_private.dependencies WHERE upstream = set_fresh_view.summary) AND summaryctl_private.tenant_view(summary) IS NULL THEN
      PERFORM summaryctl_private.drop_fresh_functions(summary);
    END IF;
    RETURN;
  ELSIF relation IS NULL THEN
    RAISE EXCEPTION 'a fresh view needs the summary''s table in the database that has its sources'
      USING ERRCODE = 'feature_not_supported', HINT = 'Keep the summary in the same database as its sources, or rebuild it if its table was dropped.';
  END IF;
  wanted := format('%I.%I', schema_name, view_name);
  PERFORM summaryctl_private.create_fresh_functions(summary, relation);
  IF present IS NULL THEN
    -- This fails if the name is taken, which replacing a view would not.
    EXECUTE format('CREATE VIEW %s AS SELECT', wanted);
    PERFORM summaryctl_private.write_fresh_view(summary, relation, wanted, true);
    PERFORM summaryctl_private.make_private(wanted::regclass);
  ELSIF present IS DISTINCT FROM to_regclass(wanted) THEN
    EXECUTE format('ALTER VIEW %s SET SCHEMA %I', present, schema_name);
    IF present IS DISTINCT FROM to_regclass(wanted) THEN
      EXECUTE format('ALTER VIEW %s RENAME TO %I', present, view_name);
    END IF;
    PERFORM summaryctl_private.write_key_function(summary, relation);
  END IF;
END $$;

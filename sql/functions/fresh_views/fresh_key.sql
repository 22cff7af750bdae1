-- A summary with a key and a fresh view also has a function of the view's name, which gives the fresh rows of one key.
--
-- It runs as its reader, who cannot read the token, and a view takes no argument. So it puts the key into a setting and
-- reads the view summaryctl.key_rows_<n>. Everybody may select from that view, and it checks the privileges on the fresh
-- view. The fresh view itself ignores the setting, or a session could make it give stale rows to a function that trusts it.

CREATE OR REPLACE FUNCTION summaryctl_private.may_read(view regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF pg_catalog.has_table_privilege(view::pg_catalog.oid, 'SELECT') THEN
    RETURN true;
  ELSIF (SELECT pg_catalog.bool_and(pg_catalog.has_column_privilege(attrelid, attnum, 'SELECT')) FROM pg_catalog.pg_attribute
      WHERE attrelid OPERATOR(pg_catalog.=) view::pg_catalog.oid) THEN
    RETURN true;
  END IF;
  RAISE EXCEPTION 'permission denied for view %', view USING ERRCODE = 'insufficient_privilege';
END $$;

-- Says whether a table's policies look at no other column than this one.
CREATE OR REPLACE FUNCTION summaryctl_private.policies_read_only(relation regclass, attnum integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN NOT EXISTS (SELECT FROM pg_policy p WHERE polrelid = relation AND polcmd IN ('r', '*') AND (polqual::text LIKE '%:varattno 0 %'
    OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_policy'::regclass AND objid = p.oid AND refobjid = relation AND refobjsubid NOT IN (0, attnum))));
END $$;

-- Returns a query for the fresh rows of the key that an expression gives. The filter goes after the last FROM item.
CREATE OR REPLACE FUNCTION summaryctl_private.key_rows_sql(summary integer, relation regclass, restricted text, filter text, key text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN summaryctl_private.fill($sql$SELECT {named} FROM {correction}, LATERAL (
    SELECT s.ctid, {stored} FROM ONLY {relation} s WHERE correction.answered AND s.{column} = {key}
    UNION ALL
    SELECT s.ctid, {stored} FROM ONLY {relation} s WHERE correction.answered AND s.{column} IS NULL AND {key} IS NULL
    UNION ALL
    {computed}
  ) fresh(tid, {numbered}){filter} (correction.removed ? fresh.tid::text) IS NOT TRUE$sql$,
    VARIADIC summaryctl_private.fresh_parts(summary, relation, concat_ws(', ', restricted, key))
      || ARRAY['filter', filter, 'key', key, 'column', (summaryctl_private.key_column(summary, relation)).name]);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.key_function(summary integer) RETURNS regprocedure
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT min(p.oid) FROM pg_class v JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = v.reltype AND d.classid = 'pg_proc'::regclass
    JOIN pg_proc p ON p.oid = d.objid AND pg_has_role(p.proowner, (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private'), 'USAGE')
    WHERE v.oid = to_regclass(summaryctl_private.fresh_view_name(summary)) AND p.prosrc LIKE format('%%TABLE summaryctl.key_rows_%s;%%', summary));
END $$;

-- Says whether the function has to follow a view that was renamed, or a restore that left out privileges.
CREATE OR REPLACE FUNCTION summaryctl_private.key_function_differs(summary integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  rows regclass := to_regclass('summaryctl.key_rows_' || summary);
BEGIN
  IF rows IS NULL THEN
    RETURN false;
  END IF;
  RETURN NOT has_table_privilege('public', rows, 'SELECT') OR EXISTS (SELECT FROM pg_proc p JOIN pg_class v ON v.reltype = p.prorettype
    WHERE p.oid = (SELECT summaryctl_private.key_function(summary)) AND (p.proname, p.pronamespace) <> (v.relname, v.relnamespace));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.drop_key_function(summary integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE concat('DROP FUNCTION ' || summaryctl_private.key_function(summary) || '; ', 'DROP VIEW IF EXISTS summaryctl.key_rows_', summary);
END $$;

-- Writes the view key_rows_<n>, unless its comment shows that it fits. Replacing it would wait for its readers.
CREATE OR REPLACE FUNCTION summaryctl_private.write_key_rows(summary integer, relation regclass, fresh regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  view text := 'summaryctl.key_rows_' || summary;
  k record := summaryctl_private.key_column(summary, relation);
  secured boolean := (SELECT relrowsecurity FROM pg_class WHERE oid = relation);
  made_for text := format('The rows of one key: column %s, %s%s', k.place, k.wide, CASE WHEN secured THEN ', under row security' END);
  key text := format('(SELECT (current_setting(%L)::%s[])[1])', 'summaryctl.key_' || summary, k.wide);
  filter text := summaryctl_private.policy_filter(summary, relation) || format(' (SELECT summaryctl_private.may_read(%L)) AND', fresh);
BEGIN
  IF made_for IS DISTINCT FROM obj_description(to_regclass(view), 'pg_class') THEN
    -- A key that the policies hide is not computed, so that not even its SQLSTATE shows.
    IF secured THEN
      PERFORM summaryctl_private.bind_policies(summary, relation) WHERE to_regproc('summaryctl_private.visible_' || summary) IS NULL;
      filter := filter || (SELECT format(' (SELECT CASE WHEN summaryctl_private.policies_read_only(%L, %s) THEN
          EXISTS (SELECT FROM (SELECT %s AS value OFFSET 0) key, summaryctl_private.visible_%s(ROW(%s)::%1$s)) ELSE true END) AND', relation, k.attnum, key, summary,
        string_agg(CASE WHEN c.attnum = k.attnum THEN 'key.value' ELSE format('(NULL::%s).%s', relation, c.name) END, ', ')) FROM summaryctl_private.fresh_columns(relation) c);
    END IF;
    EXECUTE format('CREATE OR REPLACE VIEW %s (%s) WITH (security_barrier = true) AS %s; COMMENT ON VIEW %1$s IS %4$L', view,
      (SELECT string_agg('c' || attnum, ', ') FROM summaryctl_private.fresh_columns(fresh)),
      summaryctl_private.key_rows_sql(summary, relation, summaryctl_private.restricted_sql(relation), filter, key), made_for);
    PERFORM summaryctl_private.make_private(view::regclass);
  END IF;
  IF NOT has_table_privilege('public', view, 'SELECT') THEN
    EXECUTE format('GRANT SELECT ON %s TO PUBLIC', view);
  END IF;
END $$;

-- Makes, renames or drops the function, as the summary's key and its fresh view call for.
CREATE OR REPLACE FUNCTION summaryctl_private.write_key_function(summary integer, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  fresh pg_class := (SELECT c FROM pg_class c WHERE oid = to_regclass(summaryctl_private.fresh_view_name(summary)));
  k record := summaryctl_private.key_column(summary, relation);
  present pg_proc := (SELECT p FROM pg_proc p WHERE oid = summaryctl_private.key_function(summary));
  type text := CASE k.base WHEN 'smallint' THEN 'integer' ELSE k.base END; -- a literal is never a smallint
BEGIN
  IF fresh.oid IS NULL OR k.name IS NULL THEN
    PERFORM summaryctl_private.drop_key_function(summary);
    RETURN;
  END IF;
  PERFORM summaryctl_private.write_key_rows(summary, relation, fresh.oid);
  IF present.proargtypes[0] = type::regtype THEN
    PERFORM summaryctl_private.run(ARRAY[format('ALTER FUNCTION %s SET SCHEMA %s', present.oid::regprocedure, fresh.relnamespace::regnamespace)]) WHERE present.pronamespace <> fresh.relnamespace;
    PERFORM summaryctl_private.run(ARRAY[format('ALTER FUNCTION %s RENAME TO %I', present.oid::regprocedure, fresh.relname)]) WHERE present.proname <> fresh.relname;
    RETURN;
  ELSIF present.oid IS NOT NULL THEN
    EXECUTE format('DROP FUNCTION %s', present.oid::regprocedure);
  END IF;
  -- Unlike its text, the JSON of a time has an offset under any DateStyle.
  EXECUTE format('CREATE FUNCTION %s(key %s) RETURNS SETOF %1$s LANGUAGE plpgsql STABLE ROWS 10 AS %3$L', fresh.oid::regclass, type, format($body$
DECLARE
  kept pg_catalog.text := pg_catalog.set_config('summaryctl.key_%s', ARRAY[%s]::pg_catalog.text, true);
BEGIN
  RETURN QUERY TABLE summaryctl.key_rows_%1$s;
END$body$, summary, CASE type WHEN 'timestamp with time zone' THEN 'pg_catalog.btrim(pg_catalog.to_json($1)::pg_catalog.text, ''"'')' ELSE '$1' END));
  PERFORM summaryctl_private.open_to_readers(format('%s(%s)', fresh.oid::regclass, type)::regprocedure);
EXCEPTION WHEN duplicate_function THEN
  RAISE EXCEPTION 'the function %(%) already exists, and a summary with a key needs that name for its own', fresh.oid::regclass, type
    USING ERRCODE = 'duplicate_function', SCHEMA = 'summaryctl', HINT = 'Choose another name for the fresh view, or rename that function.';
END $$;

-- Returns a block that runs a summary's query for one key as a prepared statement, if its compiled plan allows that. No
-- row is returned until all are computed, so that another way can follow an error.
CREATE OR REPLACE FUNCTION summaryctl_private.direct_read_sql(summary_id integer, relation regclass, compiled jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own record;
BEGIN
  SELECT string_agg(format('c%s::%s', place, base), ', ') AS casts, string_agg('c' || place, ', ') AS names INTO own
  FROM summaryctl_private.own_columns(summary_id, relation) WITH ORDINALITY c(attnum, name, declared, base, collate_clause, is_domain, place);
  RETURN (SELECT summaryctl_private.fill($sql$
    IF summaryctl_key IS NOT NULL AND summaryctl_private.identity() = {identity}
        AND EXISTS (SELECT FROM summaryctl_private.positions WHERE build = {build} AND fingerprint IS NOT NULL{same_bound}) THEN
      RETURN QUERY WITH summaryctl_rows AS MATERIALIZED (SELECT {casts} FROM ({query}) query({names}){frozen})
      SELECT * FROM summaryctl_rows WHERE (SELECT count(*) FROM summaryctl_rows) >= 0
        AND summaryctl_private.require(NOT summaryctl_private.was_rewritten({tables}), 'a table was rewritten');
      summaryctl_answered := true;
    END IF;$sql$, 'build', p.build::text, 'identity', quote_literal(summaryctl_private.identity()), 'casts', own.casts, 'names', own.names, 'query', compiled ->> 'direct',
      'tables', quote_literal(ARRAY(SELECT jsonb_array_elements_text(compiled -> 'tables'))),
      'same_bound', CASE WHEN f.uid IS NOT NULL THEN format(' AND relation = %L::regclass AND EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = %L::regclass)',
        direct_read_sql.relation, compiled ->> 'view') ELSE '' END,
      'frozen', CASE WHEN f.uid IS NOT NULL THEN format(' UNION ALL SELECT %s FROM ONLY %s kept(%s) WHERE c%s < %L::%s AND c%s = summaryctl_key',
        own.casts, direct_read_sql.relation, own.names, f.place, f.value, f.type, (summaryctl_private.key_column(summary_id, direct_read_sql.relation)).place) ELSE '' END)
    FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p USING (uid), summaryctl_private.bound_of(s.uid) f
    WHERE s.id = summary_id AND compiled ->> 'direct' <> '');
END $$;

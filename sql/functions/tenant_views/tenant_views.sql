-- A tenant view is a user's view that gives each reader its own key of one summary. Three views make it up:
--   the user's own, which keeps its grants and its readers, and only selects from the next;
--   summaryctl.tenant_<n>, which checks the sources and reads the summary;
--   summaryctl_private.original_<n>, a copy of the query as it was.
-- They need no row of the catalog, so they also work in a database that was loaded from a schema-only dump.

-- Finds the user's view. Anybody can make a view that names ours, but only the owner of the user's may read it.
CREATE OR REPLACE FUNCTION summaryctl_private.tenant_view(summary integer) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  own oid := to_regclass('summaryctl.tenant_' || summary);
BEGIN
  RETURN (SELECT r.ev_class FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = own AND r.ev_class <> own
    ORDER BY (SELECT has_table_privilege(relowner, own, 'SELECT') FROM pg_class WHERE oid = r.ev_class) DESC, r.ev_class LIMIT 1);
END $$;

-- Returns the summary under a tenant view, the query that the view had, and whether that ran as the reader.
CREATE OR REPLACE FUNCTION summaryctl_private.original_of(view oid, OUT summary integer, OUT original regclass, OUT invoker boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT id, copy, strpos(summaryctl_private.view_tree(c.oid), format(':relid %s ', copy::oid)) > 0 INTO summary, original, invoker
  FROM pg_class c, CAST(substring(c.relname FROM '^tenant_(\d+)$') AS integer) id, to_regclass('summaryctl_private.original_' || id) copy
  WHERE c.relnamespace = 'summaryctl'::regnamespace AND summaryctl_private.tenant_view(id) = view;
END $$;

-- Lists the policies that filter a role's reads of a table. The role public has only those that are for everybody.
CREATE OR REPLACE FUNCTION summaryctl_private.policies_for(relation oid, role name) RETURNS TABLE (permissive boolean, test pg_node_tree)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  reader oid := to_regrole(quote_ident(role));
BEGIN
  IF EXISTS (SELECT FROM pg_class c LEFT JOIN pg_roles r ON r.oid = reader WHERE c.oid = relation AND relrowsecurity
      AND (rolsuper OR rolbypassrls OR NOT relforcerowsecurity AND pg_has_role(reader, relowner, 'USAGE')) IS NOT TRUE) THEN
    RETURN NEXT; -- a row of NULLs says that row security applies, even if no policy does
    RETURN QUERY SELECT polpermissive, polqual FROM pg_policy WHERE polrelid = relation AND polcmd IN ('r', '*') AND polqual IS NOT NULL
      AND EXISTS (SELECT FROM unnest(polroles) granted WHERE granted = 0 OR pg_has_role(reader, granted, 'USAGE')) ORDER BY polname;
  END IF;
END $$;

-- Digests all that decides which rows a role gets from a table or a view. The portable digest stays the same in a restored
-- copy, and the other when something is renamed.
CREATE OR REPLACE FUNCTION summaryctl_private.source_digest(relation oid, role name, portable boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  c pg_class := (SELECT r FROM pg_class r WHERE oid = relation);
BEGIN
  IF c.relkind = 'v' THEN
    RETURN md5(summaryctl_private.is_security_invoker(relation)
      || CASE WHEN portable THEN summaryctl_private.view_text(relation) ELSE summaryctl_private.view_tree(relation) END);
  ELSIF NOT c.relrowsecurity THEN
    RETURN md5('');
  ELSIF summaryctl_private.policy_digest(relation, false) IS NULL THEN
    RETURN NULL; -- the caller's snapshot is older than the policies
  END IF;
  RETURN (SELECT md5(COALESCE(string_agg(concat(permissive, ';', CASE WHEN portable THEN summaryctl_private.policy_text(test, relation) ELSE test::text END), ' '), ''))
    FROM summaryctl_private.policies_for(relation, role));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.policy_text(test pg_node_tree, relation oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
BEGIN
  RETURN pg_get_expr(test, relation);
END $$;

-- Refuses a read unless the sources' policies and grants are those that the summary was made for. Each source is read as
-- the owner of a view, or with NULL as the reader. Returns whether the reader has the policies of the usual role.
CREATE OR REPLACE FUNCTION summaryctl_private.check_tenant_view(summary integer, original regclass, sources regclass[], views regclass[],
  digests text[], portable_digests text[], usual name, reader name)
RETURNS boolean LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  view regclass := summaryctl_private.tenant_view(summary);
  role name;
  digest text;
  is_usual boolean := true;
BEGIN
  FOR i IN 1..cardinality(sources) LOOP
    role := CASE WHEN views[i] IS NULL THEN usual
      ELSE (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = COALESCE(NULLIF(views[i], original), view)) END;
    digest := summaryctl_private.source_digest(sources[i], role, false);
    IF ((digest = digests[i] OR summaryctl_private.source_digest(sources[i], role, true) = portable_digests[i])
        AND (views[i] IS NULL OR has_table_privilege(role, sources[i], 'SELECT'))) IS NOT TRUE THEN
      RAISE EXCEPTION 'the policies, grants or definition of % have changed since the view % was adopted', sources[i], view
        USING ERRCODE = 'object_not_in_prerequisite_state', HINT = format('Run summaryctl adopt %s again.', view);
    END IF;
    is_usual := is_usual AND (views[i] IS NOT NULL OR summaryctl_private.source_digest(sources[i], reader, false) = digest);
  END LOOP;
  RETURN is_usual;
END $$;

-- Says why the summary that a definition describes cannot serve a tenant view with these sources, or returns NULL.
CREATE OR REPLACE FUNCTION summaryctl_private.tenant_obstacle(view regclass, definition bigint, sources oid[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT COALESCE(
    (SELECT format('role %I does not own it; connect as its owner, %s, or GRANT %2$s TO %1$I', current_user, relowner::regrole)
      FROM pg_class WHERE oid = view AND NOT pg_has_role(relowner, 'USAGE')),
    (SELECT format('a function in it reads %s, with the rights of each reader; join that table instead', min(id)::regclass)
      FROM summaryctl_private.objects_under(summaryctl_private.view_of(definition)) WHERE class = 'pg_class'::regclass AND in_function HAVING count(*) > 0),
    (SELECT format('it compares with operators of the schema %s, and its text would pick others; add that to search_path', schema)
      FROM unnest(sources || view::oid) source, unnest(summaryctl_private.operator_schemas(concat(summaryctl_private.view_tree(source),
        (SELECT string_agg(polqual::text, ' ') FROM pg_policy WHERE polrelid = source)))) schema, summaryctl_private.definitions d
      WHERE d.id = definition AND NOT string_to_array(replace(d.settings ->> 'search_path', '"', ''), ', ') @> ARRAY[replace(schema, '"', '')] LIMIT 1))
$$;

-- Returns the options of a view that an adoption has to keep.
CREATE OR REPLACE FUNCTION summaryctl_private.kept_options(view oid) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT option FROM pg_class, unnest(reloptions) option WHERE oid = view AND NOT option ^@ 'security_invoker')
$$;

-- Puts a summary under a view. The argument read is the view's query over summaryctl_rows, which has the rows of the key
-- that value gives. Sources is a JSON array of what check_tenant_view takes.
CREATE OR REPLACE FUNCTION summaryctl_private.write_tenant_view(summary integer, view regclass, read text, value text, sources jsonb, usual name, from_table boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own text := 'summaryctl.tenant_' || summary;
  original text := 'summaryctl_private.original_' || summary;
  relation regclass := (SELECT relid FROM summaryctl_private.named WHERE id = summary);
  k record := summaryctl_private.key_column(summary, relation);
  key text := format('(SELECT (%s)::%s)', value, k.wide);
  columns text := (SELECT string_agg(name, ', ') FROM summaryctl_private.fresh_columns(view));
  schemas text[] := (SELECT string_to_array(settings ->> 'search_path', ', ') FROM summaryctl_private.definitions d WHERE d.summary = write_tenant_view.summary);
  listed record;
  rows text;
BEGIN
  PERFORM summaryctl_private.execute_printed(format('CREATE VIEW %s WITH (%s) AS %s', original,
    array_to_string(summaryctl_private.kept_options(view) || 'security_invoker = true'::text, ', '), summaryctl_private.view_text(view)), schemas);
  PERFORM summaryctl_private.make_private(original::regclass);
  SELECT string_agg(format('%L::regclass', s.relation::regclass), ', ') AS sources, array_agg(digest) AS digests, array_agg(portable) AS portable_digests,
    string_agg(format('%L::regclass', CASE via WHEN view THEN original::regclass ELSE NULLIF(via, 0)::regclass END), ', ') AS views,
    bool_or(c.relrowsecurity) AS secured
  INTO listed FROM jsonb_to_recordset(sources) s(relation oid, via oid, digest text, portable text) JOIN pg_class c ON c.oid = s.relation;
  IF listed.secured THEN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation); -- against members of pg_read_all_data
  END IF;
  EXECUTE format('CREATE INDEX ON %s (%s)', relation, k.name);

  IF from_table THEN
    rows := format('SELECT * FROM ONLY %s WHERE %s = %s', relation, k.name, key);
  ELSE
    PERFORM summaryctl_private.create_fresh_functions(summary, relation);
    rows := summaryctl_private.key_rows_sql(summary, relation, 'true', format(' WHERE %s IS NOT NULL AND', key), key);
  END IF;
  -- Where the view ran as its reader, the copy makes PostgreSQL check the reader's grants, and serves those with other policies.
  PERFORM summaryctl_private.execute_printed(summaryctl_private.fill($sql$CREATE VIEW {own} ({columns}) WITH (security_barrier = true) AS
    WITH summaryctl_check AS MATERIALIZED (SELECT summaryctl_private.check_tenant_view({summary}, {copy}::regclass, ARRAY[{sources}], ARRAY[{views}],
      {digests}, {portable_digests}, {usual}, current_user)), summaryctl_rows AS NOT MATERIALIZED ({rows})
    SELECT * FROM ({read}) tenant WHERE (TABLE summaryctl_check){others}$sql$,
    'own', own, 'columns', columns, 'summary', summary::text, 'copy', quote_literal(original), 'sources', listed.sources, 'views', listed.views,
    'digests', quote_literal(listed.digests), 'portable_digests', quote_literal(listed.portable_digests), 'usual', quote_literal(usual), 'rows', rows, 'read', read,
    'others', CASE WHEN summaryctl_private.is_security_invoker(view) THEN format(' UNION ALL SELECT * FROM %s WHERE NOT (TABLE summaryctl_check)', original) ELSE '' END), schemas);
  PERFORM summaryctl_private.make_private(own::regclass);
  EXECUTE format('GRANT SELECT ON %s TO %s', own, (SELECT relowner::regrole FROM pg_class WHERE oid = view));
  EXECUTE format('CREATE OR REPLACE VIEW %s WITH (security_barrier = true) AS SELECT %s FROM %s', view,
    (SELECT string_agg(format('%s::%s%s AS %1$s', name, declared, collate_clause), ', ') FROM summaryctl_private.fresh_columns(view)), own);
END $$;

-- Gives the view over a summary its query back, if there is one.
CREATE OR REPLACE FUNCTION summaryctl_private.release_tenant_view(summary integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  view regclass := summaryctl_private.tenant_view(summary);
  was record := summaryctl_private.original_of(view);
BEGIN
  IF view IS NOT NULL THEN
    PERFORM summaryctl_private.execute_printed(format('CREATE OR REPLACE VIEW %s (%s) %s AS %s', view,
      (SELECT string_agg(name, ', ') FROM summaryctl_private.fresh_columns(view)),
      'WITH (' || NULLIF(array_to_string(summaryctl_private.kept_options(was.original) || CASE WHEN was.invoker THEN 'security_invoker = true' END, ', '), '') || ')',
      summaryctl_private.view_text(was.original)), summaryctl_private.operator_schemas(summaryctl_private.view_tree(was.original)));
  END IF;
  EXECUTE format('DROP VIEW IF EXISTS summaryctl.tenant_%s, summaryctl_private.original_%1$s', summary);
END $$;

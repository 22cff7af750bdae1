-- What a fresh view runs when it cannot compute its rows from the pending changes. None of it needs a row of the catalog,
-- so it also works in a database that was loaded from a schema-only dump.
--
-- A query over other summaries has to read their fresh rows, which it gets as the WITH items summaryctl_summary_<n>. It
-- uses the first of these that is available:
--   the compiled query, which has its functions inlined, while nothing that it was made from has changed;
--   the definition's view with those names in the places of the summaries, if that is certain to mean the same;
--   the view as it is, if the tables of those summaries are current.

-- Lists the summaries that a view, or else the text of a query, may read.
CREATE OR REPLACE FUNCTION summaryctl_private.summaries_under(view regclass, query text DEFAULT NULL)
RETURNS TABLE (summary integer, relation regclass, in_function boolean)
LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN QUERY SELECT recorded, t.id::regclass, t.in_function
  FROM (SELECT o.id, bool_or(o.in_function) AS in_function FROM summaryctl_private.objects_under(view, query) o WHERE class = 'pg_class'::regclass GROUP BY 1) t,
    summaryctl_private.recorded_summary(t.id) recorded
  WHERE recorded IS NOT NULL ORDER BY 1;
END $$;

-- Digests, by content, all that a compiled query was made from.
CREATE OR REPLACE FUNCTION summaryctl_private.query_basis(view regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN (SELECT md5(string_agg(DISTINCT content, ' ' ORDER BY content)) FROM summaryctl_private.objects_under(view) o,
    concat(CASE WHEN o.id <> view THEN (pg_identify_object(o.class, o.id, 0)).identity END, CASE o.class
      WHEN 'pg_class'::regclass THEN summaryctl_private.view_text(o.id)
      WHEN 'pg_proc'::regclass THEN (SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid = o.id AND prokind = 'f')
    END) content);
END $$;

-- Returns a view's text with the fresh rows in place of each summary, also in the views under it. It returns NULL where
-- that text might mean something else, or be rejected.
CREATE OR REPLACE FUNCTION summaryctl_private.view_over_fresh_rows(view regclass, schemas text[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  query text := rtrim(summaryctl_private.view_text(view), ';');
  tree text := summaryctl_private.view_tree(view);
  input record;
  item text;
  replacements jsonb := '{}';
BEGIN
  IF NOT summaryctl_private.operator_schemas(tree) <@ schemas OR query ~ 'summaryctl_summary_\d' THEN
    RETURN NULL;
  END IF;
  FOR input IN SELECT DISTINCT d.refclassid, d.refobjid AS id, v.relowner FROM pg_class v JOIN pg_rewrite r ON r.ev_class = v.oid AND r.rulename = '_RETURN'
      JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid WHERE v.oid = view AND d.refobjid <> view LOOP
    -- GROUP BY a summary's primary key needs the table itself.
    IF input.refclassid = 'pg_constraint'::regclass AND (SELECT summaryctl_private.recorded_summary(conrelid) FROM pg_constraint WHERE oid = input.id) IS NOT NULL THEN
      RETURN NULL;
    END IF;
    CONTINUE WHEN input.refclassid <> 'pg_class'::regclass;
    -- A view reads as its owner, and its text would run as the current user.
    IF input.relowner <> (SELECT oid FROM pg_roles WHERE rolname = current_user) AND (SELECT relrowsecurity FROM pg_class WHERE oid = input.id)
        AND (summaryctl_private.row_security_applies(input.id, input.relowner) OR row_security_active(input.id)) THEN
      RETURN NULL;
    END IF;
    CONTINUE WHEN NOT EXISTS (SELECT FROM summaryctl_private.summaries_under(input.id)) OR (SELECT relkind FROM pg_class WHERE oid = input.id) = 'm';
    item := COALESCE('summaryctl_summary_' || summaryctl_private.recorded_summary(input.id), '(' || summaryctl_private.view_over_fresh_rows(input.id, schemas) || ' OFFSET 0)');
    IF item IS NULL THEN
      RETURN NULL;
    END IF;
    -- A whole row has to keep the relation's type.
    replacements := replacements || jsonb_build_object(input.id::regclass::text,
      CASE WHEN tree ~ ':varattno 0 ' THEN format('unnest(ARRAY(SELECT ROW(r.*)::%s FROM %s r))', input.id::regclass, item) ELSE item END);
  END LOOP;
  RETURN (SELECT format('SELECT * FROM (%s) query', string_agg(CASE
    WHEN NOT replacements ? word OR use IN ('call', 'type') THEN word
    WHEN use = 'aliased' THEN replacements ->> word
    ELSE format('%s %I', replacements ->> word, (parse_ident(word))[2])
  END, '' ORDER BY place)) FROM summaryctl_private.view_words(query));
END $$;

-- Returns a query for the fresh rows of a summary that another reads: all, or those of a key.
CREATE OR REPLACE FUNCTION summaryctl_private.input_rows_sql(summary integer, relation regclass, key text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF key IS NOT NULL AND summaryctl_private.changes_function(summary) IS NOT NULL THEN
    RETURN summaryctl_private.key_rows_sql(summary, relation, 'false', ' WHERE', key);
  ELSIF summaryctl_private.changes_function(summary) IS NOT NULL THEN
    RETURN summaryctl_private.fresh_rows_sql(summary, relation, 'false', ' WHERE');
  END IF;
  RETURN (SELECT format('SELECT * FROM summaryctl_private.query_rows(%s, %L, NULL, NULL) query(%s)', summary, array_agg(base),
    string_agg(format('%s %s%s', name, base, collate_clause), ', ')) FROM summaryctl_private.own_columns(summary, relation));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.require_current(summary integer, relation regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
  behind boolean;
BEGIN
  EXECUTE format('SELECT EXISTS (SELECT FROM (SELECT ROW(f.*)::text, 1 FROM (%s) f UNION ALL SELECT ROW(%s)::text, -1 FROM ONLY %s) rows(image, w)
    GROUP BY image COLLATE "C" HAVING sum(w) <> 0)', summaryctl_private.input_rows_sql(summary, relation),
    (SELECT string_agg(name, ', ') FROM summaryctl_private.own_columns(summary, relation)), relation) INTO behind;
  IF behind THEN
    RAISE EXCEPTION 'a fresh view has to read the table of the summary %, which is behind', relation USING ERRCODE = 'SCT02',
      HINT = 'Let summaryctl run build the summary that reads it, or call summaryctl.refresh() first.';
  END IF;
END $$;

-- Returns a definition's query over the fresh rows of the summaries under it. With a key, it may leave out the others.
CREATE OR REPLACE FUNCTION summaryctl_private.fresh_query_sql(summary_id integer, definition jsonb, compiled jsonb, key text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  view regclass := to_regclass(definition ->> 'view_name');
  as_written text := COALESCE('TABLE ' || view::text, definition ->> 'renamed', definition ->> 'query');
  under record;
  query text;
BEGIN
  SELECT array_agg(u.summary) AS summaries, array_agg(u.relation) AS relations, bool_or(u.in_function) AS in_function
  INTO under FROM summaryctl_private.summaries_under(view, as_written) u WHERE u.summary <> summary_id;
  IF compiled IS NOT NULL AND compiled ->> 'basis' = summaryctl_private.query_basis(view) THEN
    query := COALESCE(replace(compiled ->> 'sql', compiled ->> 'placeholder', key), compiled ->> 'sql', as_written);
  ELSIF under.summaries IS NULL THEN
    RETURN as_written;
  ELSIF NOT under.in_function THEN
    key := NULL;
    query := summaryctl_private.view_over_fresh_rows(view, string_to_array(definition #>> '{settings,search_path}', ', '));
  END IF;
  IF query IS NULL THEN
    -- A word in a function body may match, by coincidence, the name of a summary that reads this one.
    PERFORM summaryctl_private.require_current(id, relation) FROM unnest(under.summaries, under.relations) u(id, relation)
    WHERE NOT EXISTS (SELECT FROM summaryctl_private.summaries_under(to_regclass(summaryctl_private.record_of(id) #>> '{definitions,0,view_name}')) above
      WHERE above.summary = summary_id AND NOT above.in_function);
    RETURN as_written;
  END IF;
  RETURN (SELECT concat('WITH ' || string_agg(format('summaryctl_summary_%s AS NOT MATERIALIZED (%s)', id, summaryctl_private.input_rows_sql(id, relation,
      CASE WHEN compiled -> 'inputs' ->> id::text = (summaryctl_private.key_column(id, relation)).name THEN key END)), ', '),
    ' SELECT * FROM (', query, ') query') FROM unnest(under.summaries, under.relations) u(id, relation) WHERE query ~ format('summaryctl_summary_%s\M', id));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.rows_in_new_snapshot(query text) RETURNS SETOF record
LANGUAGE plpgsql VOLATILE AS $$ BEGIN RETURN QUERY EXECUTE query; END $$;

-- Returns what a summary's table should hold at the caller's snapshot, in the given types: its frozen rows, and the rest
-- from its query. The argument columns describes the table as it is now, which a snapshot from before a replace cannot
-- see. Given the key's place and a literal, it returns only the rows of that key.
CREATE OR REPLACE FUNCTION summaryctl_private.query_rows(summary_id integer, types text[], columns text, compiled jsonb, key_place integer DEFAULT NULL, key text DEFAULT NULL)
RETURNS SETOF record LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  earlier jsonb := summaryctl_private.record_of(summary_id) #> '{definitions,0}';
  recorded jsonb;
  definition jsonb;
  relation regclass;
  frozen record;
  query text;
  list record;
  tables oid[];
  previous jsonb;
BEGIN
  EXECUTE format('SELECT summaryctl_private.summary_%s()', summary_id) INTO recorded;
  definition := recorded #> '{definitions,0}';
  relation := summaryctl_private.claimed_table((recorded ->> 'uid')::uuid, recorded ->> 'schema_name', recorded ->> 'table_name');
  -- A reader from before a replace keeps the query that it began with, if that still fits the view and reads no summary.
  IF earlier -> 'id' <> definition -> 'id' THEN
    IF columns = (SELECT (c.names[:cardinality(query_rows.types)], c.types[:cardinality(query_rows.types)])::text FROM summaryctl_private.columns_of(relation) c)
        AND NOT EXISTS (SELECT FROM summaryctl_private.summaries_under(NULL, COALESCE(earlier ->> 'renamed', earlier ->> 'query')) u WHERE u.summary <> summary_id) THEN
      definition := earlier;
    END IF;
  END IF;
  query := summaryctl_private.fresh_query_sql(summary_id, definition, compiled, key);
  tables := ARRAY(SELECT id FROM summaryctl_private.objects_under(to_regclass(definition ->> 'view_name')) WHERE class = 'pg_class'::regclass);

  SELECT string_agg('c' || place, ', ') AS names, string_agg(format('c%s::%s', place, type), ', ') AS casts, string_agg(format('c%s %s', place, type), ', ') AS definitions
  INTO list FROM unnest(types) WITH ORDINALITY t(type, place);
  query := format(E'SELECT %s FROM (%s\n) query(%s)', list.casts, query, list.names);
  SELECT f.place, quote_literal(f.value) || '::' || f.type AS bound INTO frozen FROM summaryctl_private.bound_of((recorded ->> 'uid')::uuid) f;
  IF frozen.bound IS NOT NULL THEN
    IF relation::text = relation::oid::text THEN
      relation := format('%I.%I', recorded ->> 'schema_name', recorded ->> 'table_name'); -- it was replaced after the caller's snapshot
    END IF;
    query := format('%s WHERE (c%s < %s) IS NOT TRUE UNION ALL SELECT %s FROM ONLY %s kept(%s) WHERE c%2$s < %3$s',
      query, frozen.place, frozen.bound, list.casts, relation, list.names);
  END IF;
  IF key IS NOT NULL THEN
    query := format('SELECT * FROM (%s) query WHERE c%s = %s OR %3$s IS NULL AND c%2$s IS NULL', query, key_place, key);
  END IF;

  -- With row_security off, a policy that would hide rows from us raises an error.
  previous := summaryctl_private.swap_settings(summaryctl_private.temp_last(definition -> 'settings')
    || jsonb_build_object('standard_conforming_strings', 'on', 'row_security', definition ->> 'strategy' = 'recompute'));
  -- The reader took its snapshot before these locks. A plain query takes it after locking, so take a new one if a table
  -- was rewritten in between.
  EXECUTE pg_catalog.format('SELECT FROM (%s) query LIMIT 0', query);
  IF summaryctl_private.was_rewritten(tables) THEN
    query := pg_catalog.format('SELECT * FROM summaryctl_private.rows_in_new_snapshot(%L) query(%s)', query, list.definitions);
  END IF;
  RETURN QUERY EXECUTE query;
  PERFORM summaryctl_private.swap_settings(previous);
END $$;

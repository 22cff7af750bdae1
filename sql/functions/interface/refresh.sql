-- Returns the statement that makes the rows of a table that meet a condition equal to those of another relation. It
-- counts the rows that the table had, loses and gains, and does no more unless writes is set. Rows are compared by their
-- bytes, which any type has. Deletes come first, to avoid unique violations.
CREATE OR REPLACE FUNCTION summaryctl_private.difference_sql(relation regclass, result regclass, condition text, writes boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format($q$
    WITH both_sides AS (
      SELECT ROW(t.*)::%1$s AS whole, t.ctid AS tid FROM ONLY %1$s t WHERE %3$s
      UNION ALL
      SELECT ROW(q.*)::%1$s, NULL FROM %2$s q(%4$s) WHERE %3$s
    ), surplus AS MATERIALIZED (
      SELECT whole, tid FROM (
        SELECT whole, tid, row_number() OVER (PARTITION BY image, tid IS NULL) AS place,
          LEAST(count(tid) OVER same, count(*) FILTER (WHERE tid IS NULL) OVER same) AS matched
        FROM (SELECT *, dense_rank() OVER (ORDER BY whole USING OPERATOR(pg_catalog.*<)) AS image FROM both_sides) ranked
        WINDOW same AS (PARTITION BY image)) counted
      WHERE place > matched
    )%5$s
    SELECT (SELECT count(tid) FROM both_sides), count(tid), count(*) - count(tid) FROM surplus$q$,
    relation, result, condition, (SELECT string_agg(quote_ident(name), ', ') FROM unnest((summaryctl_private.columns_of(relation)).names) name),
    CASE WHEN writes THEN format($q$, deleted AS (
      DELETE FROM ONLY %1$s WHERE ctid = ANY (ARRAY(SELECT tid FROM surplus WHERE tid IS NOT NULL)) RETURNING 1
    ), inserted AS (
      INSERT INTO %1$s SELECT (whole).* FROM surplus WHERE tid IS NULL AND (SELECT count(*) FROM deleted) >= 0
    )$q$, relation) END)
$$;

-- Makes a summary's table equal its query inside the caller's transaction, and leaves its state to a rebuild. If it
-- has been given a new query, it switches to that.
CREATE OR REPLACE FUNCTION summaryctl_private.refresh(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s record;
  d summaryctl_private.definitions;
  settings jsonb;
  change text;
  needed record;
  steps jsonb;
BEGIN
  PERFORM summaryctl_private.lock_summary(uid) FROM summaryctl_private.summaries WHERE id = summary_id;
  SELECT m.uid, m.definition, c.wanted, n.name, n.relid::regclass AS relation INTO STRICT s FROM summaryctl_private.summaries m
  JOIN summaryctl_private.named n ON n.id = m.id JOIN summaryctl_private.controls c ON c.summary = m.id WHERE m.id = summary_id;
  PERFORM summaryctl_private.settle_bound(s.uid);
  PERFORM summaryctl_private.resolve(COALESCE(s.wanted, s.definition));
  SELECT * INTO d FROM summaryctl_private.definitions WHERE id = COALESCE(s.wanted, s.definition);
  -- With row_security off, a policy that would hide rows raises an error.
  settings := d.settings || jsonb_build_object('summaryctl.writing', 'on', 'row_security', d.strategy = 'recompute');
  needed := summaryctl_private.columns_of(d.view_name::regclass);
  SELECT * INTO needed.names, change FROM summaryctl_private.table_change(s.relation, needed.names, needed.types, s.wanted IS NULL);

  IF change = 'create' THEN
    PERFORM summaryctl_private.execute_with(settings, format('CREATE TABLE %s AS TABLE %s', s.name, d.view_name));
    PERFORM summaryctl_private.claim(s.name::regclass, s.uid, true);
    PERFORM summaryctl_private.want_feed(summary_id, NULL);
  ELSIF change = 'update' THEN
    PERFORM summaryctl_private.run((summaryctl_private.key_sql(s.relation, NULL)).removal) WHERE s.wanted IS NOT NULL;
    PERFORM summaryctl_private.execute_with(settings,
      summaryctl_private.difference_sql(s.relation, d.view_name::regclass, format('(%s) IS NOT TRUE', summaryctl_private.frozen_condition(s.uid)), true));
  ELSE
    -- Run the query before locking the table, so that readers are not blocked meanwhile.
    PERFORM summaryctl_private.execute_with(settings, format('CREATE TEMP TABLE summaryctl_result (%s) AS TABLE %s',
      string_agg(quote_ident(name), ', '), d.view_name)) FROM unnest(needed.names) name;
    steps := summaryctl_private.reshape(s.uid, s.relation, needed.names, needed.types, d.settings ->> 'search_path');
    PERFORM summaryctl_private.execute_with(settings, format('INSERT INTO %s SELECT * FROM pg_temp.summaryctl_result WHERE (%s) IS NOT TRUE',
      s.relation, summaryctl_private.frozen_condition(s.uid)));
    DROP TABLE pg_temp.summaryctl_result;
    PERFORM summaryctl_private.execute_with(settings, format('SELECT summaryctl_private.reattach(%L)', steps));
  END IF;

  PERFORM summaryctl_private.invalidate(s.uid);
  UPDATE summaryctl_private.positions SET held = NULL WHERE uid = s.uid AND held IS NOT NULL;
  IF s.wanted IS NOT NULL THEN
    UPDATE summaryctl_private.controls SET wanted = NULL WHERE summary = summary_id;
    UPDATE summaryctl_private.summaries SET definition = d.id, state = 'live', error = NULL WHERE id = summary_id;
    DELETE FROM summaryctl_private.exceptions WHERE summary = summary_id;
    PERFORM summaryctl_private.remove_definition(s.definition);
    PERFORM summaryctl_private.update_fresh_functions(summary_id);
  END IF;
  PERFORM summaryctl_private.sync_policies(summary_id);
END $$;

-- Does what REFRESH MATERIALIZED VIEW does, for one summary or for all in this database, in dependency order. It has no
-- search path of its own because the name is looked up along the caller's.
CREATE OR REPLACE FUNCTION summaryctl.refresh(name text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
  PERFORM summaryctl_private.refresh_named(name, summaryctl_private.callers_path(pg_catalog.current_setting('search_path'))::pg_catalog.name[]);
END $$;

-- Orders summaries so that each comes after those that it reads. What a function reads is known for sure only once a
-- summary is built; until then, a summary that the function's body names comes first where it can.
CREATE OR REPLACE FUNCTION summaryctl_private.refresh_order(ids integer[]) RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  edges jsonb := (SELECT jsonb_agg(e) FROM (
    SELECT summary, upstream, true AS sure FROM summaryctl_private.dependencies
    UNION ALL
    SELECT d.summary, u.summary, NOT u.in_function FROM summaryctl_private.definitions d, summaryctl_private.summaries_under(to_regclass(d.view_name)) u
    WHERE u.summary <> d.summary) e);
  ordered integer[] := '{}';
BEGIN
  FOR turn IN 1..cardinality(ids) LOOP
    ordered := ordered || (SELECT id FROM unnest(ids) id
      LEFT JOIN jsonb_to_recordset(edges) e(summary integer, upstream integer, sure boolean) ON e.summary = id AND e.upstream = ANY (ids) AND e.upstream <> ALL (ordered)
      WHERE id <> ALL (ordered) GROUP BY id ORDER BY bool_or(sure) NULLS FIRST, id LIMIT 1);
  END LOOP;
  RETURN ordered;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.refresh_named(sql_name text, path name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ids integer[];
BEGIN
  IF sql_name IS NOT NULL THEN
    ids := ARRAY(SELECT id FROM summaryctl_private.find_here(sql_name, path));
  ELSE
    PERFORM summaryctl_private.recover();
    ids := ARRAY(SELECT id FROM summaryctl_private.summaries WHERE target = '' ORDER BY id);
    PERFORM summaryctl_private.lock_summary(uid) FROM (SELECT uid FROM summaryctl_private.summaries WHERE id = ANY (ids) ORDER BY id) s;
    -- The order comes from the views.
    PERFORM summaryctl_private.resolve(definition) FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
    WHERE s.id = ANY (ids) AND c.wanted IS NULL;
    ids := summaryctl_private.refresh_order(ids);
  END IF;
  IF summaryctl_private.may_see_errors() THEN
    PERFORM summaryctl_private.refresh(id) FROM unnest(ids) id;
    RETURN;
  END IF;
  BEGIN
    PERFORM summaryctl_private.refresh(id) FROM unnest(ids) id;
  EXCEPTION WHEN OTHERS THEN
    PERFORM summaryctl_private.raise_without_text(SQLSTATE);
  END;
END $$;

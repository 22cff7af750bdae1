-- The bodies of the trigger functions. They have no SET clause, which would slow a write more than their checks do.

-- Returns the test that the columns, and the table, are those that a trigger function was written for.
CREATE OR REPLACE FUNCTION summaryctl_private.as_known_sql(s summaryctl_private.sources, columns summaryctl_private.captured_column[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('summaryctl_private.shape(%L::pg_catalog.regclass, %L) OPERATOR(pg_catalog.=) %L', s.relid, attnums, summaryctl_private.shape(s.relid, attnums))
    || CASE WHEN s.by_row THEN '' ELSE format(' AND TG_RELID OPERATOR(pg_catalog.=) %L', s.relid) END
  FROM (SELECT ARRAY(SELECT attnum FROM unnest(columns)) AS attnums) a
$$;

-- Returns the PL/pgSQL that enqueues by the columns' present names, until reconcile has regenerated the function.
CREATE OR REPLACE FUNCTION summaryctl_private.after_alter_sql(s summaryctl_private.sources, columns summaryctl_private.captured_column[],
  execution text, lost text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.fill($sql$-- A column was renamed, retyped or dropped, or the database was restored.
    DECLARE
      columns summaryctl_private.captured_column[] := summaryctl_private.columns_now({table}::pg_catalog.regclass, {columns});
    BEGIN
      IF columns IS NULL THEN
        {lost};
      ELSE
        BEGIN
          EXECUTE {execution};
        EXCEPTION WHEN OTHERS THEN
          {lost};
        END;
      END IF;
    END$sql$, 'table', quote_literal(s.relid), 'columns', quote_literal(columns), 'execution', execution, 'lost', lost)
$$;

-- Returns PL/pgSQL that runs a statement, or records lost changes if test is true. If test is NULL, it returns just the
-- statement.
CREATE OR REPLACE FUNCTION summaryctl_private.unless_lost_sql(test text, lost text, statement text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN test IS NULL THEN statement ELSE format('IF (%s) THEN
      %s;
    ELSE
      %s;
    END IF', test, lost, statement) END
$$;

-- The function of the row triggers and of the TRUNCATE trigger.
CREATE OR REPLACE FUNCTION summaryctl_private.row_function_sql(s summaryctl_private.sources, columns summaryctl_private.captured_column[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  part text := CASE WHEN s.by_row THEN 'TG_RELID' ELSE 'NULL' END;
  lost text := summaryctl_private.enqueue_reset_sql(s.id, 'L', part);
  old_too_large text := summaryctl_private.too_large_sql(columns, 'OLD');
  new_too_large text := summaryctl_private.too_large_sql(columns, 'NEW');
BEGIN
  RETURN summaryctl_private.fill($body$
BEGIN
  IF {is_full} THEN
    RETURN NULL;
  ELSIF TG_OP OPERATOR(pg_catalog.=) 'INSERT' AND {as_known} THEN
    {insert};
  ELSIF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' AND {as_known} THEN
    {update};
  ELSIF TG_OP OPERATOR(pg_catalog.=) 'DELETE' AND {as_known} THEN
    {delete};
  ELSIF TG_OP OPERATOR(pg_catalog.=) 'TRUNCATE' THEN
    {truncate};
  ELSE
    {after_alter};
  END IF;
  RETURN NULL;
END$body$,
    'as_known', summaryctl_private.as_known_sql(s, columns), 'is_full', summaryctl_private.is_full_sql(s.id),
    'insert', summaryctl_private.unless_lost_sql(new_too_large, lost, summaryctl_private.enqueue_row_sql(s.id, columns, 'INSERT', part, 'OLD', 'NEW')),
    'delete', summaryctl_private.unless_lost_sql(old_too_large, lost, summaryctl_private.enqueue_row_sql(s.id, columns, 'DELETE', part, 'OLD', 'NEW')),
    'update', summaryctl_private.unless_lost_sql(old_too_large || ' OR ' || new_too_large, lost, format('IF %s THEN %s; END IF',
      summaryctl_private.differ_sql(columns, 'OLD', 'NEW'), summaryctl_private.enqueue_row_sql(s.id, columns, 'UPDATE', part, 'OLD', 'NEW'))),
    'truncate', summaryctl_private.enqueue_reset_sql(s.id, 'T', part),
    'after_alter', summaryctl_private.after_alter_sql(s, columns,
      format($sql$summaryctl_private.enqueue_row_sql(%s, columns, TG_OP, '$3', '($1)', '($2)') USING OLD, NEW, %s::pg_catalog.oid$sql$, s.id, part), lost));
END $$;

-- The function of a statement trigger. A statement that wrote one row of ordinary size costs one plain INSERT.
CREATE OR REPLACE FUNCTION summaryctl_private.statement_function_sql(s summaryctl_private.sources, columns summaryctl_private.captured_column[],
  event text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  lost text := summaryctl_private.enqueue_reset_sql(s.id, 'L', 'NULL');
  images text[] := CASE event WHEN 'INSERT' THEN '{new_rows}' WHEN 'DELETE' THEN '{old_rows}' ELSE '{old_rows, new_rows}' END;
  -- The plan is kept for statements of any size, and LIMIT keeps it from ever looking costly enough for JIT.
  first_row text := (SELECT string_agg(format('(SELECT %s FROM %s LIMIT 1) %2$s', summaryctl_private.values_sql(columns, image), image), ', ') FROM unnest(images) image);
  unusual text := concat_ws(' OR ', format('EXISTS (SELECT FROM %s OFFSET 1)', images[1]), summaryctl_private.large_sql(columns, VARIADIC images));
  too_large text := (SELECT string_agg('EXISTS (SELECT FROM ' || image || ' WHERE ' || summaryctl_private.too_large_sql(columns, image) || ')', ' OR ')
    FROM unnest(images) image);
BEGIN
  RETURN summaryctl_private.fill($body$
BEGIN
  IF NOT {is_full} AND {as_known} AND {plans_well} THEN
    {enqueue_row} FROM {first_row} WHERE CASE WHEN {unusual} THEN false ELSE {changed} END;
    IF FOUND THEN
      RETURN NEW; -- it is NULL, and needs no expression to be set up
    ELSIF NOT EXISTS (SELECT FROM {first_row} WHERE {unusual}) THEN
      RETURN NEW;
    END IF;
  END IF;
  IF {is_full} THEN
    RETURN NULL;
  ELSIF {as_known} THEN
    DECLARE
      jit pg_catalog.text := pg_catalog.current_setting('jit');
      ignored pg_catalog.text := pg_catalog.set_config('jit', 'off', true);
    BEGIN
      {enqueue_rows};
      ignored := pg_catalog.set_config('jit', jit, true);
    END;
  ELSE
    {after_alter};
  END IF;
  RETURN NULL;
END$body$,
    'as_known', summaryctl_private.as_known_sql(s, columns), 'first_row', first_row, 'unusual', unusual, 'is_full', summaryctl_private.is_full_sql(s.id),
    -- Only a nested loop can pair the two images, and with enable_nestloop off its cost would trigger JIT.
    'plans_well', CASE event WHEN 'UPDATE' THEN $sql$pg_catalog.current_setting('enable_nestloop') OPERATOR(pg_catalog.=) 'on'$sql$ ELSE 'true' END,
    'changed', CASE event WHEN 'UPDATE' THEN summaryctl_private.differ_sql(columns, 'old_rows', 'new_rows') ELSE 'true' END,
    'enqueue_row', summaryctl_private.enqueue_row_sql(s.id, columns, event, 'NULL', 'old_rows', 'new_rows'),
    'enqueue_rows', summaryctl_private.unless_lost_sql(too_large, lost,
      summaryctl_private.enqueue_rows_sql(s.id, columns, event, 'NULL', 'old_rows', 'new_rows', summaryctl_private.has_room_sql(s.id))),
    'after_alter', summaryctl_private.after_alter_sql(s, columns,
      format($sql$summaryctl_private.enqueue_rows_sql(%s, columns, TG_OP, 'NULL', 'old_rows', 'new_rows', %L)$sql$, s.id, summaryctl_private.has_room_sql(s.id)), lost));
END $$;

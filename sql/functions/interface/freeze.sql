-- Returns the bound that a call of freeze asks for, or says what is wrong with it. It runs in the database that has
-- the table. query_columns are the query's names for the table's columns, and the value is read under its settings.
CREATE OR REPLACE FUNCTION summaryctl_private.new_bound(summary uuid, sql_column text, before text, query_columns name[], settings jsonb)
RETURNS summaryctl_private.frozen LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  new summaryctl_private.frozen;
  old record;
  names name[];
  collate_clause text;
  previous jsonb;
  backwards boolean;
BEGIN
  SELECT * INTO old FROM summaryctl_private.frozen_bound(summary);
  SELECT p.uid, p.relation INTO new.uid, new.relation FROM summaryctl_private.positions p JOIN pg_class c ON c.oid = p.relation WHERE p.uid = summary;
  IF NOT FOUND THEN
    RAISE EXCEPTION 'the summary has no table' USING ERRCODE = 'undefined_table', SCHEMA = 'summaryctl', HINT = 'Run summaryctl rebuild first.';
  END IF;
  names := (summaryctl_private.columns_of(new.relation)).names;
  new.place := summaryctl_private.find_column(names, sql_column);
  new.column_name := query_columns[new.place];
  IF new.column_name IS NULL THEN
    RAISE EXCEPTION 'the column "%" of % does not exist', sql_column, new.relation
      USING ERRCODE = 'undefined_column', SCHEMA = 'summaryctl', HINT = 'Its columns are ' || array_to_string(names, ', ') || '.';
  ELSIF new.column_name <> old.column_name THEN
    RAISE EXCEPTION '% is frozen by its column %, and can have only one bound', new.relation, quote_ident(old.column_name)
      USING ERRCODE = 'invalid_parameter_value', SCHEMA = 'summaryctl', HINT = 'Name that column.';
  END IF;
  SELECT c.base, c.collate_clause INTO new.type, collate_clause FROM summaryctl_private.fresh_columns(new.relation) c WHERE c.name = quote_ident(names[new.place]);
  BEGIN
    previous := summaryctl_private.swap_settings(settings);
    EXECUTE format('SELECT summaryctl_private.portable_text(v), v%s < %s, v < v FROM CAST(%L AS %s) v', collate_clause, COALESCE(old.bound, 'v'), before, new.type)
    INTO new.value, backwards;
    PERFORM summaryctl_private.swap_settings(previous);
  EXCEPTION
    WHEN undefined_function THEN
      RAISE EXCEPTION 'the column % has the type %, which has no order', quote_ident(names[new.place]), new.type
        USING ERRCODE = 'datatype_mismatch', SCHEMA = 'summaryctl', HINT = 'Freeze by a date, a time or a number.';
    WHEN data_exception THEN
      RAISE EXCEPTION 'the bound is not a value of the column %, whose type is %: %', quote_ident(names[new.place]), new.type, SQLERRM
        USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl';
  END;
  IF new.value IS NULL THEN
    RAISE EXCEPTION 'the bound cannot be NULL' USING ERRCODE = 'null_value_not_allowed', SCHEMA = 'summaryctl';
  ELSIF backwards THEN
    RAISE EXCEPTION '% is already frozen before %, and the bound only moves forward', new.relation, (summaryctl_private.bound_of(summary)).value
      USING ERRCODE = 'invalid_parameter_value', SCHEMA = 'summaryctl', HINT = 'summaryctl thaw discards all frozen rows.';
  END IF;
  RETURN new;
END $$;

-- Returns what new_bound needs to know of a summary's query, in the database that has the sources.
CREATE OR REPLACE FUNCTION summaryctl_private.query_columns(summary_id integer, OUT names name[], OUT settings jsonb)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.resolve(definition) FROM summaryctl_private.summaries WHERE id = summary_id;
  SELECT (summaryctl_private.columns_of(d.view_name::regclass)).names, d.settings
  FROM summaryctl_private.summaries s JOIN summaryctl_private.definitions d ON d.id = s.definition WHERE s.id = summary_id;
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.local_bound(summary_id integer, sql_column text, before text) RETURNS summaryctl_private.frozen
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.new_bound(s.uid, sql_column, before, q.names, q.settings)
  FROM summaryctl_private.summaries s, summaryctl_private.query_columns(summary_id) q WHERE s.id = summary_id;
$$;

-- Reports whether a summary has this bound already, or with NULL whether it has none. A freeze or a thaw then does nothing.
CREATE OR REPLACE FUNCTION summaryctl_private.has_bound(summary uuid, bound summaryctl_private.frozen) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (summaryctl_private.bound_of(summary)).value IS NOT DISTINCT FROM bound.value;
END $$;

-- Returns a value as text that means the same under any settings.
CREATE OR REPLACE FUNCTION summaryctl_private.portable_text(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'iso_8601' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET bytea_output = 'hex' AS $$
BEGIN
  RETURN format('%s', value);
END $$;

-- Moves a summary's bound, or with NULL takes it away. The caller holds the apply lock.
CREATE OR REPLACE FUNCTION summaryctl_private.set_bound(summary uuid, bound summaryctl_private.frozen) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.store_bound(summary, bound);
  SELECT summaryctl_private.invalidate(summary);
$$;

-- Brings the summaries that this one reads up to date with all that the caller sees. It first waits briefly for
-- summaryctl run to do that, since a refresh costs a rebuild.
CREATE OR REPLACE FUNCTION summaryctl_private.catch_up_inputs(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  called timestamptz := clock_timestamp();
  has_written boolean := pg_current_xact_id_if_assigned() IS NOT NULL;
  input integer;
  upto pg_snapshot;
BEGIN
  FOR input IN SELECT summary FROM summaryctl_private.with_upstream(ARRAY[summary_id]) WHERE summary <> summary_id LOOP
    upto := pg_current_snapshot();
    WHILE has_written OR summaryctl_private.behind(input, upto, called) IS NOT NULL LOOP
      IF has_written OR clock_timestamp() > called + '3 seconds' OR NOT summaryctl_private.running() THEN
        PERFORM summaryctl_private.refresh(input);
        has_written := true;
        EXIT;
      END IF;
      PERFORM pg_sleep(0.02);
    END LOOP;
  END LOOP;
END $$;

-- Returns a warning if a summary's later rows may depend on source rows of the frozen period. They do not if PostgreSQL's
-- planner carries a condition on the column down to every scan of some table, no tables are joined by a range, and no
-- function that the planner leaves as a call may read that table.
CREATE OR REPLACE FUNCTION summaryctl_private.freeze_warning(summary_id integer, bound summaryctl_private.frozen) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_partition_pruning = off SET enable_bitmapscan = off AS $$
DECLARE
  d summaryctl_private.definitions;
  previous jsonb;
  plan jsonb;
  independent boolean;
BEGIN
  SELECT f.* INTO d FROM summaryctl_private.summaries s JOIN summaryctl_private.definitions f ON f.id = s.definition WHERE s.id = summary_id;
  previous := summaryctl_private.swap_settings(d.settings || jsonb_build_object('summaryctl.bound', bound.value));
  EXECUTE format($q$EXPLAIN (VERBOSE, FORMAT JSON) SELECT * FROM %s WHERE %I = current_setting('summaryctl.bound')::%s$q$, d.view_name, bound.column_name, bound.type) INTO plan;
  PERFORM summaryctl_private.swap_settings(previous);
  WITH node AS (
    SELECT n ->> 'Schema' AS schema_name, n ->> 'Relation Name' AS table_name, concat(n ->> 'Filter', n ->> 'Index Cond', n ->> 'Join Filter') AS condition
    FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Node Type"))', silent => true) n
  ), scanned AS (
    SELECT COALESCE(pg_partition_root(relation), relation) AS id, bool_and(bounded) AS always, bool_or(bounded) AS sometimes
    FROM node, to_regclass(quote_ident(schema_name) || '.' || quote_ident(table_name)) relation, LATERAL (SELECT condition ~ 'summaryctl\.bound') b(bounded)
    WHERE relation IS NOT NULL GROUP BY 1
  )
  SELECT bool_or(always) AND bool_and(always = sometimes) AND NOT EXISTS (
    SELECT FROM node, regexp_matches(condition, '([a-z_]\w*)\.\w+[\w:) ]* [<>]=? \(*([a-z_]\w*)\.\w', 'g') tables WHERE tables[1] <> tables[2])
    AND NOT EXISTS (SELECT FROM summaryctl_private.objects_under(d.view_name::regclass) o JOIN scanned s ON s.id = o.id AND s.always
      WHERE o.in_function AND EXISTS (SELECT FROM summaryctl_private.objects_under(d.view_name::regclass) f JOIN pg_proc p ON p.oid = f.id
        WHERE f.class = 'pg_proc'::regclass AND strpos(plan::text, p.proname) > 0))
  INTO independent FROM scanned;
  RETURN CASE WHEN independent IS NOT TRUE THEN format('rows from the bound on may depend on source rows of the frozen period, as a running total does. '
    'They still follow the query, so they change when those source rows are deleted. To keep them, freeze a plain total by %I, and make this a summary of that one',
    bound.column_name) END;
END $$;

-- Freezes a summary's rows before a bound: they are brought up to date with all that the caller sees, and then never
-- change.
CREATE OR REPLACE PROCEDURE summaryctl.freeze(name text, column_name text, before text)
LANGUAGE plpgsql AS $$
DECLARE
  s record;
  bound summaryctl_private.frozen;
  warning text;
BEGIN
  IF pg_catalog.current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE EXCEPTION 'summaryctl.freeze must see all that is committed, which this transaction does not'
      USING ERRCODE = 'active_sql_transaction', HINT = 'Call it in a READ COMMITTED transaction.';
  END IF;
  s := summaryctl_private.find_here(name, pg_catalog.current_schemas(false));
  bound := summaryctl_private.local_bound(s.id, column_name, before);
  IF NOT summaryctl_private.has_bound(s.uid, bound) THEN
    PERFORM summaryctl_private.catch_up_inputs(s.id);
    PERFORM summaryctl_private.refresh(s.id);
    -- The refresh may have waited for another freeze, or switched to a new query.
    bound := summaryctl_private.local_bound(s.id, column_name, before);
    PERFORM summaryctl_private.set_bound(s.uid, bound);
  END IF;
  warning := summaryctl_private.freeze_warning(s.id, bound);
  IF warning IS NOT NULL THEN
    RAISE WARNING '%', warning;
  END IF;
END $$;

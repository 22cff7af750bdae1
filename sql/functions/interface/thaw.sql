-- Discards a summary's frozen rows, and recomputes it from what its sources still have.
CREATE OR REPLACE PROCEDURE summaryctl.thaw(name text)
LANGUAGE plpgsql AS $$
DECLARE
  s record := summaryctl_private.find_here(name, pg_catalog.current_schemas(false));
BEGIN
  PERFORM summaryctl_private.lock_summary(s.uid);
  IF NOT summaryctl_private.has_bound(s.uid, NULL) THEN
    PERFORM summaryctl_private.set_bound(s.uid, NULL);
    PERFORM summaryctl_private.refresh(s.id);
  END IF;
END $$;

-- Returns the condition on the frozen rows that a user's condition selects, or says what is wrong with it. It runs in the
-- database that has the table. possible_keys are among query_columns, the query's names for the table's columns.
CREATE OR REPLACE FUNCTION summaryctl_private.thawed_part(summary uuid, condition text, possible_keys name[], query_columns name[], settings jsonb) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  relation regclass := (SELECT p.relation FROM summaryctl_private.positions p JOIN pg_class c ON c.oid = p.relation WHERE p.uid = summary);
  allowed text := (SELECT string_agg(quote_ident(name), ', ') FROM unnest((summaryctl_private.columns_of(relation)).names, query_columns) n(name, in_query)
    WHERE in_query = ANY (possible_keys));
  previous jsonb;
  probe refcursor;
BEGIN
  IF condition IS NULL OR condition ~* '^[\s(]*(null)?[\s)]*$' THEN
    RAISE EXCEPTION 'the condition is empty' USING ERRCODE = 'invalid_parameter_value', SCHEMA = 'summaryctl',
      HINT = 'Name the rows to compute again, as in org = 7. To give up all frozen rows, give no condition at all.';
  ELSIF relation IS NULL THEN
    RAISE EXCEPTION 'the summary has no table' USING ERRCODE = 'undefined_table', SCHEMA = 'summaryctl', HINT = 'Run summaryctl rebuild first.';
  END IF;
  BEGIN
    previous := summaryctl_private.swap_settings(summaryctl_private.temp_last(settings));
    -- Only one whole expression fits between both kinds of bracket.
    OPEN probe FOR EXECUTE pg_catalog.format(E'SELECT FROM (SELECT %s FROM %s) summaryctl_row WHERE CASE WHEN %s\n THEN true END', allowed, relation, condition);
    CLOSE probe;
    OPEN probe FOR EXECUTE pg_catalog.format(E'SELECT FROM (SELECT %s FROM %s) summaryctl_row WHERE (%s\n)', allowed, relation, condition);
    CLOSE probe;
    PERFORM summaryctl_private.swap_settings(previous);
  EXCEPTION
    WHEN undefined_column THEN
      RAISE EXCEPTION 'the condition may name only columns by which the query divides (%), and there %', COALESCE(allowed, 'it has none'), SQLERRM
        USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl', HINT = 'Select the rows by those columns, or give up all frozen rows with no condition.';
    WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
      RAISE EXCEPTION 'the condition is not valid: %', SQLERRM USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl', HINT = 'Write it as in a WHERE clause, such as org = 7.';
  END;
  RETURN format(E'(%s) AND (%s\n)', summaryctl_private.frozen_condition(summary), condition);
END $$;

-- Makes that part of a summary's table equal the same part of result, or only counts. No state holds frozen rows.
CREATE OR REPLACE FUNCTION summaryctl_private.thaw_part(summary uuid, part text, result regclass, settings jsonb, dry_run boolean,
  OUT matched bigint, OUT removed bigint, OUT added bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statement text := (SELECT summaryctl_private.difference_sql(relation, result, part, NOT dry_run) FROM summaryctl_private.positions WHERE uid = summary);
  previous jsonb := summaryctl_private.swap_settings(summaryctl_private.temp_last(settings) || '{"summaryctl.writing": "on"}');
BEGIN
  EXECUTE statement INTO matched, removed, added;
  PERFORM summaryctl_private.swap_settings(previous);
END $$;

-- Does both for a summary in this database.
CREATE OR REPLACE FUNCTION summaryctl_private.thaw_here(summary_id integer, condition text, possible_keys name[], dry_run boolean,
  OUT matched bigint, OUT removed bigint, OUT added bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s record;
  part text;
BEGIN
  PERFORM summaryctl_private.lock_summary(uid), summaryctl_private.settle_bound(uid) FROM summaryctl_private.summaries WHERE id = summary_id;
  SELECT m.uid, d.view_name, d.strategy, q.names, q.settings INTO STRICT s
  FROM summaryctl_private.summaries m JOIN summaryctl_private.definitions d ON d.id = m.definition, summaryctl_private.query_columns(m.id) q WHERE m.id = summary_id;
  part := summaryctl_private.thawed_part(s.uid, condition, possible_keys, s.names, s.settings);
  PERFORM summaryctl_private.catch_up_inputs(summary_id);
  SELECT * INTO matched, removed, added FROM summaryctl_private.thaw_part(s.uid, part, s.view_name::regclass,
    s.settings || jsonb_build_object('row_security', s.strategy = 'recompute'), dry_run);
END $$;

-- Computes the frozen rows that meet a condition again, from what the sources still have, and leaves them frozen.
CREATE OR REPLACE PROCEDURE summaryctl.thaw(name text, condition text)
LANGUAGE plpgsql AS $$
DECLARE
  s record := summaryctl_private.find_here(name, pg_catalog.current_schemas(false));
  possible_keys pg_catalog.jsonb := (SELECT d.explanation -> 'PossibleKeys' FROM summaryctl_private.summaries m
    JOIN summaryctl_private.definitions d ON d.id = m.definition WHERE m.id = s.id);
BEGIN
  IF pg_catalog.current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE EXCEPTION 'summaryctl.thaw must see all that is committed, which this transaction does not'
      USING ERRCODE = 'active_sql_transaction', HINT = 'Call it in a READ COMMITTED transaction.';
  ELSIF pg_catalog.jsonb_typeof(possible_keys) IS DISTINCT FROM 'array' THEN
    RAISE EXCEPTION 'the columns by which the query of % divides are not known, since it has no compiled plan', name
      USING ERRCODE = 'object_not_in_prerequisite_state', SCHEMA = 'summaryctl', HINT = 'Use the command line: summaryctl thaw --where.';
  END IF;
  PERFORM summaryctl_private.thaw_here(s.id, condition, ARRAY(SELECT pg_catalog.jsonb_array_elements_text(possible_keys))::pg_catalog.name[], false);
END $$;

-- Lists the triggers that a source may have. A table without partitions or inheritance is captured by statement triggers,
-- and by a row trigger only in the replica role, because logical replication fires no statement trigger.
CREATE OR REPLACE FUNCTION summaryctl_private.triggers(s summaryctl_private.sources)
RETURNS TABLE (name text, function text, events text, level text, enabled "char", wanted boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('summaryctl_%s_%s', s.id, suffix), format('summaryctl_private.capture_%s%s()', s.id, CASE WHEN enabled = 'O' THEN '_' || suffix END),
    events, level, enabled::"char", enabled <> 'O' OR NOT s.by_row
  FROM (VALUES
    ('truncate', 'TRUNCATE', 'FOR EACH STATEMENT', 'A'),
    ('row', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW', CASE WHEN s.by_row THEN 'A' ELSE 'R' END),
    ('insert', 'INSERT', 'REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT', 'O'),
    ('update', 'UPDATE', 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT', 'O'),
    ('delete', 'DELETE', 'REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT', 'O')
  ) t(suffix, events, level, enabled)
$$;

-- Returns the statements that give one of a source's tables the triggers that it lacks, or with anew recreate all of
-- them.
CREATE OR REPLACE FUNCTION summaryctl_private.create_triggers_sql(s summaryctl_private.sources, member regclass, anew boolean) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT statement
  FROM pg_class c CROSS JOIN summaryctl_private.triggers(s) t LEFT JOIN pg_trigger present ON present.tgrelid = c.oid AND present.tgname = t.name,
  -- A partition gets its row trigger from its parent.
  LATERAL (SELECT t.level = 'FOR EACH ROW' AND c.relispartition AND c.oid <> s.relid) i(inherited),
  unnest(ARRAY[
    CASE WHEN NOT inherited AND (anew OR present.oid IS NULL) THEN
      format('CREATE OR REPLACE TRIGGER %s AFTER %s ON %s %s EXECUTE FUNCTION %s', t.name, t.events, member, t.level, t.function) END,
    CASE WHEN anew AND NOT inherited OR present.tgenabled IS DISTINCT FROM t.enabled THEN
      format('ALTER TABLE %s ENABLE %s TRIGGER %s', member, CASE t.enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, t.name) END
  ]) statement
  WHERE c.oid = member AND t.wanted AND statement IS NOT NULL
    -- Truncating a partitioned table fires the trigger of each partition.
    AND (c.relkind = 'r' OR c.relkind = 'p' AND t.events <> 'TRUNCATE')
$$;

-- Lists a source's triggers that exist, except those that a partition inherits from its parent.
CREATE OR REPLACE FUNCTION summaryctl_private.present_triggers(source integer) RETURNS TABLE (name name, relation regclass, partitioned boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT t.tgname, t.tgrelid, c.relkind = 'p' FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_proc p ON p.oid = t.tgfoid
  WHERE p.pronamespace = 'summaryctl_private'::regnamespace AND p.proname ~ format('^capture_%s(_|$)', source) AND t.tgparentid = 0
$$;

-- Drops those of a source's triggers on some tables that it should not have there, and returns the statements.
CREATE OR REPLACE FUNCTION summaryctl_private.drop_triggers(s summaryctl_private.sources, tables oid[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statements text[];
  affected oid[];
BEGIN
  SELECT array_agg(format('DROP TRIGGER %I ON %s', p.name, p.relation)), array_agg(p.relation::oid) INTO statements, affected
  FROM summaryctl_private.present_triggers(s.id) p
  WHERE p.relation = ANY (tables) AND (p.relation <> ALL (s.members)
    OR p.name NOT IN (SELECT t.name FROM summaryctl_private.triggers(s) t WHERE t.wanted AND NOT (p.partitioned AND t.events = 'TRUNCATE')));
  IF statements IS NOT NULL THEN
    PERFORM summaryctl_private.lock_tables(summaryctl_private.with_partitions(affected), 'ACCESS EXCLUSIVE');
  END IF;
  RETURN summaryctl_private.run(statements);
END $$;

-- Runs statements, and returns them.
CREATE OR REPLACE FUNCTION summaryctl_private.run(statements text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statement text;
BEGIN
  FOREACH statement IN ARRAY COALESCE(statements, '{}') LOOP
    EXECUTE statement;
  END LOOP;
  RETURN COALESCE(statements, '{}');
END $$;

-- Digests what the trigger functions' text and privileges depend on.
CREATE OR REPLACE FUNCTION summaryctl_private.outline(s summaryctl_private.sources) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN md5(concat_ws(' ', (SELECT relowner FROM pg_class WHERE oid = s.relid), s.by_row,
    summaryctl_private.script_digest(), summaryctl_private.outbox_limit(), (SELECT string_agg(concat_ws(':', l.attnum, l.place, a.atttypid, a.attname), ',' ORDER BY l.attnum)
      FROM summaryctl_private.slots l JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum WHERE l.source = s.id)));
END $$;

-- Writes a source's trigger functions, which locks no table, and returns the statements.
CREATE OR REPLACE FUNCTION summaryctl_private.write_trigger_functions(s summaryctl_private.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  columns summaryctl_private.captured_column[] := summaryctl_private.captured_columns(s);
  statements text[] := '{}';
  t record;
BEGIN
  FOR t IN SELECT * FROM summaryctl_private.triggers(s) WHERE wanted AND events <> 'TRUNCATE' LOOP
    statements := statements || summaryctl_private.run(ARRAY[format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS %L',
      t.function, CASE
        WHEN t.level = 'FOR EACH ROW' THEN summaryctl_private.row_function_sql(s, columns)
        ELSE summaryctl_private.statement_function_sql(s, columns, t.events)
      END)]);
    PERFORM summaryctl_private.make_private('FUNCTION', t.function, proacl) FROM pg_proc WHERE oid = to_regprocedure(t.function);
    -- Creating a partition clones the row trigger, for which the table's owner has to be allowed to run it.
    statements := statements || summaryctl_private.run(format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', t.function)
      || ARRAY(SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s', t.function, relowner::regrole) FROM pg_class WHERE oid = s.relid));
  END LOOP;
  UPDATE summaryctl_private.sources SET shape = summaryctl_private.outline(s) WHERE id = s.id;
  RETURN statements;
END $$;

-- Returns the statements that put a source's triggers on one of its tables. Inserts and deletes are captured
-- by statement where every write names the table. Updates go by row, so that one which changes no captured
-- column costs a comparison.
CREATE OR REPLACE FUNCTION summaryctl_private.trigger_sql(s summaryctl_private.sources, member regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT statement
  FROM (VALUES
    ('truncate', 'TRUNCATE', 'FOR EACH STATEMENT', 'ALWAYS', true),
    ('update', 'UPDATE', 'FOR EACH ROW', 'ALWAYS', true),
    ('row', 'INSERT OR DELETE', 'FOR EACH ROW', CASE WHEN s.by_row THEN 'ALWAYS' ELSE 'REPLICA' END, true),
    ('insert', 'INSERT', 'REFERENCING NEW TABLE AS changed FOR EACH STATEMENT', '', NOT s.by_row),
    ('delete', 'DELETE', 'REFERENCING OLD TABLE AS changed FOR EACH STATEMENT', '', NOT s.by_row)
  ) t(suffix, events, level, firing, wanted),
  format('summaryctl_%s_%s', s.id, suffix) name,
  unnest(ARRAY[
    -- A partition gets row triggers from its parent.
    CASE WHEN wanted AND (suffix = 'truncate' OR member = s.relid OR NOT (SELECT relispartition FROM pg_class WHERE oid = member)) THEN
      format('CREATE OR REPLACE TRIGGER %s AFTER %s ON %s %s EXECUTE FUNCTION summaryctl_private.capture_%s()', name, events, member, level, s.id) END,
    CASE
      WHEN wanted THEN format('ALTER TABLE %s ENABLE %s TRIGGER %s', member, firing, name)
      WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = name) THEN format('DROP TRIGGER %s ON %s', name, member)
    END]) statement
  WHERE statement IS NOT NULL
$$;

-- Reports whether all that a new member table holds came through the outbox, so that nothing was missed.
CREATE OR REPLACE FUNCTION summaryctl_private.accounted_for(s summaryctl_private.sources, member regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own text;
  captured text;
  result boolean;
BEGIN
  SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY l.slot), string_agg('s' || l.slot, ', ' ORDER BY l.slot) INTO own, captured
  FROM summaryctl_private.slots l JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum WHERE l.source = s.id;
  EXECUTE format($q$WITH captured AS (
      SELECT ROW(%s)::text AS image, CASE WHEN op IN ('I', 'U') THEN 1 ELSE -1 END AS w FROM summaryctl_private.outbox_%s WHERE part = $1)
    SELECT NOT EXISTS (SELECT FROM (
      TABLE captured UNION ALL (SELECT ROW(%s)::text, -1 FROM ONLY %s LIMIT (SELECT count(*) + 1 FROM captured))
    ) both_sides GROUP BY image HAVING sum(w) <> 0)$q$, captured, s.id, own, member) INTO result USING member::oid;
  RETURN result;
EXCEPTION WHEN undefined_column THEN
  RETURN false;
END $$;

-- Keeps writers out of a table for the rest of the transaction, or fails within the caller's lock_timeout.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_source(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  patience text := current_setting('lock_timeout');
BEGIN
  -- No writer queues behind this one, so it can wait long enough for autovacuum to give way.
  PERFORM set_config('lock_timeout', '2s', true);
  EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', relation);
  PERFORM set_config('lock_timeout', patience, true);
  EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', relation);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_source(source integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('DROP FUNCTION IF EXISTS summaryctl_private.capture_%s() CASCADE', source);
  EXECUTE format('DROP TABLE IF EXISTS summaryctl_private.outbox_%s CASCADE', source);
  DELETE FROM summaryctl_private.sources s WHERE s.id = source;
END $$;

-- Lists the columns that some definition reads, with the type that each has now and its base type.
CREATE OR REPLACE FUNCTION summaryctl_private.wanted_columns(s summaryctl_private.sources)
RETURNS TABLE (attnum smallint, type oid, base oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH RECURSIVE wanted(attnum, type, base) AS (
    SELECT a.attnum, a.atttypid, a.atttypid FROM pg_attribute a WHERE a.attrelid = s.relid AND NOT a.attisdropped
      AND a.attnum IN (SELECT unnest(r.attnums) FROM summaryctl_private.reads r WHERE r.source = s.id)
    UNION ALL
    SELECT w.attnum, w.type, t.typbasetype FROM wanted w JOIN pg_type t ON t.oid = w.base AND t.typtype = 'd'
  )
  SELECT w.* FROM wanted w JOIN pg_type t ON t.oid = w.base AND t.typtype <> 'd' ORDER BY 1
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.slots_differ(s summaryctl_private.sources) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT (w.attnum, w.type) FROM summaryctl_private.wanted_columns(s) w)
    <> ARRAY(SELECT (l.attnum, l.type) FROM summaryctl_private.slots l WHERE l.source = s.id ORDER BY l.attnum)
$$;

-- What the trigger function's text and privileges depend on.
CREATE OR REPLACE FUNCTION summaryctl_private.outline(s summaryctl_private.sources) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT concat_ws(' ', (SELECT relowner FROM pg_class WHERE oid = s.relid), (SELECT suspended FROM summaryctl_private.meta), s.by_row,
    (SELECT string_agg(l.slot || ':' || a.atttypid || ':' || a.attname, ',' ORDER BY l.slot) FROM summaryctl_private.slots l
      JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum WHERE l.source = s.id))
$$;

-- Brings a source's outbox, trigger function and triggers to what its readers need, and returns the
-- statements that it ran. If changes may have been missed it starts a new epoch, so that the readers rebuild.
-- It locks the table only when triggers or columns change. Call it in READ COMMITTED, with a lock_timeout.
CREATE OR REPLACE FUNCTION summaryctl_private.reconcile(source_id integer) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s summaryctl_private.sources;
  outbox text := 'summaryctl_private.outbox_' || source_id;
  capture text := 'summaryctl_private.capture_' || source_id || '()';
  suspended boolean := (SELECT m.suspended FROM summaryctl_private.meta m FOR SHARE);
  seen jsonb;
  proven jsonb := '{}';
  whole boolean;
  member oid;
  col record;
  steps text[] := '{}';
  triggers text[] := '{}';
  step text;
BEGIN
  SELECT * INTO s FROM summaryctl_private.sources WHERE id = source_id FOR UPDATE;
  seen := summaryctl_private.signature(s);
  IF seen IS NULL OR NOT EXISTS (SELECT FROM summaryctl_private.reads WHERE source = source_id) THEN
    PERFORM summaryctl_private.remove_source(source_id);
    RETURN steps;
  END IF;

  IF NOT suspended AND (seen IS DISTINCT FROM s.signature OR summaryctl_private.slots_differ(s)) THEN
    -- New partitions are read before the lock is taken. Only TRUNCATE could spoil that, and it changes the file.
    FOR member IN SELECT key::oid FROM jsonb_object_keys(seen) key WHERE seen @> s.signature AND NOT s.signature ? key AND key <> 'canary' LOOP
      step := COALESCE(pg_relation_filenode(member), 0) || ' ' || (seen ->> member::text);
      IF summaryctl_private.accounted_for(s, member) THEN
        proven := proven || jsonb_build_object(member, step);
      END IF;
    END LOOP;
    PERFORM summaryctl_private.lock_source(s.relid);
    seen := summaryctl_private.signature(s);
    whole := COALESCE(seen @> s.signature, false);
    FOR member IN SELECT key::oid FROM jsonb_object_keys(seen) key WHERE whole AND NOT s.signature ? key AND key <> 'canary' LOOP
      whole := whole AND proven ->> member::text IS NOT DISTINCT FROM COALESCE(pg_relation_filenode(member), 0) || ' ' || (seen ->> member::text)
        AND ((SELECT count(*) = 2 FROM pg_trigger WHERE tgrelid = member AND tgenabled = 'A' AND tgfoid = to_regprocedure(capture))
          OR summaryctl_private.accounted_for(s, member));
    END LOOP;
    IF NOT whole THEN
      s.epoch := s.epoch + 1;
      s.by_row := (SELECT relkind = 'p' OR relhassubclass FROM pg_class WHERE oid = s.relid)
        OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = s.relid);
    END IF;

    IF to_regclass(outbox) IS NULL THEN
      steps := steps || ARRAY[
        format('CREATE TABLE %s (xid xid8 NOT NULL DEFAULT pg_current_xact_id(), at timestamptz NOT NULL DEFAULT statement_timestamp(), '
          'n integer NOT NULL DEFAULT 1, part oid, op "char" NOT NULL) WITH (vacuum_truncate = false)', outbox),
        format('CREATE INDEX ON %s (xid)', outbox), format('ALTER TABLE %s REPLICA IDENTITY FULL', outbox)];
    END IF;
    FOR col IN DELETE FROM summaryctl_private.slots l WHERE l.source = s.id
        AND (l.attnum, l.type) NOT IN (SELECT w.attnum, w.type FROM summaryctl_private.wanted_columns(s) w) RETURNING l.slot LOOP
      steps := steps || format('ALTER TABLE %s DROP COLUMN IF EXISTS s%s, DROP COLUMN IF EXISTS p%2$s', outbox, col.slot);
    END LOOP;
    FOR col IN SELECT * FROM summaryctl_private.wanted_columns(s) w
        WHERE w.attnum NOT IN (SELECT l.attnum FROM summaryctl_private.slots l WHERE l.source = s.id) LOOP
      INSERT INTO summaryctl_private.slots (source, attnum, type, packable)
      SELECT s.id, col.attnum, col.type, typarray <> 0 AND typcategory <> 'A' FROM pg_type WHERE oid = col.base
      RETURNING steps || format('ALTER TABLE %s ADD COLUMN s%s %s' ||
        CASE WHEN packable THEN ', ADD COLUMN p%2$s %3$s[], ALTER COLUMN p%2$s SET STORAGE EXTERNAL' ELSE '' END,
        outbox, slot, format_type(col.base, -1)) INTO steps;
    END LOOP;

    s.members := ARRAY(SELECT key::oid FROM jsonb_object_keys(summaryctl_private.signature(s) - 'canary') key ORDER BY key <> s.relid::text);
    FOREACH member IN ARRAY s.members LOOP
      IF NOT whole OR NOT s.signature ? member::text THEN
        triggers := triggers || ARRAY(SELECT summaryctl_private.trigger_sql(s, member));
      END IF;
    END LOOP;
    -- A table that left the hierarchy keeps its triggers unless they are dropped.
    triggers := triggers || ARRAY(SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
      WHERE tgfoid = to_regprocedure(capture) AND tgrelid <> ALL (s.members) AND tgparentid = 0);
    INSERT INTO summaryctl_private.canary SELECT WHERE seen ? 'canary' AND NOT EXISTS (SELECT FROM summaryctl_private.canary);
  END IF;

  IF whole IS NULL AND s.shape IS NOT DISTINCT FROM summaryctl_private.outline(s) OR suspended AND s.shape IS NULL THEN
    RETURN steps;
  END IF;
  -- Creating a partition clones the triggers, for which the table's owner has to be allowed to run them.
  steps := steps || ARRAY[summaryctl_private.capture_sql(s), format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', capture),
    format('GRANT EXECUTE ON FUNCTION %s TO %s', capture, (SELECT relowner::regrole FROM pg_class WHERE oid = s.relid))] || triggers;
  FOREACH step IN ARRAY steps LOOP
    EXECUTE step;
    IF starts_with(step, 'CREATE OR REPLACE FUNCTION') THEN
      PERFORM summaryctl_private.make_private('FUNCTION', capture, proacl) FROM pg_proc WHERE oid = to_regprocedure(capture);
    END IF;
  END LOOP;
  PERFORM summaryctl_private.make_private(outbox::regclass);
  UPDATE summaryctl_private.sources SET epoch = s.epoch, by_row = s.by_row, members = s.members, shape = summaryctl_private.outline(s),
    signature = CASE WHEN whole IS NULL THEN signature ELSE summaryctl_private.signature(s) END
  WHERE id = s.id;
  RETURN steps;
END $$;

-- Notes that a definition reads some columns of a table, and returns the statements that capturing them took.
CREATE OR REPLACE FUNCTION summaryctl_private.capture(definition_id bigint, relation oid, is_alone boolean, columns smallint[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source_id integer;
BEGIN
  IF (SELECT suspended FROM summaryctl_private.meta) THEN
    RAISE EXCEPTION 'capture is suspended' USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run SELECT summaryctl.resume_capture().';
  END IF;
  INSERT INTO summaryctl_private.sources (relid, alone) VALUES (relation, is_alone)
  ON CONFLICT (relid, alone) DO UPDATE SET alone = is_alone RETURNING id INTO source_id;
  INSERT INTO summaryctl_private.reads VALUES (definition_id, source_id, columns)
  ON CONFLICT (definition, source) DO UPDATE SET attnums = columns;
  RETURN summaryctl_private.reconcile(source_id);
END $$;

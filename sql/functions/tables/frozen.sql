-- Frozen rows cannot be computed again, so their bound is kept twice: as a row of the catalog, which logical replication
-- carries, and as the function frozen_<uid>, which any dump of the schema has and which follows an enum's labels.
CREATE OR REPLACE FUNCTION summaryctl_private.bound_function(summary uuid) RETURNS text
LANGUAGE sql IMMUTABLE RETURN pg_catalog.format('summaryctl_private.frozen_%s()', pg_catalog.replace(summary::text, '-', ''));

-- Stores a summary's bound, or with NULL takes it away.
CREATE OR REPLACE FUNCTION summaryctl_private.store_bound(summary uuid, bound summaryctl_private.frozen) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  routine text := summaryctl_private.bound_function(summary);
BEGIN
  DELETE FROM summaryctl_private.frozen WHERE uid = summary;
  IF bound.uid IS NULL THEN
    EXECUTE 'DROP FUNCTION IF EXISTS ' || routine;
    RETURN;
  END IF;
  INSERT INTO summaryctl_private.frozen SELECT (bound).*;
  EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS TABLE (column_name text, place integer, written text, value text, type text) LANGUAGE sql STABLE
    BEGIN ATOMIC SELECT %L, %s, %L, summaryctl_private.portable_text(v), format_type(pg_typeof(v), -1) FROM (SELECT %4$L::%5$s) bound(v); END',
    routine, bound.column_name, bound.place, bound.value, bound.type);
  PERFORM summaryctl_private.make_private('FUNCTION', routine, COALESCE(proacl, acldefault('f', proowner))) FROM pg_proc WHERE oid = routine::regprocedure;
END $$;

-- Returns a summary's bound, or NULLs if it has none or its table was dropped. If the schema was restored without the
-- catalog's rows, the bound counts only if the table has rows before it: a dump of the schema alone freezes nothing.
CREATE OR REPLACE FUNCTION summaryctl_private.bound_of(summary uuid) RETURNS summaryctl_private.frozen
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  routine text := summaryctl_private.bound_function(summary);
  bound summaryctl_private.frozen;
  kept record;
  has_rows boolean;
BEGIN
  SELECT * INTO bound FROM summaryctl_private.frozen f WHERE f.uid = summary AND (f.relation IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = f.relation));
  IF NOT EXISTS (SELECT FROM pg_proc WHERE oid = to_regprocedure(routine)) THEN
    RETURN bound;
  END IF;
  EXECUTE 'SELECT * FROM ' || routine INTO kept;
  IF bound.value = kept.written THEN
    bound.value := kept.value;
    bound.type := kept.type;
    bound.place := kept.place; -- as the table is now, whatever the caller's snapshot
  ELSIF bound.uid IS NULL AND NOT EXISTS (SELECT FROM summaryctl_private.positions WHERE uid = summary AND build IS NOT NULL) THEN
    bound := ROW(summary, summaryctl_private.claimed_table(summary, '', ''), kept.column_name, kept.place, kept.value, kept.type);
    IF bound.relation IS NOT NULL THEN
      EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s WHERE %s)', bound.relation, summaryctl_private.bound_condition(bound)) INTO has_rows;
    END IF;
    RETURN CASE WHEN has_rows THEN bound END;
  END IF;
  RETURN bound;
END $$;

-- Makes the row and the function agree. Call it before any write to the table, because bound_of may decide by the table's
-- rows.
CREATE OR REPLACE FUNCTION summaryctl_private.settle_bound(summary uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  routine text := summaryctl_private.bound_function(summary);
  bound summaryctl_private.frozen := summaryctl_private.bound_of(summary);
  written text;
BEGIN
  IF to_regprocedure(routine) IS NOT NULL THEN
    EXECUTE 'SELECT written FROM ' || routine INTO written;
  END IF;
  IF bound.value IS DISTINCT FROM written OR bound.value IS DISTINCT FROM (SELECT value FROM summaryctl_private.frozen WHERE uid = summary) THEN
    PERFORM summaryctl_private.store_bound(summary, bound);
  END IF;
END $$;

-- A row is frozen when column < bound is true. Both are NULL for a summary that has no frozen rows.
CREATE OR REPLACE FUNCTION summaryctl_private.frozen_bound(uid uuid, OUT column_name text, OUT bound text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  SELECT f.column_name, format('%L::%s', f.value, f.type) FROM summaryctl_private.bound_of(frozen_bound.uid) f WHERE f.uid IS NOT NULL
  INTO column_name, bound;
END $$;

-- Returns the condition that a frozen row meets, in the names of the summary's table.
CREATE OR REPLACE FUNCTION summaryctl_private.bound_condition(bound summaryctl_private.frozen) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE((SELECT format('%I < %L::%s', a.attname, bound.value, bound.type)
    FROM (SELECT attname, row_number() OVER (ORDER BY attnum) AS place FROM pg_attribute WHERE attrelid = bound.relation AND attnum > 0 AND NOT attisdropped) a
    ORDER BY a.attname = bound.column_name DESC, a.place = bound.place DESC LIMIT 1), 'false')
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.frozen_condition(summary uuid) RETURNS text
LANGUAGE sql STABLE RETURN summaryctl_private.bound_condition(summaryctl_private.bound_of(summary));

-- Refuses something that would destroy a summary's frozen rows, if it has any.
CREATE OR REPLACE FUNCTION summaryctl_private.protect_frozen(summary uuid, what text, advice text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  f record;
BEGIN
  SELECT z.*, COALESCE(z.relation::text, n.name) AS name INTO f FROM summaryctl_private.bound_of(summary) z
  LEFT JOIN summaryctl_private.summaries s ON s.uid = z.uid LEFT JOIN summaryctl_private.named n ON n.id = s.id
  WHERE z.uid IS NOT NULL;
  IF FOUND THEN
    RAISE EXCEPTION '% would lose the frozen rows of % (% before %), which its sources may no longer have', what, f.name, quote_ident(f.column_name), f.value
      USING ERRCODE = 'object_not_in_prerequisite_state', SCHEMA = 'summaryctl', HINT = advice;
  END IF;
END $$;

-- Without its bound, the next rebuild would delete a summary's frozen rows.
CREATE OR REPLACE FUNCTION summaryctl_private.guard_bounds() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.protect_frozen(uid, 'TRUNCATE', 'Leave out the schema summaryctl_private, or discard the frozen rows with summaryctl thaw.')
  FROM summaryctl_private.frozen;
  RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER guard_bounds BEFORE TRUNCATE ON summaryctl_private.frozen
FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard_bounds();

-- Returns a column's name and type, or NULLs if it is gone. It reads the catalog caches, not the caller's snapshot, and
-- never raises. It and its callers below are declared IMMUTABLE so that a trigger evaluates them when it is planned,
-- which happens again after any ALTER of the table.
CREATE OR REPLACE FUNCTION summaryctl_private.column_now(relation regclass, attnum smallint, OUT name text, OUT type oid)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  path text[];
BEGIN
  path := (pg_identify_object_as_address('pg_class'::regclass, relation, attnum)).object_names;
  EXECUTE format('SELECT pg_typeof((NULL::%I.%I).%I)', path[1], path[2], path[3]) INTO type;
  name := path[3];
EXCEPTION WHEN OTHERS THEN
  RETURN;
END $$;

-- Returns the types and names of columns, so that a trigger can detect an ALTER. Triggers installed by the first release
-- call it too.
CREATE OR REPLACE FUNCTION summaryctl_private.shape(relation regclass, attnums smallint[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT ARRAY(SELECT c.type || ':' || c.name
    FROM unnest(attnums) WITH ORDINALITY a(attnum, place), summaryctl_private.column_now(relation, a.attnum) c ORDER BY a.place));
END $$;

-- Returns the columns with the names that they have now, or NULL if one has another type or the table is gone.
CREATE OR REPLACE FUNCTION summaryctl_private.columns_now(relation regclass, columns summaryctl_private.captured_column[])
RETURNS summaryctl_private.captured_column[] LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE(array_agg((c.attnum, present.name, c.type, c.form, c.varlena, c.wire, c.place)::summaryctl_private.captured_column), '{}')
  FROM unnest(columns) c, summaryctl_private.column_now(relation, c.attnum) present
  HAVING bool_and(present.type = c.type) IS NOT FALSE AND relation::text <> relation::oid::text
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.captured_columns(s summaryctl_private.sources) RETURNS summaryctl_private.captured_column[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT ARRAY(SELECT (l.attnum, a.attname, l.type, w.form, w.varlena, l.wire, l.place)::summaryctl_private.captured_column
    FROM summaryctl_private.slots l JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum AND a.atttypid = l.type,
      summaryctl_private.wire_of(l.type) w
    WHERE l.source = s.id ORDER BY l.attnum));
END $$;

-- Lists the columns that some definition reads, with the type that each has now.
CREATE OR REPLACE FUNCTION summaryctl_private.wanted_columns(s summaryctl_private.sources) RETURNS TABLE (attnum smallint, type oid)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY SELECT a.attnum, a.atttypid FROM pg_attribute a WHERE a.attrelid = s.relid AND NOT a.attisdropped
    AND a.attnum IN (SELECT unnest(r.attnums) FROM summaryctl_private.reads r WHERE r.source = s.id) ORDER BY 1;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.slots_differ(s summaryctl_private.sources) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT ARRAY(SELECT (w.attnum, w.type) FROM summaryctl_private.wanted_columns(s) w)
    <> ARRAY(SELECT (l.attnum, l.type) FROM summaryctl_private.slots l WHERE l.source = s.id ORDER BY l.attnum));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.lacks_columns(s summaryctl_private.sources) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (SELECT * FROM summaryctl_private.wanted_columns(s) EXCEPT SELECT attnum, type FROM summaryctl_private.slots WHERE source = s.id)
$$;

-- Frees the array positions of columns that no summary reads, and gives each new column the first free position of its
-- wire type. Older outbox rows may have another column's value there, but no reader of the new one applies them.
CREATE OR REPLACE FUNCTION summaryctl_private.update_slots(s summaryctl_private.sources) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET work_mem = '256kB' AS $$
  DELETE FROM summaryctl_private.slots
  WHERE source = s.id AND (attnum, type) NOT IN (SELECT * FROM summaryctl_private.wanted_columns(s));

  WITH taken AS (
    SELECT attnum, wire, place FROM summaryctl_private.slots WHERE source = s.id
  ), added AS (
    SELECT c.attnum, c.type, w.wire, row_number() OVER (PARTITION BY w.wire ORDER BY c.attnum) AS turn
    FROM summaryctl_private.wanted_columns(s) c, summaryctl_private.wire_of(c.type) w WHERE c.attnum NOT IN (SELECT attnum FROM taken)
  ), free AS (
    SELECT wire, place, row_number() OVER (PARTITION BY wire ORDER BY place) AS turn
    FROM (SELECT wire, generate_series(1, max(turn) + (SELECT count(*) FROM taken)) AS place FROM added GROUP BY wire EXCEPT SELECT wire, place FROM taken) places
  )
  INSERT INTO summaryctl_private.slots (source, attnum, type, wire, place) SELECT s.id, attnum, type, wire, place FROM added JOIN free USING (wire, turn)
$$;

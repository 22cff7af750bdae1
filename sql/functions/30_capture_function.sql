-- Returns the name and type of some columns, with NULL for one that is gone. It reads the catalog caches,
-- not the caller's snapshot, and never raises. It is called IMMUTABLE so that a trigger evaluates it when it
-- is planned, which happens again after any ALTER of the table.
CREATE OR REPLACE FUNCTION summaryctl_private.shape(relation regclass, attnums smallint[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  result text[] := '{}';
  attnum smallint;
  path text[];
  type oid;
BEGIN
  FOREACH attnum IN ARRAY attnums LOOP
    BEGIN
      path := (pg_identify_object_as_address('pg_class'::regclass, relation, attnum)).object_names;
      EXECUTE format('SELECT pg_typeof((NULL::%I.%I).%I)', path[1], path[2], path[3]) INTO type;
      result := result || (type || ':' || path[3]);
    EXCEPTION WHEN OTHERS THEN
      result := result || NULL::text;
    END;
  END LOOP;
  RETURN result;
END $$;

-- Returns the statement that enqueues one image of the changed rows, by the columns' present names. A column
-- that is gone or retyped is left out: no summary that can still be built reads it.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_sql(source integer, shape text[], slots integer[], types oid[],
  op text, image text, part text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('INSERT INTO summaryctl_private.outbox_%s (op, part%s) SELECT %L, %s%s', source, string_agg(', s' || slot, '' ORDER BY slot),
    op, part, string_agg(format(', %s.%I', image, substr(col, strpos(col, ':') + 1)), '' ORDER BY slot))
  FROM unnest(shape, slots, types) c(col, slot, type) WHERE starts_with(col, type || ':')
$$;

-- Returns the PL/pgSQL that enqueues a statement's rows. Past the first hundred it packs them into arrays, a
-- thousand to an outbox row, which spares a row header, an index entry and a WAL record for each. A row with a long
-- or compressed value is packed alone, so that no array can outgrow PostgreSQL's limit and fail the write.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_statement_sql(s summaryctl_private.sources, shape text[], slots integer[],
  types oid[], op text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.enqueue_sql(s.id, shape, slots, types, op, 'c', 'NULL') || ' FROM changed c' ||
    CASE WHEN bool_and(l.packable AND COALESCE(starts_with(c.col, c.type || ':'), false)) IS FALSE THEN '' ELSE format($text$ LIMIT 100;
      GET DIAGNOSTICS enqueued = ROW_COUNT;
      IF enqueued = 100 THEN
        INSERT INTO summaryctl_private.outbox_%s (op, n%s) SELECT %L, count(*)%s
        FROM (SELECT row_number() OVER () AS place%s FROM changed c) c WHERE c.place > 100
        GROUP BY CASE WHEN false%s THEN -c.place ELSE c.place / 1000 END;
      END IF$text$, s.id, string_agg(', p' || c.slot, '' ORDER BY c.slot), lower(op), string_agg(format(', array_agg(c.s%s)', c.slot), '' ORDER BY c.slot),
      string_agg(format(', c.%I AS s%s', substr(c.col, strpos(c.col, ':') + 1), c.slot), '' ORDER BY c.slot),
      string_agg(format(' OR pg_column_size(c.s%s) > 512 OR pg_column_compression(c.s%1$s) IS NOT NULL', c.slot), '') FILTER (WHERE t.typlen < 0)) END
  FROM unnest(shape, slots, types) c(col, slot, type) JOIN summaryctl_private.slots l ON l.slot = c.slot LEFT JOIN pg_type t ON t.oid = c.type
$$;

-- Returns the statement that creates a source's trigger function.
CREATE OR REPLACE FUNCTION summaryctl_private.capture_sql(s summaryctl_private.sources) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  attnums smallint[];
  slots integer[];
  types oid[];
  shape text[];
  images text;
  part text := CASE WHEN s.by_row THEN 'TG_RELID' ELSE 'NULL' END;
  present text;
  old_row text;
  new_row text;
  select_at integer;
  body text := 'BEGIN RETURN NULL; END';
BEGIN
  SELECT COALESCE(array_agg(l.attnum ORDER BY l.slot), '{}'), COALESCE(array_agg(l.slot ORDER BY l.slot), '{}'),
    COALESCE(array_agg(l.type ORDER BY l.slot), '{}')
  INTO attnums, slots, types FROM summaryctl_private.slots l WHERE l.source = s.id;
  shape := summaryctl_private.shape(s.relid, attnums);
  present := format('summaryctl_private.shape(%L::regclass, %L)', s.relid, attnums);
  SELECT format('ROW(%s), ROW(%s)', string_agg('OLD.' || name, ', '), string_agg('NEW.' || name, ', ')) INTO images
  FROM unnest(shape) col, quote_ident(substr(col, strpos(col, ':') + 1)) name;
  -- Both images of an update go in one INSERT, since starting a statement is most of its cost.
  old_row := summaryctl_private.enqueue_sql(s.id, shape, slots, types, 'u', 'OLD', part);
  new_row := summaryctl_private.enqueue_sql(s.id, shape, slots, types, 'U', 'NEW', part);
  select_at := strpos(old_row, ' SELECT ');
  IF NOT (SELECT suspended FROM summaryctl_private.meta) THEN
    body := format($body$
DECLARE
  enqueued bigint;
BEGIN
  -- Every test costs a writer about 1%%, so the commonest writes come first.
  IF TG_OP = 'INSERT' AND TG_LEVEL = 'STATEMENT' AND %2$s = %3$L::text[] AND %4$s THEN
    %10$s;
  ELSIF TG_OP = 'UPDATE' AND %2$s = %3$L::text[] AND %4$s THEN
    IF record_image_ne(%5$s) THEN
      %6$s VALUES (%7$s);
    END IF;
  ELSIF TG_OP = 'INSERT' AND %2$s = %3$L::text[] AND %4$s THEN
    %8$s;
  ELSIF TG_OP = 'DELETE' AND %2$s = %3$L::text[] AND %4$s THEN
    IF TG_LEVEL = 'ROW' THEN
      %9$s;
    ELSE
      %11$s;
    END IF;
  ELSIF TG_OP = 'TRUNCATE' THEN
    INSERT INTO summaryctl_private.outbox_%1$s (op) VALUES ('T');
  ELSE
    -- A column was renamed, retyped or dropped, or the database was restored.
    BEGIN
      IF NOT (%4$s) OR pg_relation_filenode(%12$s::oid) IS NULL AND pg_partition_root(%12$s::oid) IS NULL THEN
        RAISE EXCEPTION 'not the captured table';
      ELSIF TG_LEVEL = 'STATEMENT' THEN
        EXECUTE summaryctl_private.enqueue_sql(%1$s, %2$s, %13$L, %14$L, left(TG_OP, 1), 'c', 'NULL') || ' FROM changed c';
      END IF;
      IF TG_LEVEL = 'ROW' AND TG_OP <> 'INSERT' THEN
        EXECUTE summaryctl_private.enqueue_sql(%1$s, %2$s, %13$L, %14$L, CASE TG_OP WHEN 'UPDATE' THEN 'u' ELSE 'D' END, '($1)', '$2')
          USING OLD, %15$s::oid;
      END IF;
      IF TG_LEVEL = 'ROW' AND TG_OP <> 'DELETE' THEN
        EXECUTE summaryctl_private.enqueue_sql(%1$s, %2$s, %13$L, %14$L, left(TG_OP, 1), '($1)', '$2') USING NEW, %15$s::oid;
      END IF;
    EXCEPTION WHEN OTHERS THEN
      INSERT INTO summaryctl_private.outbox_%1$s (op) VALUES ('L');
    END;
  END IF;
  RETURN NULL;
END$body$, s.id, present, shape, CASE WHEN s.by_row THEN 'true' ELSE 'TG_RELID = ' || s.relid || '::oid' END, images,
      left(old_row, select_at - 1), substr(old_row, select_at + 8) || '), (' || substr(new_row, select_at + 8),
      summaryctl_private.enqueue_sql(s.id, shape, slots, types, 'I', 'NEW', part),
      summaryctl_private.enqueue_sql(s.id, shape, slots, types, 'D', 'OLD', part),
      summaryctl_private.enqueue_statement_sql(s, shape, slots, types, 'I'),
      summaryctl_private.enqueue_statement_sql(s, shape, slots, types, 'D'),
      s.relid, slots, types, part);
  END IF;
  RETURN format('CREATE OR REPLACE FUNCTION summaryctl_private.capture_%s() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS %L', s.id, body);
END $$;

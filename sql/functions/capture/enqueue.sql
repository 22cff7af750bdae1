-- The statements that write to an outbox. They run as its owner under the writer's search path, so every function,
-- operator and type in them is qualified. An image is the SQL name of a row: OLD, NEW or an alias.

-- Returns ", v_int4, v_text" or the like: the outbox's arrays that hold the columns.
CREATE OR REPLACE FUNCTION summaryctl_private.array_names_sql(columns summaryctl_private.captured_column[], prefix text DEFAULT '') RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT string_agg(format(', %sv_%s', prefix, wire), '' ORDER BY wire) FROM (SELECT DISTINCT wire FROM unnest(columns)) used);
END $$;

-- Returns the values of those arrays. In the template of an element, {first} and {second} are a column's values in the
-- images. An array position that is unused, or whose column is gone, holds NULL.
CREATE OR REPLACE FUNCTION summaryctl_private.arrays_sql(columns summaryctl_private.captured_column[], element text, first text, second text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT string_agg(format(', ARRAY[%s]', elements), '' ORDER BY wire) FROM (
    SELECT p.wire, string_agg(summaryctl_private.fill(element,
      'first', CASE WHEN c.name IS NULL THEN absent ELSE summaryctl_private.encode_sql(c.form, c.wire, format('%s.%I', first, c.name)) END,
      'second', CASE WHEN c.name IS NULL THEN absent ELSE summaryctl_private.encode_sql(c.form, c.wire, format('%s.%I', second, c.name)) END
    ), ', ' ORDER BY p.place) AS elements
    FROM (SELECT wire, generate_series(1, max(place)) AS place, 'NULL::pg_catalog.' || wire AS absent FROM unnest(columns) GROUP BY wire) p
    LEFT JOIN unnest(columns) c USING (wire, place) GROUP BY p.wire) arrays);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.values_sql(columns summaryctl_private.captured_column[], image text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT string_agg(format('%s.%I', image, name), ', ' ORDER BY attnum) FROM unnest(columns) WHERE name IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.differ_sql(columns summaryctl_private.captured_column[], first text, second text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('pg_catalog.record_image_ne(ROW(%s), ROW(%s))', summaryctl_private.values_sql(columns, first), summaryctl_private.values_sql(columns, second))
$$;

-- Returns a cheap condition that is true for every row that may be too large, even if it is compressed. Returns NULL if
-- no row can be too large.
CREATE OR REPLACE FUNCTION summaryctl_private.large_sql(columns summaryctl_private.captured_column[], VARIADIC images text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT '((' || string_agg(format('pg_catalog.pg_column_size(%s.%I) OPERATOR(pg_catalog.>) %s', image, name, share), ' OR ') || ') IS TRUE)'
  FROM (SELECT name, (512 << 10) / count(*) OVER () AS share FROM unnest(columns) WHERE varlena AND wire <> 'numeric') c, unnest(images) image);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.too_large_sql(columns summaryctl_private.captured_column[], image text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT 'CASE WHEN ' || summaryctl_private.large_sql(columns, image) || ' THEN summaryctl_private.too_large(ARRAY[' || string_agg(format(
    CASE WHEN form = 'same' AND wire IN ('text', 'bytea') THEN 'pg_catalog.octet_length(%s.%I::pg_catalog.%s)' ELSE 'summaryctl_private.text_bytes(%s.%I)' END,
    image, name, wire), ', ') || ']) END'
  FROM unnest(columns) WHERE varlena AND wire <> 'numeric');
END $$;

-- Returns the INSERT of one row. An update's two images go in one outbox row.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_row_sql(source integer, columns summaryctl_private.captured_column[],
  event text, part text, old text, new text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.fill('INSERT INTO {outbox} (op, n, part{names}) SELECT {op_and_count}, {part}{arrays}',
    'outbox', summaryctl_private.outbox(source), 'names', summaryctl_private.array_names_sql(columns), 'part', part,
    'op_and_count', CASE event WHEN 'INSERT' THEN '''I'', 1' WHEN 'DELETE' THEN '''D'', 1' ELSE '''B'', 2' END,
    'arrays', CASE event
      WHEN 'INSERT' THEN summaryctl_private.arrays_sql(columns, '{first}', new)
      WHEN 'DELETE' THEN summaryctl_private.arrays_sql(columns, '{first}', old)
      ELSE summaryctl_private.arrays_sql(columns, '[{first}, {second}]', old, new)
    END)
$$;

-- Returns a subquery that packs a table's rows, up to a thousand into one, which saves a row header, an index entry and a
-- WAL record for each. A row with a long or compressed value is packed alone, so that no array grows too large.
CREATE OR REPLACE FUNCTION summaryctl_private.packed_sql(columns summaryctl_private.captured_column[], rows text, alias text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT summaryctl_private.fill($sql$(SELECT r.pack, pg_catalog.count(*){arrays}
        FROM (SELECT CASE WHEN false{long} THEN OPERATOR(pg_catalog.-) pg_catalog.row_number() OVER ()
          ELSE pg_catalog.row_number() OVER () OPERATOR(pg_catalog./) {size} END AS pack{values} FROM {rows} r) r GROUP BY r.pack) {alias} (pack, n{names})$sql$,
    'rows', rows, 'alias', alias, 'names', summaryctl_private.array_names_sql(columns),
    'size', LEAST(1000, 20000 / GREATEST(1, cardinality(columns)))::text,
    'long', string_agg(format(' OR pg_catalog.pg_column_size(r.%I) OPERATOR(pg_catalog.>) 512 OR pg_catalog.pg_column_compression(r.%1$I) IS NOT NULL', name), '')
      FILTER (WHERE varlena),
    'values', string_agg(format(', r.%I AS a%s', name, attnum), ''),
    'arrays', summaryctl_private.arrays_sql(ARRAY(SELECT
      (c.attnum, CASE WHEN c.name IS NOT NULL THEN 'a' || c.attnum END, c.type, c.form, c.varlena, c.wire, c.place)::summaryctl_private.captured_column
      FROM unnest(columns) c), 'pg_catalog.array_agg({first})', 'r'))
  FROM unnest(columns) WHERE name IS NOT NULL);
END $$;

-- Returns the INSERT of any number of rows. Of an update, it leaves out the packs in which nothing captured has changed.
-- The volatile condition has_room is tested for each pack, unless the pack has only a few short rows.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_rows_sql(source integer, columns summaryctl_private.captured_column[],
  event text, part text, old text, new text, has_room text DEFAULT 'true') RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.fill('INSERT INTO {outbox} (part, op, n{names})
      ' || CASE event
      WHEN 'INSERT' THEN $sql$SELECT {part}, 'I', a.n{after} FROM {new_packs} WHERE {a_is_small} OR {has_room}$sql$
      WHEN 'DELETE' THEN $sql$SELECT {part}, 'D', b.n{before} FROM {old_packs} WHERE {b_is_small} OR {has_room}$sql$
      ELSE $sql$SELECT {part}, image.* FROM {old_packs}
      FULL JOIN {new_packs} ON a.pack OPERATOR(pg_catalog.=) b.pack,
      LATERAL (VALUES ('u'::pg_catalog."char", b.n{before}), ('U', a.n{after})) image (op, n)
      WHERE image.n IS NOT NULL AND pg_catalog.record_image_ne(ROW(b.n{before}), ROW(a.n{after})) AND ({a_is_small} AND {b_is_small} OR {has_room})$sql$
    END,
    'outbox', summaryctl_private.outbox(source), 'part', part, 'names', summaryctl_private.array_names_sql(columns), 'has_room', has_room,
    'a_is_small', 'a.pack OPERATOR(pg_catalog.=) 0 AND a.n OPERATOR(pg_catalog.<) 10', 'b_is_small', 'b.pack OPERATOR(pg_catalog.=) 0 AND b.n OPERATOR(pg_catalog.<) 10',
    'before', summaryctl_private.array_names_sql(columns, 'b.'), 'after', summaryctl_private.array_names_sql(columns, 'a.'),
    'old_packs', CASE WHEN event <> 'INSERT' THEN summaryctl_private.packed_sql(columns, old, 'b') END,
    'new_packs', CASE WHEN event <> 'DELETE' THEN summaryctl_private.packed_sql(columns, new, 'a') END)
$$;

-- Returns the INSERT of a marker without values, for a truncation or for lost changes.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_reset_sql(source integer, op text, part text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT format('INSERT INTO %s (op, part) VALUES (%L, %s)', summaryctl_private.outbox(source), op, part)
$$;

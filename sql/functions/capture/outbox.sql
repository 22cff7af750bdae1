-- An outbox has one array for each wire type, however many columns it captures, so any row fits and it loses no column.
-- An outbox row holds n rows of the source. An array has one element for each captured column of its type, which
-- is itself an array of n values if n is more than 1. Its op is one of
--   I, D   rows that were inserted, deleted          B   an updated row, before and after
--   u, U   updated rows before, after                T   a truncation      L   changes that were not captured
-- and part is the member table that was written, if the source is captured by row.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox(source integer) RETURNS text
LANGUAGE sql IMMUTABLE RETURN pg_catalog.textcat('summaryctl_private.outbox_', source::text);

-- Makes a source's outbox, or gives it an array that it lacks, and returns the statements. Each array slows writes a
-- little, but adding one later has to wait for the outbox's readers. So it gets the arrays for all the table's columns,
-- and no others.
CREATE OR REPLACE FUNCTION summaryctl_private.prepare_outbox(s summaryctl_private.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  outbox text := summaryctl_private.outbox(s.id);
  present text[] := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(outbox));
  statements text[] := '{}';
  lacking text[];
  needed boolean;
  triggers text[];
BEGIN
  -- An outbox made by the first release has a column s<n> for each captured column.
  IF EXISTS (SELECT FROM unnest(present) name WHERE name ~ '^s[0-9]') THEN
    statements := ARRAY[format('DROP TABLE %s', outbox)];
    present := '{}';
  END IF;
  IF present = '{}' THEN
    statements := statements || ARRAY[
      format('CREATE TABLE %s (xid xid8 NOT NULL DEFAULT pg_current_xact_id(), at timestamptz NOT NULL DEFAULT statement_timestamp(), '
        'n integer NOT NULL DEFAULT 1, part oid, op "char" NOT NULL) WITH (vacuum_truncate = false)', outbox),
      format('CREATE INDEX ON %s (xid)', outbox), format('ALTER TABLE %s REPLICA IDENTITY FULL', outbox)];
  END IF;
  SELECT array_agg(DISTINCT format('ADD v_%s %1$s[], ALTER v_%1$s SET STORAGE EXTERNAL', w.wire)),
    bool_or(w.wire IN (SELECT wire FROM summaryctl_private.slots WHERE source = s.id))
  INTO lacking, needed FROM pg_attribute a, summaryctl_private.wire_of(a.atttypid) w
  WHERE a.attrelid = s.relid AND a.attnum > 0 AND NOT a.attisdropped AND 'v_' || w.wire <> ALL (present);
  IF needed OR lacking IS NOT NULL AND present = '{}' THEN
    statements := statements || format('ALTER TABLE %s %s', outbox, array_to_string(lacking, ', '));
  END IF;
  IF statements <> '{}' THEN
    IF to_regclass(outbox) IS NOT NULL THEN
      PERFORM summaryctl_private.lock_tables(ARRAY[outbox::regclass::oid], 'ACCESS EXCLUSIVE');
    END IF;
    PERFORM summaryctl_private.run(statements);
  END IF;
  IF present = '{}' THEN
    PERFORM summaryctl_private.make_private(outbox::regclass);
  END IF;
  triggers := summaryctl_private.outbox_trigger_sql(s.id);
  IF triggers <> '{}' THEN
    PERFORM summaryctl_private.lock_tables(ARRAY[outbox::regclass::oid], 'SHARE ROW EXCLUSIVE');
  END IF;
  RETURN statements || summaryctl_private.run(triggers) || summaryctl_private.prepare_overflow(s.id);
END $$;

-- Returns a SELECT of an outbox's rows: xid, removed, n, part, and the arrays that are in use, by name. The column
-- removed says how many of the n rows, from the first, were deleted; the rest were inserted. It is NULL if the table or
-- partition was truncated or detached, or lost capture.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_sql(source integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN format($sql$SELECT xid, CASE WHEN part IS NULL OR part OPERATOR(pg_catalog.=) ANY (
      SELECT pg_catalog.unnest(members) FROM summaryctl_private.sources WHERE id OPERATOR(pg_catalog.=) %s)
    THEN summaryctl_private.removed(op, n) END AS removed, n, part%s FROM %s$sql$, source,
    (SELECT string_agg(DISTINCT ', v_' || l.wire, '' ORDER BY ', v_' || l.wire) FROM summaryctl_private.slots l WHERE l.source = outbox_sql.source),
    summaryctl_private.outbox(source));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.removed(op "char", n integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE op WHEN 'I' THEN 0 WHEN 'B' THEN 1 WHEN 'D' THEN n WHEN 'U' THEN 0 WHEN 'u' THEN n END;

-- Returns a SELECT of an outbox's changes, one per row: xid, part, the weight w, and a<attnum> for each of the columns,
-- in its wire type. Weight 0 stands for a NULL in removed. It is valid while some definition reads those columns.
CREATE OR REPLACE FUNCTION summaryctl_private.changes_sql(source integer, attnums smallint[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  columns text;
  missing smallint;
BEGIN
  SELECT string_agg(format(', pg_catalog.unnest(v_%s[%s:%2$s]) AS a%s', l.wire, l.place, a.attnum), '' ORDER BY a.position),
    min(a.attnum) FILTER (WHERE l.attnum IS NULL)
  INTO columns, missing
  FROM unnest(attnums) WITH ORDINALITY a(attnum, position)
  LEFT JOIN summaryctl_private.slots l ON l.source = changes_sql.source AND l.attnum = a.attnum;
  IF missing IS NOT NULL THEN
    RAISE EXCEPTION 'column % of source % is not captured', missing, source USING ERRCODE = 'undefined_column';
  END IF;
  RETURN summaryctl_private.fill($sql$SELECT xid, part, pg_catalog.unnest(CASE WHEN removed IS NULL THEN pg_catalog.array_fill(0, ARRAY[n])
      ELSE pg_catalog.array_cat(pg_catalog.array_fill(-1, ARRAY[removed]), pg_catalog.array_fill(1, ARRAY[n OPERATOR(pg_catalog.-) removed])) END) AS w{columns}
    FROM ({outbox}) outbox$sql$, 'columns', columns, 'outbox', summaryctl_private.outbox_sql(source));
END $$;

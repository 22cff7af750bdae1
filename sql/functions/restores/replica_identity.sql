-- Under REPLICA IDENTITY FULL a subscriber finds a row by comparing every column. A type with no equality operator, such
-- as json, stops the whole subscription, so a table with such a column needs a key instead.

CREATE OR REPLACE FUNCTION summaryctl_private.incomparable_columns(relation regclass) RETURNS SETOF name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  a record;
BEGIN
  FOR a IN SELECT attname, atttypid::regtype AS type FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
      AND NOT EXISTS (SELECT FROM pg_opclass WHERE opcintype = atttypid AND opcdefault AND opcmethod = 403) ORDER BY attnum LOOP
    BEGIN
      EXECUTE format('SELECT DISTINCT NULL::%s WHERE false', a.type);
    EXCEPTION WHEN undefined_function THEN
      RETURN NEXT a.attname;
    END;
  END LOOP;
END $$;

-- Gives a new table of state a key, if it needs one.
CREATE OR REPLACE FUNCTION summaryctl_private.identify_state(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF EXISTS (SELECT FROM summaryctl_private.incomparable_columns(relation)) THEN
    EXECUTE format('ALTER TABLE %s ADD row_id uuid PRIMARY KEY DEFAULT gen_random_uuid(), REPLICA IDENTITY DEFAULT', relation);
  END IF;
END $$;

-- Returns the statements that give a summary's table a key, if it needs one, and those that drop a different key that we
-- added before. The argument key lists columns that are unique and never NULL in the query's rows, or is NULL if there
-- are none.
CREATE OR REPLACE FUNCTION summaryctl_private.key_sql(relation regclass, key name[], OUT removal text[], OUT addition text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  present record;
  name text := 'summaryctl_key_' || relation::oid;
BEGIN
  SELECT i.indexrelid::regclass AS index, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum = ANY (i.indkey) ORDER BY attnum) AS columns
  INTO present FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = relation AND c.relname ~ '^summaryctl_key_\d+$';
  IF key IS NOT NULL AND NOT EXISTS (SELECT FROM summaryctl_private.incomparable_columns(relation)) THEN
    key := NULL;
  END IF;
  IF present.columns IS NOT DISTINCT FROM key THEN
    RETURN;
  ELSIF present.columns IS NOT NULL THEN
    removal := ARRAY[format('ALTER TABLE %s REPLICA IDENTITY FULL', relation), 'DROP INDEX ' || present.index]
      || ARRAY(SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', relation, attname) FROM pg_attribute WHERE attrelid = relation AND attname = ANY (present.columns)
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisprimary AND attnum = ANY (indkey)));
  END IF;
  IF key IS NOT NULL THEN
    addition := ARRAY[format('CREATE UNIQUE INDEX %s ON %s (%s)', name, relation, (SELECT string_agg(quote_ident(c), ', ') FROM unnest(key) c)),
      format('ALTER TABLE %s %s', relation, (SELECT string_agg(format('ALTER %I SET NOT NULL', c), ', ') FROM unnest(key) c)),
      format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %s', relation, name)];
  END IF;
END $$;

-- Lists the published tables of ours that would stop a subscriber, each with such a column.
CREATE OR REPLACE FUNCTION summaryctl_private.unfit_for_subscribers() RETURNS TABLE (summary uuid, relation regclass, column_name name)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT p.uid, c.oid, (SELECT min(name) FROM summaryctl_private.incomparable_columns(c.oid) name)
  FROM summaryctl_private.positions p, LATERAL (SELECT p.relation::oid UNION ALL SELECT oid FROM summaryctl_private.relations_of(p.build)) own(id)
  JOIN pg_class c ON c.oid = own.id JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relreplident = 'f' AND (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_publication_tables)
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) AND EXISTS (SELECT FROM summaryctl_private.incomparable_columns(c.oid))
$$;

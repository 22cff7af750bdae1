-- Lists a relation's columns, each as its name and its type with any modifiers and collation.
CREATE OR REPLACE FUNCTION summaryctl_private.columns_of(relation regclass, OUT names name[], OUT types text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  SELECT array_agg(a.attname ORDER BY a.attnum), array_agg(format_type(a.atttypid, a.atttypmod) ||
    CASE WHEN a.attcollation NOT IN (0, t.typcollation) THEN ' COLLATE ' || a.attcollation::regcollation::text ELSE '' END ORDER BY a.attnum)
  FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
  INTO names, types;
END $$;

-- Says what it takes to give a summary's table the columns of its query, and which names they then have: 'create' if
-- there is no table, 'update' if only rows differ, and else 'reshape'. While the definition stays the same, a column
-- that the user renamed keeps its name.
CREATE OR REPLACE FUNCTION summaryctl_private.table_change(relation regclass, INOUT names name[], types text[], same_definition boolean, OUT change text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  present record := summaryctl_private.columns_of(relation);
BEGIN
  IF same_definition AND cardinality(present.names) = cardinality(names) THEN
    names := present.names;
  END IF;
  change := CASE WHEN relation IS NULL THEN 'create' WHEN present.names = names AND present.types = types THEN 'update' ELSE 'reshape' END;
END $$;

-- Copies a summary's frozen rows to the table pg_temp.summaryctl_frozen, in new columns, or says why they do not fit.
CREATE OR REPLACE FUNCTION summaryctl_private.save_frozen(summary uuid, relation regclass, names name[], types text[], settings jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  advice CONSTANT text := 'Keep its columns and their types, or discard the frozen rows with summaryctl thaw.';
  present record := summaryctl_private.columns_of(relation);
  frozen text := summaryctl_private.frozen_condition(summary);
  old record;
  kept boolean;
BEGIN
  FOR old IN SELECT o.*, types[array_position(names, o.name)] AS new_type FROM unnest(present.names, present.types) o(name, type) LOOP
    kept := COALESCE(old.new_type = old.type, false);
    IF old.new_type <> old.type THEN
      BEGIN
        -- Each value must survive a cast to the new type and back, and the bound must still divide the rows as it did.
        EXECUTE format('SELECT bool_and(record_image_eq(ROW(%1$I), ROW((%1$I::%2$s)::%3$s))) IS NOT FALSE FROM ONLY %4$s WHERE %5$s',
          old.name, old.new_type, old.type, relation, frozen) INTO kept;
      EXCEPTION WHEN data_exception OR syntax_error_or_access_rule_violation THEN
        kept := false;
      END;
    END IF;
    IF NOT kept THEN
      PERFORM summaryctl_private.protect_frozen(summary,
        format(CASE WHEN old.new_type IS NULL THEN 'a query without the column %I' ELSE 'making %I a %s' END, old.name, old.new_type), advice);
    END IF;
  END LOOP;
  PERFORM summaryctl_private.execute_with(settings, format('CREATE TEMP TABLE summaryctl_frozen AS SELECT %s FROM ONLY %s WHERE %s',
    string_agg(format('%s::%s AS %I', CASE WHEN n.name = ANY (present.names) THEN quote_ident(n.name) ELSE 'NULL' END, n.type, n.name), ', '), relation, frozen))
  FROM unnest(names, types) n(name, type);
  BEGIN
    EXECUTE format('SELECT bool_and((%s) IS TRUE) IS NOT FALSE FROM pg_temp.summaryctl_frozen', frozen) INTO kept;
  EXCEPTION WHEN undefined_function THEN
    kept := false;
  END;
  IF NOT kept THEN
    PERFORM summaryctl_private.protect_frozen(summary, 'the new type of the column that bounds them', advice);
  END IF;
END $$;

-- Gives a summary's table other columns, empties it of all but its frozen rows, and returns the steps for reattach.
-- It keeps the longest run of columns that can stay. PostgreSQL can only append a column, so any that has to move is
-- dropped and added again. The search path is for the user's triggers on the table.
CREATE OR REPLACE FUNCTION summaryctl_private.reshape(summary uuid, relation regclass, names name[], types text[], search_path text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  writing jsonb := summaryctl_private.swap_settings('{"summaryctl.writing": "on"}');
  present record := summaryctl_private.columns_of(relation);
  bound summaryctl_private.frozen := summaryctl_private.bound_of(summary);
  has_frozen boolean := bound.uid IS NOT NULL;
  path jsonb := jsonb_build_object('search_path', search_path);
  next integer := 1;
  going name[] := '{}';
  steps jsonb;
BEGIN
  FOR i IN 1..COALESCE(cardinality(present.names), 0) LOOP
    IF present.names[i] = names[next] AND present.types[i] = types[next] THEN
      next := next + 1;
    ELSE
      going := going || present.names[i];
    END IF;
  END LOOP;
  IF has_frozen THEN
    PERFORM summaryctl_private.save_frozen(summary, relation, names, types, path);
  END IF;
  steps := summaryctl_private.detach(relation, going, names, (SELECT id FROM summaryctl_private.summaries WHERE uid = summary));
  PERFORM summaryctl_private.remove_builds(summary, NULL), summaryctl_private.run((summaryctl_private.key_sql(relation, NULL)).removal);
  PERFORM summaryctl_private.execute_with(path, format('DELETE FROM %s', relation));
  EXECUTE format('ALTER TABLE %s %s', relation, array_to_string(ARRAY(SELECT format('DROP COLUMN %I', name) FROM unnest(going) name)
    || ARRAY(SELECT format('ADD COLUMN %I %s', name, type) FROM unnest(names[next:], types[next:]) n(name, type)), ', '));
  IF has_frozen THEN
    PERFORM summaryctl_private.execute_with(path, format('INSERT INTO %s TABLE pg_temp.summaryctl_frozen', relation));
    DROP TABLE pg_temp.summaryctl_frozen;
    bound.place := array_position(names, bound.column_name::name);
    PERFORM summaryctl_private.store_bound(summary, bound);
  END IF;
  PERFORM summaryctl_private.swap_settings(writing);
  RETURN steps;
END $$;

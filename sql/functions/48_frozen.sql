-- A row is frozen when column < bound is true. Both are NULL for a summary that has no frozen rows, or whose table
-- was dropped.
CREATE OR REPLACE FUNCTION summaryctl_private.frozen_bound(uid uuid, OUT column_name text, OUT bound text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  SELECT f.column_name, format('%L::%s', f.value, f.type) FROM summaryctl_private.frozen f
  WHERE f.uid = frozen_bound.uid AND (f.relation IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = f.relation))
  INTO column_name, bound;
END $$;

-- Returns the condition that a frozen row meets, in the names of the summary's table.
CREATE OR REPLACE FUNCTION summaryctl_private.frozen_condition(summary uuid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE((SELECT format('%I < %s', a.attname, (summaryctl_private.frozen_bound(summary)).bound)
    FROM summaryctl_private.frozen f, LATERAL (SELECT attname, row_number() OVER (ORDER BY attnum) AS place FROM pg_attribute
      WHERE attrelid = f.relation AND attnum > 0 AND NOT attisdropped) a
    WHERE f.uid = summary ORDER BY a.attname = f.column_name DESC, a.place = f.place DESC LIMIT 1), 'false')
$$;

-- Refuses something that would destroy a summary's frozen rows, if it has any.
CREATE OR REPLACE FUNCTION summaryctl_private.protect_frozen(summary uuid, what text, advice text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  f record;
BEGIN
  SELECT z.*, COALESCE(z.relation::text, n.name) AS name INTO f FROM summaryctl_private.frozen z
  LEFT JOIN summaryctl_private.summaries s ON s.uid = z.uid LEFT JOIN summaryctl_private.named n ON n.id = s.id
  WHERE z.uid = summary AND (summaryctl_private.frozen_bound(summary)).bound IS NOT NULL;
  IF FOUND THEN
    RAISE EXCEPTION '% would lose the frozen rows of % (% before %), which its sources may no longer have', what, f.name, quote_ident(f.column_name), f.value
      USING ERRCODE = 'object_not_in_prerequisite_state', SCHEMA = 'summaryctl', HINT = advice;
  END IF;
END $$;

-- Without its bound, the next rebuild would delete a summary's frozen rows.
CREATE OR REPLACE FUNCTION summaryctl_private.guard_bounds() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.protect_frozen(uid, 'TRUNCATE', 'Leave out the schema summaryctl_private, or give them up with summaryctl thaw.')
  FROM summaryctl_private.frozen;
  RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER guard_bounds BEFORE TRUNCATE ON summaryctl_private.frozen
FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard_bounds();

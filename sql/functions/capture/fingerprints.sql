-- Identifies this database. The value differs after a restore or an upgrade of PostgreSQL. A physical copy, such as a
-- promoted standby, keeps it, and is consistent in itself. It cannot change within a session, so it is declared IMMUTABLE
-- and plans keep its value.
CREATE OR REPLACE FUNCTION summaryctl_private.identity() RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN concat_ws('/', (pg_control_system()).system_identifier, (SELECT oid FROM pg_database WHERE datname = current_database()),
    'summaryctl_private.meta'::regclass::oid);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.canary_token() RETURNS uuid
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT token FROM summaryctl_private.canary ORDER BY token LIMIT 1); END $$;

-- Digests the versions of the catalog rows that a survey reads. While it stays the same, so does the survey; when it does
-- not, reconcile finds out what that means. It uses index range scans, with no lookup for each partition. It has no SET
-- clause, so that it is inlined; its callers fix the search path and forbid sequential scans.
CREATE OR REPLACE FUNCTION summaryctl_private.catalog_digest(source integer, root oid, parents oid[], generated oid[], first_member oid, last_member oid,
  unguarded oid[])
RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT pg_catalog.bit_xor(pg_catalog.hashtextextended(version, id))::text FROM (
    SELECT pg_catalog.concat(relfilenode, relhassubclass, relrowsecurity, relforcerowsecurity, relowner), 0 FROM pg_catalog.pg_class WHERE oid = root
    UNION ALL
    SELECT xmin::text, attnum FROM pg_catalog.pg_attribute WHERE attrelid = root AND attnum > 0
    UNION ALL
    SELECT xmin::text, -inhparent::bigint FROM pg_catalog.pg_inherits WHERE inhrelid = root
    UNION ALL
    SELECT xmin::text, inhrelid::bigint + (inhseqno::bigint << 32) FROM pg_catalog.pg_inherits WHERE inhparent = ANY (parents)
    UNION ALL
    -- No oid is 0, but the OR asks for a bitmap scan, which reads each page once.
    SELECT xmin::text, oid::bigint FROM pg_catalog.pg_trigger WHERE oid = 0 OR tgrelid BETWEEN first_member AND last_member
      AND tgname > ('summaryctl_' || source::text || '_')::name AND tgname < ('summaryctl_' || source::text || '`')::name
    UNION ALL
    SELECT '', oid::bigint FROM pg_catalog.pg_attrdef WHERE generated <> '{}' AND adrelid = ANY (generated)
    UNION ALL
    SELECT relfilenode::text, oid::bigint FROM pg_catalog.pg_class WHERE unguarded <> '{}' AND oid = ANY (unguarded)
    UNION ALL
    SELECT 'overflows', n FROM (SELECT summaryctl_private.overflows(source) OFFSET 0) o(n) WHERE n <> 0
  ) rows(version, id)
$$;

-- Describes, by content, something that a plan was compiled against. Privileges are not included. It runs under the
-- settings of watch_digest.
CREATE OR REPLACE FUNCTION summaryctl_private.describe_watched(class text, id oid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  content text;
BEGIN
  CASE class
  WHEN 'pg_proc' THEN
    content := (SELECT concat_ws(' ', prolang, provolatile, proisstrict, CASE WHEN prosecdef THEN proowner END, proconfig, proargnames, proargdefaults,
        prosqlbody, prosrc, probin, (SELECT a::text FROM pg_aggregate a WHERE prokind = 'a' AND aggfnoid = id))
      FROM pg_proc WHERE oid = id);
  WHEN 'pg_rewrite' THEN
    RETURN (SELECT concat_ws(' ', regexp_replace(ev_action::text, ' :(stmt_len|stmt_location|location) -?[0-9]+', '', 'g'), v.reloptions, ARRAY(
        SELECT DISTINCT t.oid FROM pg_depend d JOIN pg_class t ON t.oid = d.refobjid
        WHERE d.classid = 'pg_rewrite'::regclass AND d.objid = id AND d.refclassid = 'pg_class'::regclass
          AND CASE WHEN t.relrowsecurity THEN summaryctl_private.row_security_applies(t.oid, v.relowner) END ORDER BY 1))
      FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class WHERE r.oid = id);
  WHEN 'pg_attrdef' THEN
    RETURN (SELECT adbin::text FROM pg_attrdef WHERE oid = id);
  WHEN 'pg_database' THEN
    RETURN (SELECT datcollversion FROM pg_database WHERE datname = current_database());
  WHEN 'pg_type' THEN
    -- Enum labels are captured as text, so one that was renamed and renamed back counts too.
    content := (SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_enum WHERE enumtypid = id);
  WHEN 'pg_class' THEN
    content := (SELECT string_agg(concat_ws(':', attnum, attname, atttypid, atttypmod, attcollation), ',' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND NOT attisdropped);
  WHEN 'pg_collation' THEN
    content := (SELECT collversion FROM pg_collation WHERE oid = id);
  WHEN 'pg_ts_dict' THEN
    content := (SELECT dictinitoption FROM pg_ts_dict WHERE oid = id);
  WHEN 'pg_ts_config' THEN
    content := (SELECT string_agg(concat_ws(':', maptokentype, mapdict), ',' ORDER BY maptokentype, mapseqno) FROM pg_ts_config_map WHERE mapcfg = id);
  ELSE
  END CASE;
  -- Include the name, because a plan's SQL refers to the object by it.
  RETURN concat_ws(' ', (pg_identify_object(class::regclass, id, 0)).identity, content);
END $$;

-- Lists the user's other functions or relations that have the same name, and that a search path finds.
CREATE OR REPLACE FUNCTION summaryctl_private.namesakes(class text, id oid, path text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  others oid[];
  other oid;
  visible text;
BEGIN
  IF class = 'pg_proc' THEN
    others := ARRAY(SELECT o.oid FROM pg_proc p JOIN pg_proc o USING (proname) WHERE p.oid = id AND o.oid <> id AND o.oid >= 16384 ORDER BY 1);
  ELSE
    others := ARRAY(SELECT o.oid FROM pg_class c JOIN pg_class o USING (relname) WHERE c.oid = id AND o.oid <> id AND o.relpersistence <> 't' ORDER BY 1);
  END IF;
  IF others = '{}' THEN
    RETURN NULL;
  END IF;
  PERFORM set_config('search_path', path, true);
  FOREACH other IN ARRAY others LOOP
    IF (CASE WHEN class OPERATOR(pg_catalog.=) 'pg_proc' THEN pg_catalog.pg_function_is_visible(other) ELSE pg_catalog.pg_table_is_visible(other) END) THEN
      visible := pg_catalog.concat_ws(',', visible, other);
    END IF;
  END LOOP;
  RETURN visible;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.watch_digest(watch jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  IF watch = '[]' THEN
    RETURN '';
  END IF;
  RETURN (SELECT md5(string_agg(COALESCE(CASE WHEN w.path IS NULL THEN summaryctl_private.describe_watched(w.class, w.id)
      ELSE summaryctl_private.namesakes(w.class, w.id, w.path) END, ''), ';' ORDER BY w.class, w.id, w.path))
    FROM jsonb_to_recordset(watch) w(class text, id oid, path text));
END $$;

-- Returns, for each definition, what must stay the same for deltas to be enough, or NULL while a source needs reconcile.
-- The fingerprint may be unchanged after that. It locks no table of the user's, and digests each source once.
CREATE OR REPLACE FUNCTION summaryctl_private.fingerprints(ids bigint[]) RETURNS TABLE (definition bigint, fingerprint text)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = on SET jit = off AS $$
DECLARE
  token uuid;
BEGIN
  IF NOT pg_is_in_recovery() THEN
    token := summaryctl_private.canary_token();
  END IF;
  RETURN QUERY WITH source AS MATERIALIZED (
    SELECT s.id, s.epoch, (s.canary = token OR pg_is_in_recovery()) AND s.digest = present AS sound FROM summaryctl_private.sources s,
      summaryctl_private.catalog_digest(s.id, s.relid, s.parents, s.generated, s.first_member, s.last_member, s.unguarded) present
    WHERE s.id = ANY (ARRAY(SELECT r.source FROM summaryctl_private.reads r WHERE r.definition = ANY (ids))))
  SELECT d.id, md5((SELECT m.generation::text FROM summaryctl_private.meta m WHERE m.single AND m.identity = summaryctl_private.identity())
    || to_regclass(d.view_name)::oid
    || (SELECT COALESCE(datcollversion, '') FROM pg_database WHERE datname = current_database())
    || CASE WHEN d.watch = '[]' THEN '' ELSE summaryctl_private.watch_digest(d.watch) END
    || (SELECT CASE WHEN count(*) = count(*) FILTER (WHERE s.sound) THEN COALESCE(bit_xor(hashint4extended(s.id, s.epoch + 1)), 0) END
      FROM source s WHERE s.id = ANY (ARRAY(SELECT r.source FROM summaryctl_private.reads r WHERE r.definition = d.id))))
  FROM summaryctl_private.definitions d WHERE d.id = ANY (ids);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.fingerprint(id bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT f.fingerprint FROM summaryctl_private.fingerprints(ARRAY[id]) f); END $$;

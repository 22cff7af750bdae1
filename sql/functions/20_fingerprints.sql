-- Differs after a restore, an upgrade or a promotion.
CREATE OR REPLACE FUNCTION summaryctl_private.identity() RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_is_in_recovery() THEN
    RETURN (SELECT identity FROM summaryctl_private.meta);
  END IF;
  RETURN concat_ws('/', (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
    (SELECT oid FROM pg_database WHERE datname = current_database()), 'summaryctl_private.meta'::regclass::oid);
END $$;

-- Describes, for each table whose rows are the source's, the catalog rows on which its capture depends.
CREATE OR REPLACE FUNCTION summaryctl_private.signature(s summaryctl_private.sources) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  result jsonb;
  unlogged boolean;
BEGIN
  WITH RECURSIVE member(relid) AS (
    SELECT s.relid
    UNION
    SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = member.relid)) FROM member WHERE NOT s.alone
  )
  SELECT jsonb_object_agg(c.oid, concat_ws(' ', c.relpersistence, c.oid = s.relid AND row_security_active(c.oid),
    (SELECT string_agg(t.xmin::text || t.tgenabled::text, ',' ORDER BY t.oid) FROM pg_trigger t
      WHERE t.tgrelid = c.oid AND starts_with(t.tgname, 'summaryctl_' || s.id || '_')),
    CASE WHEN c.oid <> s.relid OR NOT s.by_row THEN
      (SELECT string_agg(i.xmin::text, ',' ORDER BY i.inhseqno) FROM pg_inherits i WHERE i.inhrelid = c.oid) END,
    -- Statement triggers miss writes through a parent. Having had one, however briefly, touches every column.
    CASE WHEN NOT s.by_row THEN c.relhassubclass::text ||
      (SELECT min(a.xmin::text::bigint) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0) END)),
    bool_or(c.relpersistence = 'u')
  INTO result, unlogged
  FROM member, LATERAL (SELECT * FROM pg_class WHERE oid = member.relid AND relpersistence <> 't' OFFSET 0) c;
  IF unlogged AND NOT pg_is_in_recovery() THEN
    result := result || jsonb_build_object('canary', (SELECT token FROM summaryctl_private.canary));
  END IF;
  RETURN result;
END $$;

-- Digests the functions, views, types and the like that a plan was compiled against.
CREATE OR REPLACE FUNCTION summaryctl_private.watch_digest(watch jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  IF watch = '[]' THEN
    RETURN '';
  END IF;
  RETURN (SELECT md5(string_agg(concat_ws(' ',
    CASE WHEN w.class NOT IN ('pg_rewrite', 'pg_attrdef') THEN (pg_identify_object(w.class::regclass, w.id, 0)).identity END,
    CASE w.class
      WHEN 'pg_proc' THEN (SELECT xmin::text FROM pg_proc WHERE oid = w.id)
      WHEN 'pg_rewrite' THEN (SELECT xmin::text FROM pg_rewrite WHERE oid = w.id)
      WHEN 'pg_attrdef' THEN (SELECT xmin::text FROM pg_attrdef WHERE oid = w.id)
      WHEN 'pg_type' THEN (SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_enum WHERE enumtypid = w.id)
      WHEN 'pg_ts_config' THEN (SELECT string_agg(xmin::text, ',' ORDER BY maptokentype, mapseqno) FROM pg_ts_config_map WHERE mapcfg = w.id)
      WHEN 'pg_class' THEN (SELECT string_agg(attname || ':' || atttypid, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = w.id)
    END), ';' ORDER BY w.class, w.id))
    FROM jsonb_to_recordset(watch) w(class text, id oid));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.view_of(definition bigint) RETURNS regclass
LANGUAGE sql STABLE RETURN pg_catalog.to_regclass('summaryctl_private.definition_' || definition::text);

-- Returns what must stay the same for deltas to be enough, or NULL where capture needs repair first.
CREATE OR REPLACE FUNCTION summaryctl_private.fingerprints(ids bigint[]) RETURNS TABLE (definition bigint, fingerprint text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  generation uuid := (SELECT m.generation FROM summaryctl_private.meta m WHERE m.identity = summaryctl_private.identity());
BEGIN
  RETURN QUERY
  WITH source AS MATERIALIZED (
    SELECT s.id, s.epoch, COALESCE(s.signature = summaryctl_private.signature(s), false) AS whole FROM summaryctl_private.sources s
    WHERE s.id IN (SELECT r.source FROM summaryctl_private.reads r WHERE r.definition = ANY (ids))
  )
  SELECT d.id, md5(generation::text || summaryctl_private.view_of(d.id)::oid || summaryctl_private.watch_digest(d.watch) || (
    SELECT CASE WHEN bool_and(s.whole) IS NOT FALSE THEN COALESCE(string_agg(s.id || ':' || s.epoch, ',' ORDER BY s.id), '') END
    FROM summaryctl_private.reads r JOIN source s ON s.id = r.source WHERE r.definition = d.id))
  FROM summaryctl_private.definitions d WHERE d.id = ANY (ids);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.fingerprint(id bigint) RETURNS text
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT f.fingerprint FROM summaryctl_private.fingerprints(ARRAY[id]) f); END $$;

-- Returns tables and their partitions at every level, parents first. Unlike pg_partition_tree it locks nothing.
CREATE OR REPLACE FUNCTION summaryctl_private.with_partitions(tables oid[]) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH RECURSIVE tree(id) AS (
    SELECT unnest(tables)
    UNION
    SELECT unnest(ARRAY(SELECT i.inhrelid FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhparent WHERE i.inhparent = tree.id AND c.relkind = 'p')) FROM tree
  )
  SELECT ARRAY(TABLE tree)
$$;

-- Lists the tables whose rows are a source's, parents first.
CREATE OR REPLACE FUNCTION summaryctl_private.member_tables(s summaryctl_private.sources) RETURNS SETOF pg_catalog.pg_class
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH RECURSIVE member(id) AS (
    SELECT s.relid
    UNION
    SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = member.id AND NOT inhdetachpending ORDER BY 1)) FROM member WHERE NOT s.alone
  )
  SELECT c.* FROM member, LATERAL (SELECT * FROM pg_class WHERE oid = member.id AND relpersistence <> 't' OFFSET 0) c
$$;

-- Returns a source's row as it should be recorded if its capture is intact. The signature describes everything that can
-- change its rows without firing a trigger, in separate parts, so that a comparison shows what happened.
CREATE OR REPLACE FUNCTION summaryctl_private.survey(s summaryctl_private.sources) RETURNS summaryctl_private.sources
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off AS $$
DECLARE
  members jsonb;
  expressions jsonb;
  unguarded jsonb;
BEGIN
  SELECT array_agg(c.oid), COALESCE(array_agg(c.oid) FILTER (WHERE NOT s.alone AND (c.relkind = 'p' OR NOT c.relispartition)), '{}'), min(c.oid), max(c.oid),
    jsonb_build_object('files', jsonb_agg(c.relfilenode::text) FILTER (WHERE c.relfilenode <> 0), 'unlogged', bool_or(c.relpersistence = 'u'),
      'table', concat_ws(' ', bool_or(c.relkind = 'f'), bool_or(c.relhassubclass AND NOT s.by_row),
        summaryctl_private.row_security_applies(s.relid, (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private')))),
    jsonb_object_agg(c.oid, concat(
      (SELECT string_agg(t.xmin::text, ',' ORDER BY t.oid) FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgname ^@ format('summaryctl_%s_', s.id)), ' ',
      (SELECT string_agg(i.xmin::text, ',' ORDER BY i.inhseqno) FROM pg_inherits i WHERE i.inhrelid = c.oid AND (c.oid <> s.relid OR NOT s.by_row))))
  INTO s.members, s.parents, s.first_member, s.last_member, s.signature, members FROM summaryctl_private.member_tables(s) c;

  SELECT COALESCE(array_agg(DISTINCT d.adrelid), '{}'), jsonb_agg(jsonb_build_object('member', d.adrelid, 'attnum', root.attnum, 'id', d.oid))
  INTO s.generated, expressions
  FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum AND a.attgenerated <> ''
  JOIN pg_attribute root ON root.attrelid = s.relid AND root.attname = a.attname WHERE d.adrelid = ANY (s.members);

  SELECT COALESCE(array_agg(c.oid), '{}'), COALESCE(jsonb_object_agg(c.oid, c.relfilenode), '{}') INTO s.unguarded, unguarded
  FROM pg_class c WHERE c.oid = ANY (s.members) AND c.relkind = 'r'
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = format('summaryctl_%s_truncate', s.id)::name AND tgenabled = 'A');

  SELECT s.signature || jsonb_build_object('members', members, 'expressions', COALESCE(expressions, '[]'),
    'unguarded', unguarded, 'overflows', summaryctl_private.overflows(s.id),
    'columns', jsonb_object_agg(attnum, xmin::text), 'grants', md5(string_agg(attacl::text, ' ' ORDER BY attnum)))
  INTO s.signature FROM pg_attribute WHERE attrelid = s.relid AND attnum > 0;

  s.canary := summaryctl_private.canary_token();
  s.digest := (SELECT * FROM summaryctl_private.catalog_digest(s.id, s.relid, s.parents, s.generated, s.first_member, s.last_member, s.unguarded));
  RETURN s;
END $$;

-- Says whether, between two surveys, any of a source's rows may have changed without being captured.
CREATE OR REPLACE FUNCTION summaryctl_private.missed_changes(earlier summaryctl_private.sources, later summaryctl_private.sources) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  was jsonb := earlier.signature;
  now jsonb := later.signature;
  captured smallint[] := ARRAY(SELECT attnum FROM summaryctl_private.slots WHERE source = earlier.id);
  altered smallint[] := ARRAY(SELECT key::smallint FROM jsonb_each(NULLIF(was -> 'columns', 'null')) WHERE value <> now -> 'columns' -> key);
BEGIN
  RETURN was IS NULL OR (
    was -> 'table' <> now -> 'table' OR was -> 'members' -> earlier.relid::text <> now -> 'members' -> earlier.relid::text
    OR COALESCE(was -> 'overflows', '0') <> now -> 'overflows'
    -- A crash empties unlogged tables.
    OR (was -> 'unlogged' = 'true' OR now -> 'unlogged' = 'true') AND earlier.canary IS DISTINCT FROM later.canary
    -- Statement triggers miss writes through a parent. Attaching the table to a parent, however briefly, updates all its
    -- rows in pg_attribute.
    OR NOT earlier.by_row AND was -> 'grants' = now -> 'grants'
      AND cardinality(altered) = (SELECT NULLIF(count(*), 0) FROM jsonb_object_keys(NULLIF(was -> 'columns', 'null')))
    -- ALTER COLUMN TYPE ... USING, which a view forbids unless it reads the column as part of a whole row.
    OR altered && captured AND NOT now -> 'files' ?| ARRAY(SELECT jsonb_array_elements_text(NULLIF(was -> 'files', 'null')))
      AND EXISTS (SELECT FROM summaryctl_private.reads r JOIN summaryctl_private.definitions d ON d.id = r.definition
        WHERE r.source = earlier.id AND d.watch @> jsonb_build_array(jsonb_build_object('class', 'pg_class', 'id', earlier.relid::bigint)))
    -- SET EXPRESSION, on any member.
    OR EXISTS (SELECT FROM jsonb_to_recordset(was -> 'expressions') a(member oid, attnum smallint, id oid)
      JOIN jsonb_to_recordset(now -> 'expressions') b(member oid, attnum smallint, id oid) USING (member, attnum)
      WHERE a.id <> b.id AND attnum = ANY (captured))
  ) IS TRUE;
END $$;

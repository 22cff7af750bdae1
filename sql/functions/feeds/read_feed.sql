-- Finds the table that a name means to a feed's reader, or else the target that has it. With no path, a name needs its schema.
CREATE OR REPLACE FUNCTION summaryctl_private.find_feed(sql_name text, path text[], OUT relation oid, OUT name text, OUT target text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  parts name[] := parse_ident(sql_name);
BEGIN
  -- A target knows its summaries only as tables.
  SELECT c.oid, format('%I.%I', n.nspname, c.relname) INTO relation, name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relname = parts[cardinality(parts)] AND (parts = ARRAY[n.nspname, c.relname] OR cardinality(parts) = 1 AND n.nspname = ANY (path))
    AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'summaryctl_guard') ORDER BY array_position(path, n.nspname::text) LIMIT 1;
  IF FOUND THEN
    RETURN;
  ELSIF path IS NULL AND cardinality(parts) = 1 THEN
    RAISE EXCEPTION 'the name % lacks its schema', sql_name USING ERRCODE = 'undefined_object', SCHEMA = 'summaryctl', HINT = 'Write it as schema.name.';
  END IF;
  SELECT n.relid, n.name, NULLIF(s.target, '') INTO relation, name, target FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id)
  WHERE id = (SELECT summaryctl_private.find(sql_name, path));
END $$;

-- Digests the versions of the enums and composite types in a table's columns, whose ALTER changes the text of its rows.
CREATE OR REPLACE FUNCTION summaryctl_private.type_versions(relation oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off SET work_mem = '64kB' AS $$
BEGIN
  RETURN (WITH RECURSIVE used(id) AS (
      SELECT atttypid FROM pg_attribute WHERE attrelid = relation AND atttypid >= 16384
      UNION
      SELECT unnest(ARRAY[t.typbasetype, t.typelem] || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0))
      FROM used, LATERAL (SELECT * FROM pg_type WHERE oid = used.id AND oid >= 16384 OFFSET 0) t)
    SELECT string_agg(concat((SELECT string_agg(xmin::text, ',' ORDER BY oid) FROM pg_enum WHERE enumtypid = id),
      (SELECT string_agg(attnum || ':' || atttypid, ',' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = id) AND attnum > 0)), ' ' ORDER BY id) FROM used WHERE id >= 16384);
END $$;

-- Names a type's base type if it is built in, and otherwise says enum or nothing.
CREATE OR REPLACE FUNCTION summaryctl_private.plain_type(type oid) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN (SELECT CASE WHEN typtype = 'd' THEN summaryctl_private.plain_type(typbasetype) WHEN typtype = 'e' THEN 'enum'
    WHEN oid < 16384 THEN typname::text END FROM pg_catalog.pg_type WHERE oid = type);
END $$;

-- Refuses a feed to the session's role unless that may read every row of the table.
CREATE OR REPLACE FUNCTION summaryctl_private.check_subscriber(c pg_catalog.pg_class) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  reader regrole := quote_ident(summaryctl_private.session_role());
BEGIN
  IF (has_table_privilege(reader, c.oid, 'SELECT') AND has_schema_privilege(reader, c.relnamespace, 'USAGE')) IS NOT TRUE THEN
    RAISE EXCEPTION 'permission denied for the feed of %', c.oid::regclass USING ERRCODE = 'insufficient_privilege', SCHEMA = 'summaryctl',
      HINT = format('Role %s needs SELECT on the summary, and USAGE on its schema.', reader);
  ELSIF c.relrowsecurity THEN
    -- What a policy shows can change with no change to the table, so no log could be exact under it.
    IF summaryctl_private.hides_rows(c.oid, reader) THEN
      RAISE EXCEPTION 'the policies of % hide rows from role %, and its feed has every row', c.oid::regclass, reader
        USING ERRCODE = 'insufficient_privilege', SCHEMA = 'summaryctl', HINT = 'Subscribe over HTTP with a token for one key, or as a role that sees all rows.';
    END IF;
  END IF;
END $$;

-- Describes a feed, with the parts of its log that follow a cursor, up to about half a megabyte. A cursor is a history,
-- which digests all that can change the table's rows or their meaning with no entry in the log, and a part's place and id.
CREATE OR REPLACE FUNCTION summaryctl_private.feed_page(sql_name text, path text[], history text, after_place bigint, after_id bigint, OUT page json, OUT is_new boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  named record := summaryctl_private.find_feed(sql_name, path);
  c pg_class;
  s record;
  present text;
  parts json;
BEGIN
  SELECT * INTO c FROM pg_class WHERE oid = named.relation;
  IF named.target IS NOT NULL THEN
    page := json_build_object('Name', named.name, 'Target', named.target);
    RETURN;
  ELSIF c.oid IS NULL THEN
    RAISE EXCEPTION '% has no table', named.name USING ERRCODE = 'undefined_table', SCHEMA = 'summaryctl', HINT = 'Wait for its build, or run summaryctl rebuild.';
  END IF;
  PERFORM summaryctl_private.check_subscriber(c);
  SELECT p.uid, summaryctl_private.held_keys(p.held) AS held, COALESCE(f.place, 0) AS place, COALESCE(f.commit_id, 0) AS commit_id, t.*, a.*, k.key_place,
    m.id IS NOT NULL OR p.definition IS NOT NULL AS known
  INTO s FROM (SELECT count(*) AS triggers, count(*) FILTER (WHERE tgenabled IN ('A', 'O')) AS enabled, string_agg(xmin::text, ',' ORDER BY tgname) AS versions
      FROM pg_trigger WHERE tgrelid = c.oid AND tgname ^@ 'summaryctl_feed_') t
    CROSS JOIN (SELECT array_agg(attname ORDER BY attnum) AS names, array_agg(atttypid ORDER BY attnum) AS types, array_agg(attnum ORDER BY attnum) AS attnums
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
    LEFT JOIN summaryctl_private.positions p ON p.relation = c.oid LEFT JOIN summaryctl_private.feeds f ON f.uid = p.uid
    LEFT JOIN summaryctl_private.summaries m ON m.uid = p.uid LEFT JOIN summaryctl_private.definitions d ON d.id = m.definition,
    LATERAL (SELECT CASE WHEN m.id IS NULL THEN p.key_place ELSE d.key_place END) k(key_place);
  IF s.triggers = 0 THEN
    RAISE EXCEPTION '% has no feed', named.name USING ERRCODE = 'undefined_object', SCHEMA = 'summaryctl',
      HINT = 'Give it one with summaryctl create --replace --feed, or feed=true in its file. That rebuilds nothing.';
  ELSIF s.enabled < 4 OR NOT s.known THEN
    RAISE EXCEPTION 'the feed of % is waiting for summaryctl run, since %', named.name,
      CASE WHEN s.known THEN 'its triggers are disabled' ELSE 'the database was restored' END USING ERRCODE = 'cannot_connect_now';
  ELSIF EXISTS (SELECT FROM pg_subscription_rel r JOIN pg_subscription u ON u.oid = r.srsubid WHERE r.srrelid = c.oid AND u.subenabled) THEN
    RAISE EXCEPTION '% is written by a subscription, whose changes its feed does not have', named.name
      USING ERRCODE = 'cannot_connect_now', HINT = 'Read the feed in the publisher''s database.';
  END IF;
  present := left(md5(concat_ws(' ', summaryctl_private.identity(), (SELECT generation FROM summaryctl_private.meta), c.oid, s.versions, s.names, s.types, s.attnums,
    s.key_place, CASE WHEN 16384 <= ANY (s.types) THEN summaryctl_private.type_versions(c.oid) END)), 12);

  is_new := (present, s.place, s.commit_id) IS DISTINCT FROM (history, after_place, after_id);
  IF is_new AND present = history THEN
    SELECT json_agg(json_build_object('Place', l.place, 'ID', l.commit_id, 'PreviousID', l.previous_id, 'Held', l.held, 'Olds', l.olds, 'News', l.news,
      'Ends', l.place = s.place OR (SELECT commit_id FROM summaryctl_private.feed_log WHERE uid = s.uid AND place = l.place + 1) <> l.commit_id) ORDER BY l.place)
    INTO parts FROM summaryctl_private.feed_log first, LATERAL (
      SELECT * FROM summaryctl_private.feed_log WHERE uid = s.uid AND place BETWEEN first.place AND first.place + 500 AND bytes < first.bytes + 500000 OFFSET 0) l
    WHERE first.uid = s.uid AND first.place = after_place + 1 AND first.previous_id = after_id;
  END IF;
  page := json_build_object('Name', named.name, 'History', present, 'Place', s.place, 'ID', s.commit_id, 'Held', s.held, 'Columns', s.names,
    'KeyPlace', s.key_place, 'KeyType', summaryctl_private.plain_type(s.types[s.key_place]), 'Parts', parts,
    'HasPolicies', c.relrowsecurity OR EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid));
END $$;

-- What summaryctl watch calls. Batches commit asynchronously, so it makes its transaction's commit flush all that it
-- returns: the caller must not pass on a cursor before that commit.
CREATE OR REPLACE FUNCTION summaryctl.read_feed(name text, path text[], history text, after_place bigint, after_id bigint) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  result record;
BEGIN
  SELECT * INTO result FROM summaryctl_private.feed_page(name, path, history, after_place, after_id);
  IF result.is_new AND NOT pg_is_in_recovery() THEN
    PERFORM setval('summaryctl_private.feed_flushes', 1),
      CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END;
  END IF;
  RETURN result.page;
END $$;

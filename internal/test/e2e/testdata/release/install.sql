-- Installs summaryctl's catalog and functions. Safe to run again, and inside a transaction.
--
-- Schema summaryctl is the interface. Schema summaryctl_private holds the catalog, the outboxes and the state;
-- nobody but its owner may use it.

SELECT pg_catalog.pg_advisory_xact_lock(1935868416, 0);

DO $$
DECLARE
  installed integer;
BEGIN
  IF pg_catalog.current_setting('server_version_num')::integer < 150000 THEN
    RAISE EXCEPTION 'summaryctl needs PostgreSQL 15 or later';
  END IF;
  IF pg_catalog.to_regnamespace('summaryctl_private') IS NOT NULL THEN
    SELECT version INTO installed FROM summaryctl_private.meta;
    IF installed > 1 THEN
      RAISE EXCEPTION 'this database has catalog version %, newer than this script''s 1', installed
        USING HINT = 'Use the newer summaryctl that installed it.';
    END IF;
    -- These change nothing. They lock the outer views first, as a reader does, so that the two cannot deadlock.
    ALTER VIEW summaryctl.status RESET (security_barrier);
    ALTER VIEW summaryctl.exceptions RESET (security_barrier);
    RETURN;
  END IF;

  CREATE SCHEMA summaryctl;
  CREATE SCHEMA summaryctl_private;

  CREATE TABLE summaryctl_private.meta (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    version integer NOT NULL,
    identity text, -- of the database in which the stored transaction ids and oids mean something
    generation uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    suspended boolean NOT NULL DEFAULT false,
    outbox_max_bytes bigint
  );
  INSERT INTO summaryctl_private.meta (version) VALUES (1);

  -- A crash empties this table, as it does every unlogged source.
  CREATE UNLOGGED TABLE summaryctl_private.canary (token uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid());

  CREATE TABLE summaryctl_private.sources (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    relid oid NOT NULL,
    alone boolean NOT NULL, -- read with ONLY
    by_row boolean NOT NULL DEFAULT false,
    epoch integer NOT NULL DEFAULT 0, -- grows whenever changes may have been missed
    signature jsonb, -- of each member table, when capture was last known to be whole
    members oid[] NOT NULL DEFAULT '{}',
    shape text,
    trimmed pg_snapshot, -- changes visible in it may be gone from the outbox
    UNIQUE (relid, alone)
  );

  -- The captured columns. Slot n is the outbox's column s<n>, and p<n> is an array of it in a packed row.
  CREATE TABLE summaryctl_private.slots (
    slot integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source integer NOT NULL REFERENCES summaryctl_private.sources ON DELETE CASCADE,
    attnum smallint NOT NULL,
    type oid NOT NULL,
    packable boolean NOT NULL
  );

  -- Written only under the summary's apply lock.
  CREATE TABLE summaryctl_private.summaries (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    schema_name text NOT NULL,
    table_name text NOT NULL,
    target text NOT NULL DEFAULT '',
    definition bigint,
    state text NOT NULL DEFAULT 'live' CHECK (state IN ('live', 'failing', 'broken')),
    building boolean NOT NULL DEFAULT true,
    error text,
    errors bigint NOT NULL DEFAULT 0,
    rebuilds bigint NOT NULL DEFAULT 0
  );

  -- What operators ask for. It is apart so that a request never collides with a long rebuild.
  CREATE TABLE summaryctl_private.controls (
    summary integer PRIMARY KEY REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
    paused boolean NOT NULL DEFAULT false,
    retries integer NOT NULL DEFAULT 0,
    wanted bigint, -- a definition that run should switch to
    applied jsonb -- the statements that apply last ran for it
  );

  -- Definition n is also the view definition_<n>.
  CREATE TABLE summaryctl_private.definitions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    summary integer NOT NULL REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
    query text NOT NULL,
    resolved text, -- the view's text when it was made
    renamed text, -- the view's text, if a rename has changed it since
    settings jsonb NOT NULL,
    strategy text NOT NULL CHECK (strategy IN ('auto', 'incremental', 'recompute')),
    every interval,
    tick interval, -- how often the clock advances, if it matters
    watch jsonb NOT NULL DEFAULT '[]',
    maintenance text,
    explanation jsonb
  );

  CREATE TABLE summaryctl_private.reads (
    definition bigint REFERENCES summaryctl_private.definitions ON DELETE CASCADE,
    source integer REFERENCES summaryctl_private.sources ON DELETE CASCADE,
    attnums smallint[] NOT NULL,
    PRIMARY KEY (definition, source)
  );

  CREATE TABLE summaryctl_private.batches (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id uuid NOT NULL UNIQUE,
    snapshot pg_snapshot NOT NULL,
    cut_at timestamptz NOT NULL DEFAULT pg_catalog.now()
  );

  -- Builds and positions live beside the summary table. When that is in another database, the source
  -- database has a copy of the position, with no relation.
  CREATE TABLE summaryctl_private.builds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid uuid NOT NULL,
    content jsonb
  );

  CREATE TABLE summaryctl_private.positions (
    uid uuid PRIMARY KEY,
    relation regclass,
    definition bigint,
    build bigint,
    generation uuid,
    snapshot pg_snapshot,
    batch uuid,
    fingerprint text,
    clock timestamptz,
    holder text, -- the only process that may apply batches
    applied_at timestamptz,
    changes bigint NOT NULL DEFAULT 0,
    build_seconds double precision,
    build_bytes bigint,
    seconds_per_change double precision,
    state_bytes bigint,
    checksum numeric
  ) WITH (fillfactor = 20);

  CREATE TABLE summaryctl_private.exceptions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    summary integer NOT NULL UNIQUE REFERENCES summaryctl_private.summaries ON DELETE CASCADE,
    sqlstate text NOT NULL,
    error text NOT NULL,
    tries integer NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    tried_at timestamptz NOT NULL DEFAULT pg_catalog.now()
  );
END $$;

-- Helpers of plans ----------------------------------------------------------------------------------------

CREATE OR REPLACE FUNCTION summaryctl_private.first_of(anyelement, anyelement) RETURNS anyelement
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$ BEGIN RETURN $1; END $$;

CREATE OR REPLACE AGGREGATE summaryctl_private.any_value(anyelement) (
  SFUNC = summaryctl_private.first_of, COMBINEFUNC = summaryctl_private.first_of, STYPE = anyelement, PARALLEL = SAFE
);

-- Returns a float's value with every digit, which a cast does not, and NULL if it is not finite.
CREATE OR REPLACE FUNCTION summaryctl_private.exact(value double precision) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  bits bigint := ('x' || pg_catalog.encode(pg_catalog.float8send(value), 'hex'))::bit(64)::bigint;
  exponent integer := (bits >> 52) & 2047;
  mantissa bigint := bits & 4503599627370495;
BEGIN
  IF exponent = 2047 THEN
    RETURN NULL;
  ELSIF value = 0 THEN
    RETURN 0;
  ELSIF exponent > 0 THEN
    mantissa := mantissa + 4503599627370496;
  END IF;
  exponent := GREATEST(exponent, 1) - 1075;
  IF bits < 0 THEN
    mantissa := -mantissa;
  END IF;
  IF exponent >= 0 THEN
    RETURN mantissa * pg_catalog.round(2::numeric ^ exponent::numeric);
  END IF;
  RETURN pg_catalog.trim_scale(mantissa * pg_catalog.round(5::numeric ^ (-exponent)::numeric) * ('1e' || exponent::text)::numeric);
END $$;

-- Indexes the columns of a summary that have no hash function. The settings are those that their text depends on.
CREATE OR REPLACE FUNCTION summaryctl_private.spelling_hash(value anyelement) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET lc_monetary = 'C'
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC' SET bytea_output = 'hex' AS $$
BEGIN
  RETURN hashtextextended(value::text COLLATE "C", 0);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.guard() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF current_setting('summaryctl.writing', true) IS DISTINCT FROM 'on' THEN
    RAISE EXCEPTION '%.% is a summary, and only summaryctl writes to it', quote_ident(TG_TABLE_SCHEMA), quote_ident(TG_TABLE_NAME)
      USING ERRCODE = 'wrong_object_type', HINT = 'Change the tables that its query reads, or remove it with summaryctl drop.';
  END IF;
  RETURN NULL;
END $$;

-- Ownership -----------------------------------------------------------------------------------------------

-- Gives an object to the catalog's owner and takes back what default privileges gave to others.
CREATE OR REPLACE FUNCTION summaryctl_private.make_private(kind text, object text, acl aclitem[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private');
  other oid;
BEGIN
  IF pg_get_userbyid(owner) <> current_user AND kind <> 'SEQUENCE' THEN
    EXECUTE format('ALTER %s %s OWNER TO %s', kind, object, owner);
  END IF;
  FOR other IN SELECT DISTINCT grantee FROM aclexplode(acl) WHERE grantee <> grantor AND grantee <> owner LOOP
    EXECUTE format('REVOKE ALL ON %s %s FROM %s', kind, object, CASE other WHEN 0 THEN 'PUBLIC' ELSE other::regrole::text END);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.make_private(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.make_private(CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relation::text, relacl)
  FROM pg_class WHERE oid = relation
$$;

-- Makes a new table a summary table: private, closed to hand edits, and fit for any publication.
CREATE OR REPLACE FUNCTION summaryctl_private.claim(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL, SET (fillfactor = 90)', relation);
  EXECUTE format('CREATE TRIGGER summaryctl_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
    FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.guard()', relation);
  PERFORM summaryctl_private.make_private(relation);
END $$;

-- Snapshots -----------------------------------------------------------------------------------------------

-- Returns the lowest transaction id that upto can see and since cannot. One that stays open is never it.
CREATE OR REPLACE FUNCTION summaryctl_private.first_unseen(since pg_snapshot, upto pg_snapshot) RETURNS xid8
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN LEAST(pg_snapshot_xmax(since), (SELECT min(x) FROM pg_snapshot_xip(since) x WHERE pg_visible_in_snapshot(x, upto)));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.covers(later pg_snapshot, earlier pg_snapshot) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN earlier IS NULL OR COALESCE(summaryctl_private.first_unseen(later, earlier) >= pg_catalog.pg_snapshot_xmax(earlier), false);

-- Counts, up to most, the outbox rows that upto sees and since does not, and gives the oldest one's time.
CREATE OR REPLACE FUNCTION summaryctl_private.pending(source integer, since pg_snapshot, upto pg_snapshot, most bigint,
  OUT changes bigint, OUT weighted bigint, OUT oldest timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
  EXECUTE format($q$SELECT COALESCE(sum(n) FILTER (WHERE op <> 'u'), 0), COALESCE(sum(n), 0), min(at) FROM (
    SELECT op, at, n FROM summaryctl_private.outbox_%s
    WHERE xid >= $1 AND xid < pg_snapshot_xmax($3) AND NOT pg_visible_in_snapshot(xid, $2) AND pg_visible_in_snapshot(xid, $3)
    LIMIT $4) o$q$, source)
  INTO changes, weighted, oldest USING summaryctl_private.first_unseen(since, upto), since, upto, most;
END $$;

-- Counts all changes past a position, and none in an outbox that is being dropped.
CREATE OR REPLACE FUNCTION summaryctl_private.backlog(source integer, since pg_snapshot, OUT changes bigint, OUT oldest timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT p.changes, p.oldest INTO changes, oldest FROM summaryctl_private.pending(source, since, pg_current_snapshot(), NULL) p;
EXCEPTION WHEN undefined_table THEN
  changes := 0;
END $$;

-- Estimates the rows past a position. Counting a large backlog would take a good part of the time of a rebuild,
-- so past 10,000 outbox rows it reads a sample of 300 pages.
CREATE OR REPLACE FUNCTION summaryctl_private.estimate_backlog(source integer, since pg_snapshot) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  outbox regclass := 'summaryctl_private.outbox_' || source;
  counted bigint := (summaryctl_private.pending(source, since, pg_current_snapshot(), 10000)).weighted;
  share double precision := 300.0 / GREATEST(300, pg_relation_size(outbox) / current_setting('block_size')::integer);
  sampled bigint;
BEGIN
  IF counted >= 10000 THEN
    EXECUTE format('SELECT count(*) FROM %s TABLESAMPLE SYSTEM ($1) REPEATABLE (0) WHERE NOT pg_visible_in_snapshot(xid, $2)', outbox)
    INTO sampled USING 100 * share, since;
  END IF;
  RETURN GREATEST(counted, sampled / share);
END $$;

-- Fingerprints --------------------------------------------------------------------------------------------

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

-- Capture -------------------------------------------------------------------------------------------------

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

-- Returns the statements that put a source's triggers on one of its tables. Inserts and deletes are captured
-- by statement where every write names the table. Updates go by row, so that one which changes no captured
-- column costs a comparison.
CREATE OR REPLACE FUNCTION summaryctl_private.trigger_sql(s summaryctl_private.sources, member regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT statement
  FROM (VALUES
    ('truncate', 'TRUNCATE', 'FOR EACH STATEMENT', 'ALWAYS', true),
    ('update', 'UPDATE', 'FOR EACH ROW', 'ALWAYS', true),
    ('row', 'INSERT OR DELETE', 'FOR EACH ROW', CASE WHEN s.by_row THEN 'ALWAYS' ELSE 'REPLICA' END, true),
    ('insert', 'INSERT', 'REFERENCING NEW TABLE AS changed FOR EACH STATEMENT', '', NOT s.by_row),
    ('delete', 'DELETE', 'REFERENCING OLD TABLE AS changed FOR EACH STATEMENT', '', NOT s.by_row)
  ) t(suffix, events, level, firing, wanted),
  format('summaryctl_%s_%s', s.id, suffix) name,
  unnest(ARRAY[
    -- A partition gets row triggers from its parent.
    CASE WHEN wanted AND (suffix = 'truncate' OR member = s.relid OR NOT (SELECT relispartition FROM pg_class WHERE oid = member)) THEN
      format('CREATE OR REPLACE TRIGGER %s AFTER %s ON %s %s EXECUTE FUNCTION summaryctl_private.capture_%s()', name, events, member, level, s.id) END,
    CASE
      WHEN wanted THEN format('ALTER TABLE %s ENABLE %s TRIGGER %s', member, firing, name)
      WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = member AND tgname = name) THEN format('DROP TRIGGER %s ON %s', name, member)
    END]) statement
  WHERE statement IS NOT NULL
$$;

-- Reports whether all that a new member table holds came through the outbox, so that nothing was missed.
CREATE OR REPLACE FUNCTION summaryctl_private.accounted_for(s summaryctl_private.sources, member regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own text;
  captured text;
  result boolean;
BEGIN
  SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY l.slot), string_agg('s' || l.slot, ', ' ORDER BY l.slot) INTO own, captured
  FROM summaryctl_private.slots l JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum WHERE l.source = s.id;
  EXECUTE format($q$WITH captured AS (
      SELECT ROW(%s)::text AS image, CASE WHEN op IN ('I', 'U') THEN 1 ELSE -1 END AS w FROM summaryctl_private.outbox_%s WHERE part = $1)
    SELECT NOT EXISTS (SELECT FROM (
      TABLE captured UNION ALL (SELECT ROW(%s)::text, -1 FROM ONLY %s LIMIT (SELECT count(*) + 1 FROM captured))
    ) both_sides GROUP BY image HAVING sum(w) <> 0)$q$, captured, s.id, own, member) INTO result USING member::oid;
  RETURN result;
EXCEPTION WHEN undefined_column THEN
  RETURN false;
END $$;

-- Keeps writers out of a table for the rest of the transaction, or fails within the caller's lock_timeout.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_source(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  patience text := current_setting('lock_timeout');
BEGIN
  -- No writer queues behind this one, so it can wait long enough for autovacuum to give way.
  PERFORM set_config('lock_timeout', '2s', true);
  EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', relation);
  PERFORM set_config('lock_timeout', patience, true);
  EXECUTE format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', relation);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_source(source integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('DROP FUNCTION IF EXISTS summaryctl_private.capture_%s() CASCADE', source);
  EXECUTE format('DROP TABLE IF EXISTS summaryctl_private.outbox_%s CASCADE', source);
  DELETE FROM summaryctl_private.sources s WHERE s.id = source;
END $$;

-- Lists the columns that some definition reads, with the type that each has now and its base type.
CREATE OR REPLACE FUNCTION summaryctl_private.wanted_columns(s summaryctl_private.sources)
RETURNS TABLE (attnum smallint, type oid, base oid)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  WITH RECURSIVE wanted(attnum, type, base) AS (
    SELECT a.attnum, a.atttypid, a.atttypid FROM pg_attribute a WHERE a.attrelid = s.relid AND NOT a.attisdropped
      AND a.attnum IN (SELECT unnest(r.attnums) FROM summaryctl_private.reads r WHERE r.source = s.id)
    UNION ALL
    SELECT w.attnum, w.type, t.typbasetype FROM wanted w JOIN pg_type t ON t.oid = w.base AND t.typtype = 'd'
  )
  SELECT w.* FROM wanted w JOIN pg_type t ON t.oid = w.base AND t.typtype <> 'd' ORDER BY 1
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.slots_differ(s summaryctl_private.sources) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT (w.attnum, w.type) FROM summaryctl_private.wanted_columns(s) w)
    <> ARRAY(SELECT (l.attnum, l.type) FROM summaryctl_private.slots l WHERE l.source = s.id ORDER BY l.attnum)
$$;

-- What the trigger function's text and privileges depend on.
CREATE OR REPLACE FUNCTION summaryctl_private.outline(s summaryctl_private.sources) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT concat_ws(' ', (SELECT relowner FROM pg_class WHERE oid = s.relid), (SELECT suspended FROM summaryctl_private.meta), s.by_row,
    (SELECT string_agg(l.slot || ':' || a.atttypid || ':' || a.attname, ',' ORDER BY l.slot) FROM summaryctl_private.slots l
      JOIN pg_attribute a ON a.attrelid = s.relid AND a.attnum = l.attnum WHERE l.source = s.id))
$$;

-- Brings a source's outbox, trigger function and triggers to what its readers need, and returns the
-- statements that it ran. If changes may have been missed it starts a new epoch, so that the readers rebuild.
-- It locks the table only when triggers or columns change. Call it in READ COMMITTED, with a lock_timeout.
CREATE OR REPLACE FUNCTION summaryctl_private.reconcile(source_id integer) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s summaryctl_private.sources;
  outbox text := 'summaryctl_private.outbox_' || source_id;
  capture text := 'summaryctl_private.capture_' || source_id || '()';
  suspended boolean := (SELECT m.suspended FROM summaryctl_private.meta m FOR SHARE);
  seen jsonb;
  proven jsonb := '{}';
  whole boolean;
  member oid;
  col record;
  steps text[] := '{}';
  triggers text[] := '{}';
  step text;
BEGIN
  SELECT * INTO s FROM summaryctl_private.sources WHERE id = source_id FOR UPDATE;
  seen := summaryctl_private.signature(s);
  IF seen IS NULL OR NOT EXISTS (SELECT FROM summaryctl_private.reads WHERE source = source_id) THEN
    PERFORM summaryctl_private.remove_source(source_id);
    RETURN steps;
  END IF;

  IF NOT suspended AND (seen IS DISTINCT FROM s.signature OR summaryctl_private.slots_differ(s)) THEN
    -- New partitions are read before the lock is taken. Only TRUNCATE could spoil that, and it changes the file.
    FOR member IN SELECT key::oid FROM jsonb_object_keys(seen) key WHERE seen @> s.signature AND NOT s.signature ? key AND key <> 'canary' LOOP
      step := COALESCE(pg_relation_filenode(member), 0) || ' ' || (seen ->> member::text);
      IF summaryctl_private.accounted_for(s, member) THEN
        proven := proven || jsonb_build_object(member, step);
      END IF;
    END LOOP;
    PERFORM summaryctl_private.lock_source(s.relid);
    seen := summaryctl_private.signature(s);
    whole := COALESCE(seen @> s.signature, false);
    FOR member IN SELECT key::oid FROM jsonb_object_keys(seen) key WHERE whole AND NOT s.signature ? key AND key <> 'canary' LOOP
      whole := whole AND proven ->> member::text IS NOT DISTINCT FROM COALESCE(pg_relation_filenode(member), 0) || ' ' || (seen ->> member::text)
        AND ((SELECT count(*) = 2 FROM pg_trigger WHERE tgrelid = member AND tgenabled = 'A' AND tgfoid = to_regprocedure(capture))
          OR summaryctl_private.accounted_for(s, member));
    END LOOP;
    IF NOT whole THEN
      s.epoch := s.epoch + 1;
      s.by_row := (SELECT relkind = 'p' OR relhassubclass FROM pg_class WHERE oid = s.relid)
        OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = s.relid);
    END IF;

    IF to_regclass(outbox) IS NULL THEN
      steps := steps || ARRAY[
        format('CREATE TABLE %s (xid xid8 NOT NULL DEFAULT pg_current_xact_id(), at timestamptz NOT NULL DEFAULT statement_timestamp(), '
          'n integer NOT NULL DEFAULT 1, part oid, op "char" NOT NULL) WITH (vacuum_truncate = false)', outbox),
        format('CREATE INDEX ON %s (xid)', outbox), format('ALTER TABLE %s REPLICA IDENTITY FULL', outbox)];
    END IF;
    FOR col IN DELETE FROM summaryctl_private.slots l WHERE l.source = s.id
        AND (l.attnum, l.type) NOT IN (SELECT w.attnum, w.type FROM summaryctl_private.wanted_columns(s) w) RETURNING l.slot LOOP
      steps := steps || format('ALTER TABLE %s DROP COLUMN IF EXISTS s%s, DROP COLUMN IF EXISTS p%2$s', outbox, col.slot);
    END LOOP;
    FOR col IN SELECT * FROM summaryctl_private.wanted_columns(s) w
        WHERE w.attnum NOT IN (SELECT l.attnum FROM summaryctl_private.slots l WHERE l.source = s.id) LOOP
      INSERT INTO summaryctl_private.slots (source, attnum, type, packable)
      SELECT s.id, col.attnum, col.type, typarray <> 0 AND typcategory <> 'A' FROM pg_type WHERE oid = col.base
      RETURNING steps || format('ALTER TABLE %s ADD COLUMN s%s %s' ||
        CASE WHEN packable THEN ', ADD COLUMN p%2$s %3$s[], ALTER COLUMN p%2$s SET STORAGE EXTERNAL' ELSE '' END,
        outbox, slot, format_type(col.base, -1)) INTO steps;
    END LOOP;

    s.members := ARRAY(SELECT key::oid FROM jsonb_object_keys(summaryctl_private.signature(s) - 'canary') key ORDER BY key <> s.relid::text);
    FOREACH member IN ARRAY s.members LOOP
      IF NOT whole OR NOT s.signature ? member::text THEN
        triggers := triggers || ARRAY(SELECT summaryctl_private.trigger_sql(s, member));
      END IF;
    END LOOP;
    -- A table that left the hierarchy keeps its triggers unless they are dropped.
    triggers := triggers || ARRAY(SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
      WHERE tgfoid = to_regprocedure(capture) AND tgrelid <> ALL (s.members) AND tgparentid = 0);
    INSERT INTO summaryctl_private.canary SELECT WHERE seen ? 'canary' AND NOT EXISTS (SELECT FROM summaryctl_private.canary);
  END IF;

  IF whole IS NULL AND s.shape IS NOT DISTINCT FROM summaryctl_private.outline(s) OR suspended AND s.shape IS NULL THEN
    RETURN steps;
  END IF;
  -- Creating a partition clones the triggers, for which the table's owner has to be allowed to run them.
  steps := steps || ARRAY[summaryctl_private.capture_sql(s), format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', capture),
    format('GRANT EXECUTE ON FUNCTION %s TO %s', capture, (SELECT relowner::regrole FROM pg_class WHERE oid = s.relid))] || triggers;
  FOREACH step IN ARRAY steps LOOP
    EXECUTE step;
    IF starts_with(step, 'CREATE OR REPLACE FUNCTION') THEN
      PERFORM summaryctl_private.make_private('FUNCTION', capture, proacl) FROM pg_proc WHERE oid = to_regprocedure(capture);
    END IF;
  END LOOP;
  PERFORM summaryctl_private.make_private(outbox::regclass);
  UPDATE summaryctl_private.sources SET epoch = s.epoch, by_row = s.by_row, members = s.members, shape = summaryctl_private.outline(s),
    signature = CASE WHEN whole IS NULL THEN signature ELSE summaryctl_private.signature(s) END
  WHERE id = s.id;
  RETURN steps;
END $$;

-- Notes that a definition reads some columns of a table, and returns the statements that capturing them took.
CREATE OR REPLACE FUNCTION summaryctl_private.capture(definition_id bigint, relation oid, is_alone boolean, columns smallint[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source_id integer;
BEGIN
  IF (SELECT suspended FROM summaryctl_private.meta) THEN
    RAISE EXCEPTION 'capture is suspended' USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run SELECT summaryctl.resume_capture().';
  END IF;
  INSERT INTO summaryctl_private.sources (relid, alone) VALUES (relation, is_alone)
  ON CONFLICT (relid, alone) DO UPDATE SET alone = is_alone RETURNING id INTO source_id;
  INSERT INTO summaryctl_private.reads VALUES (definition_id, source_id, columns)
  ON CONFLICT (definition, source) DO UPDATE SET attnums = columns;
  RETURN summaryctl_private.reconcile(source_id);
END $$;

-- After a restore, forgets everything that names a transaction id or an oid, and reports whether it had to.
CREATE OR REPLACE FUNCTION summaryctl_private.recover() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  UPDATE summaryctl_private.meta SET identity = summaryctl_private.identity(), generation = gen_random_uuid()
  WHERE identity <> summaryctl_private.identity();
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  PERFORM summaryctl_private.remove_source(id) FROM summaryctl_private.sources;
  DELETE FROM summaryctl_private.batches;
  UPDATE summaryctl_private.definitions SET watch = '[]';
  UPDATE summaryctl_private.positions SET snapshot = NULL, fingerprint = NULL WHERE uid IN (SELECT uid FROM summaryctl_private.summaries);
  RETURN true;
END $$;

-- Definitions ---------------------------------------------------------------------------------------------

-- The settings that can change a query's result. A summary keeps those of the session that defined it.
CREATE OR REPLACE FUNCTION summaryctl_private.session_settings() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name)) FROM pg_catalog.unnest(ARRAY[
    'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
    'default_text_search_config', 'xmlbinary', 'xmloption']) name)
  || pg_catalog.jsonb_build_object('row_security', 'on', 'search_path', (SELECT COALESCE(pg_catalog.string_agg(pg_catalog.quote_ident(s), ', '), '')
    FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s WHERE s !~ '^pg_temp'));

-- Returns a view's text in a form that means the same under any settings.
CREATE OR REPLACE FUNCTION summaryctl_private.view_text(view regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
  SELECT pg_get_viewdef(view)
$$;

-- Creates a definition's view, under its settings, unless it exists.
CREATE OR REPLACE FUNCTION summaryctl_private.resolve(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  d summaryctl_private.definitions;
  previous jsonb := summaryctl_private.session_settings() || jsonb_build_object('row_security', current_setting('row_security'));
  statement text;
  probe refcursor;
BEGIN
  IF summaryctl_private.view_of(definition) IS NOT NULL THEN
    RETURN;
  END IF;
  SELECT * INTO STRICT d FROM summaryctl_private.definitions WHERE id = definition;
  statement := format('CREATE VIEW summaryctl_private.definition_%s AS ', d.id) || COALESCE(d.renamed, d.query);
  PERFORM set_config(key, value, true) FROM jsonb_each_text(d.settings);
  -- A cursor takes exactly one query, and runs none of it until it is fetched from.
  OPEN probe FOR EXECUTE COALESCE(d.renamed, d.query);
  CLOSE probe;
  EXECUTE statement;
  PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(previous);
  PERFORM summaryctl_private.make_private(summaryctl_private.view_of(d.id));
  UPDATE summaryctl_private.definitions SET resolved = COALESCE(resolved, summaryctl_private.view_text(summaryctl_private.view_of(id))) WHERE id = d.id;
END $$;

-- Remembers renames, so that a view that gets dropped is made again over the same tables and columns.
CREATE OR REPLACE FUNCTION summaryctl_private.note_renames(definition bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.definitions d SET renamed = NULLIF(present, d.resolved)
  FROM summaryctl_private.view_text(summaryctl_private.view_of(definition)) present
  WHERE d.id = definition AND present <> COALESCE(d.renamed, d.resolved)
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.add_definition(summary integer, query text, settings jsonb, strategy text, every interval)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added bigint;
BEGIN
  INSERT INTO summaryctl_private.definitions (summary, query, settings, strategy, every)
  VALUES (summary, query, settings, strategy, every) RETURNING id INTO added;
  PERFORM summaryctl_private.resolve(added);
  UPDATE summaryctl_private.summaries s SET definition = added WHERE s.id = summary AND s.definition IS NULL;
  RETURN added;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_definition(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('DROP VIEW IF EXISTS summaryctl_private.definition_%s', definition);
  UPDATE summaryctl_private.controls SET wanted = NULL WHERE wanted = definition;
  DELETE FROM summaryctl_private.definitions WHERE id = definition;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.add_summary(schema_name text, table_name text, target text) RETURNS integer
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  WITH added AS (INSERT INTO summaryctl_private.summaries (schema_name, table_name, target) VALUES ($1, $2, $3) RETURNING id)
  INSERT INTO summaryctl_private.controls (summary) SELECT id FROM added RETURNING summary
$$;

-- Lists a build's state tables and output view. The ranges are prefixes in a form that pg_class's index serves.
CREATE OR REPLACE FUNCTION summaryctl_private.relations_of(build bigint) RETURNS SETOF pg_catalog.pg_class
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
  RETURN QUERY SELECT c.* FROM unnest(ARRAY['state_' || build, 'output_' || build]) prefix, LATERAL (SELECT * FROM pg_class
    WHERE relname > (prefix || '_')::name AND relname < (prefix || '`')::name OFFSET 0) c
  WHERE c.relnamespace = 'summaryctl_private'::regnamespace AND c.relkind IN ('r', 'v');
END $$;

-- Drops the state of a summary's builds, except the one to keep.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_builds(summary uuid, keep bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  build bigint;
  relation record;
BEGIN
  FOR build IN DELETE FROM summaryctl_private.builds WHERE uid = summary AND id IS DISTINCT FROM keep RETURNING id LOOP
    FOR relation IN SELECT oid::regclass AS name, relkind FROM summaryctl_private.relations_of(build) LOOP
      EXECUTE format('DROP %s %s', CASE relation.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relation.name);
    END LOOP;
  END LOOP;
END $$;

-- Drops a summary's table, state and position, in the database that holds them.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_output(summary uuid, keep_table boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  relation regclass;
  own_index regclass;
BEGIN
  PERFORM summaryctl_private.remove_builds(summary, NULL);
  DELETE FROM summaryctl_private.positions p WHERE uid = summary RETURNING p.relation INTO relation;
  IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind = 'r') THEN
    RETURN;
  ELSIF NOT keep_table THEN
    EXECUTE format('DROP TABLE %s', relation);
    RETURN;
  END IF;
  EXECUTE format('DROP TRIGGER IF EXISTS summaryctl_guard ON %s', relation);
  FOR own_index IN SELECT c.oid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
      WHERE i.indrelid = relation AND c.relname ~ '^summaryctl_[0-9a-f]{32}$' LOOP
    EXECUTE format('DROP INDEX %s', own_index);
  END LOOP;
END $$;

-- A summary goes by the present name of its table.
CREATE OR REPLACE VIEW summaryctl_private.named AS
SELECT s.id, COALESCE(n.nspname::text, s.schema_name) AS schema_name, COALESCE(c.relname::text, s.table_name) AS table_name,
  pg_catalog.format('%I.%I', COALESCE(n.nspname::text, s.schema_name), COALESCE(c.relname::text, s.table_name)) AS name, c.oid AS relid
FROM summaryctl_private.summaries s
LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid
LEFT JOIN pg_catalog.pg_class c ON c.oid = p.relation AND c.relkind = 'r'
LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace;

-- Returns the summary that a SQL name means. A bare name is looked up along path, then among all summaries.
CREATE OR REPLACE FUNCTION summaryctl_private.find(name text, path text[]) RETURNS integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts text[] := parse_ident(name)::name[];
  found integer[];
  on_path boolean;
BEGIN
  SELECT array_agg(n.id ORDER BY array_position(path, n.schema_name)), bool_or(n.schema_name = ANY (path)) INTO found, on_path
  FROM summaryctl_private.named n WHERE parts IN (ARRAY[n.table_name], ARRAY[n.schema_name, n.table_name]);
  IF found IS NULL THEN
    RAISE EXCEPTION 'there is no summary named %', name USING ERRCODE = 'undefined_object', HINT = 'summaryctl status lists the summaries.';
  ELSIF cardinality(found) > 1 AND on_path IS NOT TRUE THEN
    RAISE EXCEPTION 'several summaries are named %', name USING ERRCODE = 'ambiguous_alias', HINT = 'Add its schema.';
  END IF;
  RETURN found[1];
END $$;

-- Lists the relations that a view reads, through other views.
CREATE OR REPLACE FUNCTION summaryctl_private.relations_under(view regclass) RETURNS SETOF oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH RECURSIVE under(relid) AS (
    SELECT view::oid
    UNION
    SELECT unnest(ARRAY(SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
      WHERE r.ev_class = under.relid AND d.refclassid = 'pg_class'::regclass))
    FROM under WHERE (SELECT relkind FROM pg_class WHERE oid = under.relid) = 'v'
  )
  SELECT relid FROM under
$$;

CREATE OR REPLACE VIEW summaryctl_private.dependencies AS
SELECT s.id AS summary, upstream.id AS upstream
FROM summaryctl_private.summaries s, summaryctl_private.relations_under(summaryctl_private.view_of(s.definition)) under, summaryctl_private.named upstream
WHERE upstream.relid = under;

-- Returns the summaries, and all that they read, each after those that it reads.
CREATE OR REPLACE FUNCTION summaryctl_private.with_upstream(ids integer[]) RETURNS TABLE (summary integer, level integer)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH RECURSIVE edge AS MATERIALIZED (TABLE summaryctl_private.dependencies), reached(summary, level) AS (
    SELECT unnest(ids), 0
    UNION
    SELECT e.upstream, r.level - 1 FROM reached r JOIN edge e ON e.summary = r.summary WHERE r.level > -1000
  )
  SELECT summary, min(level) FROM reached GROUP BY 1 ORDER BY 2, 1
$$;

-- Removes a summary from the catalog. Its capture is left for reconcile.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_summary(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  readers text := (SELECT string_agg(n.name, ', ' ORDER BY n.name) FROM summaryctl_private.dependencies d
    JOIN summaryctl_private.named n ON n.id = d.summary WHERE d.upstream = summary_id);
BEGIN
  IF readers IS NOT NULL THEN
    RAISE EXCEPTION '% is read by %', (SELECT name FROM summaryctl_private.named WHERE id = summary_id), readers
      USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Drop those first, or use summaryctl drop --cascade.';
  END IF;
  PERFORM summaryctl_private.remove_definition(id) FROM summaryctl_private.definitions WHERE summary = summary_id;
  PERFORM summaryctl_private.remove_output(uid, false) FROM summaryctl_private.summaries WHERE id = summary_id;
  DELETE FROM summaryctl_private.summaries WHERE id = summary_id;
END $$;

-- Progress ------------------------------------------------------------------------------------------------

-- Says why a summary does not yet reflect a snapshot and a time, or returns NULL if it does.
CREATE OR REPLACE FUNCTION summaryctl_private.behind(summary_id integer, upto pg_snapshot, clock timestamptz) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  s record;
  reason text;
BEGIN
  SELECT m.definition, m.building, m.state, m.error, c.paused, c.wanted, d.tick, p.snapshot, p.fingerprint, p.clock INTO s
  FROM summaryctl_private.summaries m JOIN summaryctl_private.controls c ON c.summary = m.id
  JOIN summaryctl_private.definitions d ON d.id = m.definition LEFT JOIN summaryctl_private.positions p ON p.uid = m.uid
  WHERE m.id = summary_id;
  IF NOT FOUND THEN
    RETURN NULL;
  ELSIF s.building OR s.snapshot IS NULL OR s.wanted IS NOT NULL OR s.state = 'broken' THEN
    reason := 'it is being built';
  ELSIF s.tick IS NOT NULL AND s.clock < clock THEN
    reason := 'its clock has yet to advance';
  ELSIF EXISTS (SELECT FROM summaryctl_private.reads r JOIN summaryctl_private.sources o ON o.id = r.source
      WHERE r.definition = s.definition AND NOT summaryctl_private.covers(s.snapshot, upto)
      AND (NOT summaryctl_private.covers(s.snapshot, o.trimmed) OR (summaryctl_private.pending(o.id, s.snapshot, upto, 1)).weighted > 0)) THEN
    reason := 'changes are pending';
  ELSIF s.fingerprint IS DISTINCT FROM summaryctl_private.fingerprint(s.definition) THEN
    reason := 'its tables, functions or capture changed, and it has yet to follow';
  ELSE
    RETURN NULL;
  END IF;
  RETURN CASE
    WHEN (SELECT suspended FROM summaryctl_private.meta) THEN 'capture is suspended'
    WHEN s.paused THEN 'it is paused'
    WHEN s.state <> 'live' THEN 'it is ' || s.state || ': ' || s.error
    ELSE reason || COALESCE(' (' || s.error || ')', '')
  END;
EXCEPTION WHEN undefined_table THEN
  RETURN 'its capture is being changed';
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.source_bytes(definition_id bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE(sum(pg_relation_size(member)), 0)::bigint
  FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source, unnest(s.members) member
  WHERE r.definition = definition_id
$$;

-- Says why a rebuild would be quicker than applying the backlog, or returns NULL. Both rates are the summary's
-- own once it has been measured on enough rows.
CREATE OR REPLACE FUNCTION summaryctl_private.rebuild_is_cheaper(summary_id integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  p summaryctl_private.positions;
  row_bytes CONSTANT integer := 50;
  per_byte double precision;
  per_change double precision;
  rebuild double precision;
  backlog bigint;
BEGIN
  SELECT o.* INTO p FROM summaryctl_private.summaries s JOIN summaryctl_private.positions o ON o.uid = s.uid
  JOIN summaryctl_private.definitions d ON d.id = s.definition AND d.strategy = 'auto' WHERE s.id = summary_id;
  backlog := (SELECT sum(summaryctl_private.estimate_backlog(source, p.snapshot)) FROM summaryctl_private.reads WHERE definition = p.definition);
  IF COALESCE(backlog, 0) < 10000 THEN
    RETURN NULL;
  END IF;
  per_byte := CASE WHEN p.build_bytes > 2000000 THEN p.build_seconds / p.build_bytes END;
  per_change := COALESCE(p.seconds_per_change, 0.000001 + 3 * row_bytes * per_byte, 0.000002);
  per_byte := COALESCE(per_byte, per_change / row_bytes / 3);
  rebuild := GREATEST(per_byte * summaryctl_private.source_bytes(p.definition), LEAST(p.build_seconds, 0.1));
  RETURN CASE WHEN backlog * per_change > rebuild THEN
    format('applying some %s changed rows would take about %s s, and a rebuild about %s s',
      backlog, round((backlog * per_change)::numeric, 2), round(rebuild::numeric, 2)) END;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.state_bytes(build bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE(sum(pg_total_relation_size(oid)), 0)::bigint FROM summaryctl_private.relations_of(build)
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.status() RETURNS TABLE (
  name text, state text, maintenance text, strategy text, target text, lag_seconds double precision, pending_changes bigint,
  applied_changes bigint, rebuilds bigint, errors bigint, state_bytes bigint, error text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT n.name,
    CASE
      WHEN c.paused OR m.suspended THEN 'paused'
      WHEN damage IS NOT NULL THEN 'broken'
      WHEN s.state <> 'live' THEN s.state
      WHEN s.building OR c.wanted IS NOT NULL OR f.fingerprint IS NULL OR p.fingerprint IS DISTINCT FROM f.fingerprint OR o.lost THEN 'building'
      ELSE 'live'
    END,
    d.maintenance, d.strategy, s.target,
    CASE
      WHEN o.lost OR p.fingerprint IS DISTINCT FROM f.fingerprint OR d.strategy = 'recompute' THEN COALESCE(extract(epoch FROM statement_timestamp() - p.applied_at), 0)
      ELSE GREATEST(0, extract(epoch FROM statement_timestamp() - p.clock - d.tick),
        extract(epoch FROM statement_timestamp() - CASE WHEN o.oldest IS NOT NULL THEN GREATEST(o.oldest, p.applied_at) END))
    END::double precision,
    COALESCE(o.changes, 0)::bigint, COALESCE(p.changes, 0), s.rebuilds, s.errors,
    COALESCE(CASE WHEN s.target = '' THEN summaryctl_private.state_bytes(p.build) ELSE p.state_bytes END, 0),
    COALESCE(CASE WHEN m.suspended THEN 'capture is suspended; run SELECT summaryctl.resume_capture()' END, s.error, damage,
      CASE WHEN o.lost THEN 'the outbox reached its limit before these changes were applied, so it will be rebuilt' END)
  FROM summaryctl_private.meta m, summaryctl_private.summaries s
  JOIN summaryctl_private.named n ON n.id = s.id
  JOIN summaryctl_private.controls c ON c.summary = s.id
  JOIN summaryctl_private.definitions d ON d.id = s.definition
  JOIN summaryctl_private.fingerprints(ARRAY(SELECT definition FROM summaryctl_private.summaries)) f ON f.definition = d.id
  LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid,
  LATERAL (SELECT sum(x.changes) AS changes, min(x.oldest) AS oldest,
      bool_or(p.snapshot IS NOT NULL AND NOT summaryctl_private.covers(p.snapshot, t.trimmed)) AS lost
    FROM summaryctl_private.reads r JOIN summaryctl_private.sources t ON t.id = r.source,
      summaryctl_private.backlog(t.id, p.snapshot) x
    WHERE r.definition = d.id) o,
  LATERAL (SELECT CASE
    WHEN summaryctl_private.view_of(d.id) IS NULL THEN 'something that its query reads was dropped; it is rebuilt once the query runs again'
    WHEN p.relation IS NOT NULL AND n.relid IS NULL THEN 'its table was dropped; run summaryctl rebuild or summaryctl drop'
  END) b(damage)
  ORDER BY n.name
$$;

-- Interface -----------------------------------------------------------------------------------------------

CREATE OR REPLACE VIEW summaryctl.status AS SELECT * FROM summaryctl_private.status();

CREATE OR REPLACE VIEW summaryctl.exceptions AS
SELECT e.id, n.name AS summary, e.sqlstate, e.error, e.tries, e.failed_at, e.tried_at
FROM summaryctl_private.exceptions e JOIN summaryctl_private.named n ON n.id = e.summary;

-- Defines a summary, or gives one a new query. A new table is filled at once, so that a migration can go on to
-- index it and grant on it; summaryctl run builds its state and keeps it current.
CREATE OR REPLACE FUNCTION summaryctl.define(name text, query text, strategy text DEFAULT 'auto', every interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  parts text[] := pg_catalog.parse_ident(name)::pg_catalog.name[];
  qualified text;
  summary_id integer;
  added bigint;
BEGIN
  IF pg_catalog.cardinality(parts) = 1 THEN
    parts := ARRAY[pg_catalog.current_schema()::text, parts[1]];
  END IF;
  IF pg_catalog.cardinality(parts) <> 2 OR parts[1] IS NULL THEN
    RAISE EXCEPTION 'cannot tell the schema of %', name USING ERRCODE = 'invalid_name', HINT = 'Write it as schema.name.';
  ELSIF strategy IS NULL OR strategy NOT IN ('auto', 'incremental', 'recompute') OR every <= '0' THEN
    RAISE EXCEPTION 'strategy must be auto, incremental or recompute, and every must be positive' USING ERRCODE = 'invalid_parameter_value';
  END IF;
  qualified := pg_catalog.format('%I.%I', parts[1], parts[2]);
  SELECT n.id INTO summary_id FROM summaryctl_private.named n WHERE n.name = qualified;
  IF FOUND THEN
    added := summaryctl_private.add_definition(summary_id, query, summaryctl_private.session_settings(), strategy, every);
    IF summary_id IN (SELECT summary FROM summaryctl_private.with_upstream(ARRAY(SELECT n.id FROM summaryctl_private.named n
        WHERE n.relid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of(added)))))) THEN
      RAISE EXCEPTION '% would read itself', qualified USING ERRCODE = 'invalid_recursion', HINT = 'Read the tables under it instead.';
    ELSIF EXISTS (SELECT FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
        JOIN summaryctl_private.definitions d ON d.id = COALESCE(c.wanted, s.definition)
        WHERE s.id = summary_id AND d.strategy = define.strategy AND d.every IS NOT DISTINCT FROM define.every
        AND summaryctl_private.view_text(summaryctl_private.view_of(d.id)) = summaryctl_private.view_text(summaryctl_private.view_of(added))) THEN
      PERFORM summaryctl_private.remove_definition(added);
    ELSE
      UPDATE summaryctl_private.controls SET wanted = added WHERE summary = summary_id;
    END IF;
    RETURN;
  END IF;
  summary_id := summaryctl_private.add_summary(parts[1], parts[2], '');
  added := summaryctl_private.add_definition(summary_id, query, summaryctl_private.session_settings(), strategy, every);
  EXECUTE pg_catalog.format('CREATE TABLE %s AS TABLE %s', qualified, summaryctl_private.view_of(added));
  PERFORM summaryctl_private.claim(qualified::regclass);
  INSERT INTO summaryctl_private.positions (uid, relation) SELECT uid, qualified::regclass FROM summaryctl_private.summaries WHERE id = summary_id;
END $$;

CREATE OR REPLACE FUNCTION summaryctl.drop(name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  summary_id integer := summaryctl_private.find(name, pg_catalog.current_schemas(false));
  s summaryctl_private.summaries;
  patience text := pg_catalog.current_setting('lock_timeout');
  sources integer[];
  source_id integer;
BEGIN
  SELECT * INTO s FROM summaryctl_private.summaries WHERE id = summary_id;
  IF s.target <> '' THEN
    RAISE EXCEPTION '% lives in another database', name USING ERRCODE = 'feature_not_supported', HINT = 'Use the command summaryctl drop.';
  END IF;
  PERFORM pg_catalog.pg_advisory_xact_lock(1935868419, pg_catalog.hashtext(s.uid::text));
  sources := ARRAY(SELECT r.source FROM summaryctl_private.reads r JOIN summaryctl_private.definitions d ON d.id = r.definition WHERE d.summary = s.id);
  PERFORM summaryctl_private.remove_summary(s.id);
  PERFORM pg_catalog.set_config('lock_timeout', '100ms', true);
  FOREACH source_id IN ARRAY sources LOOP
    BEGIN
      PERFORM summaryctl_private.reconcile(source_id);
    EXCEPTION WHEN lock_not_available THEN
      RAISE NOTICE 'a table is busy, so summaryctl run will remove its triggers later';
    END;
  END LOOP;
  PERFORM pg_catalog.set_config('lock_timeout', patience, true);
END $$;

-- Lets go of a table, so that a column that summaries read can be retyped in the same transaction.
-- summaryctl run then resolves their queries again and rebuilds them.
CREATE OR REPLACE FUNCTION summaryctl.release(source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  definition bigint;
BEGIN
  FOR definition IN SELECT id FROM summaryctl_private.definitions
      WHERE source::oid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of(id))) LOOP
    PERFORM summaryctl_private.note_renames(definition);
    EXECUTE format('DROP VIEW %s', summaryctl_private.view_of(definition));
  END LOOP;
END $$;

-- Makes every trigger do nothing, at once and without locking a table. Summaries keep their last contents.
CREATE OR REPLACE FUNCTION summaryctl.suspend_capture() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s summaryctl_private.sources;
BEGIN
  UPDATE summaryctl_private.meta SET suspended = true;
  FOR s IN UPDATE summaryctl_private.sources SET signature = NULL RETURNING * LOOP
    EXECUTE summaryctl_private.capture_sql(s);
  END LOOP;
END $$;

-- Lets summaryctl run restore the triggers and rebuild the summaries.
CREATE OR REPLACE FUNCTION summaryctl.resume_capture() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.meta SET suspended = false
$$;

-- Returns once a summary, or every one, reflects all that was committed before the call.
CREATE OR REPLACE PROCEDURE summaryctl.wait(name text DEFAULT NULL, timeout interval DEFAULT '30 seconds')
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  called timestamptz := clock_timestamp();
  ids integer[];
  step record;
  upto pg_snapshot;
  reason text;
BEGIN
  IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
    RAISE EXCEPTION 'summaryctl.wait cannot wait for a write that is not committed'
      USING ERRCODE = 'active_sql_transaction', HINT = 'COMMIT first, then call it.';
  ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
    RAISE EXCEPTION 'summaryctl.wait cannot see a summary advance from a % transaction', upper(current_setting('transaction_isolation'))
      USING ERRCODE = 'active_sql_transaction', HINT = 'Call it in a READ COMMITTED transaction.';
  ELSIF pg_is_in_recovery() THEN
    RAISE EXCEPTION 'summaryctl.wait cannot run on a standby' USING ERRCODE = 'feature_not_supported', HINT = 'Call it on the primary.';
  END IF;
  ids := CASE WHEN name IS NULL THEN ARRAY(SELECT id FROM summaryctl_private.summaries) ELSE ARRAY[summaryctl_private.find(name, '{}')] END;
  FOR step IN SELECT array_agg(summary) AS ids FROM summaryctl_private.with_upstream(ids) GROUP BY level ORDER BY level LOOP
    upto := pg_current_snapshot();
    -- Each block ends in an exception, which lets go of the locks that it took.
    BEGIN
      PERFORM pg_advisory_xact_lock_shared(1935868420, id) FROM unnest(step.ids) id;
      LOOP
        BEGIN
          SELECT n.name || ': ' || why INTO reason FROM summaryctl_private.named n, summaryctl_private.behind(n.id, upto, called) why
          WHERE n.id = ANY (step.ids) AND why IS NOT NULL LIMIT 1;
          RAISE SQLSTATE 'SCT01';
        EXCEPTION WHEN SQLSTATE 'SCT01' THEN
        END;
        IF reason IS NULL THEN
          RAISE SQLSTATE 'SCT01';
        ELSIF clock_timestamp() > called + timeout THEN
          RAISE EXCEPTION 'timed out waiting for %', reason USING ERRCODE = 'query_canceled', HINT = 'See that summaryctl run is up.';
        END IF;
        PERFORM pg_sleep(LEAST(0.1, 0.002 + extract(epoch FROM clock_timestamp() - called) / 10));
      END LOOP;
    EXCEPTION WHEN SQLSTATE 'SCT01' THEN
    END;
  END LOOP;
END $$;

-- A first install takes back default privileges. A later run leaves the grants that were made since.
DO $$
DECLARE
  schemas oid[] := ARRAY['summaryctl'::regnamespace, 'summaryctl_private'::regnamespace];
BEGIN
  UPDATE summaryctl_private.meta SET identity = summaryctl_private.identity() WHERE identity IS NULL;
  IF FOUND THEN
    PERFORM summaryctl_private.make_private('SCHEMA', nspname, nspacl) FROM pg_catalog.pg_namespace WHERE oid = ANY (schemas);
    PERFORM summaryctl_private.make_private(oid) FROM pg_catalog.pg_class WHERE relnamespace = ANY (schemas) AND relkind IN ('r', 'v', 'S');
    PERFORM summaryctl_private.make_private('ROUTINE', oid::regprocedure::text, COALESCE(proacl, pg_catalog.acldefault('f', proowner)))
    FROM pg_catalog.pg_proc WHERE pronamespace = ANY (schemas);
    GRANT USAGE ON SCHEMA summaryctl TO PUBLIC;
    -- These are reached through the status view and a summary's index, not by name.
    GRANT EXECUTE ON FUNCTION summaryctl_private.status(), summaryctl_private.spelling_hash(anyelement) TO PUBLIC;
  END IF;
END $$;

-- The catalog's rows are data: a schema-only dump leaves them out, and a test suite's cleaner truncates them. So what
-- defines summary n is also in the schema, as the text of the function summary_<n>, which triggers keep up to date.

CREATE OR REPLACE FUNCTION summaryctl_private.recorded_ids() RETURNS SETOF integer
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY SELECT substr(proname, 9)::integer FROM pg_proc
  WHERE proname >= 'summary_0' AND proname < 'summary_:' AND pronamespace = 'summaryctl_private'::regnamespace;
END $$;

-- Reading a function's text, unlike calling it, gives the version that belongs to the caller's snapshot.
CREATE OR REPLACE FUNCTION summaryctl_private.record_of(summary integer) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT split_part(prosrc, '$json$', 2)::jsonb FROM pg_proc
    WHERE proname = ('summary_' || summary)::name AND pronamespace = 'summaryctl_private'::regnamespace);
END $$;

-- Returns the summary whose table this is, or NULL.
CREATE OR REPLACE FUNCTION summaryctl_private.recorded_summary(relation oid) RETURNS integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = 'summaryctl_guard') THEN
    RETURN NULL;
  END IF;
  RETURN COALESCE((SELECT id FROM summaryctl_private.named WHERE relid = relation), (SELECT min(id) FROM summaryctl_private.recorded_ids() id, summaryctl_private.record_of(id) content
    WHERE summaryctl_private.claimed_table((content ->> 'uid')::uuid, content ->> 'schema_name', content ->> 'table_name') = relation));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.write_record(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET IntervalStyle = 'iso_8601' AS $$
DECLARE
  routine text := format('summaryctl_private.summary_%s()', summary_id);
  body text;
BEGIN
  SELECT format('SELECT $json$%s$json$::jsonb', replace(jsonb_pretty(jsonb_strip_nulls(jsonb_build_object(
    'uid', s.uid, 'schema_name', s.schema_name, 'table_name', s.table_name, 'target', s.target, 'applied', c.applied, 'feed', NULLIF(c.feed, false),
    -- The current definition, then its pending replacement, if any.
    'definitions', (SELECT jsonb_agg(jsonb_build_object('id', d.id, 'query', d.query, 'resolved', d.resolved, 'renamed', d.renamed,
        'settings', d.settings, 'strategy', d.strategy, 'every', d.every, 'view_name', d.view_name, 'key', d.key, 'key_place', d.key_place) ORDER BY d.id <> s.definition)
      FROM summaryctl_private.definitions d WHERE d.id IN (s.definition, c.wanted))))), '$', '\u0024'))
  INTO body FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
  WHERE s.id = summary_id AND EXISTS (SELECT FROM summaryctl_private.definitions WHERE id = s.definition);
  IF body IS NULL OR body = (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure(routine)) THEN
    RETURN;
  END IF;
  -- If two sessions replace a function at the same time, the second fails with "tuple concurrently updated".
  PERFORM pg_advisory_xact_lock('summaryctl_private.summaries'::regclass::oid::integer, summary_id);
  EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS jsonb LANGUAGE sql AS %L', routine, body);
  PERFORM summaryctl_private.make_private('FUNCTION', routine, COALESCE(proacl, acldefault('f', proowner)))
  FROM pg_proc WHERE oid = to_regprocedure(routine);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.keep_record() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.write_record((to_jsonb(NEW) ->> TG_ARGV[0])::integer);
  RETURN NULL;
END $$;

DO $$
DECLARE
  t record;
BEGIN
  FOR t IN SELECT * FROM (VALUES
      ('summaryctl_private.summaries', 'id', 'definition, schema_name, table_name'),
      ('summaryctl_private.controls', 'summary', 'wanted, applied, feed'),
      ('summaryctl_private.definitions', 'summary', 'renamed, view_name')) v(name, summary, columns)
    WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = name::regclass AND tgname = 'keep_record')
  LOOP
    EXECUTE pg_catalog.format('CREATE TRIGGER keep_record AFTER UPDATE OF %s ON %s FOR EACH ROW EXECUTE FUNCTION summaryctl_private.keep_record(%L)',
      t.columns, t.name, t.summary);
  END LOOP;
  PERFORM summaryctl_private.write_record(id) FROM summaryctl_private.summaries;
END $$;

-- Lists the summaries that the schema has and the catalog lacks, in whole or in part. Every command calls it.
CREATE OR REPLACE FUNCTION summaryctl_private.lost_summaries() RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN ARRAY(
    SELECT summaryctl_private.recorded_ids()
    EXCEPT
    SELECT s.id FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
    JOIN summaryctl_private.definitions d ON d.id = s.definition LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid
    WHERE CASE WHEN p.uid IS NULL AND s.target = '' THEN summaryctl_private.claimed_table(s.uid, s.schema_name, s.table_name) IS NULL ELSE true END);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.needs_revival() RETURNS boolean
LANGUAGE sql STABLE RETURN pg_catalog.cardinality(summaryctl_private.lost_summaries()) > 0;

-- The sequences may have been restarted, or left behind by logical replication. A run that is up identifies a build by
-- its id, so an id must never be reused.
CREATE OR REPLACE FUNCTION summaryctl_private.advance_sequences() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM setval(sequence, GREATEST(highest, nextval(sequence))) FROM (VALUES
      ('summaries', (SELECT max(id) FROM summaryctl_private.summaries)),
      ('definitions', (SELECT max(id) FROM summaryctl_private.definitions)),
      ('exceptions', (SELECT max(id) FROM summaryctl_private.exceptions)),
      ('builds', GREATEST((SELECT max(id) FROM summaryctl_private.builds), pg_current_xact_id()::text::bigint))) v(name, highest),
    pg_get_serial_sequence('summaryctl_private.' || name, 'id') sequence;
END $$;

-- Puts lost summaries back in the catalog, to be rebuilt, and reports whether there were any.
CREATE OR REPLACE FUNCTION summaryctl_private.revive() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  lost record;
  s summaryctl_private.summaries;
  orphan record;
BEGIN
  IF NOT summaryctl_private.needs_revival() THEN
    RETURN false;
  END IF;
  PERFORM pg_advisory_xact_lock('summaryctl_private.summaries'::regclass::oid::integer, 0);
  FOR lost IN SELECT * FROM summaryctl_private.lost_summaries() ids, unnest(ids) id, summaryctl_private.record_of(id) content ORDER BY id LOOP
    s := jsonb_populate_record(NULL::summaryctl_private.summaries, lost.content);
    INSERT INTO summaryctl_private.summaries (id, uid, schema_name, table_name, target, definition) OVERRIDING SYSTEM VALUE
    VALUES (lost.id, s.uid, s.schema_name, s.table_name, s.target, (lost.content #>> '{definitions,0,id}')::bigint) ON CONFLICT DO NOTHING;
    INSERT INTO summaryctl_private.definitions (id, summary, query, resolved, renamed, settings, strategy, every, view_name, key, key_place) OVERRIDING SYSTEM VALUE
    SELECT d.id, lost.id, d.query, d.resolved, d.renamed, d.settings, d.strategy, d.every, d.view_name, d.key, d.key_place
    FROM jsonb_populate_recordset(NULL::summaryctl_private.definitions, lost.content -> 'definitions') d ON CONFLICT DO NOTHING;
    INSERT INTO summaryctl_private.controls (summary, wanted, applied, feed)
    VALUES (lost.id, (lost.content #>> '{definitions,1,id}')::bigint, lost.content -> 'applied', lost.content ? 'feed') ON CONFLICT DO NOTHING;
    INSERT INTO summaryctl_private.positions (uid, relation)
    SELECT s.uid, t FROM summaryctl_private.claimed_table(s.uid, s.schema_name, s.table_name) t WHERE t IS NOT NULL AND s.target = ''
    ON CONFLICT DO NOTHING;
    PERFORM summaryctl_private.invalidate(s.uid);
  END LOOP;
  PERFORM summaryctl_private.advance_sequences();
  FOR orphan IN SELECT oid::regclass::text AS name, relkind FROM pg_class WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind IN ('r', 'v')
    AND (substring(relname FROM '^(?:state|output)_(\d+)_')::bigint <> ALL (ARRAY(SELECT id FROM summaryctl_private.builds) || 0::bigint)
      OR relname ~ '^(summary|definition)_(.*_)?\d+$' AND oid <> ALL (ARRAY(SELECT COALESCE(to_regclass(view_name), 0) FROM summaryctl_private.definitions)))
  LOOP
    EXECUTE format('DROP %s IF EXISTS %s CASCADE', CASE orphan.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, orphan.name);
  END LOOP;
  RETURN true;
END $$;

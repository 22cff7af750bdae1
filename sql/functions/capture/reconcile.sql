CREATE OR REPLACE FUNCTION summaryctl_private.record_survey(s summaryctl_private.sources) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.sources SET (epoch, by_row, signature, digest, canary, members, parents, generated, first_member, last_member, unguarded) =
    (s.epoch, s.by_row, s.signature, s.digest, s.canary, s.members, s.parents, s.generated, s.first_member, s.last_member, s.unguarded),
    departed = ARRAY(SELECT unnest(departed || members) EXCEPT SELECT unnest(s.members))
  WHERE id = s.id
$$;

-- Lists the sources that have an outbox, a sequence or a function, whether or not the catalog knows them.
CREATE OR REPLACE FUNCTION summaryctl_private.installed_sources() RETURNS SETOF integer
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
  SELECT substring(relname FROM '[0-9]+')::integer FROM pg_class WHERE relname ~ '^outbox_[0-9]+(_overflows)?$' AND relnamespace = 'summaryctl_private'::regnamespace
  UNION
  SELECT substring(proname FROM '[0-9]+')::integer FROM pg_proc WHERE proname ~ '^capture_[0-9]+' AND pronamespace = 'summaryctl_private'::regnamespace
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.remove_source(source integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
  s summaryctl_private.sources;
BEGIN
  s.id := source;
  PERFORM summaryctl_private.lock_tables(summaryctl_private.with_partitions(ARRAY(SELECT relation::oid FROM summaryctl_private.present_triggers(source)))
    || to_regclass(summaryctl_private.outbox(source))::oid, 'ACCESS EXCLUSIVE');
  PERFORM summaryctl_private.run(ARRAY(SELECT DISTINCT format('DROP FUNCTION IF EXISTS %s CASCADE', function) FROM summaryctl_private.triggers(s)));
  EXECUTE format('DROP TABLE IF EXISTS %s CASCADE', summaryctl_private.outbox(source));
  PERFORM summaryctl_private.remove_overflow(source);
  DELETE FROM summaryctl_private.sources WHERE id = source;
  IF summaryctl_private.dump_is_running() THEN
    RAISE EXCEPTION 'pg_dump is running, and would fail if an outbox were dropped now' USING ERRCODE = 'lock_not_available';
  END IF;
END $$;

-- Recreates a source's capture in a new epoch, so that the summaries that read it are rebuilt. The caller has locked out
-- writers.
CREATE OR REPLACE FUNCTION summaryctl_private.start_epoch(s summaryctl_private.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statements text[];
BEGIN
  s.epoch := s.epoch + 1;
  s.by_row := (SELECT relkind = 'p' OR relhassubclass FROM pg_class WHERE oid = s.relid) OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = s.relid);
  PERFORM summaryctl_private.update_slots(s);
  statements := summaryctl_private.prepare_outbox(s);
  PERFORM summaryctl_private.resume_enqueueing(s.id);
  statements := statements || summaryctl_private.write_trigger_functions(s);
  statements := statements || summaryctl_private.drop_triggers(s, s.members);
  statements := statements || summaryctl_private.run(ARRAY(SELECT summaryctl_private.create_triggers_sql(s, member, true) FROM unnest(s.members) member));
  PERFORM summaryctl_private.record_survey(summaryctl_private.survey(s));
  RETURN statements;
END $$;

-- Brings a source's outbox, trigger functions and triggers to what its readers need, and returns the statements that it
-- ran. It blocks writes to the whole source only to start an epoch or to add a column. Once it has blocked any writes, it
-- leaves reading rows to the next call. Call it in READ COMMITTED, with a lock_timeout.
CREATE OR REPLACE FUNCTION summaryctl_private.reconcile(source_id integer) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  suspended boolean;
  s summaryctl_private.sources;
  seen summaryctl_private.sources;
  locked boolean;
  changed oid[];
  triggers text[];
  lacking oid[];
  statements text[] := '{}';
BEGIN
  PERFORM summaryctl_private.recover() WHERE summaryctl_private.is_restored();
  suspended := (SELECT m.suspended FROM summaryctl_private.meta m FOR SHARE);
  SELECT * INTO s FROM summaryctl_private.sources WHERE id = source_id FOR UPDATE;
  IF NOT EXISTS (SELECT FROM summaryctl_private.reads r JOIN pg_class c ON c.oid = s.relid WHERE r.source = source_id) THEN
    PERFORM summaryctl_private.remove_source(source_id);
    RETURN statements;
  ELSIF suspended THEN
    RETURN statements;
  END IF;

  INSERT INTO summaryctl_private.canary SELECT WHERE summaryctl_private.canary_token() IS NULL;
  seen := summaryctl_private.survey(s);
  locked := summaryctl_private.missed_changes(s, seen) OR summaryctl_private.lacks_columns(s);
  IF locked THEN
    PERFORM summaryctl_private.lock_tables(seen.members, 'SHARE ROW EXCLUSIVE');
    seen := summaryctl_private.survey(s);
    IF summaryctl_private.missed_changes(s, seen) THEN
      RETURN summaryctl_private.start_epoch(seen);
    END IF;
  END IF;

  IF summaryctl_private.slots_differ(s) THEN
    PERFORM summaryctl_private.update_slots(s);
    statements := summaryctl_private.prepare_outbox(s);
  END IF;
  IF s.shape IS DISTINCT FROM summaryctl_private.outline(s) THEN
    statements := statements || summaryctl_private.prepare_outbox(s);
    statements := statements || summaryctl_private.write_trigger_functions(s);
  END IF;

  changed := summaryctl_private.changed_members(s, seen);
  SELECT array_agg(statement), array_agg(member) INTO triggers, lacking
  FROM unnest(changed) member, summaryctl_private.create_triggers_sql(s, member, false) statement;
  IF triggers IS NOT NULL THEN
    BEGIN
      PERFORM summaryctl_private.lock_tables(summaryctl_private.with_partitions(lacking), 'SHARE ROW EXCLUSIVE');
      RETURN statements || summaryctl_private.run(triggers);
    EXCEPTION WHEN lock_not_available THEN
      -- A partition that is being loaded has its row trigger from its parent, and can get its TRUNCATE trigger later.
      IF EXISTS (SELECT FROM unnest(triggers) t WHERE t !~ '^CREATE OR REPLACE TRIGGER summaryctl_\d+_truncate |^ALTER .* summaryctl_\d+_truncate$') THEN
        RAISE;
      END IF;
    END;
  END IF;
  IF locked AND changed <> '{}' THEN
    RETURN statements;
  ELSIF (seen.digest, seen.canary, seen.signature) IS DISTINCT FROM (s.digest, s.canary, s.signature) THEN
    PERFORM summaryctl_private.record_survey(seen);
    PERFORM summaryctl_private.follow_members(s, seen);
  ELSIF s.unguarded <> '{}' THEN
    statements := statements || summaryctl_private.guard_members(s);
  END IF;
  RETURN statements || (SELECT summaryctl_private.release_departed(o) FROM summaryctl_private.sources o WHERE id = s.id AND departed <> '{}');
END $$;

-- Says whether a source's readers have to wait for reconcile.
CREATE OR REPLACE FUNCTION summaryctl_private.is_behind(source integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = on SET jit = off AS $$
BEGIN
  RETURN EXISTS (SELECT FROM summaryctl_private.sources s, summaryctl_private.meta m WHERE s.id = source AND NOT m.suspended
    AND (s.canary = summaryctl_private.canary_token()
      AND s.digest = (SELECT * FROM summaryctl_private.catalog_digest(s.id, s.relid, s.parents, s.generated, s.first_member, s.last_member, s.unguarded))) IS NOT TRUE);
END $$;

-- Lists the sources whose capture is more, or less, than their readers need.
CREATE OR REPLACE FUNCTION summaryctl_private.untidy() RETURNS SETOF integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN QUERY
  SELECT s.id FROM summaryctl_private.sources s, summaryctl_private.meta m
  WHERE NOT EXISTS (SELECT FROM summaryctl_private.reads r WHERE r.source = s.id) OR summaryctl_private.is_behind(s.id)
    OR NOT m.suspended AND (s.departed <> '{}' OR s.unguarded <> '{}' OR s.shape IS DISTINCT FROM summaryctl_private.outline(s) OR summaryctl_private.slots_differ(s))
  UNION ALL
  SELECT stale FROM summaryctl_private.installed_sources() stale WHERE stale NOT IN (SELECT id FROM summaryctl_private.sources)
    -- A summary that is about to be built may take it over.
    AND NOT EXISTS (SELECT FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
      WHERE s.building AND s.state = 'live' AND NOT c.paused);
END $$;

-- Reuses the triggers and outbox that recover left on a table, if any, so that their names do not change: test cleaners
-- cache table names, and schema dumps are compared with each other.
CREATE OR REPLACE FUNCTION summaryctl_private.take_over_capture(relation oid, is_alone boolean) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  taken integer;
BEGIN
  INSERT INTO summaryctl_private.sources (id, relid, alone) OVERRIDING SYSTEM VALUE
  SELECT stale, relation, is_alone FROM summaryctl_private.installed_sources() stale
  WHERE CASE WHEN stale NOT IN (SELECT id FROM summaryctl_private.sources) THEN (
    SELECT bool_or(t.relation = take_over_capture.relation) AND bool_and(t.relation = ANY (summaryctl_private.with_partitions(ARRAY[take_over_capture.relation])))
    FROM summaryctl_private.present_triggers(stale) t) END
  LIMIT 1 ON CONFLICT DO NOTHING RETURNING id INTO taken;
  IF to_regclass(summaryctl_private.outbox(taken)) IS NOT NULL THEN
    -- The transaction ids in the old rows may come from another database.
    EXECUTE format('DELETE FROM %s', summaryctl_private.outbox(taken));
  END IF;
  RETURN taken;
END $$;

-- Records that a definition reads some columns of a table, and returns the statements that were run to capture them.
CREATE OR REPLACE FUNCTION summaryctl_private.capture(definition_id bigint, relation oid, is_alone boolean, columns smallint[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source_id integer;
  number integer;
BEGIN
  PERFORM summaryctl_private.recover() WHERE summaryctl_private.is_restored();
  IF (SELECT suspended FROM summaryctl_private.meta) THEN
    RAISE EXCEPTION 'capture is suspended' USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run SELECT summaryctl.resume_capture().';
  END IF;
  SELECT id INTO source_id FROM summaryctl_private.sources WHERE relid = relation AND alone = is_alone FOR UPDATE;
  IF source_id IS NULL THEN
    source_id := summaryctl_private.take_over_capture(relation, is_alone);
  END IF;
  WHILE source_id IS NULL LOOP
    -- The sequence may have been restarted under outboxes that are still there.
    number := nextval('summaryctl_private.sources_id_seq');
    INSERT INTO summaryctl_private.sources (id, relid, alone) OVERRIDING SYSTEM VALUE
    SELECT number, relation, is_alone WHERE number NOT IN (SELECT summaryctl_private.installed_sources())
    ON CONFLICT (relid, alone) DO UPDATE SET alone = is_alone RETURNING id INTO source_id;
  END LOOP;
  INSERT INTO summaryctl_private.reads (definition, source, attnums) VALUES (definition_id, source_id, columns)
  ON CONFLICT (definition, source) DO UPDATE SET attnums = columns;
  RETURN summaryctl_private.reconcile(source_id);
END $$;

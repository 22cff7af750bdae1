-- Lists a build's state tables and output view. The prefix match is written as a range so that it uses the index on
-- pg_class.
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
  PERFORM summaryctl_private.remove_builds(summary, NULL), summaryctl_private.clear_feed(summary);
  PERFORM summaryctl_private.set_feed(summary, false) WHERE keep_table;
  DELETE FROM summaryctl_private.positions p WHERE uid = summary RETURNING p.relation INTO relation;
  IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind = 'r') THEN
    RETURN;
  ELSIF NOT keep_table THEN
    EXECUTE format('DROP TABLE %s', relation);
    RETURN;
  END IF;
  EXECUTE format('DROP TRIGGER IF EXISTS summaryctl_guard ON %s; DROP TRIGGER IF EXISTS summaryctl_replica ON %1$s', relation);
  FOR own_index IN SELECT c.oid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
      WHERE i.indrelid = relation AND c.relname ~ '^summaryctl_[0-9a-f]{32}$' LOOP
    EXECUTE format('DROP INDEX %s', own_index);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.state_bytes(build bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE(sum(pg_total_relation_size(oid)), 0)::bigint FROM summaryctl_private.relations_of(build)
$$;

-- Drops what a summary's earlier builds left, unless a dump may have listed it.
CREATE OR REPLACE FUNCTION summaryctl_private.remove_earlier_builds(summary uuid, keep bigint, keep_index name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  stale regclass[] := ARRAY(SELECT c.oid FROM summaryctl_private.positions p JOIN pg_index i ON i.indrelid = p.relation
    JOIN pg_class c ON c.oid = i.indexrelid WHERE p.uid = summary AND c.relname ~ '^summaryctl_[0-9a-f]{32}$' AND c.relname <> keep_index);
  -- A build gets another view of the table whenever the bound of its frozen rows moves.
  views regclass[] := ARRAY(SELECT c.oid FROM summaryctl_private.builds b, summaryctl_private.relations_of(b.id) c
    WHERE b.id = keep AND c.relkind = 'v' AND c.oid <> to_regclass(b.content #>> '{Plan,View}'));
BEGIN
  IF stale = '{}' AND views = '{}' AND NOT EXISTS (SELECT FROM summaryctl_private.builds WHERE uid = summary AND id <> keep) THEN
    RETURN;
  END IF;
  PERFORM summaryctl_private.remove_builds(summary, keep);
  IF views <> '{}' THEN
    EXECUTE 'DROP VIEW ' || array_to_string(views, ', ');
  END IF;
  IF stale <> '{}' THEN
    EXECUTE 'DROP INDEX ' || array_to_string(stale, ', ');
  END IF;
  IF summaryctl_private.dump_is_running() THEN
    RAISE EXCEPTION 'a dump is running' USING ERRCODE = 'lock_not_available';
  END IF;
END $$;

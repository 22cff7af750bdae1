-- The source database records whether a summary is to have a feed. Its table has one if it has these triggers.

CREATE OR REPLACE FUNCTION summaryctl_private.has_feed(relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname ^@ 'summaryctl_feed_');
END $$;

-- Returns the statements that give a summary's table the triggers of a feed, or take them away.
CREATE OR REPLACE FUNCTION summaryctl_private.feed_sql(summary uuid, is_wanted boolean) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  target regclass := (SELECT c.oid FROM summaryctl_private.positions p JOIN pg_class c ON c.oid = p.relation WHERE p.uid = summary);
BEGIN
  RETURN ARRAY(SELECT statement FROM (VALUES
      ('summaryctl_feed_insert', 'AFTER INSERT', 'REFERENCING NEW TABLE AS new_rows'),
      ('summaryctl_feed_update', 'AFTER UPDATE', 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows'),
      ('summaryctl_feed_delete', 'AFTER DELETE', 'REFERENCING OLD TABLE AS old_rows'),
      ('summaryctl_feed_truncate', 'BEFORE TRUNCATE', '')) w(name, event, tables)
    LEFT JOIN pg_trigger t ON t.tgrelid = target AND t.tgname = name, unnest(ARRAY[
      CASE WHEN is_wanted AND t.oid IS NULL THEN
        format('CREATE TRIGGER %s %s ON %s %s FOR EACH STATEMENT EXECUTE FUNCTION summaryctl_private.log_changes(%L)', name, event, target, tables, summary) END,
      CASE WHEN is_wanted AND t.tgenabled IS DISTINCT FROM 'A' THEN format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %s', target, name) END,
      CASE WHEN NOT is_wanted AND t.oid IS NOT NULL THEN format('DROP TRIGGER %s ON %s', name, target) END]) WITH ORDINALITY s(statement, step)
    WHERE statement IS NOT NULL AND target IS NOT NULL ORDER BY step);
END $$;

-- Gives a summary's table a feed or none. If that changes anything, the log starts anew. The caller holds the apply lock.
CREATE OR REPLACE FUNCTION summaryctl_private.set_feed(summary uuid, is_wanted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  statements text[] := summaryctl_private.feed_sql(summary, is_wanted);
BEGIN
  IF statements <> '{}' THEN
    PERFORM summaryctl_private.lock_tables(ARRAY[relation::oid], CASE WHEN is_wanted THEN 'SHARE ROW EXCLUSIVE' ELSE 'ACCESS EXCLUSIVE' END)
    FROM summaryctl_private.positions WHERE uid = summary;
    PERFORM summaryctl_private.run(statements), summaryctl_private.clear_feed(summary);
    INSERT INTO summaryctl_private.feeds (uid, commit_id) SELECT summary, uuid_hash_extended(gen_random_uuid(), 0) WHERE is_wanted;
  END IF;
END $$;

-- Records whether a summary is to have a feed; NULL changes nothing. A table in this database follows at once.
CREATE OR REPLACE FUNCTION summaryctl_private.want_feed(summary_id integer, is_wanted boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s record;
BEGIN
  UPDATE summaryctl_private.controls SET feed = is_wanted WHERE summary = summary_id AND feed <> is_wanted;
  SELECT m.uid, c.feed INTO STRICT s FROM summaryctl_private.summaries m JOIN summaryctl_private.controls c ON c.summary = m.id WHERE m.id = summary_id;
  IF summaryctl_private.feed_sql(s.uid, s.feed) <> '{}' THEN
    PERFORM summaryctl_private.lock_summary(s.uid);
    PERFORM summaryctl_private.set_feed(s.uid, s.feed);
  END IF;
END $$;

-- A feed's log is written by triggers on the summary's table, so it has every change, in the commit that makes it. All
-- of this runs in the database that holds the table.

CREATE OR REPLACE FUNCTION summaryctl_private.feed_limit() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN COALESCE((SELECT feed_max_bytes FROM summaryctl_private.meta), 67108864); END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.held_keys(held jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE RETURN pg_catalog.jsonb_path_query_array(held, '$[*].key');

-- Deletes the start of a feed's log: what is older than a time, and enough to leave an eighth of its limit free.
CREATE OR REPLACE FUNCTION summaryctl_private.trim_feed(summary uuid, older_than timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
  head summaryctl_private.feeds := (SELECT f FROM summaryctl_private.feeds f WHERE uid = summary);
  room bigint := summaryctl_private.feed_limit() / 8 * 7;
  kept bigint := (SELECT place FROM summaryctl_private.feed_log WHERE uid = summary AND bytes >= head.bytes - room AND logged_at >= older_than ORDER BY place LIMIT 1);
BEGIN
  DELETE FROM summaryctl_private.feed_log WHERE uid = summary AND place = ANY (ARRAY(
    SELECT place FROM summaryctl_private.feed_log WHERE uid = summary AND place < COALESCE(kept, head.place + 1) FOR UPDATE SKIP LOCKED));
EXCEPTION WHEN serialization_failure THEN
  RETURN; -- another session has just trimmed it
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.clear_feed(summary uuid) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  DELETE FROM summaryctl_private.feeds WHERE uid = summary;
  DELETE FROM summaryctl_private.feed_log WHERE uid = summary;
  DELETE FROM summaryctl_private.feed_starts WHERE uid = summary;
$$;

-- Adds one part to a feed's log, and keeps the log within its size. Its callers fix the search path.
CREATE OR REPLACE FUNCTION summaryctl_private.log_part(summary uuid, old_rows text[], new_rows text[], size bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  before summaryctl_private.feeds;
  id bigint;
  step bigint := GREATEST(summaryctl_private.feed_limit() / 8, 1);
BEGIN
  SELECT * INTO before FROM summaryctl_private.feeds WHERE uid = summary FOR NO KEY UPDATE;
  IF NOT FOUND THEN
    PERFORM summaryctl_private.clear_feed(summary);
    INSERT INTO summaryctl_private.feeds (uid) VALUES (summary) RETURNING * INTO before;
  END IF;
  id := CASE WHEN before.writer = pg_current_xact_id() THEN before.commit_id ELSE uuid_hash_extended(gen_random_uuid(), 0) END;
  size := size + 200; -- the part's own row and index entry
  WITH moved AS (
    UPDATE summaryctl_private.feeds SET place = place + 1, commit_id = id, writer = pg_current_xact_id(), bytes = bytes + size WHERE uid = summary)
  INSERT INTO summaryctl_private.feed_log VALUES (summary, before.place + 1, id, before.commit_id, before.bytes, clock_timestamp(),
    (SELECT summaryctl_private.held_keys(held) FROM summaryctl_private.positions WHERE uid = summary), old_rows, new_rows);
  IF (before.bytes + size) / step > before.bytes / step THEN
    PERFORM summaryctl_private.trim_feed(summary, '-infinity');
  END IF;
END $$;

-- Logs what a statement did to a summary's table. Its settings decide the text of values, and readers use them too.
CREATE OR REPLACE FUNCTION summaryctl_private.log_changes() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET bytea_output = 'hex' SET lc_monetary = 'C' SET quote_all_identifiers = off AS $$
#variable_conflict use_variable
DECLARE
  changes refcursor;
  was text;
  now_is text;
  olds text[];
  news text[];
  size bigint := 0;
BEGIN
  -- A subscription brings the publisher's log, or none.
  IF summaryctl_private.is_subscription() THEN
    RETURN NULL;
  ELSIF TG_OP = 'INSERT' THEN
    OPEN changes NO SCROLL FOR SELECT NULL, concat(ROW(n.*)) FROM new_rows n;
  ELSIF TG_OP = 'DELETE' THEN
    OPEN changes NO SCROLL FOR SELECT concat(ROW(o.*)), NULL FROM old_rows o;
  ELSIF TG_OP = 'UPDATE' THEN
    -- The plan is kept for statements of any size, and a FULL JOIN is never a nested loop.
    OPEN changes NO SCROLL FOR SELECT o.image, n.image FROM (SELECT row_number() OVER (), concat(ROW(o.*)) FROM old_rows o) o(place, image)
      FULL JOIN (SELECT row_number() OVER (), concat(ROW(n.*)) FROM new_rows n) n(place, image) ON o.place = n.place;
  ELSE
    OPEN changes NO SCROLL FOR EXECUTE format('SELECT concat(ROW(t.*)), NULL FROM ONLY %s t', TG_RELID::regclass);
  END IF;
  LOOP
    FETCH changes INTO was, now_is;
    EXIT WHEN NOT FOUND;
    CONTINUE WHEN was = now_is;
    olds := array_append(olds, was);
    news := array_append(news, now_is);
    size := size + COALESCE(octet_length(was), 0) + COALESCE(octet_length(now_is), 0) + 12;
    IF size > 65536 THEN
      PERFORM summaryctl_private.log_part(TG_ARGV[0]::uuid, olds, news, size);
      olds := NULL;
      news := NULL;
      size := 0;
    END IF;
  END LOOP;
  CLOSE changes;
  IF size > 0 THEN
    PERFORM summaryctl_private.log_part(TG_ARGV[0]::uuid, olds, news, size);
  END IF;
  RETURN NULL;
END $$;

-- A commit that holds or heals a key may change no row, so it gets a part with no changes.
CREATE OR REPLACE FUNCTION summaryctl_private.log_held_keys() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF summaryctl_private.held_keys(OLD.held) IS DISTINCT FROM summaryctl_private.held_keys(NEW.held) AND summaryctl_private.has_feed(NEW.relation)
      AND NOT summaryctl_private.is_subscription() THEN
    PERFORM summaryctl_private.log_part(NEW.uid, '{}', '{}', 0);
  END IF;
  RETURN NULL;
END $$;

DO $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = 'summaryctl_private.positions'::regclass AND tgname = 'log_held_keys') THEN
    CREATE TRIGGER log_held_keys AFTER UPDATE OF held ON summaryctl_private.positions FOR EACH ROW
    WHEN (OLD.held IS NOT NULL OR NEW.held IS NOT NULL) EXECUTE FUNCTION summaryctl_private.log_held_keys();
    ALTER TABLE summaryctl_private.positions ENABLE ALWAYS TRIGGER log_held_keys;
  END IF;
END $$;

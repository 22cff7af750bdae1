-- Handles member tables (partitions and inheritance children) that are attached or detached. The work reads and locks
-- only the member concerned.

-- Lists the members that are new since an earlier survey, whose triggers or parent have been touched, or that may have
-- been truncated before they had the trigger for that.
CREATE OR REPLACE FUNCTION summaryctl_private.changed_members(earlier summaryctl_private.sources, later summaryctl_private.sources) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT DISTINCT key::oid FROM (
    (SELECT * FROM jsonb_each(later.signature -> 'members') EXCEPT SELECT * FROM jsonb_each(earlier.signature -> 'members'))
    UNION ALL
    (SELECT * FROM jsonb_each(later.signature -> 'unguarded') EXCEPT SELECT * FROM jsonb_each(earlier.signature -> 'unguarded'))) m ORDER BY 1)
$$;

-- Enqueues the rows of a new member. Its changes since it was attached are already in the outbox, not yet applied, so the
-- same statement cancels them out. It reports false if that cannot be done.
CREATE OR REPLACE FUNCTION summaryctl_private.enqueue_member(s summaryctl_private.sources, member regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET row_security = off AS $$
DECLARE
  columns summaryctl_private.captured_column[] := summaryctl_private.captured_columns(s);
  part text := format('%L::oid', member::oid);
  doubtful boolean;
BEGIN
  PERFORM summaryctl_private.lock_tables(ARRAY[member::oid], 'ACCESS SHARE');
  -- Changes from an earlier time that it was attached cannot be cancelled out, nor can a truncation.
  EXECUTE summaryctl_private.fill($sql$SELECT EXISTS (SELECT FROM {outbox} WHERE part = $1 AND (op IN ('T', 'L')
      OR age(xid::xid) > (SELECT min(age(xmin)) FROM pg_inherits WHERE inhrelid = $1) OR pg_visible_in_snapshot(xid, ($2)[1])))
    OR EXISTS (SELECT FROM ONLY {member} r WHERE {too_large})$sql$,
    'outbox', summaryctl_private.outbox(s.id), 'member', member::text, 'too_large', COALESCE(summaryctl_private.too_large_sql(columns, 'r'), 'false'))
  INTO doubtful USING member::oid, ARRAY(SELECT p.snapshot FROM summaryctl_private.reads r JOIN summaryctl_private.positions p USING (definition)
    WHERE r.source = s.id AND p.snapshot IS NOT NULL ORDER BY pg_snapshot_xmax(p.snapshot) DESC LIMIT 1);
  IF NOT doubtful THEN
    EXECUTE summaryctl_private.fill($sql$WITH taken_back AS (
        INSERT INTO {outbox} (op, part{names}) SELECT CASE c.w WHEN 1 THEN 'D' ELSE 'I' END::"char", c.part{arrays} FROM ({changes}) c WHERE c.part = {part})
      {enqueue_rows}$sql$,
      'outbox', summaryctl_private.outbox(s.id), 'part', part, 'names', summaryctl_private.array_names_sql(columns),
      'changes', summaryctl_private.changes_sql(s.id, ARRAY(SELECT attnum FROM unnest(columns))),
      'arrays', summaryctl_private.arrays_sql(ARRAY(SELECT (c.attnum, 'a' || c.attnum, c.type, 'same', c.varlena, c.wire, c.place)::summaryctl_private.captured_column
        FROM unnest(columns) c), '{first}', 'c'),
      'enqueue_rows', summaryctl_private.enqueue_rows_sql(s.id, columns, 'INSERT', part, NULL, 'ONLY ' || member::text));
  END IF;
  RETURN NOT doubtful;
EXCEPTION WHEN insufficient_privilege THEN
  RETURN false;
END $$;

-- Enqueues the changes for members that were attached or detached between two surveys. The later survey is recorded
-- already.
CREATE OR REPLACE FUNCTION summaryctl_private.follow_members(earlier summaryctl_private.sources, later summaryctl_private.sources) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  member oid;
BEGIN
  FOR member IN SELECT oid FROM pg_class WHERE oid = ANY (summaryctl_private.changed_members(earlier, later)) AND relkind = 'r' LOOP
    IF (CASE WHEN member = ANY (earlier.members) THEN true ELSE NOT summaryctl_private.enqueue_member(later, member) END) THEN
      EXECUTE summaryctl_private.enqueue_reset_sql(later.id, 'L', member::text);
    END IF;
  END LOOP;
  FOR member IN SELECT unnest(earlier.members) EXCEPT SELECT unnest(later.members) LOOP
    EXECUTE summaryctl_private.enqueue_reset_sql(later.id, 'T', member::text);
  END LOOP;
  UPDATE summaryctl_private.sources SET followed = pg_current_xact_id() WHERE id = later.id
    AND (earlier.signature -> 'members' <> later.signature -> 'members' OR summaryctl_private.changed_members(earlier, later) <> '{}');
END $$;

-- Drops the triggers of the tables that have left a source, unless those are busy; no summary waits for this.
CREATE OR REPLACE FUNCTION summaryctl_private.release_departed(s summaryctl_private.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
  statements text[];
BEGIN
  statements := summaryctl_private.drop_triggers(s, s.departed);
  UPDATE summaryctl_private.sources SET departed = '{}' WHERE id = s.id;
  RETURN statements;
EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN
  RETURN '{}';
END $$;

-- Adds the TRUNCATE trigger to members that were too busy to lock when they were attached; no summary waits for this.
CREATE OR REPLACE FUNCTION summaryctl_private.guard_members(s summaryctl_private.sources) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
  statements text[];
  guarded summaryctl_private.sources;
BEGIN
  PERFORM summaryctl_private.lock_tables(s.unguarded, 'SHARE ROW EXCLUSIVE');
  statements := ARRAY(SELECT summaryctl_private.create_triggers_sql(s, member, false) FROM unnest(s.unguarded) member);
  IF (summaryctl_private.survey(s)).signature <> s.signature THEN
    RETURN '{}';
  END IF;
  PERFORM summaryctl_private.run(statements);
  guarded := summaryctl_private.survey(s);
  -- Record the new survey only if these triggers are the only difference, or another change would go unnoticed.
  IF (guarded.signature - '{members, unguarded}'::text[], guarded.members, guarded.canary) IS DISTINCT FROM (s.signature - '{members, unguarded}'::text[], s.members, s.canary)
      OR NOT summaryctl_private.changed_members(s, guarded) <@ s.unguarded THEN
    RAISE lock_not_available;
  END IF;
  PERFORM summaryctl_private.record_survey(guarded);
  RETURN statements;
EXCEPTION WHEN lock_not_available THEN
  RETURN '{}';
END $$;

-- The first release's triggers and outboxes stay until reconcile replaces them, so this locks no source. Every
-- summary is then rebuilt by difference, which takes in its pending changes.
DROP FUNCTION IF EXISTS summaryctl_private.signature, summaryctl_private.enqueue_sql, summaryctl_private.enqueue_statement_sql,
  summaryctl_private.capture_sql, summaryctl_private.trigger_sql, summaryctl_private.accounted_for, summaryctl_private.lock_source,
  summaryctl_private.wanted_columns;

-- A captured column is the element at its place in the outbox's array v_<wire>.
DELETE FROM summaryctl_private.slots;
ALTER TABLE summaryctl_private.slots DROP slot, DROP packable, ADD wire text NOT NULL, ADD place integer NOT NULL,
  ADD PRIMARY KEY (source, attnum);

UPDATE summaryctl_private.sources SET signature = NULL, shape = '';
ALTER TABLE summaryctl_private.sources
  ADD digest text, -- of the catalog rows behind the signature
  ADD canary uuid,
  ADD followed xid8, -- the last transaction that enqueued the coming or going of a member
  -- Where the digest has to look:
  ADD parents oid[] NOT NULL DEFAULT '{}', -- the members that may have children
  ADD generated oid[] NOT NULL DEFAULT '{}', -- the members that have generated columns
  ADD first_member oid,
  ADD last_member oid,
  ADD departed oid[] NOT NULL DEFAULT '{}'; -- former members that still have triggers

-- What a trigger function has to know of a column. The name is NULL once the column is gone.
CREATE TYPE summaryctl_private.captured_column AS (
  attnum smallint, name text, type oid, form text, varlena boolean, wire text, place integer
);

-- The identity no longer has the timeline, its second part.
UPDATE summaryctl_private.meta SET identity = pg_catalog.regexp_replace(identity, '/[0-9A-F]{8}/', '/')
WHERE identity ~ '^[^/]*(/[^/]*){3}$';

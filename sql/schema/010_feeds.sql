ALTER TABLE summaryctl_private.meta ADD feed_max_bytes bigint;
ALTER TABLE summaryctl_private.controls ADD feed boolean NOT NULL DEFAULT false;
ALTER TABLE summaryctl_private.positions ADD key_place integer; -- in a target, which has no definitions

-- The end of each feed's log. Only a transaction that writes the summary updates it.
CREATE TABLE summaryctl_private.feeds (
  uid uuid PRIMARY KEY,
  place bigint NOT NULL DEFAULT 0,
  commit_id bigint NOT NULL DEFAULT 0,
  writer xid8,
  bytes bigint NOT NULL DEFAULT 0 -- of all that was ever logged
) WITH (fillfactor = 20);

-- One row is a part of a commit: some changes, each a row as it was and as it is, in the text of a record.
CREATE TABLE summaryctl_private.feed_log (
  uid uuid,
  place bigint,
  commit_id bigint NOT NULL, -- random, so that no other history has it
  previous_id bigint NOT NULL, -- the commit_id of the part before
  bytes bigint NOT NULL, -- of the log before this part
  logged_at timestamptz NOT NULL,
  held jsonb,
  olds text[] NOT NULL,
  news text[] NOT NULL,
  PRIMARY KEY (uid, place)
);
ALTER TABLE summaryctl_private.feed_log ALTER olds SET STORAGE EXTERNAL, ALTER news SET STORAGE EXTERNAL;

-- Where a feed's present history was first published to NATS.
CREATE TABLE summaryctl_private.feed_starts (uid uuid PRIMARY KEY, history text NOT NULL, place bigint NOT NULL);

-- A reader sets this, so that its commit flushes the log that it has read.
CREATE SEQUENCE summaryctl_private.feed_flushes;

-- The function gains a parameter, and the trigger a column.
DROP ROUTINE IF EXISTS summaryctl.define;
DROP TRIGGER IF EXISTS keep_record ON summaryctl_private.controls;

-- The function gains a column. Its view keeps its grants and readers, so the old one goes once the view has moved.
IF pg_catalog.to_regprocedure('summaryctl_private.status()') IS NOT NULL THEN
  ALTER FUNCTION summaryctl_private.status() RENAME TO status_1;
END IF;

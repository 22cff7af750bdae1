-- The members that lack their TRUNCATE trigger so far, and whose files the digest therefore watches.
ALTER TABLE summaryctl_private.sources ADD unguarded oid[] NOT NULL DEFAULT '{}';
DROP FUNCTION IF EXISTS summaryctl_private.catalog_digest, summaryctl_private.enqueue_rows_sql;

ALTER TABLE summaryctl_private.positions
  ADD fills bigint NOT NULL DEFAULT 0, -- how often its state was filled
  ADD busy_seconds double precision NOT NULL DEFAULT 0, -- of all its batches and builds
  ADD batch_seconds double precision NOT NULL DEFAULT 0; -- what a batch costs however small it is

-- The function gains a column. Its view keeps its grants and readers, so the old one goes once the view has moved.
IF pg_catalog.to_regprocedure('summaryctl_private.status()') IS NOT NULL THEN
  ALTER FUNCTION summaryctl_private.status() RENAME TO status_1;
END IF;

-- A stored plan lists the steps of a batch, where it had one statement.
UPDATE summaryctl_private.definitions SET explanation = explanation - 'Shown' || pg_catalog.jsonb_build_object('Steps',
  pg_catalog.jsonb_build_array(pg_catalog.jsonb_build_object('Name', 'apply changes', 'SQL', explanation -> 'Shown')))
WHERE explanation ->> 'Shown' <> '';

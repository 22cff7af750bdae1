-- Why a summary, or the producer, does not advance.
CREATE TABLE summaryctl_private.stalls (
  summary integer PRIMARY KEY, -- 0 is the producer
  cause text NOT NULL, -- one of a few words, fit for a metric's label
  detail text NOT NULL,
  noted_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
  applied_at timestamptz -- of the summary's position; once that moves, the stall is over
) WITH (fillfactor = 20);

-- Version 1 kept these in the error of a live summary, which now holds only notes that outlast a batch.
UPDATE summaryctl_private.summaries SET error = NULL WHERE state = 'live' AND NOT pg_catalog.starts_with(error, 'its new query was not built');

-- The function gains columns. Its view keeps its grants and readers, so the old one goes once the view has moved.
IF pg_catalog.to_regprocedure('summaryctl_private.status()') IS NOT NULL THEN
  ALTER FUNCTION summaryctl_private.status() RENAME TO status_1;
END IF;

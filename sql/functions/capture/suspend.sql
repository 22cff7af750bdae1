-- Makes every trigger do nothing, at once and without locking a table. Summaries keep their last contents.
CREATE OR REPLACE FUNCTION summaryctl.suspend_capture() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.recover();
  UPDATE summaryctl_private.meta SET suspended = true;
  UPDATE summaryctl_private.sources SET signature = NULL, digest = NULL;
  -- This includes trigger functions that a restore left behind.
  PERFORM summaryctl_private.run(ARRAY(
    SELECT format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L', oid::regprocedure, 'BEGIN RETURN NULL; END')
    FROM pg_proc WHERE pronamespace = 'summaryctl_private'::regnamespace AND proname ~ '^capture_[0-9]+'));
END $$;

-- Lets summaryctl run restore the triggers and rebuild the summaries.
CREATE OR REPLACE FUNCTION summaryctl.resume_capture() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.meta SET suspended = false
$$;

-- Makes every trigger do nothing, at once and without locking a table. Summaries keep their last contents.
CREATE OR REPLACE FUNCTION summaryctl.suspend_capture() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  s summaryctl_private.sources;
BEGIN
  UPDATE summaryctl_private.meta SET suspended = true;
  FOR s IN UPDATE summaryctl_private.sources SET signature = NULL RETURNING * LOOP
    EXECUTE summaryctl_private.capture_sql(s);
  END LOOP;
END $$;

-- Lets summaryctl run restore the triggers and rebuild the summaries.
CREATE OR REPLACE FUNCTION summaryctl.resume_capture() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  UPDATE summaryctl_private.meta SET suspended = false
$$;

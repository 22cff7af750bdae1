-- Brings the guard triggers and the frozen bounds of existing summaries up to date.
DO $$
DECLARE
  summary uuid;
BEGIN
  PERFORM summaryctl_private.restore_guards();
  FOR summary IN SELECT uid FROM summaryctl_private.frozen LOOP
    BEGIN
      PERFORM summaryctl_private.settle_bound(summary);
    EXCEPTION WHEN data_exception OR undefined_object THEN
      CONTINUE; -- its label or type was renamed, which the summary's status says
    END;
  END LOOP;
END $$;

-- Removes every trigger, index and schema of summaryctl's. Summaries stay behind as plain tables.
-- Safe to run again, and inside a transaction.
DO $$
BEGIN
  PERFORM pg_catalog.pg_advisory_xact_lock(1935868416, 0);
  IF pg_catalog.to_regnamespace('summaryctl_private') IS NULL THEN
    RETURN;
  END IF;
  PERFORM pg_catalog.set_config('client_min_messages', 'warning', true);
  PERFORM summaryctl_private.remove_output(uid, true) FROM summaryctl_private.positions;
  DROP SCHEMA summaryctl, summaryctl_private CASCADE;
END $$;

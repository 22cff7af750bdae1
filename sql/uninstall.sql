-- Removes every trigger, index and schema of summaryctl's. Summaries stay behind as plain tables.
-- Safe to run again, and inside a transaction.
DO $$
BEGIN
  PERFORM pg_catalog.set_config('client_min_messages', 'warning', true);
  IF pg_catalog.to_regprocedure('summaryctl_private.lock_class(text)') IS NOT NULL THEN
    PERFORM pg_catalog.pg_advisory_xact_lock(summaryctl_private.lock_class('install'), 0);
    PERFORM summaryctl_private.recover();
    PERFORM summaryctl_private.lock_tables(summaryctl_private.with_partitions(ARRAY(
      SELECT t.relation::oid FROM summaryctl_private.installed_sources() source, summaryctl_private.present_triggers(source) t
      UNION SELECT relation::oid FROM summaryctl_private.positions)), 'ACCESS EXCLUSIVE');
    PERFORM summaryctl_private.release_fresh_views();
  END IF;
  IF pg_catalog.to_regclass('summaryctl_private.positions') IS NOT NULL THEN
    PERFORM summaryctl_private.remove_output(uid, true) FROM summaryctl_private.positions;
  END IF;
  DROP SCHEMA IF EXISTS summaryctl, summaryctl_private CASCADE;
END $$;

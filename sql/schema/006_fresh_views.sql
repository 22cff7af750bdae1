-- What a fresh view needs of a build's plan. NULL until summaryctl run has compiled it.
ALTER TABLE summaryctl_private.builds DROP fresh_body, ADD fresh jsonb;

-- A fresh view shows this value to its functions, which prove by it that they were not called directly.
CREATE TABLE summaryctl_private.token (value uuid PRIMARY KEY DEFAULT pg_catalog.gen_random_uuid());

DROP FUNCTION IF EXISTS summaryctl_private.fresh_changes_sql, summaryctl_private.create_changes_function,
  summaryctl_private.create_changes_functions, summaryctl_private.fresh_view_sql, summaryctl_private.stale_inputs,
  summaryctl_private.query_over_sources, summaryctl_private.rows_in_new_snapshot, summaryctl_private.recorded_definition,
  summaryctl_private.attachments;

-- Fresh views call these. They go once the views have been replaced, in finish/upgrade_fresh_views.sql.
IF pg_catalog.to_regproc('summaryctl_private.query_rows') IS NOT NULL THEN
  ALTER FUNCTION summaryctl_private.query_rows RENAME TO query_rows_5;
  ALTER FUNCTION summaryctl_private.rows_past_policies RENAME TO rows_past_policies_5;
END IF;

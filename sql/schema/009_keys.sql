ALTER TABLE summaryctl_private.meta ADD max_held_keys integer;
ALTER TABLE summaryctl_private.definitions ADD key text, ADD key_place integer; -- as the query calls it; from 1
ALTER TABLE summaryctl_private.reads ADD key_attnum smallint; -- the source's column that equals the key wherever it is read
ALTER TABLE summaryctl_private.positions ADD held jsonb; -- the keys that it does not cover, each with its error

-- These gain a parameter.
DROP ROUTINE IF EXISTS summaryctl.define, summaryctl.wait;
DROP FUNCTION IF EXISTS summaryctl_private.add_definition, summaryctl_private.is_same_definition, summaryctl_private.wait,
  summaryctl_private.begin_wait, summaryctl_private.behind, summaryctl_private.difference_sql, summaryctl_private.query_rows,
  summaryctl_private.fresh_query_sql, summaryctl_private.input_rows_sql, summaryctl_private.fresh_call_sql;

-- The function gains columns. Its view keeps its grants and readers, so the old one goes once the view has moved.
IF pg_catalog.to_regprocedure('summaryctl_private.status()') IS NOT NULL THEN
  ALTER FUNCTION summaryctl_private.status() RENAME TO status_1;
END IF;

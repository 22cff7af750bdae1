-- Definitions and frozen rows.

ALTER TABLE summaryctl_private.definitions
  ADD view_name text, -- quoted and qualified
  ADD earlier text[] NOT NULL DEFAULT '{}', -- what renamed was before, newest first
  ADD relations regclass[] NOT NULL DEFAULT '{}', -- those that the view names
  ADD relation_names text[] NOT NULL DEFAULT '{}'; -- as its text last had them
UPDATE summaryctl_private.definitions SET view_name = 'summaryctl_private.definition_' || id;

-- A row lives beside the summary table. When that is in another database, the source database has a copy, with
-- no relation. It is data, like the rows that it describes, so a schema-only dump has neither.
CREATE TABLE summaryctl_private.frozen (
  uid uuid PRIMARY KEY,
  relation regclass,
  column_name text NOT NULL, -- as the query calls it
  place integer NOT NULL, -- among the table's columns, which finds one that was renamed there
  value text NOT NULL,
  type text NOT NULL
);

IF pg_catalog.to_regprocedure('summaryctl.drop(text)') IS NOT NULL THEN
  DROP FUNCTION summaryctl.define(text, text, text, interval), summaryctl.drop(text),
    summaryctl_private.claim(regclass), summaryctl_private.remove_summary(integer);
END IF;

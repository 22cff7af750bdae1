-- Defines a summary, or gives one a new query. A new table is filled at once, so that a migration can go on to
-- index it and grant on it; summaryctl run builds its state and keeps it current.
CREATE OR REPLACE FUNCTION summaryctl.define(name text, query text, strategy text DEFAULT 'auto', every interval DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  parts text[] := pg_catalog.parse_ident(name)::pg_catalog.name[];
  qualified text;
  summary_id integer;
  added bigint;
BEGIN
  IF pg_catalog.cardinality(parts) = 1 THEN
    parts := ARRAY[pg_catalog.current_schema()::text, parts[1]];
  END IF;
  IF pg_catalog.cardinality(parts) <> 2 OR parts[1] IS NULL THEN
    RAISE EXCEPTION 'cannot tell the schema of %', name USING ERRCODE = 'invalid_name', HINT = 'Write it as schema.name.';
  ELSIF strategy IS NULL OR strategy NOT IN ('auto', 'incremental', 'recompute') OR every <= '0' THEN
    RAISE EXCEPTION 'strategy must be auto, incremental or recompute, and every must be positive' USING ERRCODE = 'invalid_parameter_value';
  END IF;
  qualified := pg_catalog.format('%I.%I', parts[1], parts[2]);
  SELECT n.id INTO summary_id FROM summaryctl_private.named n WHERE n.name = qualified;
  IF FOUND THEN
    added := summaryctl_private.add_definition(summary_id, query, summaryctl_private.session_settings(), strategy, every);
    IF summary_id IN (SELECT summary FROM summaryctl_private.with_upstream(ARRAY(SELECT n.id FROM summaryctl_private.named n
        WHERE n.relid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of(added)))))) THEN
      RAISE EXCEPTION '% would read itself', qualified USING ERRCODE = 'invalid_recursion', HINT = 'Read the tables under it instead.';
    ELSIF EXISTS (SELECT FROM summaryctl_private.summaries s JOIN summaryctl_private.controls c ON c.summary = s.id
        JOIN summaryctl_private.definitions d ON d.id = COALESCE(c.wanted, s.definition)
        WHERE s.id = summary_id AND d.strategy = define.strategy AND d.every IS NOT DISTINCT FROM define.every
        AND summaryctl_private.view_text(summaryctl_private.view_of(d.id)) = summaryctl_private.view_text(summaryctl_private.view_of(added))) THEN
      PERFORM summaryctl_private.remove_definition(added);
    ELSE
      UPDATE summaryctl_private.controls SET wanted = added WHERE summary = summary_id;
    END IF;
    RETURN;
  END IF;
  summary_id := summaryctl_private.add_summary(parts[1], parts[2], '');
  added := summaryctl_private.add_definition(summary_id, query, summaryctl_private.session_settings(), strategy, every);
  EXECUTE pg_catalog.format('CREATE TABLE %s AS TABLE %s', qualified, summaryctl_private.view_of(added));
  PERFORM summaryctl_private.claim(qualified::regclass);
  INSERT INTO summaryctl_private.positions (uid, relation) SELECT uid, qualified::regclass FROM summaryctl_private.summaries WHERE id = summary_id;
END $$;

-- Lets go of a table, so that a column that summaries read can be retyped in the same transaction.
-- summaryctl run then resolves their queries again and rebuilds them.
CREATE OR REPLACE FUNCTION summaryctl.release(source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  definition bigint;
BEGIN
  FOR definition IN SELECT id FROM summaryctl_private.definitions
      WHERE source::oid IN (SELECT summaryctl_private.relations_under(summaryctl_private.view_of(id))) LOOP
    PERFORM summaryctl_private.note_renames(definition);
    EXECUTE format('DROP VIEW %s', summaryctl_private.view_of(definition));
  END LOOP;
END $$;

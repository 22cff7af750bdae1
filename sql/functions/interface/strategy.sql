CREATE OR REPLACE FUNCTION summaryctl_private.source_bytes(definition_id bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE(sum(pg_relation_size(member)), 0)::bigint
  FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source, unnest(s.members) member
  WHERE r.definition = definition_id
$$;

-- Says why a rebuild would be quicker than applying the backlog, or returns NULL. Both rates are the summary's
-- own once it has been measured on enough rows.
CREATE OR REPLACE FUNCTION summaryctl_private.rebuild_is_cheaper(summary_id integer) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  p summaryctl_private.positions;
  row_bytes CONSTANT integer := 50;
  per_byte double precision;
  per_change double precision;
  rebuild double precision;
  backlog bigint;
BEGIN
  SELECT o.* INTO p FROM summaryctl_private.summaries s JOIN summaryctl_private.positions o ON o.uid = s.uid
  JOIN summaryctl_private.definitions d ON d.id = s.definition AND d.strategy = 'auto' WHERE s.id = summary_id;
  backlog := (SELECT sum(summaryctl_private.estimate_backlog(source, p.snapshot)) FROM summaryctl_private.reads WHERE definition = p.definition);
  IF COALESCE(backlog, 0) < 10000 THEN
    RETURN NULL;
  END IF;
  per_byte := CASE WHEN p.build_bytes > 2000000 THEN p.build_seconds / p.build_bytes END;
  per_change := COALESCE(p.seconds_per_change, 0.000001 + 3 * row_bytes * per_byte, 0.000002);
  per_byte := COALESCE(per_byte, per_change / row_bytes / 3);
  rebuild := GREATEST(per_byte * summaryctl_private.source_bytes(p.definition), LEAST(p.build_seconds, 0.1));
  RETURN CASE WHEN backlog * per_change > rebuild THEN
    format('applying some %s changed rows would take about %s s, and a rebuild about %s s',
      backlog, round((backlog * per_change)::numeric, 2), round(rebuild::numeric, 2)) END;
END $$;

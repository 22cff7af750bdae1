-- Lists the relations that a view reads, through other views.
CREATE OR REPLACE FUNCTION summaryctl_private.relations_under(view regclass) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY WITH RECURSIVE under(relid) AS (
    SELECT view::oid
    UNION
    SELECT unnest(ARRAY(SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
      WHERE r.ev_class = under.relid AND d.refclassid = 'pg_class'::regclass))
    FROM under WHERE (SELECT relkind FROM pg_class WHERE oid = under.relid) = 'v'
  )
  SELECT relid FROM under;
END $$;

-- Lists the relations that a definition reads. pg_depend lacks those in a function's body, but they are captured.
CREATE OR REPLACE FUNCTION summaryctl_private.inputs_of(definition bigint) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY SELECT summaryctl_private.relations_under(summaryctl_private.view_of($1))
  UNION
  SELECT s.relid FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source WHERE r.definition = $1;
END $$;

CREATE OR REPLACE VIEW summaryctl_private.dependencies AS
SELECT s.id AS summary, upstream.id AS upstream
FROM summaryctl_private.summaries s, summaryctl_private.inputs_of(s.definition) under, summaryctl_private.named upstream
WHERE upstream.relid = under;

-- Returns the given summaries and all summaries that they read, in dependency order.
CREATE OR REPLACE FUNCTION summaryctl_private.with_upstream(ids integer[]) RETURNS TABLE (summary integer, level integer)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET work_mem = '64kB' AS $$
#variable_conflict use_column
BEGIN
  RETURN QUERY WITH RECURSIVE edge AS MATERIALIZED (TABLE summaryctl_private.dependencies), reached(summary, level) AS (
    SELECT unnest(ids), 0
    UNION
    SELECT e.upstream, r.level - 1 FROM reached r JOIN edge e ON e.summary = r.summary WHERE r.level > -1000
  )
  SELECT summary, min(level) FROM reached GROUP BY 1 ORDER BY 2, 1;
END $$;

-- Fails if a definition reads its own summary.
CREATE OR REPLACE FUNCTION summaryctl_private.refuse_cycle(definition bigint) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  own record;
BEGIN
  SELECT n.* INTO own FROM summaryctl_private.named n JOIN summaryctl_private.definitions d ON d.summary = n.id WHERE d.id = definition;
  IF own.relid IS NULL THEN
    RETURN; -- nothing can read it yet
  ELSIF own.id IN (SELECT summary FROM summaryctl_private.with_upstream(ARRAY(SELECT id FROM summaryctl_private.named
      WHERE relid IN (SELECT summaryctl_private.inputs_of(definition))))) THEN
    RAISE EXCEPTION '% would read itself, directly or through another summary', own.name
      USING ERRCODE = 'invalid_recursion', SCHEMA = 'summaryctl', HINT = 'Read the tables under it, or give the new query another name.';
  END IF;
END $$;

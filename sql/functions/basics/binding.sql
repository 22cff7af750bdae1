-- Finds the objects that a view, a policy or a function refers to. A tree is a pg_node_tree as text.

-- Lists the operators and functions that a tree calls, in order.
CREATE OR REPLACE FUNCTION summaryctl_private.calls_in(tree text) RETURNS TABLE (place bigint, is_operator boolean, id oid)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT row_number() OVER (), m[1] ^@ 'op', id::oid
  FROM regexp_matches(tree, ':(opno|opnos|funcid|aggfnoid|winfnoid) (?:[(]o )?([0-9]+(?: [0-9]+)*)', 'g') m, string_to_table(m[2], ' ') id
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.view_tree(view oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT ev_action FROM pg_rewrite WHERE ev_class = view AND rulename = '_RETURN');
END $$;

-- Lists the schemas of a tree's operators, without pg_catalog. A printed expression needs them on the search path,
-- because IS DISTINCT FROM, NULLIF and CASE are printed without their operator.
CREATE OR REPLACE FUNCTION summaryctl_private.operator_schemas(tree text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT DISTINCT o.oprnamespace::regnamespace::text FROM summaryctl_private.calls_in(tree) c JOIN pg_operator o ON o.oid = c.id
    WHERE c.is_operator AND o.oprnamespace <> 'pg_catalog'::regnamespace ORDER BY 1)
$$;

-- Runs a statement that was printed from a tree, so that its names resolve to the same objects as in the tree.
CREATE OR REPLACE FUNCTION summaryctl_private.execute_printed(statement text, schemas text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.execute_with(jsonb_build_object('search_path', array_to_string('pg_catalog'::text || schemas, ', '),
    'standard_conforming_strings', 'on', 'array_nulls', 'on', 'transform_null_equals', 'off', 'check_function_bodies', 'off'), statement);
END $$;

-- Splits a view's text into words. If a word is a relation's name, its use is one of
--   type   in a cast      aliased   in FROM, before an alias      bare   in FROM, with none      call   a function's name
CREATE OR REPLACE FUNCTION summaryctl_private.view_words(view_text text) RETURNS TABLE (place bigint, word text, use text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT place, m[1], CASE
    WHEN lead(m[1]) OVER whole = '(' THEN 'call'
    WHEN lag(m[1]) OVER whole = ':' THEN 'type'
    WHEN lead(m[1]) OVER whole || lead(m[1], 2) OVER whole ~ '^ [a-z_"]' THEN 'aliased'
    ELSE 'bare' END
  FROM regexp_matches(view_text, $re$(?:'[^']*')+|(?:(?:"[^"]*")+|[\w.$])+|.$re$, 'g') WITH ORDINALITY t(m, place)
  WINDOW whole AS (ORDER BY place)
$$;

-- Lists the user's relations and functions whose name is a word of some text, in whatever schema.
CREATE OR REPLACE FUNCTION summaryctl_private.named_in(body text) RETURNS TABLE (class regclass, id oid)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  words name[] := ARRAY(
    SELECT lower(m[1] COLLATE "C") FROM regexp_matches(body, '(?:[\w$]|[^\x01-\x7f])+', 'g') m
    UNION SELECT m[1] FROM regexp_matches(body, '\w+', 'g') m
    UNION SELECT replace(m[1], '""', '"') FROM regexp_matches(body, '"((?:[^"]|"")+)"', 'g') m);
BEGIN
  RETURN QUERY SELECT tableoid::regclass, oid FROM pg_class
  WHERE relname = ANY (words) AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
  UNION ALL SELECT tableoid::regclass, oid FROM pg_proc WHERE proname = ANY (words) AND oid >= 16384;
END $$;

-- Lists the relations, functions and operators that a view, or else the text of a query, may use. It goes through views
-- and functions, but not through a fresh view. A function body that is a string is resolved only when it runs, so every
-- object named in it is listed. The column via is the view or function that refers to the object.
CREATE OR REPLACE FUNCTION summaryctl_private.objects_under(view regclass, query text DEFAULT NULL)
RETURNS TABLE (class regclass, id oid, via oid, in_function boolean)
LANGUAGE plpgsql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET work_mem = '64kB' AS $$
#variable_conflict use_column
BEGIN
  -- The planner overestimates the rows, and would allocate all of work_mem for them; hence the low setting.
  RETURN QUERY WITH RECURSIVE under(class, id, via, in_function) AS (
    SELECT 'pg_class'::regclass, view::oid, 0::oid, false WHERE view IS NOT NULL
    UNION ALL
    SELECT n.*, 0, true FROM summaryctl_private.named_in(query) n WHERE view IS NULL
    UNION
    SELECT next.*, u.id, u.in_function OR u.class <> 'pg_class'::regclass FROM under u, LATERAL (
      SELECT d.refclassid::regclass, d.refobjid FROM pg_class c JOIN pg_rewrite r ON r.ev_class = c.oid AND r.rulename = '_RETURN'
      JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
      WHERE u.class = 'pg_class'::regclass AND c.oid = u.id AND d.refobjid <> u.id AND (c.relkind = 'v' OR c.oid = view)
        AND NOT EXISTS (SELECT FROM pg_depend t WHERE t.classid = 'pg_rewrite'::regclass AND t.objid = r.oid
          AND t.refclassid = 'pg_class'::regclass AND t.refobjid = 'summaryctl_private.token'::regclass)
      UNION ALL
      SELECT d.refclassid, d.refobjid FROM pg_depend d WHERE u.class <> 'pg_class'::regclass AND d.classid = u.class AND d.objid = u.id
      UNION ALL
      SELECT n.* FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang AND l.lanname NOT IN ('c', 'internal'), summaryctl_private.named_in(p.prosrc) n
      WHERE u.class = 'pg_proc'::regclass AND p.oid = u.id AND p.pronamespace <> 'summaryctl_private'::regnamespace
      OFFSET 0) next(class, id)
    WHERE next.class IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_operator'::regclass)
  )
  SELECT * FROM under;
END $$;

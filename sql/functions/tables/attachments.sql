-- Lists the statements that recreate the indexes, constraints, triggers, policies, grants and comments on the columns to
-- be dropped (going), or on the whole relation if going is NULL. Those on a column that is not in staying are left out,
-- except policies and triggers, which must not disappear silently. The tree is what a statement was printed from.
CREATE OR REPLACE FUNCTION summaryctl_private.attachments(relation regclass, kind text, going name[], staying name[])
RETURNS TABLE (category text, what text, statement text, removal text, tree text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET DateStyle = 'ISO' SET IntervalStyle = 'postgres'
SET extra_float_digits = 3 SET standard_conforming_strings = on AS $$
  WITH col AS (
    SELECT attnum, attname, attacl, attname <> ALL (staying) AS lost FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND (going IS NULL OR attname = ANY (going))
  ), hanging AS (
    SELECT classid, objid, COALESCE(bool_or(col.lost), false) AS lost FROM pg_depend LEFT JOIN col ON col.attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = relation GROUP BY 1, 2 HAVING bool_or(going IS NULL OR col.attnum IS NOT NULL)
  ), own_index AS (
    SELECT c.oid, concat(i.indexprs, i.indpred) AS tree FROM hanging JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
    JOIN pg_index i ON i.indexrelid = c.oid WHERE c.relname !~ '^summaryctl_([0-9a-f]{32}|key_\d+)$' AND NOT lost
  ), privilege AS (
    SELECT '' AS columns, a.* FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner))) a WHERE oid = relation AND going IS NULL
    UNION ALL
    SELECT format(' (%I)', attname), a.* FROM col, aclexplode(attacl) a WHERE NOT lost
  )
  SELECT 'index', 'the index ' || oid::regclass, pg_get_indexdef(oid), NULL, tree FROM own_index
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON INDEX %s IS %L', oid::regclass, note), NULL, NULL
  FROM own_index, obj_description(oid, 'pg_class') note WHERE note IS NOT NULL
  UNION ALL
  SELECT 'constraint', 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', relation, conname, pg_get_constraintdef(oid)), NULL, conbin::text
  FROM hanging JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND oid = objid WHERE conrelid = relation AND NOT lost
  UNION ALL
  SELECT 'trigger', 'the trigger ' || tgname, pg_get_triggerdef(oid), format('DROP TRIGGER %I ON %s', tgname, relation), tgqual::text
  FROM hanging JOIN pg_trigger ON classid = 'pg_trigger'::regclass AND oid = objid WHERE tgrelid = relation AND NOT tgisinternal
  UNION ALL
  SELECT 'policy', 'the policy ' || polname, concat(format('CREATE POLICY %I ON %s', polname, polrelid::regclass), CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
      ' TO ' || (SELECT string_agg(r::regrole::text, ', ') FROM unnest(polroles) r WHERE r <> 0),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
    format('DROP POLICY IF EXISTS %I ON %s', polname, polrelid::regclass), concat(polqual, polwithcheck)
  FROM hanging JOIN pg_policy ON classid = 'pg_policy'::regclass AND oid = objid
  UNION ALL
  SELECT CASE grantee WHEN (SELECT relowner FROM pg_class WHERE oid = relation) THEN 'ownership' ELSE 'grant' END, 'a grant',
    format('GRANT %s%s ON %s TO %s%s', privilege_type, columns, relation, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), NULL, NULL FROM privilege
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON COLUMN %s.%I IS %L', relation, attname, note), NULL, NULL FROM col, col_description(relation, attnum) note
  WHERE note IS NOT NULL AND NOT lost
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON %s %s IS %L', kind, relation, note), NULL, NULL FROM obj_description(relation, 'pg_class') note
  WHERE note IS NOT NULL AND going IS NULL
$$;

-- Lists the objects that depend, directly or not, on the columns to be dropped (going), or on the whole relation and its
-- row type if going is NULL, or on the fresh view. Each has a greater depth than what it depends on. Only views and
-- functions can be recreated.
CREATE OR REPLACE FUNCTION summaryctl_private.dependents(relation regclass, going name[], fresh regclass)
RETURNS TABLE (class regclass, id oid, depth integer, remakable boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH RECURSIVE found(class, id, depth) AS (
    SELECT 'pg_class'::regclass, seed::oid, 0 FROM unnest(ARRAY[relation, fresh]) seed WHERE seed IS NOT NULL
    UNION
    SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass END::regclass, COALESCE(r.ev_class, d.objid), f.depth + 1
    FROM found f, LATERAL (SELECT f.class = 'pg_class'::regclass AND f.id = relation AND going IS NOT NULL) p(partly), LATERAL (
      SELECT f.class, f.id
      UNION ALL
      SELECT 'pg_type'::regclass, unnest(ARRAY[t.oid, t.typarray]) FROM pg_type t JOIN pg_class c ON c.reltype = t.oid
      WHERE f.class = 'pg_class'::regclass AND c.oid = f.id AND NOT partly) used(class, id)
    JOIN pg_depend d ON d.refclassid = used.class AND d.refobjid = used.id AND d.deptype = 'n'
    LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.rulename = '_RETURN'
    WHERE f.depth < 100 AND COALESCE(r.ev_class, d.objid) <> f.id
      AND (f.class = 'pg_proc'::regclass OR f.class = 'pg_class'::regclass AND (f.depth = 0 OR (SELECT relkind FROM pg_class WHERE oid = f.id) IN ('v', 'm')))
      AND (NOT partly OR d.refobjsubid IN (SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attname = ANY (going)))
      -- A policy or a trigger that names a relation is among its attachments.
      AND NOT (d.classid IN ('pg_policy'::regclass, 'pg_trigger'::regclass, 'pg_constraint'::regclass) AND d.refclassid = 'pg_class'::regclass)
  )
  SELECT class, id, max(depth), CASE class
    WHEN 'pg_class'::regclass THEN (SELECT relkind IN ('v', 'm') AND pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = id)
    WHEN 'pg_proc'::regclass THEN (SELECT prokind <> 'a' AND pg_has_role(proowner, 'USAGE') FROM pg_proc WHERE oid = id)
    ELSE false END AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND deptype = 'e')
  FROM found WHERE (class, id) <> ('pg_class'::regclass, relation::oid) GROUP BY 1, 2
$$;

-- Returns the steps that recreate a function, with its owner, privileges and comment.
CREATE OR REPLACE FUNCTION summaryctl_private.function_steps(function regprocedure) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres'
SET extra_float_digits = 3 SET standard_conforming_strings = on AS $$
  SELECT jsonb_agg(jsonb_build_object('what', 'the function ' || function, 'sql', sql,
    'schemas', summaryctl_private.operator_schemas(concat(p.prosqlbody, p.proargdefaults))) ORDER BY place)
  FROM pg_proc p, unnest(ARRAY[
      pg_get_functiondef(function),
      format('SELECT summaryctl_private.make_private(''ROUTINE'', %L, COALESCE(proacl, acldefault(''f'', proowner))) FROM pg_proc WHERE oid = %1$L::regprocedure', function),
      format('ALTER ROUTINE %s OWNER TO %s', function, p.proowner::regrole),
      format('COMMENT ON ROUTINE %s IS %L', function, obj_description(function, 'pg_proc'))]
    || ARRAY(SELECT format('GRANT EXECUTE ON ROUTINE %s TO %s%s', function, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
      CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM aclexplode(COALESCE(p.proacl, acldefault('f', p.proowner))))) WITH ORDINALITY s(sql, place)
  WHERE p.oid = function
$$;

-- PostgreSQL prints a function in FROM with a list of its columns, which would be matched by position. This takes the list
-- off the functions that return rows of these relations, so that their columns are found by name.
CREATE OR REPLACE FUNCTION summaryctl_private.without_column_lists(sql text, relations regclass[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  call record;
BEGIN
  FOR call IN SELECT DISTINCT format('%s.%I', p.pronamespace::regnamespace, p.proname) AS name,
        (SELECT string_agg(f.name, ', ') FROM summaryctl_private.fresh_columns(c.oid) f) AS list
      FROM pg_class c JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = c.reltype AND d.classid = 'pg_proc'::regclass
      JOIN pg_proc p ON p.oid = d.objid AND p.prorettype = c.reltype WHERE c.oid = ANY (relations) LOOP
    sql := regexp_replace(sql, format('(%s\(.*?\) (?:\w+|"(?:[^"]|"")+"))\(%s\)', regexp_replace(call.name, '\W', '\\\&', 'g'), regexp_replace(call.list, '\W', '\\\&', 'g')), '\1', 'g');
  END LOOP;
  RETURN sql;
END $$;

-- Locks a relation and the views that depend on it. The outermost view comes first, as it does for a reader: in any other
-- order, a steady stream of readers would deadlock with every attempt.
CREATE OR REPLACE FUNCTION summaryctl_private.lock_with_views(relation regclass, going name[], fresh regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  -- LOCK TABLE would also lock a view's sources, and refuses a materialized view. This takes the lock and changes nothing.
  EXECUTE (SELECT string_agg(format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, c.relowner::regrole), '; ' ORDER BY d.depth DESC, c.oid)
    FROM (SELECT id, depth FROM summaryctl_private.dependents(relation, going, fresh) WHERE class = 'pg_class'::regclass AND remakable
      UNION ALL SELECT relation, -1) d JOIN pg_class c ON c.oid = d.id);
END $$;

-- Locks a relation, and drops everything that would block dropping the columns in going, or the whole relation: the
-- views and functions that depend on them, and the fresh view of a summary, if one is given. Returns the steps that put
-- everything back once a table has the staying columns, each with what it makes and, if that is a summary's query, the
-- summary.
CREATE OR REPLACE FUNCTION summaryctl_private.detach(relation regclass, going name[], staying name[], summary_id integer) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET client_min_messages = warning AS $$
DECLARE
  fresh regclass := summaryctl_private.fresh_view_name(summary_id);
  steps jsonb := '[]';
  policies jsonb := '[]'; -- they may name any of the views and functions, so they come last
  removals text[] := '{}';
  first_removals text[] := '{}';
  v record;
  own record;
BEGIN
  PERFORM summaryctl_private.lock_with_views(relation, going, fresh);
  IF summaryctl_private.changes_function(summary_id) IS NOT NULL THEN
    removals := ARRAY[format('SELECT summaryctl_private.drop_fresh_functions(%s)', summary_id)];
    steps := jsonb_build_array(jsonb_build_object('sql', format('SELECT summaryctl_private.create_fresh_functions(%s, %L)', summary_id, relation)));
  END IF;
  FOR v IN
    SELECT d.class, d.id, c.oid::regclass AS name, c.relname, s.nspname, c.relowner::regrole AS owner, c.relispopulated, n.id AS summary,
      CASE c.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind,
      (SELECT 'WITH (' || string_agg(o, ', ') || ')' FROM unnest(c.reloptions) o) AS options,
      COALESCE('the summary ' || n.name, 'the view ' || c.oid::regclass) AS what,
      ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid) AS columns
    FROM summaryctl_private.dependents(relation, going, fresh) d
    LEFT JOIN pg_class c ON d.class = 'pg_class'::regclass AND c.oid = d.id AND c.relkind IN ('v', 'm') LEFT JOIN pg_namespace s ON s.oid = c.relnamespace
    LEFT JOIN summaryctl_private.definitions f ON to_regclass(f.view_name) = c.oid LEFT JOIN summaryctl_private.named n ON n.id = f.summary
    -- The rest goes with the summary's state, or with its fresh view.
    WHERE CASE d.class WHEN 'pg_proc'::regclass THEN d.id IS DISTINCT FROM summaryctl_private.key_function(summary_id)
      ELSE s.nspname NOT IN ('summaryctl', 'summaryctl_private') OR f.id IS NOT NULL OR c.relname ~ '^(tenant|original)_\d+$' END
    ORDER BY d.depth, d.id
  LOOP
    IF v.class = 'pg_proc'::regclass THEN
      removals := format('DROP ROUTINE IF EXISTS %s', v.id::regprocedure) || removals;
      IF v.id::regprocedure::text !~ '^summaryctl\.policies_\d' THEN
        steps := steps || summaryctl_private.function_steps(v.id);
      END IF;
      CONTINUE;
    ELSIF v.name = fresh THEN
      removals := format('SELECT summaryctl_private.set_fresh_view(%s, NULL, NULL)', summary_id) || removals;
      steps := steps || jsonb_build_object('what', v.what, 'sql', format('SELECT summaryctl_private.set_fresh_view(%s, %L, %L)', summary_id, v.nspname, v.relname));
      v.columns := staying;
    ELSE
      removals := format('DROP %s %s', v.kind, v.name) || removals;
      steps := steps || (SELECT jsonb_agg(jsonb_build_object('what', v.what, 'sql', sql, 'summary', v.summary,
          'schemas', summaryctl_private.operator_schemas(summaryctl_private.view_tree(v.name)))) FROM unnest(ARRAY[
        format('CREATE %s %s %s AS %s %s', v.kind, v.name, v.options, rtrim(summaryctl_private.view_text(v.name), ';'), CASE v.kind WHEN 'VIEW' THEN '' ELSE 'WITH NO DATA' END),
        format('SELECT summaryctl_private.make_private(%L::regclass)', v.name),
        format('ALTER %s %s OWNER TO %s', v.kind, v.name, v.owner)]) sql);
      IF v.kind <> 'VIEW' AND v.relispopulated THEN
        -- It is filled as its owner, from whom policies may hide rows.
        steps := steps || jsonb_build_object('what', v.what, 'sql', format('REFRESH MATERIALIZED VIEW %s', v.name), 'runs_functions', true);
      END IF;
    END IF;
    FOR own IN SELECT * FROM summaryctl_private.attachments(v.name, v.kind, NULL, v.columns) LOOP
      IF own.category = 'policy' THEN
        policies := policies || summaryctl_private.attachment_step(own.what, own.statement, own.tree);
      ELSE
        steps := steps || summaryctl_private.attachment_step(own.what, own.statement, own.tree);
      END IF;
      first_removals := first_removals || own.removal;
    END LOOP;
  END LOOP;
  SELECT COALESCE(jsonb_agg(step) FILTER (WHERE a.category <> 'policy'), '[]') || steps, policies || COALESCE(jsonb_agg(step) FILTER (WHERE a.category = 'policy'), '[]'),
    array_agg(a.removal) || first_removals
  INTO steps, policies, first_removals
  FROM summaryctl_private.attachments(relation, 'TABLE', going, staying) a, summaryctl_private.attachment_step(a.what, a.statement, a.tree) step;
  steps := (SELECT COALESCE(jsonb_agg(step || jsonb_build_object('sql', summaryctl_private.without_column_lists(step ->> 'sql', ARRAY[relation, fresh])) ORDER BY place), '[]')
    FROM jsonb_array_elements(steps) WITH ORDINALITY s(step, place));
  PERFORM summaryctl_private.run(array_remove(first_removals || removals, NULL));
  RETURN steps || (SELECT COALESCE(jsonb_agg(DISTINCT step), '[]') FROM jsonb_array_elements(policies) step)
    || jsonb_build_object('sql', 'SELECT summaryctl_private.sync_policies(id) FROM summaryctl_private.summaries');
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.attachment_step(what text, statement text, tree text) RETURNS jsonb
LANGUAGE sql STABLE RETURN pg_catalog.jsonb_build_object('what', what, 'sql', statement, 'schemas', summaryctl_private.operator_schemas(tree),
  'runs_functions', statement OPERATOR(pg_catalog.~) '^(CREATE (UNIQUE )?INDEX|ALTER TABLE)');

-- Runs the steps that detach returned. The error for another summary's query has that summary's id as its column.
CREATE OR REPLACE FUNCTION summaryctl_private.reattach(steps jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  step record;
BEGIN
  FOR step IN SELECT * FROM pg_catalog.jsonb_to_recordset(steps) s(what text, sql text, summary text, schemas text[], runs_functions boolean) LOOP
    -- Building an index or filling a materialized view runs the user's functions, which may need the caller's search path.
    PERFORM summaryctl_private.execute_printed(step.sql, step.schemas
      || ARRAY(SELECT pg_catalog.quote_ident(s) FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s WHERE step.runs_functions));
  END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation OR data_exception OR feature_not_supported OR program_limit_exceeded THEN
  RAISE EXCEPTION '% does not fit the new query, so change or drop it first: %', step.what, SQLERRM
    USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl', TABLE = 'summaries', COLUMN = COALESCE(step.summary, '');
END $$;

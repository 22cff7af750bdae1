-- Lists the statements that make again what hangs on the going columns of a relation, or on all of it if those are
-- NULL. What hangs on a column that is not staying goes with it; a policy or a trigger does not go in silence.
CREATE OR REPLACE FUNCTION summaryctl_private.attachments(relation regclass, kind text, going name[], staying name[])
RETURNS TABLE (category text, what text, statement text, removal text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH col AS (
    SELECT attnum, attname, attacl, attname <> ALL (staying) AS lost FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND (going IS NULL OR attname = ANY (going))
  ), hanging AS (
    SELECT classid, objid, COALESCE(bool_or(col.lost), false) AS lost FROM pg_depend LEFT JOIN col ON col.attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND refobjid = relation GROUP BY 1, 2 HAVING bool_or(going IS NULL OR col.attnum IS NOT NULL)
  ), own_index AS (
    SELECT c.oid FROM hanging JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
    WHERE c.relkind = 'i' AND c.relname !~ '^summaryctl_[0-9a-f]{32}$' AND NOT lost
  ), privilege AS (
    SELECT '' AS columns, a.* FROM pg_class, aclexplode(COALESCE(relacl, acldefault('r', relowner))) a WHERE oid = relation AND going IS NULL
    UNION ALL
    SELECT format(' (%I)', attname), a.* FROM col, aclexplode(attacl) a WHERE NOT lost
  )
  SELECT 'index', 'the index ' || oid::regclass, pg_get_indexdef(oid), NULL FROM own_index
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON INDEX %s IS %L', oid::regclass, note), NULL FROM own_index, obj_description(oid, 'pg_class') note WHERE note IS NOT NULL
  UNION ALL
  SELECT 'constraint', 'the constraint ' || conname, format('ALTER TABLE %s ADD CONSTRAINT %I %s', relation, conname, pg_get_constraintdef(oid)), NULL
  FROM hanging JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND oid = objid WHERE conrelid = relation AND NOT lost
  UNION ALL
  SELECT 'trigger', 'the trigger ' || tgname, pg_get_triggerdef(oid), format('DROP TRIGGER %I ON %s', tgname, relation)
  FROM hanging JOIN pg_trigger ON classid = 'pg_trigger'::regclass AND oid = objid WHERE tgrelid = relation AND NOT tgisinternal
  UNION ALL
  SELECT 'policy', 'the policy ' || polname, concat(format('CREATE POLICY %I ON %s', polname, polrelid::regclass), CASE WHEN NOT polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
      ' TO ' || (SELECT string_agg(r::regrole::text, ', ') FROM unnest(polroles) r WHERE r <> 0),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
    format('DROP POLICY %I ON %s', polname, polrelid::regclass)
  FROM hanging JOIN pg_policy ON classid = 'pg_policy'::regclass AND oid = objid
  UNION ALL
  SELECT CASE grantee WHEN (SELECT relowner FROM pg_class WHERE oid = relation) THEN 'ownership' ELSE 'grant' END, 'a grant',
    format('GRANT %s%s ON %s TO %s%s', privilege_type, columns, relation, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), NULL FROM privilege
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON COLUMN %s.%I IS %L', relation, attname, note), NULL FROM col, col_description(relation, attnum) note
  WHERE note IS NOT NULL AND NOT lost
  UNION ALL
  SELECT 'comment', 'a comment', format('COMMENT ON %s %s IS %L', kind, relation, note), NULL FROM obj_description(relation, 'pg_class') note
  WHERE note IS NOT NULL AND going IS NULL
$$;

-- Takes off all that would keep the going columns of a relation, or the whole of it, from being dropped: the views
-- that read them, and the fresh view of a summary, if one is given. Returns the steps that put everything back once
-- a table has the staying columns, each with what it makes and, if that is a summary's query, the summary.
CREATE OR REPLACE FUNCTION summaryctl_private.detach(relation regclass, going name[], staying name[], summary_id integer) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  fresh regclass := summaryctl_private.fresh_view_name(summary_id);
  steps jsonb := '[]';
  removals text[] := '{}';
  removal text;
  v record;
  own record;
BEGIN
  FOR v IN
    WITH RECURSIVE reader(id, depth) AS (
      SELECT r.ev_class, 1 FROM pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
      LEFT JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = d.refobjsubid
      WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = relation AND r.ev_class <> relation AND (going IS NULL OR a.attname = ANY (going))
      UNION
      SELECT fresh, 0 WHERE fresh IS NOT NULL
      UNION
      SELECT r.ev_class, depth + 1 FROM reader JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = reader.id
      JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.ev_class <> reader.id WHERE depth < 100
    )
    SELECT c.oid::regclass AS name, c.relname, s.nspname, c.relowner::regrole AS owner, c.relispopulated, n.id AS summary,
      CASE c.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind,
      (SELECT 'WITH (' || string_agg(o, ', ') || ')' FROM unnest(c.reloptions) o) AS options,
      COALESCE('the summary ' || n.name, 'the view ' || c.oid::regclass) AS what,
      ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid) AS columns
    FROM (SELECT id, max(depth) AS depth FROM reader GROUP BY id) r JOIN pg_class c ON c.oid = r.id JOIN pg_namespace s ON s.oid = c.relnamespace
    LEFT JOIN summaryctl_private.definitions f ON to_regclass(f.view_name) = c.oid LEFT JOIN summaryctl_private.named n ON n.id = f.summary
    WHERE s.nspname <> 'summaryctl_private' OR f.id IS NOT NULL -- the rest goes with the summary's state
    ORDER BY r.depth, c.oid
  LOOP
    IF v.name = fresh THEN
      removals := format('SELECT summaryctl_private.set_fresh_view(%s, NULL, NULL)', summary_id) || removals;
      steps := steps || jsonb_build_object('what', v.what, 'sql', format('SELECT summaryctl_private.set_fresh_view(%s, %L, %L)', summary_id, v.nspname, v.relname));
      v.columns := staying;
    ELSE
      removals := format('DROP %s %s', v.kind, v.name) || removals;
      steps := steps || (SELECT jsonb_agg(jsonb_build_object('what', v.what, 'sql', sql, 'summary', v.summary)) FROM unnest(ARRAY[
        format('CREATE %s %s %s AS %s %s', v.kind, v.name, v.options, rtrim(summaryctl_private.view_text(v.name), ';'), CASE WHEN NOT v.relispopulated THEN 'WITH NO DATA' END),
        format('SELECT summaryctl_private.make_private(%L::regclass)', v.name),
        format('ALTER %s %s OWNER TO %s', v.kind, v.name, v.owner)]) sql);
    END IF;
    FOR own IN SELECT * FROM summaryctl_private.attachments(v.name, v.kind, NULL, v.columns) LOOP
      steps := steps || jsonb_build_object('what', own.what, 'sql', own.statement);
      removals := own.removal || removals;
    END LOOP;
  END LOOP;
  SELECT COALESCE(jsonb_agg(jsonb_build_object('what', a.what, 'sql', a.statement)), '[]') || steps, array_agg(a.removal) || removals INTO steps, removals
  FROM summaryctl_private.attachments(relation, 'TABLE', going, staying) a;
  FOREACH removal IN ARRAY array_remove(removals, NULL) LOOP
    EXECUTE removal;
  END LOOP;
  RETURN steps;
END $$;

-- Runs the steps that detach returned. The error for another summary's query has that summary's id as its column.
CREATE OR REPLACE FUNCTION summaryctl_private.reattach(steps jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  step record;
BEGIN
  FOR step IN SELECT * FROM pg_catalog.jsonb_to_recordset(steps) s(what text, sql text, summary text) LOOP
    EXECUTE step.sql;
  END LOOP;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR integrity_constraint_violation OR data_exception OR feature_not_supported OR program_limit_exceeded THEN
  RAISE EXCEPTION '% does not fit the new query, so change or drop it first: %', step.what, SQLERRM
    USING ERRCODE = SQLSTATE, SCHEMA = 'summaryctl', TABLE = 'summaries', COLUMN = COALESCE(step.summary, '');
END $$;

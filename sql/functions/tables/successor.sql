-- To change a table's columns, or replace a view by a table, while blocking readers only briefly, a new table (the
-- successor) is filled and indexed under temporary names and then swapped in. Where that is not possible, reshape alters
-- the table in place.

-- Says whether a relation can be replaced by a successor without losing anything. A subscriber would be sent its rows
-- under the wrong name, a trigger would miss them, and a materialized view on top would be filled with everybody locked
-- out.
CREATE OR REPLACE FUNCTION summaryctl_private.can_be_succeeded(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  c pg_class := (SELECT t FROM pg_class t WHERE oid = relation);
BEGIN
  IF EXISTS (SELECT FROM pg_publication WHERE puballtables) OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnnspid = c.relnamespace) THEN
    RETURN false;
  END IF;
  RETURN c.relkind <> 'r' OR has_schema_privilege(c.relnamespace, 'CREATE') AND has_schema_privilege(c.relowner, c.relnamespace, 'CREATE')
    AND c.reltablespace = 0 AND NOT c.relispartition
    AND NOT EXISTS (SELECT FROM pg_inherits WHERE relation IN (inhrelid, inhparent))
    AND NOT EXISTS (SELECT FROM pg_seclabel WHERE objoid = relation)
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND relation IN (conrelid, confrelid))
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND NOT tgisinternal AND NOT tgname ^@ 'summaryctl_')
    AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = relation)
    AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND NOT attisdropped AND attnum > 0 AND (attstattarget > 0 OR attoptions IS NOT NULL))
    AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = relation AND classid <> ALL (
      '{pg_class, pg_type, pg_constraint, pg_trigger, pg_policy, pg_rewrite, pg_proc}'::regclass[]))
    AND NOT EXISTS (SELECT FROM summaryctl_private.dependents(relation, NULL, NULL) d LEFT JOIN pg_class v ON d.class = 'pg_class'::regclass AND v.oid = d.id
      WHERE NOT d.remakable OR v.relkind = 'm' OR NOT has_schema_privilege(v.relowner, v.relnamespace, 'CREATE'))
    AND NOT EXISTS (SELECT FROM pg_depend d JOIN pg_policy p ON d.classid = 'pg_policy'::regclass AND p.oid = d.objid JOIN pg_class t ON t.oid = p.polrelid
      WHERE NOT pg_has_role(t.relowner, 'USAGE') AND d.refclassid = 'pg_class'::regclass
        AND d.refobjid IN (SELECT relation::oid UNION ALL SELECT id FROM summaryctl_private.dependents(relation, NULL, NULL)));
END $$;

-- Gives a successor the relation's indexes and constraints. It returns a map from the statement that would create each
-- one to the statement that renames the prepared copy.
CREATE OR REPLACE FUNCTION summaryctl_private.prepare_successor(relation regclass, successor regclass, search_path text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  names name[] := (summaryctl_private.columns_of(successor)).names;
  a record;
  interim text;
  head text;
  statement text;
  steps jsonb := '[]';
  renames jsonb := '{}';
BEGIN
  FOR a IN SELECT t.*, c.relname, c.relnamespace::regnamespace AS schema, k.conname, k.contype FROM summaryctl_private.attachments(relation, 'TABLE', NULL, names) t
      LEFT JOIN pg_class c ON c.oid = CASE t.category WHEN 'index' THEN to_regclass(substr(t.what, length('the index ') + 1)) END
      LEFT JOIN pg_constraint k ON k.conrelid = relation AND t.what = 'the constraint ' || k.conname
      WHERE t.category IN ('index', 'constraint') LOOP
    interim := 'summaryctl_next_' || md5(successor::text || a.what);
    IF a.contype = 'n' THEN
      renames := renames || jsonb_build_object(a.statement, 'SELECT');
      CONTINUE;
    ELSIF a.category = 'index' THEN
      head := format('INDEX %I ON %s ', a.relname, relation);
      statement := overlay(a.statement PLACING format('INDEX %s ON %s ', interim, successor) FROM strpos(a.statement, head) FOR length(head));
      renames := renames || jsonb_build_object(a.statement, format('ALTER INDEX %s.%s RENAME TO %I', a.schema, interim, a.relname));
    ELSE
      head := format('ALTER TABLE %s ADD CONSTRAINT %I ', relation, a.conname);
      statement := format('ALTER TABLE %s ADD CONSTRAINT %s ', successor, interim) || substr(a.statement, length(head) + 1);
      renames := renames || jsonb_build_object(a.statement, format('ALTER TABLE %s RENAME CONSTRAINT %s TO %I', relation, interim, a.conname));
    END IF;
    steps := steps || summaryctl_private.attachment_step(a.what, statement, a.tree);
  END LOOP;
  SELECT steps || COALESCE(jsonb_agg(jsonb_build_object('what', format('NOT NULL on %I', attname), 'sql', format('ALTER TABLE %s ALTER %I SET NOT NULL', successor, attname))), '[]')
  INTO steps FROM pg_attribute WHERE attrelid = relation AND attnotnull AND attname = ANY (names)
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisreplident AND attnum = ANY (indkey));
  PERFORM summaryctl_private.execute_with(jsonb_build_object('search_path', search_path), format('SELECT summaryctl_private.reattach(%L)', steps));
  RETURN renames;
END $$;

-- Drops a relation and gives its successor its name. It returns the steps for reattach.
CREATE OR REPLACE FUNCTION summaryctl_private.swap_in(summary uuid, relation regclass, successor regclass, renames jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  old pg_class := (SELECT t FROM pg_class t WHERE oid = relation);
  kind text := CASE old.relkind WHEN 'r' THEN 'TABLE' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END;
  names name[] := (summaryctl_private.columns_of(successor)).names;
  bound summaryctl_private.frozen := summaryctl_private.bound_of(summary);
  steps jsonb;
BEGIN
  steps := summaryctl_private.detach(relation, NULL, names, (SELECT id FROM summaryctl_private.summaries WHERE uid = summary AND kind = 'TABLE'));
  PERFORM summaryctl_private.remove_builds(summary, NULL);
  EXECUTE format('DROP %s %s', kind, relation);
  EXECUTE format('ALTER TABLE %s RENAME TO %I', successor, old.relname);
  PERFORM summaryctl_private.claim(successor, summary, kind <> 'TABLE');
  IF kind = 'TABLE' THEN
    EXECUTE concat_ws(', ', format('ALTER TABLE %s OWNER TO %s', successor, old.relowner::regrole), 'SET (' || array_to_string(old.reloptions, ', ') || ')',
      CASE WHEN old.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END, CASE WHEN old.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END);
  END IF;
  IF bound.uid IS NOT NULL THEN
    bound.relation := successor;
    bound.place := array_position(names, bound.column_name::name);
    PERFORM summaryctl_private.store_bound(summary, bound);
  END IF;
  -- Skip our own triggers: the summaries that read this one set up capture again.
  RETURN (SELECT jsonb_agg(step || jsonb_build_object('sql', COALESCE(renames ->> sql, sql)) ORDER BY place)
    FROM jsonb_array_elements(steps) WITH ORDINALITY s(step, place), jsonb_extract_path_text(step, 'sql') sql WHERE NOT sql ^@ 'CREATE TRIGGER summaryctl_');
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.rejects_null(domain regtype) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE pg_catalog.format('SELECT NULL::%s', domain);
  RETURN false;
EXCEPTION WHEN not_null_violation OR check_violation THEN
  RETURN true;
END $$;

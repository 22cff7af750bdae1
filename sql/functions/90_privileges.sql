-- Lists the functions, tables, views and sequences of the two schemas.
CREATE OR REPLACE FUNCTION summaryctl_private.own_objects() RETURNS TABLE (id oid, kind text, object text, name text, acl aclitem[])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT oid, 'ROUTINE', oid::regprocedure::text, format('%s.%I', pronamespace::regnamespace, proname), COALESCE(proacl, acldefault('f', proowner))
  FROM pg_proc WHERE pronamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace)
  UNION ALL
  SELECT oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text, oid::regclass::text, relacl
  FROM pg_class WHERE relnamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace) AND relkind IN ('r', 'v', 'S')
$$;

-- Takes back what default privileges gave on all that the script has made. Earlier lists the objects from before
-- it, which keep their privileges. One that was made anew under an old name gets those that the name had.
CREATE OR REPLACE FUNCTION summaryctl_private.set_privileges(earlier jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added record;
BEGIN
  IF earlier IS NULL THEN
    PERFORM summaryctl_private.make_private('SCHEMA', nspname, nspacl) FROM pg_namespace WHERE nspname IN ('summaryctl', 'summaryctl_private');
    GRANT USAGE ON SCHEMA summaryctl TO PUBLIC;
  END IF;
  FOR added IN SELECT * FROM summaryctl_private.own_objects() o
      WHERE o.id NOT IN (SELECT e.id FROM jsonb_to_recordset(earlier) e(id oid)) AND o.name !~ '[0-9]' LOOP
    PERFORM summaryctl_private.make_private(added.kind, added.object, added.acl);
    PERFORM summaryctl_private.run(ARRAY(
      SELECT format('GRANT %s ON %s %s TO %s%s', g.privilege_type, added.kind, added.object,
        CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END, CASE WHEN g.is_grantable THEN ' WITH GRANT OPTION' END)
      FROM jsonb_to_recordset(earlier) e(routine boolean, name text, acl aclitem[]), aclexplode(e.acl) g
      WHERE e.name = added.name AND e.routine = (added.kind = 'ROUTINE')));
    -- These are reached through the status view, summaryctl.wait, fresh views and a summary's index, not by name.
    IF added.kind = 'ROUTINE' AND added.name IN ('summaryctl_private.status', 'summaryctl_private.wait', 'summaryctl_private.spelling_hash',
        'summaryctl_private.query_rows', 'summaryctl_private.rows_past_policies') THEN
      EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', added.object);
    END IF;
  END LOOP;
END $$;

-- Digests the script's functions as they are now. Those that are made for a source or a summary have a number.
CREATE OR REPLACE FUNCTION summaryctl_private.functions_digest() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT md5(string_agg(proname || md5(prosrc), ' ' ORDER BY proname, md5(prosrc) COLLATE "C")) FROM pg_proc
  WHERE pronamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace) AND proname !~ '[0-9]' AND proname <> 'script_digest'
$$;

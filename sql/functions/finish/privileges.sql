-- Lists the two schemas and their functions, tables, views and sequences.
CREATE OR REPLACE FUNCTION summaryctl_private.own_objects() RETURNS TABLE (id oid, kind text, object text, name text, acl aclitem[])
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT oid, 'ROUTINE', oid::regprocedure::text, format('%s.%I', pronamespace::regnamespace, proname), COALESCE(proacl, acldefault('f', proowner))
  FROM pg_proc WHERE pronamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace)
  UNION ALL
  SELECT oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text, oid::regclass::text, relacl
  FROM pg_class WHERE relnamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace) AND relkind IN ('r', 'v', 'S')
  UNION ALL
  SELECT oid, 'SCHEMA', nspname, nspname, nspacl FROM pg_namespace WHERE nspname IN ('summaryctl', 'summaryctl_private')
$$;

-- Says whether everybody may execute a routine. PostgreSQL checks that against whoever reaches it through the status
-- view, a summary's index or a fresh view. read_feed and read_summary check their caller.
CREATE OR REPLACE FUNCTION summaryctl_private.is_public_routine(name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN name OPERATOR(pg_catalog.~) '^summaryctl(_private)?[.](status|read_feed|read_summary|spelling_hash|is_restricted|has_any_role|planned_role|require_bound|policy_digest|'
  'check_policies(_now|_first)?|check_unrestricted|check_tenant_view|may_read|policies_read_only|(changes|query|visible|policies)_[0-9]+)$';

-- Revokes what default privileges granted on the objects that the install script created. The argument earlier lists the
-- objects that existed before, which keep their privileges. An object recreated under the same name gets its old
-- privileges back.
CREATE OR REPLACE FUNCTION summaryctl_private.set_privileges(earlier jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  added record;
BEGIN
  FOR added IN SELECT * FROM summaryctl_private.own_objects() o
      WHERE o.id NOT IN (SELECT e.id FROM jsonb_to_recordset(earlier) e(id oid)) AND o.name !~ '[0-9]' AND (o.kind <> 'SCHEMA' OR earlier IS NULL)
        AND (earlier IS NOT NULL OR o.kind <> 'ROUTINE' OR o.acl <> acldefault('f', quote_ident(current_user)::regrole)) LOOP
    PERFORM summaryctl_private.make_private(added.kind, added.object, added.acl);
    CONTINUE WHEN earlier IS NULL;
    PERFORM summaryctl_private.run(ARRAY(
      SELECT format('GRANT %s ON %s %s TO %s%s', g.privilege_type, added.kind, added.object,
        CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END, CASE WHEN g.is_grantable THEN ' WITH GRANT OPTION' END)
      FROM jsonb_to_recordset(earlier) e(routine boolean, name text, acl aclitem[]), aclexplode(e.acl) g
      WHERE e.name = added.name AND e.routine = (added.kind = 'ROUTINE')));
  END LOOP;
  IF earlier IS NULL THEN
    REVOKE ALL ON ALL ROUTINES IN SCHEMA summaryctl, summaryctl_private FROM PUBLIC;
    GRANT USAGE ON SCHEMA summaryctl TO PUBLIC;
  END IF;
  PERFORM summaryctl_private.close_objects(false);
END $$;

-- Revokes what a restore granted: the new database's default privileges or, with --no-privileges, PostgreSQL's built-in
-- ones. Those apply to all objects of a kind, so a role with a privilege on one of a few private objects loses it on all
-- objects of that kind. Unless restored is set, this affects only PUBLIC and the roles named in default privileges.
CREATE OR REPLACE FUNCTION summaryctl_private.close_objects(restored boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner oid := (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private');
BEGIN
  PERFORM summaryctl_private.run(ARRAY(
    WITH granted AS MATERIALIZED (
      SELECT DISTINCT o.id, o.kind, o.object, o.name, g.grantee FROM summaryctl_private.own_objects() o, aclexplode(o.acl) g
      WHERE g.grantee <> g.grantor AND g.grantee <> owner
    ), opened AS (
      SELECT kind, grantee FROM granted
      WHERE name IN ('summaryctl_private', 'summaryctl_private.meta', 'summaryctl_private.identity', 'summaryctl_private.sources_id_seq')
        AND (restored OR grantee = 0 OR grantee IN (SELECT g.grantee FROM pg_default_acl, aclexplode(defaclacl) g WHERE defaclnamespace = 0))
    )
    SELECT format('REVOKE %s ON %s %s FROM %s CASCADE', CASE WHEN name = 'summaryctl' AND grantee = 0 THEN 'CREATE' ELSE 'ALL' END, kind, object,
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM granted g WHERE ((kind, grantee) IN (TABLE opened) OR grantee = 0 AND kind = 'ROUTINE' AND name ^@ 'summaryctl_private.')
      AND NOT (grantee = 0 AND kind = 'ROUTINE' AND summaryctl_private.is_public_routine(name))));
  PERFORM summaryctl_private.run(ARRAY(
    SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', object) FROM summaryctl_private.own_objects()
    WHERE kind = 'ROUTINE' AND summaryctl_private.is_public_routine(name) AND NOT has_function_privilege('public', id, 'EXECUTE')
    UNION ALL
    SELECT 'GRANT USAGE ON SCHEMA summaryctl TO PUBLIC' FROM pg_namespace WHERE nspname = 'summaryctl' AND restored AND NOT has_schema_privilege('public', oid, 'USAGE')
    UNION ALL
    -- Creating a partition clones the row trigger, for which the table's owner has to be allowed to run it.
    SELECT DISTINCT format('GRANT EXECUTE ON FUNCTION %s TO %s', p.oid::regprocedure, c.relowner::regrole)
    FROM pg_proc p JOIN pg_trigger t ON t.tgfoid = p.oid JOIN pg_class c ON c.oid = t.tgrelid AND c.relkind = 'p'
    WHERE p.pronamespace = 'summaryctl_private'::regnamespace AND NOT has_function_privilege(c.relowner, p.oid, 'EXECUTE')));
END $$;

-- Lets the owners of the tables under a definition make the calls that their migrations need.
CREATE OR REPLACE FUNCTION summaryctl_private.grant_to_owners(definition bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.run(ARRAY(
    SELECT DISTINCT format('GRANT EXECUTE ON ROUTINE %s TO %s', routine, c.relowner::regrole)
    FROM summaryctl_private.inputs_of(definition) input, pg_class c,
      unnest('{summaryctl.release, summaryctl.wait, summaryctl.running, summaryctl.sync_policies}'::regproc[]) routine
    WHERE c.oid = input AND c.relkind IN ('r', 'p') AND NOT has_function_privilege(c.relowner, routine, 'EXECUTE')));
EXCEPTION WHEN internal_error THEN
  RETURN; -- another session has just changed the same privileges, and the next call looks again
END $$;

-- Digests the script's functions as they are now. Functions generated for a source or a summary have a number in their
-- name, and are left out.
CREATE OR REPLACE FUNCTION summaryctl_private.functions_digest() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT md5(string_agg(proname || md5(prosrc), ' ' ORDER BY proname, md5(prosrc) COLLATE "C")) FROM pg_proc
  WHERE pronamespace IN ('summaryctl'::regnamespace, 'summaryctl_private'::regnamespace) AND proname !~ '[0-9]' AND proname <> 'script_digest'
$$;

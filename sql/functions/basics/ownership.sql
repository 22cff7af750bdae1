-- Transfers an object to the catalog's owner and revokes what default privileges granted to other roles.
CREATE OR REPLACE FUNCTION summaryctl_private.make_private(kind text, object text, acl aclitem[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private');
  other oid;
BEGIN
  -- From PostgreSQL 16 a member of a role may lack the SET option, which ALTER ... OWNER TO requires.
  IF NOT pg_has_role(owner, CASE WHEN current_setting('server_version_num')::integer >= 160000 THEN 'SET' ELSE 'MEMBER' END) THEN
    EXECUTE format('GRANT ALL ON %s %s TO %s', kind, object, owner);
  ELSIF pg_get_userbyid(owner) <> current_user AND kind <> 'SEQUENCE' THEN
    EXECUTE format('ALTER %s %s OWNER TO %s', kind, object, owner);
  END IF;
  FOR other IN SELECT DISTINCT grantee FROM aclexplode(acl) WHERE grantee <> grantor AND grantee <> owner LOOP
    EXECUTE format('REVOKE ALL ON %s %s FROM %s', kind, object, CASE other WHEN 0 THEN 'PUBLIC' ELSE other::regrole::text END);
  END LOOP;
END $$;

-- Makes a relation private. Members of pg_read_all_data can still read it, so our views get security_invoker, and our
-- tables get row security if the user's tables use it.
CREATE OR REPLACE FUNCTION summaryctl_private.make_private(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  c pg_class := (SELECT t FROM pg_class t WHERE oid = relation);
BEGIN
  IF c.relnamespace = 'summaryctl_private'::regnamespace AND c.relkind = 'v' AND (c.reloptions @> '{security_invoker=true}') IS NOT TRUE THEN
    EXECUTE format('ALTER VIEW %s SET (security_invoker = true)', relation);
  END IF;
  IF c.relacl IS NOT NULL OR c.relowner <> (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private') THEN
    PERFORM summaryctl_private.make_private(CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relation::text, c.relacl);
  END IF;
  IF c.relnamespace = 'summaryctl_private'::regnamespace AND c.relkind = 'r' AND summaryctl_private.uses_row_security() THEN
    PERFORM summaryctl_private.try_to_hide(relation);
  END IF;
END $$;

-- Gives the catalog's owner a function that a fresh view calls, and lets the view's readers execute it.
CREATE OR REPLACE FUNCTION summaryctl_private.open_to_readers(function regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.make_private('FUNCTION', function::text, proacl) FROM pg_proc WHERE oid = function;
  EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', function);
END $$;

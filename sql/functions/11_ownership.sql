-- Gives an object to the catalog's owner and takes back what default privileges gave to others.
CREATE OR REPLACE FUNCTION summaryctl_private.make_private(kind text, object text, acl aclitem[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'summaryctl_private');
  other oid;
BEGIN
  -- From PostgreSQL 16 a member may lack SET, and so cannot give anything away.
  IF NOT pg_has_role(owner, CASE WHEN current_setting('server_version_num')::integer >= 160000 THEN 'SET' ELSE 'MEMBER' END) THEN
    EXECUTE format('GRANT ALL ON %s %s TO %s', kind, object, owner);
  ELSIF pg_get_userbyid(owner) <> current_user AND kind <> 'SEQUENCE' THEN
    EXECUTE format('ALTER %s %s OWNER TO %s', kind, object, owner);
  END IF;
  FOR other IN SELECT DISTINCT grantee FROM aclexplode(acl) WHERE grantee <> grantor AND grantee <> owner LOOP
    EXECUTE format('REVOKE ALL ON %s %s FROM %s', kind, object, CASE other WHEN 0 THEN 'PUBLIC' ELSE other::regrole::text END);
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.make_private(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.make_private(CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relation::text, relacl)
  FROM pg_class WHERE oid = relation
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.row_security_applies(relation oid, reader oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT c.relrowsecurity AND NOT r.rolsuper AND NOT r.rolbypassrls AND (c.relforcerowsecurity OR NOT pg_has_role(r.oid, c.relowner, 'USAGE'))
  FROM pg_class c, pg_roles r WHERE c.oid = relation AND r.oid = reader
$$;

-- The part of migration 6 that needs the current functions: it fixes the access that catalog version 5 wrongly allowed.
DO $$
DECLARE
  old record;
  exposed record;
BEGIN
  IF pg_catalog.to_regproc('summaryctl_private.query_rows_5') IS NULL THEN
    RETURN;
  END IF;
  PERFORM summaryctl_private.recover();

  FOR old IN SELECT n.id, n.relid, p.oid::regprocedure AS function, (SELECT min(pg_catalog.format('%s.%I', v.relnamespace::regnamespace, v.relname))
        FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_rewrite r ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND r.oid = d.objid
        JOIN pg_catalog.pg_class v ON v.oid = r.ev_class WHERE d.refclassid = 'pg_catalog.pg_proc'::regclass AND d.refobjid = p.oid) AS view
      FROM pg_catalog.pg_proc p LEFT JOIN summaryctl_private.named n ON p.proname = 'changes_' || n.id
      WHERE p.pronamespace = 'summaryctl_private'::regnamespace AND p.proname ~ '^changes_\d+$' AND p.pronargs = 0 LOOP
    IF old.view IS NOT NULL THEN
      PERFORM summaryctl_private.create_fresh_functions(old.id, old.relid);
      PERFORM summaryctl_private.write_fresh_view(old.id, old.relid, old.view, true);
    END IF;
    EXECUTE pg_catalog.format('DROP FUNCTION %s', old.function);
  END LOOP;
  DROP FUNCTION summaryctl_private.query_rows_5, summaryctl_private.rows_past_policies_5;

  PERFORM summaryctl_private.make_private(oid) FROM pg_catalog.pg_class
  WHERE relnamespace = 'summaryctl_private'::regnamespace AND relkind = 'v' AND relname ~ '^(summary|definition|output)_';
  PERFORM summaryctl_private.try_to_hide(t) FROM summaryctl_private.tables_to_hide() t;
  PERFORM summaryctl_private.grant_to_owners(id) FROM summaryctl_private.definitions;

  -- Plans with inlined functions, set functions or whole rows may have stored wrong rows.
  PERFORM summaryctl_private.invalidate(s.uid) FROM summaryctl_private.summaries s WHERE EXISTS (
    SELECT FROM summaryctl_private.objects_under(summaryctl_private.view_of(s.definition)) o
    WHERE o.class = 'pg_catalog.pg_proc'::regclass OR summaryctl_private.view_tree(o.id) ~ ':hasTargetSRFs true|:varattno 0 ');

  -- An adopted view has its query as PostgreSQL prints it, and its former owner has every privilege on the table. If a
  -- policy hid rows from that owner, the view showed each reader only some of them.
  FOR exposed IN SELECT DISTINCT e.relation, e.source, g.grantee
      FROM summaryctl_private.exposed_summaries() e JOIN summaryctl_private.summaries s ON s.id = e.summary
      JOIN summaryctl_private.definitions d ON d.id = s.definition JOIN summaryctl_private.named n ON n.id = s.id
      JOIN pg_catalog.pg_class c ON c.oid = e.relation, pg_catalog.aclexplode(c.relacl) g
      WHERE d.query ~ '^(SELECT|WITH) .*\n +FROM ' AND g.grantee <> c.relowner AND (g.grantee = 0 OR pg_catalog.pg_has_role(e.reader, g.grantee, 'USAGE'))
        AND EXISTS (SELECT FROM pg_catalog.pg_class t, pg_catalog.aclexplode(t.relacl) former WHERE t.oid = n.relid AND former.privilege_type = 'TRIGGER'
          AND former.grantee <> t.relowner AND summaryctl_private.hides_rows(e.source, former.grantee)) LOOP
    EXECUTE pg_catalog.format('REVOKE SELECT ON %s FROM %s CASCADE', exposed.relation, CASE exposed.grantee WHEN 0 THEN 'PUBLIC' ELSE exposed.grantee::regrole::text END);
    RAISE WARNING 'the adopted view % showed all rows of %, so SELECT on it was revoked from %', exposed.relation, exposed.source,
      CASE exposed.grantee WHEN 0 THEN 'PUBLIC' ELSE exposed.grantee::regrole::text END USING HINT = 'Give it a policy, and then grant it again.';
  END LOOP;
END $$;

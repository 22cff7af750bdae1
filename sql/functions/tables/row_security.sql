-- Row security on the user's tables, and what it means for ours.

CREATE OR REPLACE FUNCTION summaryctl_private.row_security_applies(relation oid, reader oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT c.relrowsecurity AND NOT r.rolsuper AND NOT r.rolbypassrls AND (c.relforcerowsecurity OR NOT pg_has_role(r.oid, c.relowner, 'USAGE'))
  FROM pg_class c, pg_roles r WHERE c.oid = relation AND r.oid = reader
$$;

-- Says whether a table's policies may hide rows from a role. They do not if the only one that counts is USING (true).
CREATE OR REPLACE FUNCTION summaryctl_private.hides_rows(relation oid, reader oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.row_security_applies(relation, reader)
    AND (bool_or(polpermissive AND shows_all) AND bool_and(polpermissive OR shows_all)) IS NOT TRUE
  FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') e(shows_all)
  WHERE polrelid = relation AND polcmd IN ('r', '*') AND EXISTS (SELECT FROM unnest(polroles) role WHERE role = 0 OR pg_has_role(reader, role, 'USAGE'))
$$;

-- Says whether some source or summary has row security.
CREATE OR REPLACE FUNCTION summaryctl_private.uses_row_security() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND oid = ANY (ARRAY(
    SELECT relid FROM summaryctl_private.sources UNION ALL SELECT relation FROM summaryctl_private.positions)));
END $$;

-- Members of pg_read_all_data can read every table, but do not bypass row security. So while the user's tables use row
-- security, it is enabled, with no policy, on our tables that hold their rows. Otherwise it is disabled, since it makes
-- pg_dump fail for such a member. This lists the tables whose setting has to change.
CREATE OR REPLACE FUNCTION summaryctl_private.tables_to_hide() RETURNS SETOF regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY SELECT c.oid::regclass FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspowner = c.relowner
  WHERE n.nspname = 'summaryctl_private' AND c.relkind = 'r' AND c.relrowsecurity <> (SELECT summaryctl_private.uses_row_security())
    AND (c.relname IN ('token', 'feed_log') OR c.relname ^@ 'outbox_' OR c.relname ^@ 'state_');
END $$;

-- Enables or disables row security on a table from tables_to_hide, unless the table is locked.
CREATE OR REPLACE FUNCTION summaryctl_private.try_to_hide(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms' AS $$
BEGIN
  IF relation IN (SELECT summaryctl_private.tables_to_hide()) THEN
    PERFORM summaryctl_private.lock_tables(ARRAY[relation::oid], 'ACCESS EXCLUSIVE');
    EXECUTE format('ALTER TABLE %s %s ROW LEVEL SECURITY', relation, CASE WHEN summaryctl_private.uses_row_security() THEN 'ENABLE' ELSE 'DISABLE' END);
    IF relation = 'summaryctl_private.token'::regclass THEN
      DELETE FROM summaryctl_private.token; -- anybody may have seen it
      INSERT INTO summaryctl_private.token DEFAULT VALUES;
    END IF;
  END IF;
EXCEPTION WHEN lock_not_available THEN
  RETURN;
END $$;

-- The role that the session acts as, also inside a SECURITY DEFINER function.
CREATE OR REPLACE FUNCTION summaryctl_private.session_role() RETURNS name
LANGUAGE sql STABLE RETURN COALESCE(NULLIF(pg_catalog.current_setting('role'), 'none')::name, session_user);

-- Says whether the session may be shown the error of a summary's query, which can quote any row.
CREATE OR REPLACE FUNCTION summaryctl_private.may_see_errors() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN has_table_privilege(summaryctl_private.session_role(), 'summaryctl.status', 'SELECT') OR NOT summaryctl_private.uses_row_security();
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.raise_without_text(code text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RAISE EXCEPTION 'the query of a summary failed with SQLSTATE %', code USING ERRCODE = code,
    DETAIL = 'Its message is left out, because it may quote a row that row security hides.', HINT = 'The summary''s owner can see it with summaryctl exceptions.';
END $$;

-- Lists the roles that can read all rows of a summary although a table under it hides rows from them.
CREATE OR REPLACE FUNCTION summaryctl_private.exposed_summaries() RETURNS TABLE (summary integer, relation regclass, source regclass, reader regrole)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN QUERY WITH secured AS MATERIALIZED (
    SELECT DISTINCT n.id, n.relid, t.oid AS source
    FROM summaryctl_private.named n, summaryctl_private.with_upstream(ARRAY[n.id]) u, summaryctl_private.summaries s, summaryctl_private.inputs_of(s.definition) input, pg_class t
    WHERE s.id = u.summary AND t.oid = input AND t.relrowsecurity AND n.relid IS NOT NULL
  )
  SELECT s.id, shown::regclass, s.source::regclass, r.oid::regrole
  FROM secured s, unnest(ARRAY[s.relid, to_regclass(summaryctl_private.fresh_view_name(s.id))]) shown, pg_roles r
  WHERE r.oid >= 16384 AND CASE WHEN has_any_column_privilege(r.oid, shown, 'SELECT')
    THEN summaryctl_private.hides_rows(s.source, r.oid) AND NOT summaryctl_private.hides_rows(s.relid, r.oid)
      AND NOT pg_has_role(r.oid, (SELECT relowner FROM pg_class WHERE oid = s.relid), 'USAGE') END;
END $$;

-- Says why a view's rows depend on who reads or owns it, or returns NULL. A summary has the same rows for everybody.
CREATE OR REPLACE FUNCTION summaryctl_private.depends_on_role(view regclass, strategy text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  -- A function runs as the reader of a view, and as the owner of a materialized view.
  caller oid := (SELECT relowner FROM pg_class WHERE oid = view AND relkind = 'm');
BEGIN
  RETURN (WITH under AS MATERIALIZED (
    SELECT o.class, o.id, CASE
        WHEN v.oid IS NOT NULL AND NOT summaryctl_private.is_security_invoker(v.oid) THEN v.relowner
        WHEN f.prosecdef THEN f.proowner
        WHEN NOT o.in_function OR NOT EXISTS (SELECT FROM summaryctl_private.objects_under(view) d JOIN pg_proc p ON p.oid = d.id
          WHERE d.class = 'pg_proc'::regclass AND p.prosecdef) THEN caller
      END AS role -- that reads the object; NULL if it varies
    FROM summaryctl_private.objects_under(view) o LEFT JOIN pg_class v ON v.oid = o.via LEFT JOIN pg_proc f ON f.oid = o.via AND v.oid IS NULL
  )
  SELECT reason FROM (
    SELECT 1, format('the table %s has row security, so its rows depend on who reads or owns the view', t.oid::regclass)
    FROM under JOIN pg_class t ON class = 'pg_class'::regclass AND t.oid = id AND t.relrowsecurity
    WHERE role IS NULL OR summaryctl_private.hides_rows(t.oid, role) OR summaryctl_private.hides_rows(t.oid, quote_ident(current_user)::regrole)
    UNION ALL
    SELECT 2, format('%s checks the privileges of each reader (security_invoker)', id::regclass)
    FROM under WHERE class = 'pg_class'::regclass AND caller IS NULL AND summaryctl_private.is_security_invoker(id)
    UNION ALL
    -- For the other strategies the compiler refuses these, and can tell a call from the same word elsewhere in the text.
    SELECT 3, format('%s uses %s, which differs between readers', (pg_identify_object(class, id, 0)).identity, lower(word[1]))
    FROM under, regexp_match(CASE class
        WHEN 'pg_class'::regclass THEN summaryctl_private.view_text(id)
        WHEN 'pg_proc'::regclass THEN (SELECT COALESCE(pg_get_function_sqlbody(oid), prosrc) FROM pg_proc WHERE oid = id)
      END, '\m(current_user|current_role|session_user|system_user|(?<![."])user(?![."])|current_setting|pg_has_role|has_\w+_privilege|row_security_active)\M', 'i') word
    WHERE strategy = 'recompute' AND word IS NOT NULL
  ) reasons(rank, reason) ORDER BY rank, reason LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.is_security_invoker(view oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT EXISTS (SELECT FROM pg_class c, pg_options_to_table(c.reloptions) WHERE c.oid = view AND CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
$$;

-- Says why a view cannot become the summary that a definition describes, or returns NULL.
CREATE OR REPLACE FUNCTION summaryctl_private.adoption_obstacle(view regclass, definition bigint) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  d summaryctl_private.definitions;
  schemas text[] := summaryctl_private.operator_schemas(summaryctl_private.view_tree(view));
BEGIN
  SELECT * INTO STRICT d FROM summaryctl_private.definitions WHERE id = definition;
  RETURN COALESCE(
    summaryctl_private.depends_on_role(view, d.strategy) || ', and a summary would show everybody the same rows; '
      'make a summary of all rows under another name, and give it a policy',
    CASE WHEN schemas <> summaryctl_private.operator_schemas(summaryctl_private.view_tree(d.view_name::regclass)) THEN
      format('it compares with operators of the schema %s, and its text would pick others; add that to search_path', array_to_string(schemas, ', ')) END,
    (SELECT format('role %I does not own it; connect as its owner, %s, or GRANT %2$s TO %1$I', current_user, relowner::regrole)
      FROM pg_class WHERE oid = view AND NOT pg_has_role(relowner, 'USAGE')),
    (SELECT format('%s depends on it, and cannot be recreated on the table; drop that first', pg_describe_object(class, id, 0))
      FROM summaryctl_private.dependents(view, NULL, NULL) WHERE NOT remakable ORDER BY depth, id LIMIT 1));
END $$;

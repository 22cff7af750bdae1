-- A fresh view is read as its owner, so PostgreSQL applies none of the summary's policies, and rows that are not yet
-- in the table have to pass them too. They are therefore bound into a function, summaryctl.policies_<n>, which
-- PostgreSQL inlines: its subqueries run as the reader, and its conditions reach the table's indexes.
--
-- The view calls it by name, through visible_<n>, so that a DROP ... CASCADE of something that a policy uses does not
-- drop the view too. Every read checks that the policies are still those that were bound.

-- These three are declared IMMUTABLE so that the planner picks the reader's policies, as it does for a table. PostgreSQL
-- plans again when the role changes, and planned_role lets a read make sure of that.
CREATE OR REPLACE FUNCTION summaryctl_private.is_restricted(relation regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN pg_catalog.row_security_active(relation::pg_catalog.oid); END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.has_any_role(roles name[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN 'public' = ANY (roles) OR EXISTS (SELECT FROM unnest(roles) role WHERE pg_has_role(to_regrole(quote_ident(role)), 'USAGE'));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.planned_role() RETURNS name
LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN current_user; END $$;

-- Refuses a read unless the policies are bound. With constant arguments it does so before the planner can show the
-- table's statistics to an operator of the reader's.
CREATE OR REPLACE FUNCTION summaryctl_private.require_bound(relation regclass, bound boolean, problem text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF bound IS NOT TRUE THEN
    RAISE EXCEPTION 'the row security of % has changed, and its fresh view has yet to follow', relation USING ERRCODE = 'object_not_in_prerequisite_state',
      HINT = 'summaryctl run does that within seconds; if it is not running, use SELECT summaryctl.sync_policies(). Then read again in a new transaction.';
  ELSIF problem IS NOT NULL THEN
    RAISE EXCEPTION 'the fresh view of % cannot apply its policies: %', relation, problem USING ERRCODE = 'feature_not_supported',
      HINT = 'Change the policy, or read the table.';
  END IF;
  RETURN true;
END $$;

-- Digests a table's policies for SELECT. The portable digest is slower, and stays the same in a restored copy. Both are
-- NULL if one was changed after the caller's snapshot. It runs as the reader, so it must not refer to our private
-- objects.
CREATE OR REPLACE FUNCTION summaryctl_private.policy_digest(relation regclass, portable boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  present xid8 := pg_snapshot_xmax(pg_current_snapshot());
BEGIN
  RETURN (SELECT md5(COALESCE(string_agg(concat_ws(' ', polpermissive, ARRAY(SELECT role::regrole::text FROM unnest(polroles) role ORDER BY 1),
      CASE WHEN NOT portable THEN polqual::text ELSE pg_get_expr(polqual, polrelid)
        || ARRAY(SELECT m[1]::oid::regoperator FROM regexp_matches(polqual::text, ':opno (\d+)', 'g') m)::text END), ';' ORDER BY polname), ''))
    FROM pg_policy p WHERE polrelid = relation AND polcmd IN ('r', '*')
    HAVING bool_or(CASE WHEN p.xmax <> '0' THEN
      pg_xact_status((present::text::bigint + age(present::xid) - age(p.xmax))::text::xid8) = 'committed' END) IS NOT TRUE);
END $$;

-- The check made when row security applies to the reader. The argument bound_relation differs from relation in a restored
-- copy.
CREATE OR REPLACE FUNCTION summaryctl_private.check_policies(planned_for name, relation regclass, bound_relation bigint, digest text, portable text, problem text)
RETURNS boolean LANGUAGE sql STABLE
RETURN summaryctl_private.require_bound(relation, planned_for = current_user AND CASE
  WHEN relation::oid::bigint = bound_relation THEN summaryctl_private.policy_digest(relation, false) = digest
  ELSE summaryctl_private.policy_digest(relation, true) = portable END, problem);

-- If the policies allow a role no rows, the planner optimises check_policies away with the rest of the view. So the check
-- also runs at planning time, and a change of policies forces a new plan. It takes a new snapshot, since the planner's
-- may be older than a change that it waited for; the SET clause prevents inlining, which would use the caller's snapshot.
-- From PostgreSQL 18 its own plan is kept for any role, so it must not call planned_role.
CREATE OR REPLACE FUNCTION summaryctl_private.check_policies_now(relation regclass, bound_relation bigint, digest text, portable text, problem text)
RETURNS boolean LANGUAGE sql VOLATILE SET search_path = pg_catalog, pg_temp
RETURN summaryctl_private.check_policies(current_user, relation, bound_relation, digest, portable, problem);

CREATE OR REPLACE FUNCTION summaryctl_private.check_policies_first(relation regclass, bound_relation bigint, digest text, portable text, problem text)
RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN summaryctl_private.check_policies_now(relation, bound_relation, digest, portable, problem);

-- The check made when row security does not apply to the reader.
CREATE OR REPLACE FUNCTION summaryctl_private.check_unrestricted(relation regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN summaryctl_private.require_bound(relation, NOT summaryctl_private.is_restricted(relation), NULL)
  AND summaryctl_private.require_bound(relation, NOT pg_catalog.row_security_active(relation::oid), NULL);

CREATE OR REPLACE FUNCTION summaryctl_private.policies_function(summary integer) RETURNS regprocedure
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN (SELECT min(oid) FROM pg_proc WHERE proname = ('policies_' || summary)::name AND pronamespace = 'summaryctl'::regnamespace);
END $$;

-- Writes the two functions that apply a summary's present policies. Policies that cannot be bound as they are give
-- their readers an error, which is also the comment on the function.
CREATE OR REPLACE FUNCTION summaryctl_private.bind_policies(summary_id integer, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 3
SET standard_conforming_strings = on SET quote_all_identifiers = off AS $$
DECLARE
  signature text := format('summaryctl.policies_%s(%s)', summary_id, relation);
  template CONSTANT text := $sql$CREATE OR REPLACE FUNCTION {signature} RETURNS SETOF boolean LANGUAGE sql STABLE ROWS 1 BEGIN ATOMIC
    SELECT true FROM (SELECT {columns}) {alias} WHERE CASE WHEN summaryctl_private.is_restricted({relation})
      THEN summaryctl_private.check_policies_first({relation}, {oid}, {digest}, {portable}, {problem})
        AND summaryctl_private.check_policies(summaryctl_private.planned_role(), {relation}, {oid}, {digest}, {portable}, {problem}) AND {condition}
      ELSE summaryctl_private.check_unrestricted({relation}) END; END$sql$;
  parts text[];
  policies record;
  problem text;
BEGIN
  PERFORM summaryctl_private.lock_tables(ARRAY[relation::oid], 'ACCESS SHARE');
  parts := ARRAY['signature', signature, 'relation', format('%L::regclass', relation), 'oid', quote_literal(relation::oid),
    'digest', quote_nullable(summaryctl_private.policy_digest(relation, false)), 'portable', quote_nullable(summaryctl_private.policy_digest(relation, true)),
    'alias', (SELECT quote_ident(relname) FROM pg_class WHERE oid = relation),
    'columns', (SELECT string_agg('($1).' || name, ', ') FROM summaryctl_private.own_columns(summary_id, relation))];
  SELECT format('(%s) AND %s',
      COALESCE(string_agg(format('%s AND (%s)', applies, test), ' OR ' ORDER BY polname) FILTER (WHERE polpermissive), 'false'),
      COALESCE(string_agg(format('(NOT %s OR (%s))', applies, test), ' AND ' ORDER BY polname) FILTER (WHERE NOT polpermissive), 'true')) AS condition,
    string_agg(polqual::text, ' ' ORDER BY NOT polpermissive, polname) AS trees
  INTO policies FROM pg_policy, pg_get_expr(polqual, polrelid) test, format('summaryctl_private.has_any_role(%L)',
    ARRAY(SELECT CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END FROM unnest(polroles) role)) applies
  WHERE polrelid = relation AND polcmd IN ('r', '*') AND polqual IS NOT NULL;
  BEGIN
    PERFORM summaryctl_private.execute_printed(summaryctl_private.fill(template, VARIADIC parts || ARRAY['condition', policies.condition, 'problem', 'NULL']),
      summaryctl_private.operator_schemas(policies.trees));
    IF summaryctl_private.users_calls(policies.trees) <> (SELECT summaryctl_private.users_calls(prosqlbody::text) FROM pg_proc WHERE oid = signature::regprocedure) THEN
      RAISE EXCEPTION 'one of their operators or functions cannot be distinguished from another of the same name' USING ERRCODE = 'ambiguous_function';
    END IF;
  EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
    problem := SQLERRM;
    EXECUTE summaryctl_private.fill(template, VARIADIC parts || ARRAY['condition', 'true', 'problem', quote_literal(problem)]);
  END;
  EXECUTE format('COMMENT ON FUNCTION %s IS %L', signature, problem);
  PERFORM summaryctl_private.open_to_readers(signature::regprocedure);
  PERFORM summaryctl_private.write_fresh_function(format('summaryctl_private.visible_%s(%s)', summary_id, relation),
    'RETURNS SETOF boolean LANGUAGE sql STABLE ROWS 1', format('SELECT * FROM summaryctl.policies_%s($1)', summary_id));
END $$;

-- Lists, in order, what a tree calls other than our own functions.
CREATE OR REPLACE FUNCTION summaryctl_private.users_calls(tree text) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT id FROM summaryctl_private.calls_in(tree)
    WHERE is_operator OR NOT EXISTS (SELECT FROM pg_proc WHERE oid = id AND pronamespace = 'summaryctl_private'::regnamespace) ORDER BY place)
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.unbind_policies(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
  EXECUTE format('DROP FUNCTION IF EXISTS summaryctl_private.visible_%s, summaryctl.policies_%1$s', summary_id);
END $$;

-- Says whether a summary has a fresh view that is out of date with its table's row security, or a function for
-- one key that is out of date with the view.
CREATE OR REPLACE FUNCTION summaryctl_private.policies_differ(summary_id integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN summaryctl_private.changes_function(summary_id) IS NOT NULL AND (summaryctl_private.key_function_differs(summary_id) OR EXISTS (
    SELECT FROM summaryctl_private.named n JOIN pg_class t ON t.oid = n.relid
    JOIN pg_class v ON v.oid = to_regclass(summaryctl_private.fresh_view_name(summary_id))
    WHERE n.id = summary_id AND CASE WHEN t.relrowsecurity
      THEN (v.reloptions @> '{security_barrier=true}' AND pg_get_function_sqlbody(summaryctl_private.policies_function(summary_id))
        ~ format('''%s''::bigint, ''%s''', t.oid, summaryctl_private.policy_digest(t.oid, false))) IS NOT TRUE
      ELSE to_regproc('summaryctl_private.visible_' || summary_id) IS NOT NULL END));
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.sync_policies(summary_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF summaryctl_private.policies_differ(summary_id) THEN
    -- If two sessions replace a function at the same time, the second fails with "tuple concurrently updated".
    PERFORM pg_advisory_xact_lock('summaryctl_private.token'::regclass::oid::integer, summary_id);
    PERFORM summaryctl_private.write_fresh_view(id, relid, summaryctl_private.fresh_view_name(id), false) FROM summaryctl_private.named
    WHERE id = summary_id AND summaryctl_private.policies_differ(id);
  END IF;
END $$;

-- Makes every fresh view follow its summary's present row security, in the caller's transaction.
CREATE OR REPLACE FUNCTION summaryctl.sync_policies() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.recover();
  PERFORM summaryctl_private.sync_policies(id) FROM (SELECT id FROM summaryctl_private.summaries ORDER BY id) s;
END $$;

-- A first install takes back default privileges. A later run leaves the grants that were made since.
DO $$
DECLARE
  schemas oid[] := ARRAY['summaryctl'::regnamespace, 'summaryctl_private'::regnamespace];
BEGIN
  UPDATE summaryctl_private.meta SET identity = summaryctl_private.identity() WHERE identity IS NULL;
  IF FOUND THEN
    PERFORM summaryctl_private.make_private('SCHEMA', nspname, nspacl) FROM pg_catalog.pg_namespace WHERE oid = ANY (schemas);
    PERFORM summaryctl_private.make_private(oid) FROM pg_catalog.pg_class WHERE relnamespace = ANY (schemas) AND relkind IN ('r', 'v', 'S');
    PERFORM summaryctl_private.make_private('ROUTINE', oid::regprocedure::text, COALESCE(proacl, pg_catalog.acldefault('f', proowner)))
    FROM pg_catalog.pg_proc WHERE pronamespace = ANY (schemas);
    GRANT USAGE ON SCHEMA summaryctl TO PUBLIC;
    -- These are reached through the status view and a summary's index, not by name.
    GRANT EXECUTE ON FUNCTION summaryctl_private.status(), summaryctl_private.spelling_hash(anyelement) TO PUBLIC;
  END IF;
END $$;

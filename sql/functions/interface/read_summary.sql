-- Says what summaryctl why needs to know of a summary and of those beneath it, to a role that may read it. The name may also
-- be that of its fresh view or its tenant view. The rows themselves are read by the caller.
CREATE OR REPLACE FUNCTION summaryctl.read_summary(name text, path text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_column
DECLARE
  reader regrole := quote_ident(summaryctl_private.session_role());
  parts name[] := parse_ident($1);
  shown oid := (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = parts[cardinality(parts)]
    AND (parts = ARRAY[n.nspname, c.relname] OR cardinality(parts) = 1 AND n.nspname = ANY (path)) ORDER BY array_position(path, n.nspname::text) LIMIT 1);
  top integer := (SELECT id FROM summaryctl_private.summaries WHERE shown IN (to_regclass(summaryctl_private.fresh_view_name(id)), summaryctl_private.tenant_view(id)));
  is_view boolean := top IS NOT NULL;
BEGIN
  IF NOT is_view THEN
    SELECT id, relid INTO top, shown FROM summaryctl_private.named WHERE id = (SELECT summaryctl_private.find($1, path));
  END IF;
  IF NOT has_table_privilege(reader, shown, 'SELECT') THEN
    RAISE EXCEPTION 'permission denied for %', shown::regclass USING ERRCODE = 'insufficient_privilege', SCHEMA = 'summaryctl',
      HINT = format('Role %s needs SELECT on it, and on the tables under it.', reader);
  END IF;
  RETURN (SELECT jsonb_agg(jsonb_build_object(
      'name', n.name, 'shown', CASE WHEN is_view AND s.id = top THEN shown::regclass::text ELSE n.name END, 'target', s.target,
      'relations', array_remove(ARRAY[n.relid, to_regclass(t.fresh_view)::oid]::bigint[], NULL), 'settings', d.settings,
      'query', summaryctl_private.view_text(COALESCE((SELECT original FROM summaryctl_private.original_of(shown) WHERE summary = s.id), summaryctl_private.view_of(d.id))),
      'in_functions', ARRAY(SELECT DISTINCT ARRAY[ns.nspname, c.relname] FROM summaryctl_private.objects_under(summaryctl_private.view_of(d.id)) o
        JOIN pg_class c ON o.class = 'pg_class'::regclass AND c.oid = o.id AND c.relkind <> 'v' JOIN pg_namespace ns ON ns.oid = c.relnamespace WHERE o.in_function),
      'state', t.state, 'behind', t.pending_changes > 0 OR t.strategy = 'recompute' OR t.state NOT IN ('live', 'degraded'),
      'frozen', (SELECT jsonb_build_object('place', f.place, 'bound', format('%L::%s', f.value, f.type)) FROM summaryctl_private.bound_of(s.uid) f WHERE f.uid IS NOT NULL),
      'key_place', d.key_place, 'any_held', t.held_keys > 0,
      -- Keys are values of rows, which a policy may hide.
      'held', CASE WHEN has_table_privilege(reader, 'summaryctl.exceptions', 'SELECT')
          OR has_table_privilege(reader, n.relid, 'SELECT') AND NOT summaryctl_private.hides_rows(n.relid, reader)
        THEN COALESCE(jsonb_path_query_array(p.held, '$[*].key'), '[]') END) ORDER BY u.level DESC)
    FROM summaryctl_private.with_upstream(ARRAY[top]) u JOIN summaryctl_private.summaries s ON s.id = u.summary JOIN summaryctl_private.named n ON n.id = s.id
    JOIN summaryctl_private.definitions d ON d.id = s.definition JOIN summaryctl_private.status() t ON t.name = n.name
    LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid);
END $$;

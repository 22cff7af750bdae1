-- A summary's name is the current name of its table.
CREATE OR REPLACE VIEW summaryctl_private.named AS
SELECT s.id, COALESCE(n.nspname::text, s.schema_name) AS schema_name, COALESCE(c.relname::text, s.table_name) AS table_name,
  pg_catalog.format('%I.%I', COALESCE(n.nspname::text, s.schema_name), COALESCE(c.relname::text, s.table_name)) AS name, c.oid AS relid
FROM summaryctl_private.summaries s
LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid
LEFT JOIN pg_catalog.pg_class c ON c.oid = p.relation AND c.relkind = 'r'
LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace;

-- Lists the schemas of a search path. Inside a SECURITY DEFINER function, "$user" still has to mean the caller.
CREATE OR REPLACE FUNCTION summaryctl_private.callers_path(search_path text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT ARRAY(SELECT CASE schema WHEN '$user' THEN summaryctl_private.session_role()::text ELSE schema END
    FROM regexp_matches(search_path, '"((?:[^"]|"")*)"|([^\s,]+)', 'g') m, COALESCE(replace(m[1], '""', '"'), lower(m[2])) schema)
$$;

-- Returns the summary that a SQL name means, or that is under a tenant view. A bare name is looked up along path, then among all summaries.
CREATE OR REPLACE FUNCTION summaryctl_private.find(name text, path text[]) RETURNS integer
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts text[] := parse_ident(name)::name[];
  found integer[];
  on_path boolean;
BEGIN
  SELECT array_agg(n.id ORDER BY array_position(path, n.schema_name)), bool_or(n.schema_name = ANY (path)) INTO found, on_path
  FROM summaryctl_private.named n WHERE parts IN (ARRAY[n.table_name], ARRAY[n.schema_name, n.table_name]);
  IF found IS NULL THEN
    SELECT array_agg(s.id ORDER BY array_position(path, n.nspname::text)), bool_or(n.nspname = ANY (path)) INTO found, on_path
    FROM summaryctl_private.summaries s JOIN pg_class v ON v.oid = summaryctl_private.tenant_view(s.id) JOIN pg_namespace n ON n.oid = v.relnamespace
    WHERE parts::name[] IN (ARRAY[v.relname], ARRAY[n.nspname, v.relname]);
  END IF;
  IF found IS NULL THEN
    RAISE EXCEPTION 'there is no summary named %', name
      USING ERRCODE = 'undefined_object', SCHEMA = 'summaryctl', HINT = 'summaryctl status lists the summaries.';
  ELSIF cardinality(found) > 1 AND on_path IS NOT TRUE THEN
    RAISE EXCEPTION 'several summaries are named %', name USING ERRCODE = 'ambiguous_alias', SCHEMA = 'summaryctl', HINT = 'Add its schema.';
  END IF;
  RETURN found[1];
END $$;

-- Refuses a name that PostgreSQL would truncate.
CREATE OR REPLACE FUNCTION summaryctl_private.check_length(word text) RETURNS void
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF word::name::text <> word THEN
    RAISE EXCEPTION '% is longer than the 63 bytes that PostgreSQL allows; choose a shorter name', quote_ident(word)
      USING ERRCODE = 'name_too_long', SCHEMA = 'summaryctl';
  END IF;
END $$;

-- Splits the SQL name of a new object into schema and name, and validates both.
CREATE OR REPLACE FUNCTION summaryctl_private.new_name(sql_name text, default_schema text, OUT schema_name text, OUT name text)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  parts text[] := parse_ident(sql_name);
BEGIN
  name := parts[cardinality(parts)];
  schema_name := CASE cardinality(parts) WHEN 1 THEN default_schema WHEN 2 THEN parts[1] END;
  IF schema_name IS NULL THEN
    RAISE EXCEPTION 'cannot tell the schema of %', sql_name USING ERRCODE = 'invalid_name', SCHEMA = 'summaryctl', HINT = 'Write it as schema.name.';
  ELSIF schema_name IN ('summaryctl', 'summaryctl_private') OR schema_name ^@ 'pg_' THEN
    RAISE EXCEPTION 'the schema % is reserved; choose another', schema_name USING ERRCODE = 'reserved_name', SCHEMA = 'summaryctl';
  END IF;
  PERFORM summaryctl_private.check_length(schema_name), summaryctl_private.check_length(name);
END $$;

-- Like find, but refuses a summary in a target database. For functions that write to the summary's table.
CREATE OR REPLACE FUNCTION summaryctl_private.find_here(sql_name text, path name[], OUT id integer, OUT uid uuid)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM summaryctl_private.recover();
  id := summaryctl_private.find(sql_name, path);
  uid := (SELECT s.uid FROM summaryctl_private.summaries s WHERE s.id = find_here.id AND s.target = '');
  IF uid IS NULL THEN
    RAISE EXCEPTION '% lives in another database, which this transaction cannot write to', sql_name
      USING ERRCODE = 'feature_not_supported', SCHEMA = 'summaryctl', HINT = 'Use the command line: summaryctl drop, rebuild, freeze or thaw.';
  END IF;
END $$;

-- A captured value is stored and sent in a wire type: its own if that is one of these, whose binary forms are exact, and
-- otherwise text. So every value packs into an array, and no outbox depends on a user's type.
CREATE OR REPLACE FUNCTION summaryctl_private.wire_types() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN '{int4, int8, numeric, text, timestamptz, bool, date, timestamp, uuid, float8, int2, float4, jsonb, bytea, time, interval, tsquery}'::text[];

-- Returns how values of a type are stored and sent. The forms are those of encode_sql.
CREATE OR REPLACE FUNCTION summaryctl_private.wire_of(type oid, OUT base oid, OUT wire text, OUT form text, OUT varlena boolean)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  t pg_type;
  built_in text;
BEGIN
  base := type;
  LOOP
    SELECT * INTO t FROM pg_type WHERE oid = base;
    EXIT WHEN t.typtype IS DISTINCT FROM 'd';
    base := t.typbasetype;
  END LOOP;
  built_in := CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname END;
  wire := CASE WHEN built_in = ANY (summaryctl_private.wire_types()) THEN built_in ELSE 'text' END;
  varlena := t.typlen = -1;
  form := CASE
    WHEN built_in = 'tsquery' THEN 'tsquery'
    WHEN built_in IN (wire, 'varchar') THEN 'same'
    WHEN built_in = 'xml' THEN 'xml'
    WHEN built_in = '_xml' THEN 'xml[]'
    WHEN built_in ^@ 'reg' THEN 'reference'
    WHEN t.typtype = 'e' OR built_in IN ('bpchar', 'json', 'inet', 'cidr', 'name', 'oid', 'tsvector') THEN 'text'
    ELSE 'fixed text'
  END;
END $$;

-- to_text and from_text convert independently of the session's settings. Neither runs a user-defined cast.
CREATE OR REPLACE FUNCTION summaryctl_private.to_text(value anyelement) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET lc_monetary = 'C'
SET DateStyle = 'ISO, YMD' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC' SET bytea_output = 'hex' AS $$
BEGIN
  RETURN concat(value);
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.from_text(value text, model anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' SET DateStyle = 'ISO, YMD'
SET IntervalStyle = 'postgres' SET xmloption = content SET array_nulls = on SET client_min_messages = warning AS $$
BEGIN
  model := textout(value);
  RETURN model;
END $$;

-- An empty tsquery has no binary form, and the text of any other loses its grouping. This stands for the empty one.
CREATE OR REPLACE FUNCTION summaryctl_private.empty_tsquery() RETURNS tsquery
LANGUAGE sql IMMUTABLE RETURN '''summaryctl: an empty query'''::pg_catalog.tsquery;

-- Returns SQL that turns a value into its wire type, under any settings and search path.
CREATE OR REPLACE FUNCTION summaryctl_private.encode_sql(form text, wire text, value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT format(CASE form
    WHEN 'same' THEN '%s::pg_catalog.%s'
    WHEN 'text' THEN 'CASE WHEN %s IS NOT NULL THEN pg_catalog.concat(%1$s) END'
    WHEN 'fixed text' THEN 'summaryctl_private.to_text(%s)'
    -- The output function of xml drops its declaration.
    WHEN 'xml' THEN '%s::pg_catalog.text'
    WHEN 'xml[]' THEN 'summaryctl_private.to_text(%s::pg_catalog.text[])'
    WHEN 'tsquery' THEN 'CASE WHEN pg_catalog.numnode(%s) OPERATOR(pg_catalog.=) 0 THEN summaryctl_private.empty_tsquery() ELSE %1$s::pg_catalog.tsquery END'
    -- A regclass or the like is sent as its oid, for this database, and its name, for a target.
    WHEN 'reference' THEN 'CASE WHEN %s IS NOT NULL THEN pg_catalog.concat(%1$s::pg_catalog.oid, '' '', summaryctl_private.to_text(%1$s)) END'
  END, value, wire));
END $$;

-- Returns SQL that turns a value in its wire type back into a column's base type.
CREATE OR REPLACE FUNCTION summaryctl_private.decode_sql(type oid, value text, in_target boolean) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT format(CASE
    WHEN form = 'same' AND base <> 'varchar'::regtype THEN '%s'
    WHEN form = 'same' OR form = 'text' AND (t.typtype = 'b' OR NOT EXISTS (SELECT FROM pg_cast WHERE casttarget = base)) THEN '%s::%s'
    WHEN form = 'tsquery' THEN 'CASE WHEN %s OPERATOR(pg_catalog.=) summaryctl_private.empty_tsquery() '
      'THEN summaryctl_private.from_text('''', NULL::%s) ELSE %1$s END'
    WHEN form = 'reference' AND in_target THEN 'summaryctl_private.from_text(pg_catalog.substring(%s, '' (.*)''), NULL::%s)'
    WHEN form = 'reference' THEN 'pg_catalog.split_part(%s, '' '', 1)::pg_catalog.oid::%s'
    ELSE 'summaryctl_private.from_text(%s, NULL::%s)'
  END, value, format('%s.%I', t.typnamespace::regnamespace, t.typname))
  FROM summaryctl_private.wire_of(type) w JOIN pg_type t ON t.oid = w.base);
END $$;

-- Returns the length of a value as text, or a length above every limit if the conversion fails.
CREATE OR REPLACE FUNCTION summaryctl_private.text_bytes(value anyelement) RETURNS integer
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN octet_length(concat(value));
EXCEPTION WHEN OTHERS THEN
  RETURN 1 << 30;
END $$;

-- Says whether a row whose values have these lengths is too large for an outbox.
CREATE OR REPLACE FUNCTION summaryctl_private.too_large(lengths integer[]) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT sum(length) > 128 << 20 FROM unnest(lengths) length
$$;

CREATE OR REPLACE FUNCTION summaryctl_private.first_of(anyelement, anyelement) RETURNS anyelement
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$ BEGIN RETURN $1; END $$;

CREATE OR REPLACE AGGREGATE summaryctl_private.any_value(anyelement) (
  SFUNC = summaryctl_private.first_of, COMBINEFUNC = summaryctl_private.first_of, STYPE = anyelement, PARALLEL = SAFE
);

-- Returns a float's value with every digit, which a cast does not, and NULL if it is not finite.
CREATE OR REPLACE FUNCTION summaryctl_private.exact(value double precision) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  bits bigint := ('x' || pg_catalog.encode(pg_catalog.float8send(value), 'hex'))::bit(64)::bigint;
  exponent integer := (bits >> 52) & 2047;
  mantissa bigint := bits & 4503599627370495;
BEGIN
  IF exponent = 2047 THEN
    RETURN NULL;
  ELSIF value = 0 THEN
    RETURN 0;
  ELSIF exponent > 0 THEN
    mantissa := mantissa + 4503599627370496;
  END IF;
  exponent := GREATEST(exponent, 1) - 1075;
  IF bits < 0 THEN
    mantissa := -mantissa;
  END IF;
  IF exponent >= 0 THEN
    RETURN mantissa * pg_catalog.round(2::numeric ^ exponent::numeric);
  END IF;
  RETURN pg_catalog.trim_scale(mantissa * pg_catalog.round(5::numeric ^ (-exponent)::numeric) * ('1e' || exponent::text)::numeric);
END $$;

-- Hashes a value's text, to index summary columns whose type has no hash function. The SET clauses keep that text stable.
CREATE OR REPLACE FUNCTION summaryctl_private.spelling_hash(value anyelement) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 SET lc_monetary = 'C'
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC' SET bytea_output = 'hex' AS $$
BEGIN
  RETURN hashtextextended(value::text COLLATE "C", 0);
END $$;

-- An assertion for use inside a plan's SQL.
CREATE OR REPLACE FUNCTION summaryctl_private.require(holds boolean, otherwise text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF holds IS NOT TRUE THEN
    RAISE EXCEPTION USING MESSAGE = otherwise, ERRCODE = 'data_exception';
  END IF;
  RETURN true;
END $$;

CREATE OR REPLACE FUNCTION summaryctl_private.recursion_limit() RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT COALESCE((SELECT recursion_max_rows FROM summaryctl_private.meta), 10000000)
$$;

-- Its SQLSTATE keeps a build and a fresh view from running the query instead, which would not end either. The
-- argument keeps the planner from calling it early.
CREATE OR REPLACE FUNCTION summaryctl_private.stop_recursion(reached numeric) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RAISE EXCEPTION 'a recursion went past recursion.max_rows, which is %', summaryctl_private.recursion_limit()
  USING ERRCODE = 'configuration_limit_exceeded',
    HINT = 'Remove the cycle from the data, or give the query a CYCLE clause. If it does end, start run with a larger --recursion-max-rows.';
END $$;

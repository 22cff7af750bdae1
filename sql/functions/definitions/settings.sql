-- The settings that can change a query's result. A summary keeps those of the session that defined it.
CREATE OR REPLACE FUNCTION summaryctl_private.session_settings() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name)) FROM pg_catalog.unnest(ARRAY[
    'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
    'default_text_search_config', 'xmlbinary', 'xmloption']) name)
  -- An extension's settings exist only once its library is loaded, so the commonest have their defaults here.
  || COALESCE((SELECT pg_catalog.jsonb_object_agg(name, COALESCE(NULLIF(pg_catalog.current_setting(name, true), ''), value)) FROM (
    VALUES ('pg_trgm.similarity_threshold', '0.3'), ('pg_trgm.word_similarity_threshold', '0.6'), ('pg_trgm.strict_word_similarity_threshold', '0.5')
    UNION ALL SELECT name, setting FROM pg_catalog.pg_settings WHERE context = 'user' AND name LIKE '%.%' AND name NOT LIKE 'plpgsql.%') s(name, value)
    WHERE pg_catalog.split_part(name, '.', 1) IN (SELECT extname FROM pg_catalog.pg_extension)), '{}')
  || pg_catalog.jsonb_build_object('row_security', 'on', 'search_path', (SELECT COALESCE(pg_catalog.string_agg(pg_catalog.quote_ident(s), ', '), '')
    FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s WHERE s !~ '^pg_temp'));

-- Sets some settings for the rest of the transaction, and returns what they were. A NULL stands for the default.
CREATE OR REPLACE FUNCTION summaryctl_private.swap_settings(settings jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
  previous jsonb := (SELECT pg_catalog.jsonb_object_agg(key, pg_catalog.current_setting(key, true)) FROM pg_catalog.jsonb_object_keys(settings) key);
BEGIN
  PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(settings);
  RETURN previous;
END $$;

-- Puts pg_temp last on the search path, so that a caller's temporary tables cannot shadow a summary's tables.
CREATE OR REPLACE FUNCTION summaryctl_private.temp_last(settings jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT settings || jsonb_build_object('search_path', concat_ws(', ', NULLIF(settings ->> 'search_path', ''), 'pg_temp'))
$$;

-- Runs a statement under some settings, the search path among them.
CREATE OR REPLACE FUNCTION summaryctl_private.execute_with(settings jsonb, statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  previous jsonb := summaryctl_private.swap_settings(summaryctl_private.temp_last(settings));
BEGIN
  EXECUTE statement;
  PERFORM summaryctl_private.swap_settings(previous);
END $$;

-- The settings that can change a query's result. A summary keeps those of the session that defined it.
CREATE OR REPLACE FUNCTION summaryctl_private.session_settings() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name)) FROM pg_catalog.unnest(ARRAY[
    'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
    'default_text_search_config', 'xmlbinary', 'xmloption']) name)
  || pg_catalog.jsonb_build_object('row_security', 'on', 'search_path', (SELECT COALESCE(pg_catalog.string_agg(pg_catalog.quote_ident(s), ', '), '')
    FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) s WHERE s !~ '^pg_temp'));

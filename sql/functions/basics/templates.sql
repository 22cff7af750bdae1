-- Replaces each {name} in a template, given pairs of a name and a text. The inserted text is not expanded again.
CREATE OR REPLACE FUNCTION summaryctl_private.fill(template text, VARIADIC parts text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN (SELECT string_agg(COALESCE(piece[2], named ->> piece[1]), '' ORDER BY place)
  FROM jsonb_object(parts) named, regexp_matches(template, '[{]([a-z_]+)[}]|([^{]+|[{])', 'g') WITH ORDINALITY p(piece, place));
END $$;

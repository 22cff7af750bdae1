-- Reports whether a summaryctl run is up for this database, so that a caller can choose between wait and refresh.
CREATE OR REPLACE FUNCTION summaryctl.running() RETURNS boolean
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT summaryctl_private.running()
$$;

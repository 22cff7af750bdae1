-- Records a reading, unless that takes its tenant past the month's limit.
CREATE FUNCTION record_reading(of_tenant int, of_meter text, on_day date, units bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  -- One tenant's writers take turns, so that each sees the reading before its own. Other tenants do not wait.
  most bigint := (SELECT monthly_limit_cents FROM tenants WHERE id = of_tenant FOR NO KEY UPDATE);
BEGIN
  INSERT INTO readings (tenant, meter, day, report) VALUES (of_tenant, of_meter, on_day, jsonb_build_object('units', units));
  IF (SELECT cents FROM bills_now(of_tenant) WHERE month = date_trunc('month', on_day::timestamp)) > most THEN
    RAISE EXCEPTION 'tenant % is over its limit', of_tenant USING ERRCODE = 'check_violation';
  END IF;
END $$;

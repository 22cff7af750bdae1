-- summaryctl: key=tenant fresh_view=bills_now feed=true
CREATE MATERIALIZED VIEW bills AS
SELECT tenant, date_trunc('month', day::timestamp)::date AS month, sum((report ->> 'units')::bigint * cents_per_unit) AS cents
FROM readings JOIN prices USING (meter)
GROUP BY 1, 2;

CREATE UNIQUE INDEX ON bills (tenant, month);
ALTER TABLE bills ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_tenant ON bills USING (tenant = NULLIF(current_setting('app.tenant', true), '')::int);

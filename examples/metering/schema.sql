CREATE TABLE tenants (id int PRIMARY KEY, name text NOT NULL, monthly_limit_cents bigint NOT NULL);
CREATE TABLE prices (meter text PRIMARY KEY, cents_per_unit int NOT NULL);
-- A tenant's own software reports each reading, so its units may be anything.
CREATE TABLE readings (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  tenant int NOT NULL REFERENCES tenants,
  meter text NOT NULL REFERENCES prices,
  day date NOT NULL,
  report jsonb NOT NULL
);
CREATE INDEX ON readings (tenant, day);
CREATE INDEX ON readings (meter);

INSERT INTO tenants SELECT n, 'tenant ' || n, 50000 FROM generate_series(1, 100) n;
INSERT INTO prices VALUES ('requests', 1), ('storage', 5);
INSERT INTO readings (tenant, meter, day, report)
SELECT id, meter, day, jsonb_build_object('units', id)
FROM tenants, prices, generate_series(timestamp '2026-01-05', '2026-02-23', '7 days') day;
ANALYZE tenants, prices, readings;

-- For pgbench: a reading of one of four tenants in the last two weeks, by one of its services.
\set tenant random(6, 9)
INSERT INTO readings (tenant, meter, day, report)
VALUES (:tenant, 'requests', current_date - (random() ^ 1.5 * 14)::int, jsonb_build_object(
  'user', (ARRAY['search', 'checkout', 'mobile', 'imports', 'reports', 'webhooks', 'exports'])[1 + floor(random() ^ 1.2 * 7)],
  'units', 1 + (random() ^ 4 * 200)::int));

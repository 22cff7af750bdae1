INSERT INTO readings (tenant, meter, day, report) VALUES (7, 'requests', '2026-02-24', '{"units": 32}');

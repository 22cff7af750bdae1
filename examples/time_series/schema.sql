CREATE TABLE events (at timestamptz NOT NULL, kind text NOT NULL, amount numeric NOT NULL) PARTITION BY RANGE (at);
CREATE TABLE events_20260101 PARTITION OF events FOR VALUES FROM ('2026-01-01 00:00Z') TO ('2026-01-02 00:00Z');
CREATE TABLE events_20260102 PARTITION OF events FOR VALUES FROM ('2026-01-02 00:00Z') TO ('2026-01-03 00:00Z');
CREATE TABLE events_20260103 PARTITION OF events FOR VALUES FROM ('2026-01-03 00:00Z') TO ('2026-01-04 00:00Z');

-- One an hour, for three days.
INSERT INTO events
SELECT timestamptz '2026-01-01 00:00Z' + hour * interval '1 hour', CASE WHEN hour % 4 = 0 THEN 'refund' ELSE 'sale' END, 10
FROM generate_series(0, 71) hour;

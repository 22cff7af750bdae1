SELECT (at AT TIME ZONE 'UTC')::date AS day, kind, count(*) AS events, sum(amount) AS total
FROM events
GROUP BY 1, 2;

CREATE UNIQUE INDEX daily_key ON daily (day, kind);

-- It reads daily and not events, so it keeps the days that are frozen there.
SELECT kind, sum(events) AS events, sum(total) AS total
FROM daily
GROUP BY kind;

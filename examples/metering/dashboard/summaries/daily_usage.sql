-- summaryctl: key=tenant feed=true
SELECT tenant, day, sum((report ->> 'units')::bigint) AS units FROM readings GROUP BY 1, 2;

CREATE UNIQUE INDEX ON daily_usage (tenant, day);

-- summaryctl: key=tenant feed=true
SELECT * FROM (
  SELECT tenant, name, units, row_number() OVER (PARTITION BY tenant ORDER BY units DESC, name) AS place
  FROM (SELECT tenant, report ->> 'user' AS name, sum((report ->> 'units')::bigint) AS units FROM readings WHERE report ? 'user' GROUP BY 1, 2) users
) ranked WHERE place <= 5;

CREATE UNIQUE INDEX ON top_users (tenant, place);

{{define "nearFloats"}}
(a.{{.Col}} IS NOT DISTINCT FROM b.{{.Col}} OR GREATEST(abs(a.{{.Col}}), abs(b.{{.Col}})) < 'Infinity'
  AND abs(a.{{.Col}}::numeric - b.{{.Col}}::numeric) <= {{.Tolerance}} * GREATEST(abs(a.{{.Col}}), abs(b.{{.Col}}), 1e-3)::numeric)
{{end}}

{{/* Rows that differ are paired in the order of their floats, and a pair that differs only by rounding is let go. */}}
{{define "mismatches"}}
WITH differing AS (
  SELECT *, row_number() OVER (PARTITION BY exact, lenient, w > 0{{if .Floats}} ORDER BY {{list (names .Floats)}}{{end}}) AS place
  FROM (SELECT *, ROW({{.Exact}})::text COLLATE "C" AS exact, {{.Lenient}} AS lenient, ROW({{list (names .Cols)}})::text AS shown, generate_series(1, abs(w))
    FROM ({{.Difference}}) i) i),
unmatched AS (
  SELECT v.* FROM (SELECT * FROM differing WHERE w < 0) a FULL JOIN (SELECT * FROM differing WHERE w > 0) b USING (exact, lenient, place),
  LATERAL (VALUES (1, a.shown), (-1, b.shown)) v(sign, shown)
  WHERE v.shown IS NOT NULL AND (a.w IS NULL OR b.w IS NULL OR ({{.Near}}) IS NOT TRUE))
SELECT sign, shown, count(*) FILTER (WHERE sign > 0) OVER (), count(*) FILTER (WHERE sign < 0) OVER () FROM unmatched ORDER BY shown LIMIT {{.Limit}}
{{end}}

{{/* Two intervals that meet the conditions of a join overlap, even if one has its ends the wrong way round. */}}
{{define "interval"}}
CASE WHEN {{if .OpenLow}}true{{else}}{{.Low}} IS NOT NULL{{end}} AND {{if .OpenHigh}}true{{else}}{{.High}} IS NOT NULL{{end}} THEN {{.Type}}(
  CASE WHEN {{.Low}} > {{.High}} THEN {{.High}} ELSE {{.Low}} END, CASE WHEN {{.Low}} > {{.High}} THEN {{.Low}} ELSE {{.High}} END, '[]') END
{{end}}

{{/* A NULL end is taken as open. */}}
{{define "slicesOfRange" -}}
LATERAL (SELECT LEAST(low, high) AS first, GREATEST(low, high) AS last FROM (SELECT
  COALESCE(width_bucket({{index . 0}}, (TABLE cuts)), 0) AS low,
  COALESCE(width_bucket({{index . 1}}, (TABLE cuts)), (SELECT COALESCE(cardinality(cuts), 0) FROM cuts)) AS high OFFSET 0) i) slices
{{- end}}

{{/*
pairChanges for a join on a range. The values are cut into up to 1,000 slices, and a row is paired only in those that its
range reaches. Two rows count in the first slice that they share.
*/}}
{{define "pairRanges"}}
WITH cuts AS MATERIALIZED (
  SELECT percentile_disc(ARRAY(
    SELECT generate_series(1, count) / (count + 1)::float8
    FROM LEAST((SELECT count(*) FROM {{.Left}}) / 4, (SELECT count(*) FROM {{.Right}}) / 4, 1000) count)) WITHIN GROUP (ORDER BY {{index .RightEnds 0}}) AS cuts
  FROM {{.Right}})
SELECT {{.Selected}} FROM (
  SELECT * FROM (
    SELECT i.*, w AS l_w, {{.LeftHash}} AS l_h, first AS l_first, generate_series(first, last) AS l_slice
    FROM (SELECT {{list "*" .Values}} FROM {{.Left}}) i, {{template "slicesOfRange" .LeftEnds}} OFFSET 0) l
  FULL JOIN (
    SELECT i.*, w AS r_w, {{.RightHash}} AS r_h, first AS r_first, generate_series(first, last) AS r_slice
    FROM {{.Right}} i, {{template "slicesOfRange" .RightEnds}} OFFSET 0) r ON l_h = r_h AND l_slice = r_slice OFFSET 0) i
WHERE CASE WHEN l_h = r_h AND l_slice = GREATEST(l_first, r_first) THEN {{all .Conds}} END
{{end}}

{{define "findLeavingRows" -}}
WITH {{.Items}}changes AS MATERIALIZED (SELECT *, {{.Hash}} AS h FROM (
{{.Changes}}) i),
leaving AS MATERIALIZED (
  SELECT d.*, m.tid FROM changes d, LATERAL (SELECT s.tid FROM {{.View}} s WHERE {{.Stored}} LIMIT GREATEST(-d.w, 0)) m WHERE d.w < 0),
missing AS (SELECT (SELECT COALESCE(sum(-w), 0) FROM changes WHERE w < 0)::bigint - (SELECT count(*) FROM leaving) AS rows)
{{- end}}

{{/* A row that leaves and one that comes with the same index key are one UPDATE, unless deletes have to come first. */}}
{{define "writeSummary"}}
{{template "findLeavingRows" .}},
paired AS MATERIALIZED (
{{- if .DeleteFirst}}
  SELECT {{list (names .Cols)}}, tid, false AS comes FROM leaving
  UNION ALL SELECT {{list (names .Cols)}}, NULL, true FROM (SELECT *, generate_series(1, w) FROM changes WHERE w > 0) i),
{{- else}}
  SELECT {{list (of "a" .Cols)}}, l.tid, a.h IS NOT NULL AS comes
  FROM (SELECT tid, h, row_number() OVER (PARTITION BY h) AS place FROM leaving) l
  FULL JOIN (SELECT *, row_number() OVER (PARTITION BY h) AS place FROM (SELECT *, generate_series(1, w) FROM changes WHERE w > 0) i) a
  ON l.h = a.h AND l.place = a.place),
updated AS (
  UPDATE {{.View}} s SET ({{list (names .Cols)}}) = ROW({{list .Values}}) FROM paired p WHERE s.tid = p.tid AND p.tid IS NOT NULL AND p.comes),
{{- end}}
deleted AS (DELETE FROM {{.View}} WHERE tid = ANY (ARRAY(SELECT tid FROM paired WHERE NOT comes)) RETURNING 1),
inserted AS (
  INSERT INTO {{.View}} ({{list (names .Cols)}}) SELECT {{list .Values}} FROM paired p WHERE tid IS NULL AND (SELECT count(*) FROM deleted) >= 0)
TABLE missing
{{end}}

{{/* A fresh view holds the changes in one array, which has room for 1 GB. */}}
{{define "pendingChanges"}}
{{template "findLeavingRows" .}}
SELECT * FROM (
  SELECT -1::bigint AS w, tid, {{list (typed .Cols)}} FROM leaving
  UNION ALL SELECT 1, NULL, {{list (typed .Cols)}} FROM (SELECT *, generate_series(1, w) FROM changes WHERE w > 0) i) i
WHERE (SELECT summaryctl_private.require(rows = 0, 'the summary table lacks rows that it should have') FROM missing)
  AND (SELECT summaryctl_private.require(COALESCE(sum(abs(w) * (pg_column_size(ROW(d.*)) + 40)), 0) < 200 << 20, 'the changes are too large') FROM changes d)
{{end}}

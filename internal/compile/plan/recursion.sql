{{/* A row counts once for each 100 bytes, so that the limit also bounds paths that grow. */}}
{{define "rowCost"}}(pg_column_size(ROW({{list (names .)}})) / 100 + 1){{end}}

{{define "withinLimit" -}}
CASE WHEN {{.}} <= (SELECT summaryctl_private.recursion_limit()) THEN true ELSE summaryctl_private.stop_recursion({{.}}) END
{{- end}}

{{define "boundedRound"}}
SELECT {{list (names .Cols) "w"}} FROM (SELECT *, sum({{template "rowCost" .Cols}}) OVER (ROWS UNBOUNDED PRECEDING) AS spent FROM (
{{.Rows}}) i) i WHERE {{template "withinLimit" "spent"}}
{{end}}

{{define "startingRows"}}
SELECT {{list (names .Cols) "w"}} FROM {{.Starts}}
WHERE {{.Round}} = (SELECT round FROM progress) AND (SELECT round FROM progress) <= (SELECT max({{.Round}}) FROM {{.Starts}})
{{end}}

{{/*
Each round has one more row, with no weight, that says how far the recursion has come. A round counts as at least 100
rows. PostgreSQL lets the step name the rounds only once, and never under an aggregate, but a WITH item of them is free.
Counting the rounds first keeps an endless recursion from writing any state.
*/}}
{{define "rounds"}}
WITH RECURSIVE {{.Items}}rounds AS (
  SELECT {{list .Nulls}}, NULL::bigint AS w, -1 AS round, 0::numeric AS spent
  UNION {{if not .Distinct}}ALL {{end}}(
    WITH latest AS MATERIALIZED (TABLE rounds),
    frontier AS NOT MATERIALIZED (SELECT * FROM latest WHERE w IS NOT NULL),
    progress AS MATERIALIZED (
      SELECT CASE WHEN goes_on THEN done + 1 ELSE (SELECT min({{.Round}}) FROM {{.Starts}} WHERE {{.Round}} > done) END AS round, spent
      FROM (SELECT count(w) > 0 AS goes_on, max(round) AS done,
        max(spent) + GREATEST(sum(abs(w)::numeric * {{template "rowCost" .Cols}}), 100) AS spent FROM latest) i
      WHERE done IS NOT NULL AND {{template "withinLimit" "spent"}})
    SELECT {{list .Nulls}}, NULL::bigint, round, spent FROM progress WHERE round IS NOT NULL
    UNION ALL SELECT {{list (typed .Cols)}}, {{if .Distinct}}1{{else}}w{{end}}::bigint, NULL, NULL FROM (
{{.Next}}) i))
SELECT {{list (names .Cols) "w"}} FROM rounds WHERE w IS NOT NULL AND (SELECT count(*) FROM rounds) > 0
{{end}}

{{define "gainedSupport"}}
SELECT {{list (names .Cols) "sum(w)::bigint AS w"}} FROM ({{.Rows}}) i{{groupBy (names .Cols)}}
{{end}}

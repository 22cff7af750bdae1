{{/* OFFSET 0 makes the sort keys plain columns to the planner, which then does not sort again for the window. */}}
{{define "overWindow"}}
SELECT {{.Selected}} FROM (
{{- if .Ties}}SELECT * FROM ({{end}}SELECT {{list "*" .Values}} FROM (
{{.Rows}}) i{{if .Ties}} OFFSET 0) i ORDER BY {{list .Partition .Order .Ties}} OFFSET 0{{end}}) i
WINDOW stretch AS ({{if .Partition}}PARTITION BY {{list .Partition}}{{end}}{{if .Order}} ORDER BY {{list .Order}}{{end}})
{{end}}

{{define "changedPartitions"}}
SELECT row_number() OVER () AS stretch, * FROM (
  SELECT {{list .Grouped "count(*)"}}{{if .Grouped}}, array_agg(ROW({{list (typed .Cols) "w"}})) AS changed{{end}}
  FROM {{.Changes}}{{groupBy .Grouped}} HAVING count(*) > 0) i
{{end}}

{{define "wholePartitions"}}
SELECT t.stretch, 0 AS seed, s.* FROM {{.Runs}} t, LATERAL ({{.Start}} OFFSET 0) s
{{end}}

{{define "changesOfStretches"}}
SELECT {{list (of "c" .Cols) "t.stretch"}}, {{if .Undo}}-{{end}}c.w
FROM {{.Runs}} t, {{if .Grouped}}unnest(t.changed) c({{list (definitions .Cols) "w bigint"}}){{else}}{{.Changes}} c{{end}}
{{end}}

{{/* A run starts a stretch if there are rows between it and the one before that neither needs. */}}
{{define "changedRuns"}}
SELECT *, count(*) FILTER (WHERE starts) OVER (ORDER BY {{list (names .Keys) (sortKeys .Order)}} ROWS UNBOUNDED PRECEDING) AS stretch FROM (
  SELECT *, NOT has_prior OR (has_low AND has_last AND {{.Apart}}) IS TRUE AS starts FROM (
    SELECT *, lag(has_high) OVER onward AS has_last{{range .Places}}, lag(high_{{.Name}}) OVER onward AS last_{{.Name}}{{end}} FROM (
      SELECT t.*, low.found IS NOT NULL AS has_low, high.found IS NOT NULL AS has_high
        {{- range .Places}}, low.{{.Name}} AS low_{{.Name}}, high.{{.Name}} AS high_{{.Name}}{{end}}
        {{- if .State}}, low.tid AS low_tid, high.tid AS high_tid{{end}}
      FROM (
        SELECT {{list "*" .Totals}}, lag(true, 1, false) OVER onward AS has_prior, lead(true, 1, false) OVER onward AS has_next
          {{- range .Places}}, lag({{.Name}}) OVER onward AS prior_{{.Name}}, lead({{.Name}}) OVER onward AS next_{{.Name}}{{end}}
        FROM (SELECT {{list "t.*" .Probes}} FROM (
          SELECT {{list .Grouped .Measures}}, sum(w)::bigint AS gained, array_agg(ROW({{list (typed .Cols) "w"}})) AS changed
          FROM (SELECT *{{if .Compared}}, {{.Compared}} AS compared{{end}} FROM {{.Changes}}) i{{groupBy .Grouped}}) t OFFSET 0) i
        WINDOW onward AS ({{template "byPartition" .}}{{orderBy .Order}} ROWS UNBOUNDED PRECEDING),
          backward AS ({{template "byPartition" .}}{{orderBy .Reversed}} ROWS UNBOUNDED PRECEDING) OFFSET 0) t
      LEFT JOIN LATERAL (
{{.Low}}) low ON true
      LEFT JOIN LATERAL (
{{.High}}) high ON true) i
    WINDOW onward AS ({{template "byPartition" .}}{{orderBy .Order}})) i) i
{{end}}

{{define "byPartition"}}{{if .Keys}}PARTITION BY {{list (names .Keys)}}{{end}}{{end}}

{{/* Windows with no ORDER BY take the rows as they come, and read no further than they are asked to. */}}
{{define "awayFromRun"}}
SELECT * FROM (
  SELECT s.*, {{.Met}} AS met, row_number() OVER so_far = 1
    {{- range .Places}} OR {{.Name}} IS DISTINCT FROM lag({{.Name}}) OVER so_far{{end}} AS starts
  FROM ({{.Rows}}) s WHERE {{.Settled}} WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)) s
WHERE met OR {{.Outweighed}}
{{end}}

{{define "pastReach"}}
SELECT {{list (names .Places)}}{{if .State}}, tid{{end}}, met, starts FROM (
  SELECT *, row_number() OVER so_far AS rows, count(*) FILTER (WHERE starts) OVER so_far AS runs
    {{- if .Reach.Offsets}}, first_value({{.First}}) OVER so_far AS anchor{{end}}
  FROM ({{.Rows}}) s WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)) s
WHERE met OR true{{range .Reach.Rows}} AND rows > {{.}}{{end}}{{range .Reach.Groups}} AND runs > {{.}}{{end}}
{{- range .Reach.Offsets}}
  AND (in_range({{$.First}}, anchor, {{.}}, {{$.Falling}}, NOT {{$.Falling}}) OR in_range(anchor, {{$.First}}, {{.}}, NOT {{$.Falling}}, {{$.Falling}})) IS NOT TRUE
{{- end}}
{{end}}

{{define "edgeOfStretch"}}
SELECT *, true AS found FROM (SELECT {{list (names .Places)}}{{if .State}}, tid{{end}}, met FROM ({{.Rows}}) s WHERE met OR starts LIMIT 1) s WHERE NOT met
{{end}}

{{/* How many runs a change adds: -1, 0 or 1. */}}
{{define "gainedRun"}}
(SELECT (COALESCE(sum(w), 0) + t.gained > 0)::int - (count(*) > 0)::int FROM ({{.Rows}}) s WHERE {{sameGroup "s" "t" .Places}})
{{end}}

{{/* No index stops at a place of several columns, so the rows up to it are counted first. */}}
{{define "readStretches"}}
SELECT t.stretch, s.* FROM (
  SELECT *, last_value(has_high) OVER stretch AS has_end{{range .Places}}, last_value(high_{{.Name}}) OVER stretch AS end_{{.Name}}{{end}}
    {{- if .State}}, last_value(high_tid) OVER stretch AS end_tid{{end}}
  FROM {{.Runs}} WINDOW stretch AS (PARTITION BY stretch{{orderBy .Order}} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)) t,
LATERAL (
  WITH onward AS MATERIALIZED (
    SELECT * FROM ({{.Start}}) s WHERE NOT t.has_low
    UNION ALL SELECT * FROM ({{.Onward}}) s WHERE t.has_low)
  (SELECT {{list "0 AS seed" (names .Cols) (names .Carried) "w"}}{{if .State}}, tid{{end}} FROM onward LIMIT CASE WHEN t.has_end THEN (
    SELECT place - 1 FROM (SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) AS place FROM onward) s WHERE NOT {{.Inside}} LIMIT 1) END)
  {{- if .State}}
  UNION ALL SELECT {{list "-1" (names .Cols) (names .Carried)}}, 1, s.ctid FROM {{.State}} WHERE s.ctid = t.low_tid
  UNION ALL SELECT {{list "1" (names .Cols) (names .Carried)}}, 1, s.ctid FROM {{.State}} WHERE s.ctid = t.end_tid
  {{- end}} OFFSET 0) s
WHERE t.starts
{{end}}

{{/* Where state has the results, those from before need not be computed. */}}
{{define "bothVersions"}}
SELECT {{list "stretch, version, seed" (names .Cols) (names .Carried)}} FROM (
  SELECT *, generate_series(1, w) FROM (
    SELECT {{list "stretch" (or (and .After "1 AS version") "-1 AS version") "seed" (names .Cols) (names .Carried) "w"}} FROM {{.Stored}}
    {{- if .OnlyAfter}} WHERE false{{end}}
    {{- if .Carried}}
    UNION ALL SELECT {{list "stretch, 1, seed" (names .Cols) (names .Carried) "w"}} FROM {{.Stored}} WHERE seed <> 0
    {{- end}}
    UNION ALL SELECT {{list "stretch" (or (and .After "-1") "1") "0" (names .Cols) .Nulls "w"}} FROM ({{.Other}}) i) i) i
{{end}}

{{define "nearestRows"}}
SELECT {{list (names .Cols) .Lag "1::bigint AS w"}} FROM ({{.Rows}}) i ORDER BY {{list .Order}} LIMIT {{.Count}}
{{end}}

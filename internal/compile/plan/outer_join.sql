{{define "markRows"}}
SELECT {{list (names .Out) "w"}} FROM (
  SELECT p.*, (SELECT true FROM {{.Lookup}} WHERE {{all .Conds}} LIMIT 1) IS NOT NULL AS {{.Mark}}
  FROM ({{.Rows}}) p) i
{{end}}

{{define "probeOuter"}}
SELECT {{list (names .Out) "p.w * COALESCE(m.w, 1) AS w"}} FROM ({{.Rows}}) p
{{if .Preserved}}LEFT {{end}}JOIN LATERAL (SELECT m.* FROM {{.Lookup}} WHERE {{all .Conds}} OFFSET 0) m ON true
{{end}}

{{/* How many matches the moment that a probe gives has over the other moment. */}}
{{define "surplus"}}{{if not .OtherAfter}}-{{end}}gained{{end}}

{{define "touchedRows"}}
SELECT {{list (names .Cols) "m.w"}} FROM (
  SELECT * FROM (
    SELECT {{list .Keys "sum(w)::bigint AS gained"}} FROM (SELECT {{list .Values "w"}} FROM {{.Changes}}) i{{groupBy .Keys}} HAVING count(*) > 0) k
  {{- if .OnlyKeys}}
  WHERE gained <> 0 AND GREATEST({{template "surplus" .}}, 0) = (SELECT COALESCE(sum(w), 0) FROM (
    SELECT w FROM (SELECT * FROM ({{.Other}}) i OFFSET 0) i WHERE {{all .OtherConds}} LIMIT GREATEST({{template "surplus" .}}, 0) + 1) i)
  {{- end}} OFFSET 0) k,
LATERAL (SELECT * FROM ({{.Own}}) i OFFSET 0) m WHERE {{all .OwnConds}}
{{end}}

{{/* Each row has the weight with which it counts after the batch, and before. */}}
{{define "candidates"}}
{{if .Changes -}}
SELECT {{list (names .Cols) "w"}}, {{if .OwnAfter}}0::bigint AS w_after, w{{else}}w AS w_after, 0::bigint{{end}} AS w_before FROM {{.Changes}}
{{- end}}
{{- if and .Changes .Touched}}
UNION ALL {{end}}
{{- if .Touched}}SELECT {{list (names .Cols) "w"}}, w AS w_after, -w AS w_before FROM ({{.Touched}}) i{{end}}
{{end}}

{{define "countGained"}}
SELECT c.*, COALESCE(g.gained, 0) AS gained FROM {{.Candidates}} c
FULL JOIN (SELECT id, sum(r_w)::bigint AS gained FROM ({{.Pairs}}) i GROUP BY id) g ON g.id = c.id
{{end}}

{{define "unmatched"}}
SELECT {{list .Out "moment.w"}} FROM (SELECT * FROM ({{.Rows}}) i WHERE gained <> 0 OR w_after + w_before <> 0 OFFSET 0) p,
LATERAL (SELECT COALESCE(sum(w), 0) AS matches FROM (
  SELECT m.w FROM {{.ToOther}}
  WHERE {{all .Conds}} LIMIT GREATEST({{template "surplus" .}}, 0) + 1) i) found,
LATERAL (VALUES (matches > {{if .OtherAfter}}0{{else}}-gained{{end}}, w_after), (matches > {{if .OtherAfter}}gained{{else}}0{{end}}, w_before)) moment(matched, w)
WHERE moment.w <> 0{{if not .Marks}} AND NOT moment.matched{{end}}
{{end}}

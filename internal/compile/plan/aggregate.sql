{{define "count"}}
{{if .Unit}}count({{if .Arg}}{{.Arg.Name}}{{else}}*{{end}})
{{else}}COALESCE(sum(w){{if .Arg}} FILTER (WHERE {{.Arg.Name}} IS DISTINCT FROM NULL){{end}}, 0)::bigint
{{end}}
{{end}}

{{/* Most weights are 1, and those need no multiplication in numeric. */}}
{{define "total"}}
{{if .Unit}}COALESCE(sum({{.Arg.Name}}), 0)::{{.Type}}
{{else}}(COALESCE(sum({{.Arg.Name}}) FILTER (WHERE w = 1), 0) + COALESCE(sum({{.Arg.Name}}::numeric * w) FILTER (WHERE w <> 1), 0))::{{.Type}}
{{end}}
{{end}}

{{define "totals"}}
SELECT {{.Values}} FROM (
{{.Rows}}) i{{groupBy .Keys}}
{{end}}

{{/* The stored extreme stands unless the group lost a row. Both functions pass over NULL. */}}
{{define "extreme"}}
{{if .Highest}}GREATEST{{else}}LEAST{{end}}(CASE WHEN d.lost THEN (SELECT i.{{.Arg}} FROM ({{.Staying}}) i) ELSE o.{{.Out}} END, d.{{.Out}})
{{end}}

{{/* A group's key is written as in one of its rows, and stays so while it can. */}}
{{define "stayingSample"}}
LEFT JOIN LATERAL (SELECT s.* FROM {{.From}} WHERE {{.Cond}}
  {{if .Loose}}ORDER BY {{identical "s" "o" .Loose}} DESC {{end}}LIMIT 1) sample ON true
{{end}}

{{define "changedGroups"}}
SELECT n.*, o.tid, d.w <> 0{{if .Hidden}} OR NOT ({{identical "n" "o" .Hidden}}){{end}} AS recounted, o.tid IS NULL OR NOT ({{identical "n" "o" .Compared}}) AS differs
FROM (SELECT *, {{.Hash}} AS h FROM (SELECT {{.Totals}} FROM (
{{.Changes}}) i{{groupBy .Keys}}) i OFFSET 0) d
LEFT JOIN LATERAL (SELECT s.ctid AS tid, s.* FROM {{.From}} WHERE {{.Stored}} LIMIT 1) o ON true
{{- range .Joins}}
{{.}}
{{- end}},
LATERAL (SELECT {{list .Values "COALESCE(o.w, 0) + d.w AS w"}} OFFSET 0) n
{{end}}

{{define "insertGroups"}}
INSERT INTO {{.Table}} SELECT {{.Row}} FROM {{.Groups}} WHERE tid IS NULL AND {{.Stays}}
{{end}}

{{define "updateGroups"}}
UPDATE {{.Table}} s SET {{list .Assigned "w = g.w"}}
FROM (SELECT * FROM {{.Groups}} WHERE tid IS NOT NULL AND {{.Stays}} AND (differs OR recounted)) g WHERE s.ctid = g.tid
{{end}}

{{define "deleteGroups"}}
DELETE FROM {{.Table}} WHERE ctid = ANY (ARRAY(SELECT tid FROM {{.Groups}} WHERE tid IS NOT NULL AND NOT {{.Stays}}))
{{end}}

{{define "groupDelta"}}
SELECT {{list (names .Cols) "-1::bigint AS w"}} FROM {{.From}}
WHERE s.ctid = ANY (ARRAY(SELECT tid FROM {{.Groups}} WHERE tid IS NOT NULL AND (differs OR NOT {{.Stays}})))
UNION ALL SELECT {{list (names .Cols) "1"}} FROM {{.Groups}} WHERE differs AND {{.Stays}}
{{end}}

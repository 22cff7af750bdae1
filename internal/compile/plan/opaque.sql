{{define "opaque"}}
SELECT {{list (names .Cols) "1::bigint AS w"}} FROM (
WITH {{list .Items}}
SELECT *{{if .Recursive}}, sum({{template "rowCost" .Cols}}) OVER (ROWS UNBOUNDED PRECEDING) AS spent{{end}}
FROM ({{.Params}}) p, LATERAL ({{.Select}}) q{{.Aliases}}) i
{{- if .Recursive}}
WHERE {{template "withinLimit" "spent"}}
{{- end}}
{{end}}

{{/* OFFSET 0 keeps a condition from above off the rows that cancel. */}}
{{define "net"}}
SELECT {{list .Values "sum(w)::bigint AS w" .More}} FROM (
{{.Rows}}) i{{groupBy .Keys}} HAVING sum(w) <> 0 OFFSET 0
{{end}}

{{define "spread"}}
SELECT {{list (names .Cols)}} FROM (SELECT {{list (names .Cols) "generate_series(1, w) AS copy"}} FROM ({{.Rows}}) i) i
{{end}}

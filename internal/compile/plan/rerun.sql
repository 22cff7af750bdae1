{{define "forEachKey"}}
SELECT {{list (of "x" .Cols) "x.w"}} FROM ({{.Keys}}) t, LATERAL (SELECT * FROM (
{{.Rows}}) i OFFSET 0) x
{{end}}

{{/* Each key carries its changed rows, since the changes have no index by which to find them again. */}}
{{define "touchedKeys"}}
{{if .Keys -}}
SELECT {{list (names .Keys) "h"}}, array_agg(ROW({{list (typed .Cols) "after"}})) FILTER (WHERE after > 0) AS changed
FROM {{.Merged}} GROUP BY {{list (names .Keys) "h"}}
{{- else -}}
SELECT h FROM {{.Merged}}
{{- end}}
{{end}}

{{define "rowsAfter"}}
({{.Unchanged}})
UNION ALL {{if .Keys -}}
SELECT * FROM unnest(t.changed) changed({{list (definitions .Cols) "w bigint"}})
{{- else -}}
SELECT {{list (names .Cols) "after"}} FROM {{.Merged}} WHERE after > 0
{{- end}}
{{end}}

{{define "keyed"}}
SELECT * FROM (SELECT {{list .Values}} FROM ({{.Rows}}) i{{groupBy .GroupBy}} OFFSET 0) i WHERE {{all .Having}}
{{end}}

{{define "opaque"}}
WITH {{list .Items}}
SELECT * FROM ({{.Params}}) p, LATERAL ({{.Select}}) q{{.Aliases}}
{{end}}

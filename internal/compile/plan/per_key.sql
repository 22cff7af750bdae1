{{/* Each key carries its changed rows, since the changes have no index by which to find them again. */}}
{{define "forTouchedKeys"}}
SELECT x.* FROM (SELECT *, {{.Hash}} AS h FROM (
  SELECT {{list (names .Keys) "COALESCE(sum(-w) FILTER (WHERE w < 0), 0)::bigint AS gone"}}{{if .Keys}}, array_agg(ROW({{list (typed .Cols) "w"}})) AS changed{{end}}
  FROM {{.Changes}}{{groupBy (names .Keys)}} HAVING count(*) > 0) i OFFSET 0) t,
LATERAL (SELECT * FROM (
{{.Query}}) i OFFSET 0) x
{{end}}

{{define "changesOfKey"}}
SELECT {{list (names .Cols) (or (and .Undo "-w") "w")}} FROM {{if .Keys}}unnest(t.changed) changed({{list (definitions .Cols) "w bigint"}}){{else}}{{.Changes}}{{end}}
{{end}}

{{define "createState"}}
CREATE TABLE {{.Table}} ({{.Stored}}) WITH (fillfactor = {{if .Groups}}70{{else}}90{{end}}) AS
{{end}}

{{/* The check turns a change to a row that is not there into an error, and so into a rebuild. */}}
{{define "checkState"}}
ALTER TABLE {{.Table}} REPLICA IDENTITY FULL, ADD CONSTRAINT summaryctl_weight CHECK (w {{if .Groups}}>={{else}}>{{end}} 0) NOT VALID
{{end}}

{{/* Taking the changes in the order of the index spares page reads. */}}
{{define "findChangedRows"}}
SELECT d.*, o.tid, COALESCE(o.w, 0) + d.w AS after
FROM (SELECT {{list (names .Cols) "w" .Hashes}} FROM (
{{.Changes}}) i ORDER BY h, {{.Locator}} OFFSET 0) d
LEFT JOIN LATERAL (SELECT s.ctid AS tid, s.w FROM {{.From}}
  WHERE s.h = d.h AND s.{{.Locator}} = d.{{.Locator}} AND {{identical "s" "d" .Cols}} LIMIT 1) o ON true
{{end}}

{{define "insertRows"}}
INSERT INTO {{.Table}} SELECT {{.Values}} FROM {{.Merged}} WHERE tid IS NULL
{{end}}

{{define "reweighRows"}}
UPDATE {{.Table}} s SET w = d.after FROM {{.Merged}} d WHERE s.ctid = d.tid AND d.tid IS NOT NULL AND d.after <> 0
{{end}}

{{define "deleteRows"}}
DELETE FROM {{.Table}} WHERE ctid = ANY (ARRAY(SELECT tid FROM {{.Merged}} WHERE after = 0))
{{end}}

{{define "rowsBetween"}}
SELECT s.ctid FROM {{.From}} WHERE h = 0 AND NOT {{.Big}} AND {{.One}} <> {{.Other}}
  AND {{.Value}} BETWEEN LEAST({{.One}}, {{.Other}}) AND GREATEST({{.One}}, {{.Other}})
UNION ALL SELECT s.ctid FROM {{.From}} WHERE h = 0 AND NOT {{.Big}} AND num_nulls({{.One}}, {{.Other}}) = 1
{{- if .HasBig}}
UNION ALL SELECT s.ctid FROM {{.From}} WHERE h = 0 AND {{.Big}}
{{- end}}
{{end}}

{{define "deleteDiffering"}}
DELETE FROM {{.Table}} WHERE ctid = ANY (ARRAY(SELECT unnest(tids) FROM {{.Differing}}))
{{end}}

{{define "insertDiffering"}}
INSERT INTO {{.Table}} SELECT {{.Values}} FROM (SELECT * FROM {{.Differing}} WHERE after > 0{{if .Order}} ORDER BY {{list .Order}}{{end}}) i
{{end}}

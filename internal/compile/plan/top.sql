{{define "firstOfEach"}}
SELECT {{list (names .Cols) "1::bigint AS w"}} FROM (
  SELECT *, row_number() OVER (PARTITION BY {{list (names .Top.Keys)}}{{if .Total}} ORDER BY {{list .Total}}{{end}}) AS place
  {{- if .Top.Ties}}, rank() OVER (PARTITION BY {{list (names .Top.Keys)}}{{if .Order}} ORDER BY {{list .Order}}{{end}}) AS rank{{end}}
  FROM ({{.Rows}}) i) i
WHERE place > {{.Top.Offset}} AND {{if not .Top.Limit}}false{{else if .Top.Ties}}rank <= {{.Last}}{{else}}place <= {{.Last}}{{end}}
{{end}}

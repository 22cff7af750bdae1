{{define "findPosition"}}
LEFT JOIN LATERAL (
  SELECT {{.Arg.Name}} AS {{.Out}}, below AS {{.Below}} FROM (
    SELECT *, sum(w) OVER upto AS through, sum(w) OVER upto - sum(w) OVER (upto RANGE CURRENT ROW) AS below
    FROM ({{.Rows}}) i WINDOW upto AS ({{orderBy .Order}})) i
  WHERE through >= {{.Wanted}} LIMIT 1) {{.Below}} ON true
{{end}}

{{define "changedValues"}}
array_agg(ROW({{list (typed (cols .Arg)) "w"}})) FILTER (WHERE {{.Arg.Name}} IS NOT NULL) AS changed_{{.Arg.Name}},
COALESCE(sum(w) FILTER (WHERE {{.Arg.Name}} IS NOT NULL), 0) AS gained_{{.Arg.Name}},
COALESCE(sum(abs(w)) FILTER (WHERE {{.Arg.Name}} IS NOT NULL), 0)::bigint AS moved_{{.Arg.Name}}
{{end}}

{{/* Among the values that were read, a running sum gives true positions. Those of changes outside cannot be the wanted one. */}}
{{define "movePosition"}}
LEFT JOIN LATERAL (
  WITH earlier AS MATERIALIZED (SELECT * FROM ({{.Back}}) i WHERE o.{{.Count}} > 0),
  nearby AS (
    TABLE earlier UNION ALL SELECT * FROM ({{.Onward}}) i WHERE o.{{.Count}} > 0
    UNION ALL SELECT * FROM unnest(d.changed_{{.Arg.Name}}) changed({{list (definitions (cols .Arg)) "w bigint"}}))
  SELECT {{.Arg.Name}}, through - peers AS below FROM (
    SELECT *, sum(w) OVER upto + COALESCE(o.{{.Below}}, 0) - (SELECT COALESCE(sum(w), 0) FROM earlier) AS through,
      sum(w) OVER (upto RANGE CURRENT ROW) AS peers
    FROM ({{.Net}}) i WINDOW upto AS ({{orderBy .Order}})) i
  WHERE w > 0 AND through >= {{.Wanted}}{{orderBy .Order}} LIMIT 1) {{.Below}} ON {{.Total}} > 0
{{end}}

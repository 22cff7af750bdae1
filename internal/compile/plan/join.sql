{{define "weightOfPair"}}{{if .Unit}}1::bigint{{else}}COALESCE(l.w, 1) * COALESCE(r.w, 1){{end}} AS w{{end}}

{{define "joinRows"}}
SELECT {{range names .Out}}{{.}}, {{end}}{{template "weightOfPair" .}}
FROM ({{.Left}}) l
{{.Join}} ({{.Right}}) r ON {{all .Conds}}
{{end}}

{{/* The condition stays in one piece with h, so that none of it is evaluated on rows of other keys. */}}
{{define "joinRowsByHash"}}
SELECT {{range names .Out}}{{.}}, {{end}}{{template "weightOfPair" .}}
FROM (SELECT *, {{.LeftHash}} AS h FROM ({{.Left}}) i OFFSET 0) l
{{.Join}} (SELECT *, {{.RightHash}} AS h FROM ({{.Right}}) i OFFSET 0) r ON l.h = r.h AND CASE WHEN l.h = r.h THEN {{all .Conds}} END
{{end}}

{{/* OFFSET 0 leaves the planner no choice but to probe once for each row. */}}
{{define "lookup"}}
LATERAL (SELECT {{list .Values}}) v, LATERAL (SELECT * FROM (
  {{.Probe}}) i OFFSET 0) m
{{end}}

{{define "probeStep"}}
SELECT {{list (names .Cols) "p.w * m.w AS w"}} FROM (
{{.Rows}}) p, {{.Lookup}}
WHERE {{all .Conds}} OFFSET 0
{{end}}

{{/* A FULL JOIN is always hashed or merged. OFFSET 0 keeps the conditions from making an inner join of it. */}}
{{define "pairChanges"}}
SELECT {{.Selected}} FROM (
  SELECT * FROM (SELECT *, w AS l_w, {{.LeftHash}} AS l_h FROM (SELECT {{list "*" .Values}} FROM {{.Left}}) i OFFSET 0) l
  FULL JOIN (SELECT *, w AS r_w, {{.RightHash}} AS r_h FROM {{.Right}} OFFSET 0) r ON l_h = r_h OFFSET 0) i
WHERE CASE WHEN l_h = r_h THEN {{all .Conds}} END
{{end}}

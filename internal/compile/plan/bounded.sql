{{/* The one row of the right side leaves, and another comes. */}}
{{define "edges"}}
SELECT (SELECT {{.Edge}} FROM {{.Bounds}} WHERE w < 0) AS earlier, (SELECT {{.Edge}} FROM {{.Bounds}} WHERE w > 0) AS later
{{end}}

{{define "crossBound"}}
SELECT {{list (names .Out) "l.w * r.w AS w"}}
FROM (SELECT * FROM {{.From}} WHERE s.ctid = ANY (ARRAY({{.Tids}})) OFFSET 0) l, {{.Bounds}} r WHERE {{all .Conds}}
{{end}}

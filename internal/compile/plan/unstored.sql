{{define "distinctDelta"}}
SELECT {{list (of "t" .Keys) "sign(t.w)::bigint AS w"}} FROM ({{.Changes}}) t
WHERE (SELECT count(*) FROM ({{.Rows}}) i) = GREATEST(t.w, 0)
{{end}}

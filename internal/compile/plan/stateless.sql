{{define "lateralJoin"}}
SELECT {{list (names .Out) "l.w"}} FROM (SELECT * FROM ({{.Left}}) i OFFSET 0) l
{{.Join}} LATERAL ({{.Right}}) r ON {{all .Conds}}
{{end}}

{{define "lateralMark"}}
SELECT {{list (names .Out) "w"}} FROM (
  SELECT l.*, EXISTS (SELECT FROM ({{.Right}}) r WHERE {{all .Conds}}) AS {{.Mark.Name}}
  FROM (SELECT * FROM ({{.Left}}) i OFFSET 0) l) i
{{end}}

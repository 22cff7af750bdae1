{{define "crossingRows"}}
SELECT * FROM {{.From}} WHERE s.ctid = ANY (ARRAY({{.Tids}}))
{{- if .Expires}}
AND (SELECT summaryctl_private.require(
  (LEAST({{.Edge}}, {{.Later}}) < {{.Earlier}} OR {{.Edge}} < {{.Later}} OR num_nulls({{.Earlier}}, {{.Later}}) = 1) IS NOT TRUE,
  'the clock went back to rows that had left its window'))
{{- end}}
{{end}}

{{define "deleteExpired"}}
DELETE FROM {{.Table}} WHERE ctid = ANY (ARRAY(
  SELECT s.ctid FROM {{.From}} WHERE s.ctid = ANY (ARRAY({{.Expired}})) AND {{.Value}} < {{.Later}}))
{{end}}

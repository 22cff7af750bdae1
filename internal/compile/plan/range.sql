{{/* Two intervals that meet the conditions of a join overlap, even if one has its ends the wrong way round. */}}
{{define "interval"}}
CASE WHEN {{if .OpenLow}}true{{else}}{{.Low}} IS NOT NULL{{end}} AND {{if .OpenHigh}}true{{else}}{{.High}} IS NOT NULL{{end}} THEN {{.Type}}(
  CASE WHEN {{.Low}} > {{.High}} THEN {{.High}} ELSE {{.Low}} END, CASE WHEN {{.Low}} > {{.High}} THEN {{.Low}} ELSE {{.High}} END, '[]') END
{{end}}

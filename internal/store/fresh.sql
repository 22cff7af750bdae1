#variable_conflict use_column
DECLARE
  summaryctl_since pg_snapshot;
  summaryctl_clock_before timestamptz;
  summaryctl_most bigint; -- past this many changes, the query is quicker
  summaryctl_pending bigint := 0;
BEGIN
  -- A reader with an old snapshot runs today's function, so its position has to be of this build.
  SELECT p.snapshot, p.clock, 20000 + p.build_bytes / 500 INTO summaryctl_since, summaryctl_clock_before, summaryctl_most
  FROM summaryctl_private.positions p
  WHERE p.build = {{.Build}} AND p.relation IS NOT NULL AND p.definition = {{.Definition}}
    AND CASE WHEN p.build = {{.Build}} THEN p.fingerprint = summaryctl_private.fingerprint({{.Definition}})
      AND summaryctl_private.outbox_reaches({{.Definition}}, p.snapshot) END;
  IF summaryctl_since IS NULL THEN
    RETURN;
  END IF;
{{- range .Surveys}}
  summaryctl_pending := summaryctl_pending + (SELECT changes FROM ({{.}}) o WHERE stale IS NULL);
{{- end}}
  IF (summaryctl_pending < summaryctl_most) IS NOT TRUE THEN
    RETURN;
{{- if not .ChangesWithNoWrites}}
  ELSIF summaryctl_pending = 0 THEN
    RETURN QUERY SELECT 0::bigint, NULL::tid{{range .Types}}, NULL::{{.}}{{end}};
    RETURN;
{{- end}}
  END IF;
{{- if .Read}}
  -- These are locked only now, after the snapshot.
  {{- range .Read}}
  PERFORM FROM {{.Lockable}} LIMIT 0;
  {{- end}}
  IF {{range .Read}}NOT {{.Unrenamed}} OR {{end}}summaryctl_private.was_rewritten(ARRAY[{{range .Read}}{{.Table.OID}}, {{end}}0]::oid[]) THEN
    RETURN;
  END IF;
{{- end}}
  RETURN QUERY SELECT w, tid{{range $i, $type := .Types}}, v{{$i}}::{{$type}}{{end}} FROM (
{{.Pending}}) pending(w, tid{{range $i, $type := .Types}}, v{{$i}}{{end}});
EXCEPTION WHEN OTHERS THEN
  RAISE DEBUG 'pending changes cannot answer: SQLSTATE %', SQLSTATE;
END

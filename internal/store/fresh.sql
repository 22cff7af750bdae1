{{/* A block of the function changes_<summary>. It leaves the block summaryctl_answer if the query has to be run instead. */ -}}
DECLARE
  summaryctl_since pg_snapshot;
  summaryctl_clock_before timestamptz;
  summaryctl_most bigint; -- past this many changes, the query is quicker
  summaryctl_pending bigint := 0;
BEGIN
{{- if .KeyType}}
  -- Reading an outbox would conflict with the writers of every key.
  EXIT summaryctl_answer WHEN pg_catalog.current_setting('transaction_isolation') = 'serializable';
{{- end}}
  -- A reader with an old snapshot runs today's function, so its position has to be of this build.
  SELECT p.snapshot, p.clock, {{or .Most "20000 + p.build_bytes / 500"}} INTO summaryctl_since, summaryctl_clock_before, summaryctl_most
  FROM summaryctl_private.positions p
  WHERE p.build = {{.Build}} AND p.relation IS NOT NULL AND p.definition = {{.Definition}}
    AND (p.held IS NULL{{with .KeyType}} OR NOT EXISTS (SELECT FROM jsonb_array_elements(p.held) h WHERE (h ->> 'key')::{{.}} IS NOT DISTINCT FROM summaryctl_key){{end}})
{{- with .LaterView}}
    AND EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = '{{.}}'::regclass) -- and of this bound of frozen rows
{{- end}}
    AND CASE WHEN p.build = {{.Build}} THEN p.fingerprint = summaryctl_private.fingerprint({{.Definition}})
      AND summaryctl_private.outbox_reaches({{.Definition}}, p.snapshot) END;
  EXIT summaryctl_answer WHEN summaryctl_since IS NULL OR summaryctl_private.outbox_may_lag({{.Definition}});
{{- range .Sources}}
  summaryctl_pending := summaryctl_pending + (SELECT changes FROM ({{.Survey "summaryctl_since" "summaryctl_most"}}) o WHERE stale IS NULL);
{{- end}}
  EXIT summaryctl_answer WHEN (summaryctl_pending < summaryctl_most) IS NOT TRUE;
  IF {{if .ChangesWithNoWrites}}true{{else}}summaryctl_pending > 0{{end}} THEN
{{- if .Read}}
    -- These are locked only now, after the snapshot.
  {{- range .Read}}
    PERFORM FROM {{.Lockable}} LIMIT 0;
  {{- end}}
    EXIT summaryctl_answer WHEN {{range .Read}}NOT {{.Unrenamed}} OR {{end}}summaryctl_private.was_rewritten(ARRAY[{{range .Read}}{{.OID}}, {{end}}0]::oid[]);
{{- end}}
    RETURN QUERY SELECT w, tid{{range $i, $type := .Types}}, v{{$i}}::{{$type}}{{end}} FROM (
{{.Pending}}) pending(w, tid{{range $i, $type := .Types}}, v{{$i}}{{end}});
  END IF;
END
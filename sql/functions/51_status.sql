CREATE OR REPLACE FUNCTION summaryctl_private.status() RETURNS TABLE (
  name text, state text, maintenance text, strategy text, target text, lag_seconds double precision, pending_changes bigint,
  applied_changes bigint, rebuilds bigint, errors bigint, state_bytes bigint, error text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT n.name,
    CASE
      WHEN c.paused OR m.suspended THEN 'paused'
      WHEN damage IS NOT NULL THEN 'broken'
      WHEN s.state <> 'live' THEN s.state
      WHEN s.building OR c.wanted IS NOT NULL OR f.fingerprint IS NULL OR p.fingerprint IS DISTINCT FROM f.fingerprint OR o.lost THEN 'building'
      ELSE 'live'
    END,
    d.maintenance, d.strategy, s.target,
    CASE
      WHEN o.lost OR p.fingerprint IS DISTINCT FROM f.fingerprint OR d.strategy = 'recompute' THEN COALESCE(extract(epoch FROM statement_timestamp() - p.applied_at), 0)
      ELSE GREATEST(0, extract(epoch FROM statement_timestamp() - p.clock - d.tick),
        extract(epoch FROM statement_timestamp() - CASE WHEN o.oldest IS NOT NULL THEN GREATEST(o.oldest, p.applied_at) END))
    END::double precision,
    COALESCE(o.changes, 0)::bigint, COALESCE(p.changes, 0), s.rebuilds, s.errors,
    COALESCE(CASE WHEN s.target = '' THEN summaryctl_private.state_bytes(p.build) ELSE p.state_bytes END, 0),
    COALESCE(CASE WHEN m.suspended THEN 'capture is suspended; run SELECT summaryctl.resume_capture()' END, s.error, damage,
      CASE WHEN o.lost THEN 'the outbox reached its limit before these changes were applied, so it will be rebuilt' END)
  FROM summaryctl_private.meta m, summaryctl_private.summaries s
  JOIN summaryctl_private.named n ON n.id = s.id
  JOIN summaryctl_private.controls c ON c.summary = s.id
  JOIN summaryctl_private.definitions d ON d.id = s.definition
  JOIN summaryctl_private.fingerprints(ARRAY(SELECT definition FROM summaryctl_private.summaries)) f ON f.definition = d.id
  LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid,
  LATERAL (SELECT sum(x.changes) AS changes, min(x.oldest) AS oldest,
      bool_or(p.snapshot IS NOT NULL AND NOT summaryctl_private.covers(p.snapshot, t.trimmed)) AS lost
    FROM summaryctl_private.reads r JOIN summaryctl_private.sources t ON t.id = r.source,
      summaryctl_private.backlog(t.id, p.snapshot) x
    WHERE r.definition = d.id) o,
  LATERAL (SELECT CASE
    WHEN summaryctl_private.view_of(d.id) IS NULL THEN 'something that its query reads was dropped; it is rebuilt once the query runs again'
    WHEN p.relation IS NOT NULL AND n.relid IS NULL THEN 'its table was dropped; run summaryctl rebuild or summaryctl drop'
  END) b(damage)
  ORDER BY n.name
$$;

CREATE OR REPLACE VIEW summaryctl.status AS SELECT * FROM summaryctl_private.status();

CREATE OR REPLACE VIEW summaryctl.exceptions AS
SELECT e.id, n.name AS summary, e.sqlstate, e.error, e.tries, e.failed_at, e.tried_at
FROM summaryctl_private.exceptions e JOIN summaryctl_private.named n ON n.id = e.summary;

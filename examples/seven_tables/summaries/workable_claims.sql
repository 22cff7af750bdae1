CREATE INCREMENTAL MATERIALIZED VIEW workable_claims AS
SELECT DISTINCT coalesce(c.queue_id, r.queue_id) AS queue_id, q.label, count(c.id) AS claims
FROM request r, claim c, claim_phase p, queue q
WHERE r.id = c.request_id AND c.queue_id = q.id AND p.claim_id = c.id
  AND (p.phase = 'open' OR (p.phase = 'review' AND p.urgent))
  AND NOT EXISTS (
    SELECT 1 FROM claim_lock l, lock_kind k, hold h
    WHERE l.lock_id = k.id AND k.hold_id = h.id AND l.claim_id = c.id AND h.blocking = 'Y')
GROUP BY coalesce(c.queue_id, r.queue_id), q.label
ORDER BY q.label;

COMMENT ON MATERIALIZED VIEW workable_claims IS 'Claims that can be worked on now, by queue';

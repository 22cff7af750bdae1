-- Measures what a definition's outboxes hold past a position. An outbox that is locked or being dropped counts as empty.
CREATE OR REPLACE FUNCTION summaryctl_private.pending_for(definition_id bigint, since pg_snapshot,
  OUT changes bigint, OUT oldest timestamptz, OUT lost boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
BEGIN
  SELECT sum(b.changes), min(b.oldest), bool_or(since IS NOT NULL AND NOT summaryctl_private.covers(since, o.trimmed)) INTO changes, oldest, lost
  FROM summaryctl_private.reads r JOIN summaryctl_private.sources o ON o.id = r.source, summaryctl_private.backlog(o.id, since) b
  WHERE r.definition = definition_id;
EXCEPTION WHEN lock_not_available THEN
  changes := 0;
END $$;

-- Measures a summary's state. In a target, or while a rebuild has it locked, it returns the last recorded size.
CREATE OR REPLACE FUNCTION summaryctl_private.state_size(p summaryctl_private.positions) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
BEGIN
  RETURN CASE WHEN p.relation IS NULL THEN p.state_bytes ELSE summaryctl_private.state_bytes(p.build) END;
EXCEPTION WHEN lock_not_available THEN
  RETURN p.state_bytes;
END $$;

-- Measures a source's outbox, or estimates it from relpages while it is locked.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_size(source integer) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
  outbox regclass := to_regclass('summaryctl_private.outbox_' || source);
BEGIN
  RETURN COALESCE(pg_total_relation_size(outbox), 0);
EXCEPTION WHEN lock_not_available THEN
  RETURN (SELECT relpages * current_setting('block_size')::bigint FROM pg_class WHERE oid = outbox);
END $$;

-- Lists the stalls that were reported. If the disk is too full to store the report, the process holds an advisory lock
-- instead.
CREATE OR REPLACE FUNCTION summaryctl_private.known_stalls() RETURNS SETOF summaryctl_private.stalls
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
  SELECT id::integer, 'resources', 'the server''s disk is full', statement_timestamp(),
    (SELECT p.applied_at FROM summaryctl_private.summaries s JOIN summaryctl_private.positions p USING (uid) WHERE s.id = l.id)
  FROM unnest(summaryctl_private.held_locks('stall')) l(id)
  UNION ALL TABLE summaryctl_private.stalls
$$;

-- Returns the producer's stall, if it is recent. A producer renews it every few seconds, and may be unable to stay up.
CREATE OR REPLACE FUNCTION summaryctl_private.producer_stall() RETURNS SETOF summaryctl_private.stalls
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT * FROM summaryctl_private.known_stalls() WHERE summary = 0 AND noted_at > statement_timestamp() - interval '10 seconds' LIMIT 1
$$;

-- Says why each summary would not advance: what its consumer reports, else what the producer does, else that no process
-- does the work. Only the first sets the column own; the others matter only once it is behind.
CREATE OR REPLACE FUNCTION summaryctl_private.stall_causes() RETURNS TABLE (summary integer, cause text, detail text, own boolean)
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  WITH seen AS MATERIALIZED (
    SELECT pg_is_in_recovery() AS standby, summaryctl_private.held_locks('consumer') AS consumers, summaryctl_private.held_locks('leader') AS leaders
  ), reported AS MATERIALIZED (SELECT * FROM summaryctl_private.known_stalls()), producer AS MATERIALIZED (SELECT * FROM summaryctl_private.producer_stall())
  SELECT s.id, reason.cause, reason.detail, reason.rank = 1
  FROM seen, summaryctl_private.summaries s LEFT JOIN summaryctl_private.positions p USING (uid), LATERAL (
    SELECT 1 AS rank, t.cause, t.detail FROM reported t
    WHERE t.summary = s.id AND t.applied_at IS NOT DISTINCT FROM p.applied_at AND (standby OR s.id = ANY (consumers))
    UNION ALL
    SELECT 2, t.cause, 'the producer is stalled: ' || t.detail FROM producer t
    UNION ALL
    SELECT 3, 'no_consumer', 'no process consumes for it; start a run whose --only and --summary allow it' ||
      CASE WHEN s.target <> '' THEN format(', and whose settings have the target %s', s.target) ELSE '' END
    WHERE cardinality(leaders) > 0 AND s.id <> ALL (consumers)
    UNION ALL
    SELECT 4, 'no_producer', 'no process produces batches; start a run without --only consumer' WHERE cardinality(leaders) > 0 AND 1 <> ALL (leaders)
    ORDER BY 1 LIMIT 1) reason
$$;

-- A summary is no fresher than those that it reads, so it inherits their lag and their problems.
CREATE OR REPLACE FUNCTION summaryctl_private.status() RETURNS TABLE (
  name text, state text, maintenance text, strategy text, target text, lag_seconds double precision, pending_changes bigint,
  applied_changes bigint, rebuilds bigint, errors bigint, state_bytes bigint, error text,
  stall_cause text, query text, fresh_view text, frozen_column text, frozen_before text, busy_seconds double precision, key text, held_keys bigint, feed boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET work_mem = '256kB' AS $$
  WITH RECURSIVE own AS MATERIALIZED (
    SELECT s.id, n.name,
      CASE
        WHEN c.paused OR m.suspended THEN 'paused'
        WHEN damage IS NOT NULL THEN 'broken'
        WHEN s.state <> 'live' THEN s.state
        WHEN stalled AND (t.cause <> 'query' OR overdue > 3) THEN 'stalled' -- allow a failed query a few seconds to be retried
        WHEN u.stalled_by IS NOT NULL THEN 'stalled'
        WHEN s.building OR c.wanted IS NOT NULL OR f.fingerprint IS NULL OR p.fingerprint IS DISTINCT FROM f.fingerprint OR o.lost THEN 'building'
        WHEN h.keys > 0 THEN 'degraded'
        ELSE 'live'
      END AS state,
      d.maintenance, d.strategy, s.target,
      CASE
        WHEN o.lost OR p.fingerprint IS DISTINCT FROM f.fingerprint OR d.strategy = 'recompute' THEN COALESCE(extract(epoch FROM statement_timestamp() - p.applied_at), 0)
        ELSE overdue
      END::double precision AS lag,
      COALESCE(o.changes, 0) AS pending, COALESCE(p.changes, 0) AS applied, s.rebuilds, s.errors, COALESCE(summaryctl_private.state_size(p), 0) AS bytes,
      COALESCE(CASE WHEN m.suspended THEN 'capture is suspended; run SELECT summaryctl.resume_capture()' END,
        CASE WHEN stalled THEN t.detail END, CASE WHEN s.state <> 'live' THEN s.error END, damage,
        CASE WHEN o.lost THEN 'the outbox reached its limit before these changes were applied, so it will be rebuilt' END, u.stalled_by,
        NULLIF(concat_ws('; ', summaryctl_private.held_note(NULLIF(h.keys, 0)), s.error), '')) AS error,
      CASE WHEN stalled THEN t.cause WHEN u.stalled_by IS NOT NULL AND s.state = 'live' AND NOT c.paused THEN 'upstream' END AS cause, d.key, h.keys, c.feed,
      d.id AS definition, z.column_name, z.value, COALESCE(p.busy_seconds, 0) AS busy
    FROM summaryctl_private.meta m, summaryctl_private.summaries s
    JOIN summaryctl_private.named n ON n.id = s.id
    JOIN summaryctl_private.controls c ON c.summary = s.id
    JOIN summaryctl_private.definitions d ON d.id = s.definition
    JOIN summaryctl_private.fingerprints(ARRAY(SELECT definition FROM summaryctl_private.summaries)) f ON f.definition = d.id
    LEFT JOIN summaryctl_private.stall_causes() t ON t.summary = s.id
    LEFT JOIN summaryctl_private.positions p ON p.uid = s.uid,
    summaryctl_private.bound_of(s.uid) z, summaryctl_private.pending_for(d.id, p.snapshot) o, summaryctl_private.held_beneath(d.id) u,
    LATERAL (SELECT count(*) FROM (SELECT unnest(u.keys) UNION SELECT jsonb_array_elements(p.held) ->> 'key') k) h(keys),
    LATERAL (SELECT CASE
      WHEN summaryctl_private.view_of(d.id) IS NULL THEN 'something that its query reads was dropped; it is rebuilt once the query runs again'
      WHEN p.relation IS NOT NULL AND n.relid IS NULL THEN 'its table was dropped; run summaryctl rebuild or summaryctl drop'
    END) b(damage),
    LATERAL (SELECT GREATEST(0, extract(epoch FROM statement_timestamp() - p.clock - d.tick),
      extract(epoch FROM statement_timestamp() - CASE WHEN o.oldest IS NOT NULL THEN GREATEST(o.oldest, p.applied_at) END))) l(overdue),
    LATERAL (SELECT s.state = 'live' AND damage IS NULL AND NOT c.paused AND NOT m.suspended AND (t.own OR NOT t.own AND overdue > 3)) x(stalled)
  ), edge AS MATERIALIZED (TABLE summaryctl_private.dependencies), beneath(summary, upstream) AS (
    TABLE edge UNION SELECT b.summary, e.upstream FROM beneath b JOIN edge e ON e.summary = b.upstream
  ), inherited AS (
    SELECT b.summary, max(u.lag) AS lag, bool_or(u.state = 'building') AS building,
      min(format('it reads %s, which is %s', u.name, u.state)) FILTER (WHERE u.state NOT IN ('live', 'building', 'degraded')) AS trouble
    FROM beneath b JOIN own u ON u.id = b.upstream GROUP BY 1
  )
  SELECT o.name, CASE WHEN held_up THEN 'stalled' WHEN o.state = 'live' AND i.building THEN 'building' ELSE o.state END,
    o.maintenance, o.strategy, o.target, GREATEST(o.lag, i.lag), o.pending, o.applied, o.rebuilds, o.errors, o.bytes,
    CASE WHEN held_up THEN i.trouble ELSE o.error END, CASE WHEN held_up THEN 'upstream' ELSE o.cause END,
    summaryctl_private.query_of(o.definition), summaryctl_private.fresh_view_name(o.id), o.column_name, o.value, o.busy, o.key, o.keys, o.feed
  FROM own o LEFT JOIN inherited i ON i.summary = o.id, LATERAL (SELECT o.state IN ('live', 'degraded') AND i.trouble IS NOT NULL) h(held_up)
  ORDER BY o.name
$$;

CREATE OR REPLACE VIEW summaryctl.status AS SELECT * FROM summaryctl_private.status();
DO $$
BEGIN
  IF pg_catalog.to_regprocedure('summaryctl_private.status_1()') IS NOT NULL THEN
    DROP FUNCTION summaryctl_private.status_1();
  END IF;
END $$;

CREATE OR REPLACE VIEW summaryctl.exceptions AS
SELECT e.id, n.name AS summary, e.sqlstate, e.error, e.tries, e.failed_at, e.tried_at, NULL::text AS key, false AS held
FROM summaryctl_private.exceptions e JOIN summaryctl_private.named n ON n.id = e.summary
UNION ALL
SELECT h.id, n.name, h.sqlstate, h.error, h.tries, h.failed_at, h.tried_at, h.key, true
FROM summaryctl_private.named n JOIN summaryctl_private.summaries s USING (id) JOIN summaryctl_private.positions p ON p.uid = s.uid,
  pg_catalog.jsonb_to_recordset(p.held) h(id bigint, key text, sqlstate text, error text, tries integer, failed_at timestamptz, tried_at timestamptz);

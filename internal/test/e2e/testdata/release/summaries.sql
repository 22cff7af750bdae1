-- What the first release stored for four summaries, made with its own functions, which install.sql beside this file has.
-- Three of them are of accounts: one live, one paused and one failing. The fourth has a partitioned source, and is
-- captured but not yet built.
CREATE TABLE events (kind int, mood text) PARTITION BY LIST (kind);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
INSERT INTO events VALUES (1, 'glad');

DO $fixture$
DECLARE
  -- As the release's compiler wrote it, for build 1.
  stored text := $plan${"Plan": {"Fill": ["CREATE TABLE summaryctl_private.state_1_3 WITH (fillfactor = 70) AS SELECT c6::integer AS c6, c12::bigint AS c12, c14::bigint AS c14, c15::numeric AS c15, n, COALESCE(c6::bigint, -9223372036854775805) AS h FROM (SELECT c6, count(*) AS n, count(c11) AS c12, count(c13) AS c14, COALESCE(sum(c13), 0)::numeric AS c15 FROM (SELECT c3 AS c6, (true) AS c11, c4 AS c13, w FROM (SELECT a2 AS c3, a3 AS c4, 1::bigint AS w FROM pg_temp.source_1_1) i) i GROUP BY c6) i", "CREATE INDEX ON summaryctl_private.state_1_3 (h)", "ALTER TABLE summaryctl_private.state_1_3 REPLICA IDENTITY FULL, ADD CONSTRAINT summaryctl_weight CHECK (n >= 0) NOT VALID", "ANALYZE summaryctl_private.state_1_3"], "Tree": {"Name": "Compute sum(accounts.balance)", "State": null, "Inputs": [{"Name": "Group by accounts.branch", "State": [{"Rows": 136, "Bytes": 15368, "Holds": "groups", "Table": "summaryctl_private.state_1_3"}], "Inputs": [{"Name": "Source public.accounts", "State": null, "Inputs": null, "Maintenance": "delta"}], "Maintenance": "delta"}], "Maintenance": "delta"}, "View": "summaryctl_private.output_1_5", "Work": [{"Name": "pg_temp.work_1_4", "Causes": [0], "Columns": "c6 integer, c12 bigint, c14 bigint, c15 numeric, w bigint"}], "Build": 1, "Clock": "", "Notes": null, "Steps": [{"SQL": "WITH g AS MATERIALIZED (\nSELECT g.*, NOT (g.tid IS NOT NULL AND g.n <> 0 AND g.c12 IS NOT DISTINCT FROM o.c12 AND g.c14 IS NOT DISTINCT FROM o.c14 AND record_send(ROW(g.c15::numeric)) = record_send(ROW(o.c15::numeric))) AS differs FROM (SELECT o.c6 AS old_c6, o.c12 AS old_c12, o.c14 AS old_c14, o.c15 AS old_c15, d.c6 AS c6, COALESCE(o.c12, 0) + d.c12 AS c12, COALESCE(o.c14, 0) + d.c14 AS c14, COALESCE(o.c15, 0) + d.c15 AS c15, COALESCE(o.n, 0) + d.n AS n, d.h, o.tid\nFROM (SELECT *, COALESCE(c6::bigint, -9223372036854775805) AS h FROM (SELECT c6, COALESCE(sum(w), 0)::bigint AS n, COALESCE(sum(w) FILTER (WHERE c11 IS DISTINCT FROM NULL), 0)::bigint AS c12, COALESCE(sum(w) FILTER (WHERE c13 IS DISTINCT FROM NULL), 0)::bigint AS c14, (COALESCE(sum(c13) FILTER (WHERE w = 1), 0) + COALESCE(sum(c13::numeric * w) FILTER (WHERE w <> 1), 0))::numeric AS c15 FROM (SELECT c3 AS c6, (true) AS c11, c4 AS c13, w FROM (SELECT a2 AS c3, a3 AS c4, w FROM pg_temp.stage_1_2) i) i GROUP BY c6) i) d\nLEFT JOIN LATERAL (SELECT s.ctid AS tid, s.* FROM summaryctl_private.state_1_3 s WHERE s.h >= d.h AND s.h <= d.h AND s.c6 IS NOT DISTINCT FROM d.c6 ORDER BY s.h DESC LIMIT 1) o ON true OFFSET 0) g,\nLATERAL (SELECT old_c6, old_c12, old_c14, old_c15, -1) o(c6, c12, c14, c15, w)),\nemptied AS (DELETE FROM summaryctl_private.state_1_3 WHERE ctid = ANY (ARRAY(SELECT tid FROM g WHERE tid IS NOT NULL AND NOT g.n <> 0))),\nchanged AS (UPDATE summaryctl_private.state_1_3 s SET c6 = g.c6, c12 = g.c12, c14 = g.c14, c15 = g.c15, n = g.n FROM g WHERE s.ctid = g.tid AND g.n <> 0),\nadded AS (INSERT INTO summaryctl_private.state_1_3 SELECT c6, c12, c14, c15, n, h FROM g WHERE tid IS NULL AND g.n <> 0)\nINSERT INTO pg_temp.work_1_4 SELECT old_c6, old_c12, old_c14, old_c15, -1 FROM g WHERE differs AND tid IS NOT NULL UNION ALL SELECT c6, c12, c14, c15, 1 FROM g WHERE differs AND g.n <> 0", "Free": false, "Causes": [0]}], "Types": [{"Name": "integer", "Exact": true, "Width": 4, "Pseudo": false, "Bounded": true, "Declared": "integer", "Equality": true, "Hashable": true, "Collation": "", "Nondeterministic": false}, {"Name": "bigint", "Exact": true, "Width": 8, "Pseudo": false, "Bounded": true, "Declared": "bigint", "Equality": true, "Hashable": true, "Collation": "", "Nondeterministic": false}, {"Name": "bigint", "Exact": true, "Width": 8, "Pseudo": false, "Bounded": true, "Declared": "bigint", "Equality": true, "Hashable": true, "Collation": "", "Nondeterministic": false}], "Format": 1, "Inputs": [{"Rows": "pg_temp.source_1_1", "Stage": "pg_temp.stage_1_2", "Table": {"Name": "public.accounts", "Only": false, "Rows": 136}, "Types": [{"Name": "integer", "Exact": true, "Width": 4, "Pseudo": false, "Bounded": true, "Declared": "integer", "Equality": true, "Hashable": true, "Collation": "", "Nondeterministic": false}, {"Name": "integer", "Exact": true, "Width": 4, "Pseudo": false, "Bounded": true, "Declared": "integer", "Equality": true, "Hashable": true, "Collation": "", "Nondeterministic": false}], "Numbers": [2, 3]}], "Result": "SELECT c16 AS o1, c17 AS o2, c18 AS o3, w FROM (SELECT c6 AS c16, c12 AS c17, ((CASE WHEN c14 > 0 THEN (round(c15, (0))) END)::bigint) AS c18, w FROM (SELECT c6, c12, c14, c15, 1::bigint AS w FROM summaryctl_private.state_1_3) i) i", "Changes": "SELECT c16 AS o1, c17 AS o2, c18 AS o3, w FROM (SELECT c16, c17, c18, sum(w)::bigint AS w FROM (SELECT c6 AS c16, c12 AS c17, ((CASE WHEN c14 > 0 THEN (round(c15, (0))) END)::bigint) AS c18, w FROM (SELECT c6, c12, c14, c15, w FROM pg_temp.work_1_4) i) i GROUP BY c16, c17, c18 HAVING sum(w) <> 0 OFFSET 0) i", "Columns": ["o1", "o2", "o3"], "Indexed": [0], "Spelled": false, "WholeTick": false, "Maintenance": "delta"}, "Watch": [], "Sources": [1]}$plan$;
  name text;
  number integer := 0;
  content jsonb;
  statement text;
BEGIN
  CREATE TEMP VIEW source (a2, a3) AS SELECT branch, balance FROM accounts;
  FOREACH name IN ARRAY '{by_branch, on_hold, stuck}'::text[] LOOP
    number := number + 1;
    PERFORM summaryctl.define(name, 'SELECT branch, count(*) AS n, sum(balance) AS total FROM accounts GROUP BY branch', 'incremental');
    PERFORM summaryctl_private.capture(number, 'accounts'::regclass, false, '{2, 3}');
    content := regexp_replace(stored, '(state|output|source|stage|work)_1_', '\1_' || number || '_', 'g');
    content := jsonb_set(jsonb_set(content, '{Plan,Build}', to_jsonb(number)), '{Plan,Inputs,0,Table,OID}', to_jsonb('accounts'::regclass::oid::bigint))
      || jsonb_build_object('Digest', summaryctl_private.identity(), 'Settings', summaryctl_private.session_settings());
    FOR statement IN SELECT jsonb_array_elements_text(content #> '{Plan,Fill}') LOOP
      EXECUTE replace(statement, content #>> '{Plan,Inputs,0,Rows}', 'pg_temp.source');
    END LOOP;
    EXECUTE format('CREATE VIEW %s AS SELECT branch AS o1, n AS o2, total AS o3, ctid AS tid FROM ONLY %I', content #>> '{Plan,View}', name);
    EXECUTE format('CREATE INDEX summaryctl_%s ON %I (COALESCE(branch::bigint, -9223372036854775805))', md5(name), name);
    INSERT INTO summaryctl_private.builds (uid, content) SELECT uid, content FROM summaryctl_private.summaries WHERE id = number;
    UPDATE summaryctl_private.definitions SET maintenance = 'delta', explanation = content -> 'Plan' WHERE id = number;
    UPDATE summaryctl_private.summaries SET building = false WHERE id = number;
  END LOOP;
  UPDATE summaryctl_private.positions p SET definition = s.id, build = s.id, generation = m.generation, snapshot = pg_current_snapshot(),
    fingerprint = summaryctl_private.fingerprint(s.id), clock = now(), applied_at = now(), changes = 7
  FROM summaryctl_private.summaries s, summaryctl_private.meta m WHERE s.uid = p.uid;
END $fixture$;

UPDATE summaryctl_private.controls SET paused = true WHERE summary = 2;
UPDATE summaryctl_private.summaries SET state = 'failing', error = 'division by zero', errors = 3 WHERE id = 3;
INSERT INTO summaryctl_private.exceptions (summary, sqlstate, error, tries) VALUES (3, '22012', 'division by zero', 3);

SELECT summaryctl.define('by_kind', 'SELECT kind, count(mood) FROM events GROUP BY kind', 'incremental');
SELECT summaryctl_private.capture(4, 'events'::regclass, false, '{1, 2}');

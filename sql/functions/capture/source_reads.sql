-- Lists a table's indexes that support equality lookups, each with its leading plain columns.
CREATE OR REPLACE FUNCTION summaryctl_private.join_indexes(relation oid) RETURNS TABLE (name text, attnums smallint[], options smallint[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
  RETURN QUERY SELECT i.indexrelid::regclass::text, array_agg(k.attnum ORDER BY k.place),
    CASE WHEN bool_and(k.sorted) THEN array_agg(i.indoption[k.place] ORDER BY k.place) END
  FROM pg_index i, LATERAL (
    SELECT place, i.indkey[place] AS attnum, m.amname = 'btree' AND o.opcdefault AS sorted, bool_and(COALESCE(a.attcollation = i.indcollation[place] AND m.amname IN ('btree', 'hash')
      AND (o.opcdefault OR o.opcname ~ '_pattern_ops$'), false)) OVER (ORDER BY place) AS plain
    FROM generate_series(0, i.indnkeyatts - 1) place JOIN pg_opclass o ON o.oid = i.indclass[place] JOIN pg_am m ON m.oid = o.opcmethod
    LEFT JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = i.indkey[place]) k
  WHERE i.indrelid = relation AND i.indisvalid AND i.indpred IS NULL AND k.plain
  GROUP BY i.indexrelid ORDER BY count(*), i.indexrelid;
END $$;

-- Returns the present names of a table's columns, whatever the caller's snapshot. A plan's SQL holds those names.
CREATE OR REPLACE FUNCTION summaryctl_private.column_names(relation oid, attnums smallint[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT pg_catalog.string_agg((pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, relation, attnum)).identity, ' ')
    FROM pg_catalog.unnest(attnums) attnum);
END $$;

-- Reports whether the outboxes that a definition reads still have every change past a snapshot.
CREATE OR REPLACE FUNCTION summaryctl_private.outbox_reaches(definition_id bigint, since pg_snapshot) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN since IS NOT NULL AND NOT EXISTS (SELECT FROM summaryctl_private.reads r JOIN summaryctl_private.sources s ON s.id = r.source
    WHERE r.definition = definition_id AND NOT summaryctl_private.covers(since, s.trimmed));
END $$;

-- Reports whether one of the tables, or a partition of one, was truncated, rewritten or dropped since the caller's
-- snapshot, which may then see it as empty. The caller has locked them.
CREATE OR REPLACE FUNCTION summaryctl_private.was_rewritten(relations oid[]) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
  WHILE relations <> '{}' LOOP
    IF EXISTS (SELECT FROM pg_class WHERE oid = ANY (relations) AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)) THEN
      RETURN true;
    END IF;
    relations := ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (relations));
  END LOOP;
  RETURN false;
END $$;

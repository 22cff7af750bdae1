package inspect

import (
	"fmt"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

const relationFacts = `
WITH RECURSIVE own AS (
  SELECT c.oid, c.relkind, c.relowner, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2
), member(id) AS (
  SELECT oid FROM own UNION SELECT inhrelid FROM pg_inherits, member WHERE inhparent = member.id
), tables AS (
  SELECT c.* FROM member JOIN pg_class c ON c.oid = member.id
)
SELECT oid, format('%I.%I', $1, $2), CASE WHEN relkind = 'v' THEN summaryctl_private.view_text(oid) ELSE '' END,
  (SELECT COALESCE(sum(CASE WHEN reltuples >= 0 THEN reltuples ELSE pg_relation_size(oid) / 60 END), 0)::float8 FROM tables WHERE relkind = 'r'),
  CASE
    WHEN relkind = 'v' THEN ''
    WHEN oid < 16384 OR nspname = 'summaryctl_private' THEN 'a system table'
    WHEN relkind = 'm' AND oid <> ALL (COALESCE(NULLIF(current_setting('summaryctl.adopted', true), ''), '{}')::oid[]) THEN 'a materialized view'
    WHEN relkind = 'S' THEN 'a sequence'
    WHEN EXISTS (SELECT FROM tables WHERE relkind = 'f') THEN 'a foreign table, or has one as a partition'
    ELSE ''
  END,
  COALESCE((SELECT format('role %s does not own %s, so it cannot add triggers; connect as its owner, %s, or GRANT %3$s TO %1$s',
    current_user, oid::regclass, relowner::regrole) FROM tables WHERE relkind <> 'v' AND NOT pg_has_role(relowner, 'USAGE') LIMIT 1), ''),
  COALESCE((SELECT jsonb_agg(indkey::int2[] ORDER BY NOT indisprimary, indexrelid) FROM pg_index
    WHERE indrelid = own.oid AND indisunique AND indpred IS NULL AND indexprs IS NULL AND indnatts = indnkeyatts), '[]'),
  EXISTS (SELECT FROM pg_index WHERE indrelid = own.oid AND indisprimary AND indnatts = indnkeyatts)
FROM own`

const columnFacts = `
SELECT a.attname::text, quote_ident(a.attname), a.attnum, a.atttypid, a.atttypmod, a.attcollation, COALESCE(s.n_distinct, 0)::float8, COALESCE(s.avg_width, 0),
  COALESCE((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.attgenerated = 'v'), '')
FROM pg_attribute a
LEFT JOIN LATERAL (SELECT * FROM pg_stats WHERE schemaname = $2 AND tablename = $3 AND attname = a.attname ORDER BY inherited DESC LIMIT 1) s ON true
WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`

// Relation describes a table or a view, and refuses what triggers cannot follow.
func (in *inspector) Relation(schema, name string) (*query.Relation, error) {
	key := database.Quote(schema, name)
	if r, ok := in.relations[key]; ok {
		return r, nil
	}
	r := &query.Relation{}
	var unsupported, forbidden string
	err := in.conn.QueryRow(in.ctx, relationFacts, schema, name).
		Scan(&r.Table.OID, &r.Table.Name, &r.Definition, &r.Table.Rows, &unsupported, &forbidden, &r.UniqueKeys, &r.HasPrimaryKey)
	switch {
	case err != nil:
		return nil, fmt.Errorf("look up %s: %w", key, err)
	case unsupported != "":
		return nil, &query.Unsupported{Reason: fmt.Sprintf("%s is %s, whose changes fire no trigger", r.Table.Name, unsupported)}
	case forbidden != "":
		return nil, &store.Forbidden{Reason: forbidden}
	}
	columns, err := database.Structs[struct {
		Name      string
		Quoted    string
		Number    int16
		Type      uint32
		Typmod    int32
		Collation uint32
		Distinct  float64
		Width     int
		Virtual   string
	}](in.ctx, in.conn, columnFacts, r.Table.OID, schema, name)
	if err != nil {
		return nil, fmt.Errorf("look up the columns of %s: %w", key, err)
	}
	known, err := in.describeSource(r)
	if err != nil {
		return nil, fmt.Errorf("look up the indexes of %s: %w", key, err)
	}
	for _, c := range columns {
		t, err := in.typeOf(typeKey{c.Type, c.Typmod, c.Collation})
		if err != nil {
			return nil, err
		}
		if _, remembered := known.Distinct[c.Number]; !remembered {
			known.Distinct[c.Number] = max(c.Distinct, -c.Distinct*r.Table.Rows)
		}
		if c.Distinct = known.Distinct[c.Number]; c.Width > 0 && !t.Bounded {
			t.Width = c.Width
		}
		r.Table.Columns[c.Number] = c.Quoted
		r.Columns = append(r.Columns, query.Column{Name: c.Name, Number: c.Number, Type: t, Distinct: c.Distinct, Virtual: c.Virtual})
	}
	in.relations[key] = r
	return r, nil
}

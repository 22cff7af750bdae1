package store

import (
	"context"

	"github.com/summaryctl/summaryctl/internal/database"
)

// Watched is a catalog row that a plan depends on.
type Watched struct {
	Class string `json:"class"`
	ID    uint32 `json:"id"`
	// With a search path, it stands for the objects of the same name that could shadow that row.
	Path string `json:"path,omitempty"`
}

// selectToWatch reads the stored trees of a view and of those under it, because pg_depend leaves out built-in
// objects, the types of columns and whole rows. $2 is what the compiler has found itself, such as nested functions.
const selectToWatch = `
WITH RECURSIVE rule AS MATERIALIZED (
  SELECT r.oid, r.ev_class, r.ev_action::text AS tree FROM summaryctl_private.relations_under($1::text::regclass) under
  JOIN pg_class c ON c.oid = under AND c.relkind = 'v' JOIN pg_rewrite r ON r.ev_class = c.oid AND r.rulename = '_RETURN'
), named AS MATERIALIZED (
  SELECT d.refclassid::regclass::text AS class, d.refobjid AS id, d.refobjsubid AS attnum
  FROM rule JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = rule.oid
), known AS (
  SELECT class, id FROM jsonb_to_recordset($2) w(class text, id oid, path text) WHERE path IS NULL
  UNION SELECT class, id FROM named WHERE class <> 'pg_class' AND (id >= 16384 OR class ^@ 'pg_ts_')
), type(id) AS (
  SELECT m[1]::oid FROM rule, regexp_matches(tree, ':(?:vartype|consttype|resulttype|funcresulttype|opresulttype|row_typeid) (\d{5,})', 'g') m
  UNION SELECT atttypid FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0
  UNION SELECT id FROM known WHERE class = 'pg_type'
  UNION
  SELECT unnest(ARRAY[t.typbasetype, t.typelem] || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped))
  FROM type JOIN pg_type t ON t.oid = type.id AND t.oid >= 16384
), user_type AS (
  SELECT t.* FROM type JOIN pg_type t ON t.oid = type.id AND t.oid >= 16384
), search AS (
  SELECT bool_or(tree ~ ':funcresulttype (3614|3615) ' OR tree ~ ':opfuncid (3760|3761) ') AS used,
    -- A configuration or dictionary that a column or a function's body chooses may be any.
    bool_or(tree ~ ':(vartype|resulttype|funcresulttype) (3734|3769) ')
      OR EXISTS (SELECT FROM known JOIN pg_proc p ON class = 'pg_proc' AND p.oid = id WHERE prosrc ~* 'ts(vector|query|_)|unaccent' OR prosqlbody::text ~ ' (3734|3769) ') AS any_one
  FROM rule
), configuration(id) AS (
  SELECT id FROM known WHERE class = 'pg_ts_config'
  UNION SELECT c.oid FROM search, pg_ts_config c
  WHERE any_one AND c.oid >= 16384 OR (used OR any_one) AND current_setting('default_text_search_config') IN (cfgname, format('%s.%I', cfgnamespace::regnamespace, cfgname))
)
SELECT *, '' AS path FROM (
SELECT class, id FROM known
UNION SELECT 'pg_rewrite', oid FROM rule WHERE ev_class <> $1::text::regclass
UNION SELECT 'pg_attrdef', a.oid FROM named JOIN pg_attrdef a ON class = 'pg_class' AND a.adrelid = id AND a.adnum = named.attnum
  JOIN pg_attribute c ON c.attrelid = a.adrelid AND c.attnum = a.adnum AND c.attgenerated = 'v'
UNION SELECT 'pg_type', t.oid FROM user_type t WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = t.typrelid AND relkind <> 'c')
UNION SELECT 'pg_class', typrelid FROM user_type WHERE typrelid <> 0
UNION SELECT 'pg_collation', c.oid FROM rule, regexp_matches(tree, ':\w*(?:collid|collOid) (\d{4,})', 'g') m JOIN pg_collation c ON c.oid = m[1]::oid
UNION SELECT 'pg_collation', attcollation FROM user_type JOIN pg_attribute ON attrelid = typrelid AND attcollation > 1000
UNION SELECT 'pg_ts_config', id FROM configuration
UNION SELECT 'pg_ts_dict', mapdict FROM configuration JOIN pg_ts_config_map ON mapcfg = id
UNION SELECT 'pg_ts_dict', d.oid FROM search, pg_ts_dict d WHERE any_one AND d.oid >= 16384) objects
UNION SELECT * FROM jsonb_to_recordset($2) w(class text, id oid, path text) WHERE path IS NOT NULL
ORDER BY 1, 2, 3`

// ToWatch adds to some watched objects all else that can change a view's result with no write to a source.
// The caller's transaction has the view's settings.
func ToWatch(ctx context.Context, conn *database.Conn, view string, known []Watched) ([]Watched, error) {
	return database.Structs[Watched](ctx, conn, selectToWatch, view, append([]Watched{}, known...))
}

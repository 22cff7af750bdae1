package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/algebra"
	"github.com/summaryctl/summaryctl/internal/database"
)

// typeFacts describes a type and all that it is made of.
const typeFacts = `
WITH RECURSIVE base(id, typmod) AS (
  SELECT $1::oid, $2::integer
  UNION ALL
  SELECT t.typbasetype, t.typtypmod FROM base JOIN pg_type t ON t.oid = base.id AND t.typtype = 'd'
), own AS (
  SELECT t.*, base.typmod FROM base JOIN pg_type t ON t.oid = base.id AND t.typtype <> 'd'
), part(id) AS (
  SELECT oid FROM own
  UNION
  SELECT unnest(ARRAY[NULLIF(t.typbasetype, 0), CASE WHEN t.typlen = -1 THEN NULLIF(t.typelem, 0) END]
    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
    || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)))
  FROM part JOIN pg_type t ON t.oid = part.id
), leaf AS (
  SELECT t.*, t.typtype = 'b' AND (t.typelem = 0 OR t.typlen > 0) AS scalar, CASE WHEN t.typtype = 'b' THEN ARRAY(
    SELECT m.amname::text FROM pg_opclass c JOIN pg_am m ON m.oid = c.opcmethod
    WHERE c.opcdefault AND (c.opcintype = t.oid OR c.opcintype IN (
      SELECT casttarget FROM pg_cast WHERE castsource = t.oid AND castmethod = 'b' AND castcontext = 'i'))
    AND (m.amname <> 'hash' OR EXISTS (SELECT FROM pg_amproc WHERE amprocfamily = c.opcfamily AND amprocnum = 2))) END AS methods
  FROM part JOIN pg_type t ON t.oid = part.id
)
SELECT format_type(own.oid, -1), format_type(own.oid, own.typmod), own.typlen, own.typtype = 'e', own.typcollation,
  (SELECT bool_and(NOT scalar OR methods && '{btree,hash}') FROM leaf),
  (SELECT bool_and(NOT scalar OR 'hash' = ANY (methods)) FROM leaf),
  (SELECT bool_or(typtype = 'p') FROM leaf),
  (SELECT bool_and(typsend <> 0 AND typreceive <> 0) FROM leaf),
  ARRAY(SELECT oid FROM leaf WHERE oid >= 16384)
FROM own`

// exactTypes are the built-in types whose equal values are spelled alike.
var exactTypes = []string{
	"boolean", "smallint", "integer", "bigint", "oid", "money", "uuid", "bytea", "date", "text", "character varying", "name", `"char"`,
	"time without time zone", "timestamp without time zone", "timestamp with time zone",
}

type typeKey struct {
	id        uint32
	typmod    int32
	collation uint32
}

// typeOf describes a type. The collation is zero for the type's own.
func (in *inspector) typeOf(key typeKey) (algebra.Type, error) {
	if t, ok := in.types[key]; ok {
		return t, nil
	}
	var t algebra.Type
	var length int16
	var enum, sendable bool
	var ownCollation uint32
	var custom []uint32
	err := in.conn.QueryRow(in.ctx, typeFacts, key.id, key.typmod).
		Scan(&t.Name, &t.Declared, &length, &enum, &ownCollation, &t.Equality, &t.Hashable, &t.Pseudo, &sendable, &custom)
	if err != nil {
		return t, fmt.Errorf("look up type %d: %w", key.id, err)
	}
	if ownCollation != 0 && key.collation != 0 && key.collation != ownCollation {
		err = in.conn.QueryRow(in.ctx, "SELECT oid::regcollation::text, NOT collisdeterministic FROM pg_collation WHERE oid = $1", key.collation).
			Scan(&t.Collation, &t.Nondeterministic)
	}
	fixed := t.Declared != t.Name && (t.Name == "numeric" || t.Name == "bpchar")
	t.Exact = (enum || fixed || slices.Contains(exactTypes, t.Name)) && !t.Nondeterministic
	t.Bounded, t.Width = length > 0 || fixed && t.Name == "numeric", int(length)
	if length < 0 {
		t.Width = 16
	}
	in.types[key], in.customParts[t.Name], in.unsendable[t.Name], in.collatable[key.id] = t, custom, !sendable, ownCollation != 0
	return t, err
}

// Describe returns the result columns of a SELECT, without running it.
func (in *inspector) Describe(sql string) ([]algebra.Field, error) {
	description, err := in.conn.PgConn().Prepare(in.ctx, "", sql, nil)
	if err != nil {
		return nil, err
	}
	keys := make([]typeKey, len(description.Fields))
	var aliases, asked []string
	var collations []any
	for i, field := range description.Fields {
		keys[i] = typeKey{id: field.DataTypeOID, typmod: field.TypeModifier}
		if _, err := in.typeOf(keys[i]); err != nil {
			return nil, err
		}
		aliases = append(aliases, fmt.Sprintf("x%d", i))
		if in.collatable[field.DataTypeOID] {
			asked = append(asked, fmt.Sprintf("COALESCE(pg_catalog.pg_collation_for(x%d)::regcollation::oid, 0)", i))
			collations = append(collations, &keys[i].collation)
		}
	}
	if len(asked) > 0 {
		probe := fmt.Sprintf("SELECT %s FROM (SELECT) one LEFT JOIN (SELECT * FROM (%s) q(%s) LIMIT 0) q ON true", strings.Join(asked, ", "), sql, strings.Join(aliases, ", "))
		if err := scanOnce(in.ctx, in.conn, probe, collations...); err != nil {
			return nil, err
		}
	}
	fields := make([]algebra.Field, len(keys))
	for i, key := range keys {
		fields[i].Name = description.Fields[i].Name
		if fields[i].Type, err = in.typeOf(key); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// scanOnce runs a statement that is not worth a place in the cache of prepared ones.
func scanOnce(ctx context.Context, conn *database.Conn, sql string, into ...any) error {
	return conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(into...)
}

package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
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
SELECT hidden || format_type(own.oid, -1), hidden || format_type(own.oid, own.typmod), own.typmod,
  COALESCE((SELECT format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type WHERE oid = $1 AND typtype = 'd'), ''),
  own.typlen, own.typtype = 'e', own.typcollation,
  (SELECT bool_and(NOT scalar OR methods && '{btree,hash}') FROM leaf),
  (SELECT bool_and(NOT scalar OR 'hash' = ANY (methods)) FROM leaf),
  (SELECT bool_or(typtype = 'p') FROM leaf)
-- format_type leaves out a schema that is on the search path.
FROM own, COALESCE((SELECT own.typnamespace::regnamespace || '.' WHERE own.typnamespace <> 'pg_catalog'::regnamespace
  AND pg_type_is_visible(CASE WHEN own.typsubscript = 'array_subscript_handler'::regproc THEN own.typelem ELSE own.oid END)), '') hidden`

// exactTypes are the built-in types whose equal values are written alike.
var exactTypes = []string{
	"boolean", "smallint", "integer", "bigint", "oid", "money", "uuid", "bytea", "date", "text", "character varying", "name", `"char"`,
	"time without time zone", "timestamp without time zone", "timestamp with time zone",
}

type typeKey struct {
	id        uint32
	typmod    int32
	collation uint32
}

// facts is the result of typeFacts.
type facts struct {
	algebra.Type
	length    int16
	typmod    int32
	enum      bool
	collation uint32
}

// builtinFacts remembers those of the built-in types, which are the same in every database.
var builtinFacts sync.Map

func (in *inspector) factsOf(id uint32, typmod int32) (facts, error) {
	key := [2]any{typeKey{id: id, typmod: typmod}, in.conn.PgConn().ParameterStatus("server_version")}
	if known, ok := builtinFacts.Load(key); ok {
		return known.(facts), nil
	}
	var f facts
	err := in.conn.QueryRow(in.ctx, typeFacts, id, typmod).
		Scan(&f.Name, &f.Declared, &f.typmod, &f.Domain, &f.length, &f.enum, &f.collation, &f.Equality, &f.Hashable, &f.Pseudo)
	if err != nil {
		return f, fmt.Errorf("look up type %d: %w", id, err)
	}
	// An extension can give a type the equality that it lacks.
	if id < firstUserOID && f.Hashable {
		builtinFacts.Store(key, f)
	}
	return f, nil
}

// typeOf describes a type. The collation is zero for the type's own.
func (in *inspector) typeOf(key typeKey) (algebra.Type, error) {
	if t, ok := in.types[key]; ok {
		return t, nil
	}
	f, err := in.factsOf(key.id, key.typmod)
	t := f.Type
	if err != nil {
		return t, err
	}
	if f.collation != 0 && key.collation != 0 && key.collation != f.collation {
		err = in.conn.QueryRow(in.ctx, `SELECT COALESCE(NULLIF(collnamespace, 'pg_catalog'::regnamespace)::regnamespace || '.', '') || quote_ident(collname),
			NOT collisdeterministic FROM pg_collation WHERE oid = $1`, key.collation).
			Scan(&t.Collation, &t.Nondeterministic)
	}
	fixed := t.Declared != t.Name && (t.Name == "numeric" || t.Name == "bpchar")
	if fixed && t.Name == "numeric" {
		// The modifier holds the scale in its lowest 11 bits, with a sign.
		t.Scale = algebra.Scale{Digits: max(0, int((f.typmod-4)&0x7ff^0x400)-0x400), Fixed: true}
	}
	t.Collatable = f.collation != 0
	t.Exact = (f.enum || fixed || slices.Contains(exactTypes, t.Name)) && !t.Nondeterministic
	t.Bounded, t.Width = f.length > 0 || fixed && t.Name == "numeric", int(f.length)
	if f.length < 0 {
		t.Width = 16
	}
	in.types[key] = t
	return t, err
}

// Describe returns the result columns of a SELECT, without running it. Domains are described as their base types.
func (in *inspector) Describe(sql string) ([]algebra.Field, error) { return in.describe(sql, false) }

func (in *inspector) describe(sql string, withDomains bool) ([]algebra.Field, error) {
	description, err := in.conn.PgConn().Prepare(in.ctx, "", sql, nil)
	if err != nil {
		return nil, err
	}
	// The wire protocol reports neither collations nor domains.
	keys, declared := make([]typeKey, len(description.Fields)), make([]uint32, len(description.Fields))
	var aliases, asked []string
	var answers []*uint32
	for i, field := range description.Fields {
		keys[i], declared[i] = typeKey{id: field.DataTypeOID, typmod: field.TypeModifier}, field.DataTypeOID
		t, err := in.typeOf(keys[i])
		if err != nil {
			return nil, err
		}
		aliases = append(aliases, fmt.Sprintf("x%d", i))
		if t.Collatable {
			asked, answers = append(asked, fmt.Sprintf("COALESCE(pg_catalog.pg_collation_for(x%d)::regcollation::oid, 0)", i)), append(answers, &keys[i].collation)
		}
		if withDomains {
			asked, answers = append(asked, fmt.Sprintf("pg_catalog.pg_typeof(x%d)::oid", i)), append(answers, &declared[i])
		}
	}
	if len(asked) > 0 {
		probe := fmt.Sprintf("SELECT ARRAY[%s] FROM (SELECT) one LEFT JOIN (SELECT * FROM (%s) q(%s) LIMIT 0) q ON true", strings.Join(asked, ", "), sql, strings.Join(aliases, ", "))
		var found []uint32
		if err := scanOnce(in.ctx, in.conn, probe, &found); err != nil {
			return nil, err
		}
		for i, answer := range answers {
			*answer = found[i]
		}
	}
	fields := make([]algebra.Field, len(keys))
	for i, key := range keys {
		key.id, fields[i].Name = declared[i], description.Fields[i].Name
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

package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/tenant"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// Catalog is a printed.Catalog. It needs none of summaryctl's own objects, and leaves its transaction as it was.
type Catalog struct {
	in        *inspector
	onPath    map[string]string
	relations map[string]*printed.Relation
	functions *printed.Functions
}

// NewCatalog reads in the caller's transaction, and looks up bare names along a search path.
func NewCatalog(ctx context.Context, conn *database.Conn, path string) *Catalog {
	return &Catalog{
		in: newInspector(ctx, conn, store.Statistics{}), relations: map[string]*printed.Relation{},
		onPath: map[string]string{"search_path": path, "row_security": "on"},
	}
}

func (c *Catalog) aside(settings map[string]string, work func(context.Context, *database.Conn) error) {
	if err := c.in.withSettings(settings, func() error { return work(c.in.ctx, c.in.conn) }); err != nil {
		algebra.Abort(err)
	}
}

// Relation describes a table or a view.
func (c *Catalog) Relation(name *pg.RangeVar) *printed.Relation {
	schema := cmp.Or(name.Schemaname, "pg_catalog")
	key := database.Quote(schema, name.Relname)
	if c.relations[key] == nil {
		c.aside(printing, func(ctx context.Context, conn *database.Conn) error {
			found, err := database.Structs[printed.Relation](ctx, conn, `SELECT c.oid, c.oid::regclass::text, relkind::text, pg_get_userbyid(relowner)::text,
				ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
				CASE relkind WHEN 'v' THEN pg_get_viewdef(c.oid) ELSE '' END,
				EXISTS (SELECT FROM pg_options_to_table(reloptions) WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END),
				relhassubclass FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2`, schema, name.Relname)
			if err != nil || len(found) == 0 {
				return cmp.Or(err, fmt.Errorf("%s was dropped meanwhile", key))
			}
			c.relations[key] = &found[0]
			return nil
		})
	}
	return c.relations[key]
}

const functionsByKind = `WITH RECURSIVE named AS (
  SELECT p.*, nspname || '.' || proname AS name FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname !~ '^summaryctl(_private)?$'
), own AS MATERIALIZED (
  SELECT name, lower(proname) AS word, translate(lower(COALESCE(pg_get_function_sqlbody(oid), prosrc)), '"', '') AS body FROM named
  WHERE oid >= 16384 AND prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('sql', 'plpgsql')) AND prorettype <> 'trigger'::regtype
), readers AS (
  SELECT name, word FROM own WHERE body ~ '\m(current_setting|current_user|current_role|session_user|system_user|pg_has_role|has_\w+_privilege)\M'
  UNION SELECT own.name, own.word FROM readers JOIN own ON strpos(own.body, readers.word || '(') > 0
)
SELECT array_agg(name) FILTER (WHERE prokind = 'a'), array_agg(name) FILTER (WHERE proretset), array_agg(name) FILTER (WHERE provolatile = 'v'),
  ARRAY(SELECT name FROM readers) FROM named`

// Functions lists the database's functions by kind.
func (c *Catalog) Functions() printed.Functions {
	if c.functions == nil {
		c.aside(printing, func(ctx context.Context, conn *database.Conn) error {
			found, err := database.Structs[printed.Functions](ctx, conn, functionsByKind)
			if err == nil {
				c.functions = &found[0]
			}
			return err
		})
	}
	return *c.functions
}

// Describe returns the columns of a SELECT that has no parameters.
func (c *Catalog) Describe(sql string) (fields []printed.Field) {
	c.aside(c.onPath, func(ctx context.Context, conn *database.Conn) (err error) {
		if err := conn.Each(ctx, "CREATE TEMP VIEW summaryctl_probe AS "+sql, "SET LOCAL search_path = pg_catalog, pg_temp"); err != nil {
			return err
		}
		fields, err = database.Structs[printed.Field](ctx, conn, `SELECT format_type(t.oid, -1), NOT (t.typtype = 'e'
				OR t.oid = ANY ('{bool,int2,int4,int8,oid,text,varchar,name,uuid,date,time,timestamp,timestamptz,money,bytea,inet,cidr,macaddr}'::regtype[])
				OR t.oid = ANY ('{numeric,bpchar}'::regtype[]) AND GREATEST(atttypmod, declared.typtypmod) >= 0)
				OR EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic)
			FROM pg_attribute JOIN pg_type declared ON declared.oid = atttypid JOIN pg_type t ON t.oid = COALESCE(NULLIF(declared.typbasetype, 0), declared.oid)
			WHERE attrelid = to_regclass('pg_temp.summaryctl_probe') AND attnum > 0 ORDER BY attnum`)
		return err
	})
	return fields
}

// Signature is what a client sees of a prepared statement.
type Signature struct{ Parameters, Names, Types []string }

// Signature prepares a statement.
func (c *Catalog) Signature(sql string) (s Signature) {
	c.aside(c.onPath, func(ctx context.Context, conn *database.Conn) error {
		described, err := conn.PgConn().Prepare(ctx, "", sql, nil)
		if err != nil {
			return err
		}
		ids := slices.Clone(described.ParamOIDs)
		for _, field := range described.Fields {
			s.Names, ids = append(s.Names, field.Name), append(ids, field.DataTypeOID)
		}
		names, err := database.Values[string](ctx, conn, "SELECT pg_catalog.format_type(id, -1) FROM pg_catalog.unnest($1::pg_catalog.oid[]) id", ids)
		if err == nil {
			s.Parameters, s.Types = names[:len(described.ParamOIDs)], names[len(described.ParamOIDs):]
		}
		return err
	})
	return s
}

// Resolve returns a statement as PostgreSQL prints it, given the types of its parameters.
func (c *Catalog) Resolve(sql string, parameters []string) (text string) {
	c.aside(c.onPath, func(ctx context.Context, conn *database.Conn) (err error) {
		create := fmt.Sprintf("CREATE FUNCTION pg_temp.summaryctl_probe(%s) RETURNS void BEGIN ATOMIC %s; END", strings.Join(parameters, ", "), sql)
		if err := conn.Do(ctx, create); err != nil {
			return err
		}
		if err := conn.Do(ctx, store.UseSettings, printing); err != nil {
			return err
		}
		text, err = database.Value[string](ctx, conn, "SELECT pg_get_function_sqlbody(oid) FROM pg_proc WHERE proname = 'summaryctl_probe' AND pronamespace = pg_my_temp_schema()")
		return err
	})
	return strings.TrimSuffix(strings.TrimPrefix(text, "BEGIN ATOMIC"), "END")
}

// Access says what a role gets from a table or a view. Unlike the rest, it needs summaryctl's functions.
func (c *Catalog) Access(relation uint32, role string) (access tenant.Access) {
	c.aside(printing, func(ctx context.Context, conn *database.Conn) error {
		found, err := store.ReadAccess(ctx, conn, relation, role)
		access = tenant.Access(found)
		return err
	})
	return access
}

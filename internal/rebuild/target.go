package rebuild

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/summaryctl/summaryctl/internal/compile/inspect"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// objectDefinitionSQL describes the object w. It must be equal in two databases for w to behave the same in both.
const objectDefinitionSQL = `COALESCE(CASE w.class
  WHEN 'pg_proc' THEN (SELECT CASE WHEN prokind = 'a' THEN (SELECT concat_ws(' ', aggtransfn, aggfinalfn, agginitval) FROM pg_aggregate WHERE aggfnoid = p.oid)
    ELSE concat_ws(' ', prorettype::regtype, proisstrict, pg_get_function_arguments(oid), COALESCE(pg_get_function_sqlbody(oid), prosrc)) END FROM pg_proc p WHERE oid = w.id)
  WHEN 'pg_type' THEN (SELECT concat_ws(' ', format_type(NULLIF(typbasetype, 0), typtypmod),
    (SELECT string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
    (SELECT string_agg(attname || ' ' || atttypid::regtype, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))
    FROM pg_type t WHERE oid = w.id)
  WHEN 'pg_collation' THEN (SELECT concat_ws(' ', collprovider, collisdeterministic, collcollate, j ->> 'colliculocale', j ->> 'colllocale', j ->> 'collicurules')
    FROM pg_collation c, to_jsonb(c) j WHERE oid = w.id)
  WHEN 'pg_ts_dict' THEN (SELECT concat_ws(' ', tmplname, dictinitoption) FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate WHERE d.oid = w.id)
  WHEN 'pg_ts_config' THEN (SELECT string_agg(maptokentype || ' ' || mapdict::regdictionary, ',' ORDER BY maptokentype, mapseqno) FROM pg_ts_config_map WHERE mapcfg = w.id)
  WHEN 'pg_operator' THEN (SELECT oprcode::text FROM pg_operator WHERE oid = w.id)
END, '')`

const locale = `SELECT concat_ws(' ', pg_encoding_to_char(encoding), datcollate, datctype, j ->> 'daticulocale', j ->> 'datlocale')
	FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()`

// checkTarget makes sure that a remote target would evaluate the query as the source does, and returns the
// objects to watch there.
func checkTarget(ctx context.Context, s store.Sessions, c *inspect.Compiled) ([]store.Watched, error) {
	var locales []string
	for _, conn := range s.All() {
		found, err := database.Value[string](ctx, conn, locale)
		if err != nil {
			return nil, err
		}
		locales = append(locales, strings.ReplaceAll(strings.ToLower(found), "utf-8", "utf8"))
	}
	if locales[0] != locales[1] {
		return nil, &store.Forbidden{Reason: fmt.Sprintf("the target's encoding and default collation (%s) differ from the source's (%s), "+
			"so text would sort differently; create the target database with the same ones", locales[1], locales[0])}
	}
	needs, err := database.Structs[struct {
		Class, Kind, Identity, Definition string
		Names, Args                       []string
	}](ctx, s.Source, `SELECT DISTINCT w.class, a.type, (pg_identify_object(w.class::regclass, w.id, 0)).identity, `+objectDefinitionSQL+`, a.object_names, a.object_args
		FROM (SELECT CASE class WHEN 'pg_class' THEN 'pg_type' ELSE class END AS class,
			CASE class WHEN 'pg_class' THEN (SELECT reltype FROM pg_class WHERE oid = id) ELSE id END AS id
			FROM jsonb_to_recordset($1) w(class text, id oid, path text) WHERE path IS NULL AND class NOT IN ('pg_rewrite', 'pg_attrdef', 'pg_constraint')) w,
		pg_identify_object_as_address(w.class::regclass, w.id, 0) a ORDER BY 3`, c.Watch)
	if err != nil {
		return nil, err
	}
	watch := []store.Watched{{Class: "pg_database"}} // for its collation's version
	var problems []string
	for _, need := range needs {
		if err := s.Target.Do(ctx, "SAVEPOINT probe"); err != nil {
			return nil, err
		}
		found, there := store.Watched{Class: need.Class}, ""
		err := s.Target.QueryRow(ctx, "SELECT w.id, "+objectDefinitionSQL+" FROM (SELECT $1::text AS class, objid AS id FROM pg_get_object_address($2, $3, $4)) w",
			need.Class, need.Kind, need.Names, need.Args).Scan(&found.ID, &there)
		switch {
		case database.InClass(err, pgerrcode.IsSyntaxErrororAccessRuleViolation, pgerrcode.IsInvalidSchemaName):
			problems = append(problems, "lacks the "+need.Kind+" "+need.Identity)
		case err != nil:
			return nil, err
		case there != need.Definition:
			problems = append(problems, "has a different "+need.Kind+" "+need.Identity)
		}
		watch = append(watch, found)
		if err := s.Target.Do(ctx, "ROLLBACK TO probe; RELEASE probe"); err != nil {
			return nil, err
		}
	}
	if len(problems) > 0 {
		return nil, &store.Forbidden{Reason: "the target " + strings.Join(problems, ", ") + "; define each there as it is in the source database"}
	}
	return watch, nil
}

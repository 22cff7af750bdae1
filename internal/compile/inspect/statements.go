package inspect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/summaryctl/summaryctl/internal/compile/query"
	"github.com/summaryctl/summaryctl/internal/database"
	"github.com/summaryctl/summaryctl/internal/store"
)

// statement is a SELECT whose names PostgreSQL has resolved.
type statement struct {
	SQL   string // printed as view_text prints a view
	Tree  string
	Needs []need

	nodes      []*treeNode
	uses       query.Uses
	parameters string // those of the function that it is in
}

// need is an object that a statement depends on.
type need struct {
	Class string
	ID    uint32
	Kind  string // of a relation, its relkind; of an operator, its schema
	Name  string // of a relation
}

// selectNeeds lists the user's objects on which the pg_depend rows called own depend.
const selectNeeds = `(SELECT COALESCE(jsonb_agg(n ORDER BY n.class, n.id), '[]') FROM (
	SELECT own.refclassid::regclass::text AS class, own.refobjid::bigint AS id,
		COALESCE(c.relkind::text, (SELECT nspname::text FROM pg_operator o JOIN pg_namespace s ON s.oid = o.oprnamespace
			WHERE o.oid = own.refobjid AND own.refclassid = 'pg_operator'::regclass), '') AS kind,
		COALESCE(c.oid::regclass::text, '') AS name
	FROM own LEFT JOIN pg_class c ON c.oid = own.refobjid AND own.refclassid = 'pg_class'::regclass
	WHERE own.refobjid >= 16384 AND own.refclassid NOT IN ('pg_namespace'::regclass, 'pg_language'::regclass)
	UNION SELECT 'pg_attrdef', d.oid::bigint, '', '' FROM own JOIN pg_attrdef d ON d.adrelid = own.refobjid AND d.adnum = own.refobjsubid
	JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum AND a.attgenerated <> '' WHERE own.refclassid = 'pg_class'::regclass) n)`

// printing are the settings under which printed SQL means the same under any others.
var printing = map[string]string{
	"search_path": "pg_catalog, pg_temp", "DateStyle": "ISO", "IntervalStyle": "postgres", "TimeZone": "UTC",
	"extra_float_digits": "3", "standard_conforming_strings": "on", "quote_all_identifiers": "off",
}

// withSettings runs work under other settings, and then rolls back all that it did.
func (in *inspector) withSettings(settings map[string]string, work func() error) error {
	if err := in.conn.Do(in.ctx, "SAVEPOINT aside"); err != nil {
		return err
	}
	err := in.conn.Do(in.ctx, store.UseSettings, settings)
	if err == nil {
		err = work()
	}
	if undone := in.conn.Do(in.ctx, "ROLLBACK TO aside; RELEASE aside"); err == nil {
		return undone
	}
	return err
}

func (s *statement) parse() (err error) {
	s.nodes = parseTree(s.Tree)
	if s.uses, err = query.ReadUses(s.SQL); err != nil {
		return &query.Unsupported{Reason: "the query cannot be analysed: " + err.Error()}
	}
	return nil
}

// viewStatement returns a view's SELECT.
func (r *reader) viewStatement(view string) (s *statement, rule uint32, barrier bool, err error) {
	s = &statement{}
	err = r.withSettings(printing, func() error {
		return r.conn.QueryRow(r.ctx, `WITH rule AS (SELECT * FROM pg_rewrite WHERE ev_class = to_regclass($1) AND rulename = '_RETURN'),
			own AS (SELECT d.* FROM rule, pg_depend d WHERE d.classid = 'pg_rewrite'::regclass AND d.objid = rule.oid AND d.refobjid <> rule.ev_class)
			SELECT pg_get_viewdef(ev_class), ev_action::text, `+selectNeeds+`, oid, EXISTS (SELECT FROM pg_class c, pg_options_to_table(c.reloptions)
				WHERE c.oid = ev_class AND CASE WHEN option_name = 'security_barrier' THEN option_value::boolean END)
			FROM rule`, view).Scan(&s.SQL, &s.Tree, &s.Needs, &rule, &barrier)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, 0, false, store.ErrGone
	}
	if err != nil {
		return nil, 0, false, fmt.Errorf("read the view %s: %w", view, err)
	}
	return s, rule, barrier, s.parse()
}

// resolve has PostgreSQL resolve a SELECT as it would in a function of the given name and parameters, by making it the
// body of a temporary one. The result selects from it as a subquery. It is nil if PostgreSQL rejects the SELECT.
func (r *reader) resolve(sql, name, parameters, path string) (*statement, error) {
	s := &statement{parameters: parameters}
	probe := "pg_temp." + database.Quote(name)
	err := r.withSettings(map[string]string{"search_path": path, "row_security": "on"}, func() error {
		// Unlike a simple query, this runs one statement at most.
		create := fmt.Sprintf("CREATE FUNCTION %s(%s) RETURNS void BEGIN ATOMIC SELECT b.* FROM (%s\n) b; END", probe, parameters, sql)
		if err := r.conn.PgConn().ExecParams(r.ctx, create, nil, nil, nil, nil).Read().Err; err != nil {
			return err
		}
		if name != query.CallAlias {
			if err := r.conn.Do(r.ctx, "ALTER FUNCTION "+probe+" RENAME TO "+query.CallAlias); err != nil {
				return err
			}
		}
		if err := r.conn.Do(r.ctx, store.UseSettings, printing); err != nil {
			return err
		}
		return r.conn.QueryRow(r.ctx, `WITH probe AS (SELECT * FROM pg_proc WHERE proname = $1 AND pronamespace = pg_my_temp_schema()),
			own AS (SELECT d.* FROM probe, pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = probe.oid)
			SELECT pg_get_function_sqlbody(oid), prosqlbody::text, `+selectNeeds+` FROM probe`, query.CallAlias).Scan(&s.SQL, &s.Tree, &s.Needs)
	})
	if IsRejected(err) || database.InClass(err, pgerrcode.IsDataException, pgerrcode.IsInvalidSchemaName) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("resolve the names in %s(): %w", name, err)
	}
	s.SQL = strings.TrimSuffix(strings.TrimPrefix(s.SQL, "BEGIN ATOMIC"), "END")
	return s, s.parse()
}

// resolveAgain resolves text that was printed from s, as plans will.
func (r *reader) resolveAgain(s *statement, sql string) (*statement, error) {
	return r.resolve(strings.TrimRight(sql, "; \n"), query.CallAlias, s.parameters, r.path)
}

// columns returns a resolved SELECT's columns, each a VAR.
func (s *statement) columns() []*treeNode {
	var columns []*treeNode
	for _, target := range s.nodes[0].nodes("targetList") {
		columns = append(columns, target.fields["expr"].(*treeNode))
	}
	return columns
}

package fuzz

import "fmt"

// routine is a function of one integer that reads tables.
type routine struct {
	name   string
	result kind     // of a scalar function
	rows   relation // of a table function
}

// defineRoutines returns the statements that make the schema routines: a domain, a security barrier, and some
// functions, each of which may call those before it.
func (g *generator) defineRoutines() []string {
	statements := []string{
		"CREATE SCHEMA routines",
		"CREATE DOMAIN routines.code AS int",
		"CREATE FUNCTION routines.weigh(int) RETURNS int LANGUAGE sql AS 'SELECT -1'",
		"CREATE FUNCTION routines.weigh(routines.code) RETURNS int LANGUAGE sql AS 'SELECT $1 % 3'",
		fmt.Sprintf("CREATE VIEW routines.positive WITH (security_barrier) AS SELECT DISTINCT x.a FROM %s x JOIN %s y ON x.a = abs(y.a) + 1",
			pick(g, g.tables).name, pick(g, g.tables).name),
	}
	statements = append(statements, g.defineCollatedRoutines()...)
	for i := range g.between(1, 3) {
		g.budget, g.aliases = 2, 0
		r := routine{name: fmt.Sprintf("routines.f%d", i), result: pick(g, []kind{integer, integer, bigint, text, boolean, decimal})}
		s := scope{outer: []column{{sql: g.oneOf("$1", "wanted"), kind: integer}}, depth: 1}
		returns, body := kinds[r.result].sqlType, ""
		switch g.IntN(4) {
		case 0:
			r.rows = g.query(s, []kind{integer, r.result})
			returns, body = "TABLE (r1 int, r2 "+returns+")", g.language(r.rows.sql, "RETURN QUERY "+r.rows.sql)
		case 1: // the first row of several
			b := g.block(s)
			sql := fmt.Sprintf("SELECT %s%s ORDER BY 1%s", g.operand(b.scope, r.result), b.sql, g.direction())
			body = g.language(sql, "RETURN ("+sql+" LIMIT 1)")
		default:
			value := g.scalarSubquery(s, r.result)
			body = g.language("SELECT "+value, "RETURN "+value)
		}
		statements = append(statements, fmt.Sprintf("CREATE FUNCTION %s(wanted int) RETURNS %s %s%s",
			r.name, returns, g.oneOf("", "STABLE ", "STRICT ", "STABLE STRICT "), body))
		g.routines = append(g.routines, r)
	}
	return statements
}

// letter is a text for each value of the column a, whose order differs between the default collation and routines.other.
const letter = "chr(90 + a * 7)"

// defineCollatedRoutines makes functions whose results are right only if they have the collation of the call.
func (g *generator) defineCollatedRoutines() []string {
	define := func(header, value, condition string) string {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", value, pick(g, g.tables).name, condition)
		return fmt.Sprintf("CREATE FUNCTION routines.%s %s%s", header, g.oneOf("", "STABLE STRICT "), g.language(query, "RETURN ("+query+")"))
	}
	return []string{
		`DO $$ BEGIN CREATE COLLATION routines.other FROM "und-x-icu"; EXCEPTION WHEN undefined_object THEN CREATE COLLATION routines.other FROM "C"; END $$`,
		define("last_letter(wanted int) RETURNS text", "max("+letter+" COLLATE routines.other)", "a <= wanted"),
		define("letter_like(wanted int, model text) RETURNS text", "max("+letter+")", "a = wanted"),
		define("letters_before(model text, bound text) RETURNS bigint", "count(*)", letter+" < bound"),
	}
}

// collatedCall returns a value that calls one of those on a row with the columns a and c1.
func (g *generator) collatedCall(alias string) column {
	form := pick(g, []column{
		{sql: "(routines.last_letter(%[1]s.a) < 'b')", kind: boolean},
		{sql: "(routines.last_letter(%[1]s.a) < %[1]s.c1)", kind: boolean},
		{sql: "(routines.letter_like(%[1]s.a, %[1]s.c1) < 'b')", kind: boolean},
		{sql: "(routines.letter_like(%[1]s.a, 'x' COLLATE routines.other) < 'b')", kind: boolean},
		{sql: "routines.letters_before(%[1]s.c1, 'b')", kind: bigint},
		{sql: `routines.letters_before('x' COLLATE "C", %[1]s.c1)`, kind: bigint},
	})
	form.sql = fmt.Sprintf(form.sql, alias)
	return form
}

// defineViewRoutines makes a function that counts rows of each view. Its body is text, so it may read a summary.
func (g *generator) defineViewRoutines() (statements []string) {
	for i, view := range g.views {
		r, condition := routine{name: fmt.Sprintf("routines.g%d", i), result: bigint}, "wanted > 0"
		if integers := ofKind(view.columns, integer); len(integers) > 0 {
			condition = pick(g, integers).sql + " = wanted"
		}
		statements = append(statements, fmt.Sprintf("CREATE FUNCTION %s(wanted int) RETURNS bigint STABLE LANGUAGE sql AS $$ SELECT count(*) FROM %s WHERE %s $$",
			r.name, view.sql, condition))
		g.routines = append(g.routines, r)
	}
	return statements
}

// language writes a body in one of the three ways that there are.
func (g *generator) language(query, statement string) string {
	return g.oneOf("LANGUAGE sql AS $$ "+query+" $$", "BEGIN ATOMIC "+query+"; END", "LANGUAGE plpgsql AS $$ BEGIN "+statement+"; END $$")
}

// scalarCall returns a call of a function that gives the kind, if there is one.
func (g *generator) scalarCall(s scope, k kind) (string, bool) {
	for _, r := range sample(g, g.routines, len(g.routines)) {
		if r.result == k && r.rows.sql == "" {
			g.budget--
			return beyond(r.name + "(" + g.operand(scope{local: s.local, outer: s.outer}, integer) + ")"), true
		}
	}
	return "", false
}

// joinRoutine joins a table function to left, if there is one that fits in room rows.
func (g *generator) joinRoutine(left relation, room float64) relation {
	for _, r := range g.routines {
		if r.rows.sql == "" || r.rows.rows > room {
			continue
		}
		right := r.rows
		right.sql = r.name + "(" + g.operand(flat(left.columns), integer) + ")"
		right = g.named(right)
		format := g.oneOf("%s CROSS JOIN %s", "%s LEFT JOIN LATERAL %s ON true")
		return combine(left, right, reducible(format, part(left.sql), beyond(right.sql+" (c1, c2)")), left.rows*max(right.rows/2, 1))
	}
	return left
}

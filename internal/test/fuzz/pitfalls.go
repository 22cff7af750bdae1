package fuzz

import "fmt"

// These constructs mean more than their operators say: an order that is inherited, a guard, a type or collation
// that picks a function, a name that resolves far from where it stands.

// overSorted reads a subquery in its order. Rows that tie there are alike.
func (g *generator) overSorted(s scope, want []kind) relation {
	b := g.block(scope{outer: s.outer, depth: s.depth - 1})
	inner := selection("", g.outputs(b, want, true), b)
	inner.sql += " ORDER BY " + g.totalOrder(positions(1, len(inner.columns)))
	from := g.named(parenthesised(inner))
	outer := block{relation: from, scope: flat(from.columns)}
	outer.sql = " FROM " + from.sql
	if g.chance(40) {
		outer.sql += optional(" WHERE " + g.predicate(outer.scope, 0))
	}
	outputs := from.columns
	switch first, roll := outputs[0], g.IntN(4); {
	case roll == 0 && want == nil:
		outputs = append(outputs, column{sql: beyond("row_number() OVER ()"), kind: bigint}, column{sql: "lag(" + first.sql + ") OVER ()", kind: first.kind})
	case roll == 1 && want == nil:
		outputs, outer.rows = []column{{sql: beyond("string_agg((" + first.sql + ")::text, ',')"), kind: text}}, 1
	default:
		outer.sql, outer.rows = outer.sql+beyond(g.oneOf(" LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1")), 3
	}
	return selection("", outputs, outer)
}

// inElementOrder looks up each element of an array, and keeps their order.
func (g *generator) inElementOrder(s scope) string {
	source, element := g.named(pick(g, g.tables).relation()), g.alias("x")
	return beyond(fmt.Sprintf("ARRAY(SELECT (SELECT count(*)::int FROM %s WHERE %s <= %s.c1) FROM unnest(ARRAY[3, %s, 0]) %[3]s (c1))",
		source.sql, pick(g, ofKind(source.columns, integer)).sql, element, g.leaf(flat(s.nested().outer), integer)))
}

// guarded returns an integer from a subquery that would divide by zero, were it not for a guard or its correlation.
func (g *generator) guarded(s scope) (string, bool) {
	candidates := ofKind(s.nested().outer, integer)
	if len(candidates) == 0 {
		return "", false
	}
	source := g.named(pick(g, g.tables).relation())
	outer, inner := pick(g, candidates).sql, pick(g, ofKind(source.columns, integer)).sql
	return beyond(fmt.Sprintf(g.oneOf(
		"CASE WHEN %[1]s <> 0 THEN (SELECT max(%[2]s) FROM %[3]s WHERE %[2]s = 2 / %[1]s) END",
		"CASE %[1]s WHEN 0 THEN -1 ELSE (SELECT min(6 / %[2]s) FROM %[3]s WHERE %[2]s = %[1]s) END",
		"(%[1]s = 0 OR EXISTS (SELECT FROM %[3]s WHERE %[2]s = 2 / %[1]s))::int",
		"(%[1]s <> 0 AND 2 / %[1]s IN (SELECT %[2]s FROM %[3]s))::int",
		"coalesce(nullif(sign(abs(%[1]s))::int, 1), (SELECT count(*)::int FROM %[3]s WHERE %[2]s > 2 / %[1]s))",
		// PostgreSQL tests the condition with fewer operators first.
		"(SELECT count(*)::int FROM %[3]s WHERE %[2]s = nullif(%[1]s, 0) AND 6 / %[2]s + 1 - 1 > 2)",
	), outer, inner, source.sql)), true
}

// typedItem returns a FROM item with a value that is right only if the column's domain, collation or barrier is kept.
func (g *generator) typedItem() relation {
	t, alias := pick(g, g.tables), g.alias("x")
	g.budget--
	sql, value := "(SELECT a, a::routines.code AS c1 FROM "+t.name+")", column{sql: "routines.weigh(" + alias + ".c1)", kind: integer}
	switch g.IntN(5) {
	case 2, 3:
		sql, value = "(SELECT a, "+letter+" COLLATE routines.other AS c1 FROM "+t.name+")", g.collatedCall(alias)
	case 0:
		sql, value.sql = "routines.positive", "(6 / "+alias+".a)"
	case 1:
		sql, value = `(SELECT a, chr(90 + a * 7) COLLATE "C" AS c1 FROM `+t.name+")", column{sql: "(" + alias + `.c1 < 'a' COLLATE "POSIX")`, kind: boolean}
	}
	value.private = true // as a grouped expression, no subquery could name it
	return relation{sql: beyond(sql + " " + alias), columns: []column{{sql: alias + ".a", kind: integer}, value, value}, rows: tableRows}
}

// rareQuery returns a whole SELECT over two tables.
func (g *generator) rareQuery() relation {
	form := pick(g, []struct {
		format string
		kinds  []kind
	}{
		{"SELECT %[2]s.a AS c1, %[2]s.a AS c2, 1 AS c3, coalesce(%[2]s.a, 1) AS c4, count(*) AS c5 FROM %[1]s GROUP BY GROUPING SETS (1, (2, 3))",
			[]kind{integer, integer, integer, integer, bigint}},
		{"SELECT generate_series(0, %[2]s.a) AS c1, count(*) OVER (PARTITION BY generate_series(0, %[2]s.a)) AS c2 FROM %[1]s", []kind{integer, bigint}},
		{"SELECT (SELECT max((SELECT count(*) FROM %[3]s WHERE %[4]s.a = %[2]s.a))) AS c1 FROM %[1]s", []kind{bigint}},
		{"SELECT to_jsonb(%[5]s) AS c1 FROM %[1]s LEFT JOIN %[3]s USING (a) AS %[5]s", []kind{document}},
		{"WITH %[5]s AS (SELECT a FROM %[1]s) SELECT c1 FROM (WITH %[5]s AS (SELECT a + 1 AS c1 FROM %[5]s) TABLE %[5]s) %[4]s", []kind{integer}},
		{"SELECT %[2]s.a AS c1, sum(%[2]s.a) OVER (ORDER BY %[2]s.a ROWS (SELECT count(*) %% 3 FROM %[3]s) PRECEDING) AS c2 FROM %[1]s", []kind{integer, bigint}},
		{"SELECT %[2]s.a AS c1 FROM (SELECT a FROM %[1]s ORDER BY a DESC) %[2]s LIMIT (SELECT count(*) %% 4 FROM %[3]s)", []kind{integer}},
		{"WITH RECURSIVE %[5]s AS (SELECT count(*) AS c1 FROM %[1]s UNION ALL SELECT c1 + 1 FROM %[5]s) SELECT c1 FROM %[5]s LIMIT 3", []kind{bigint}},
	})
	first, second := g.alias("x"), g.alias("x")
	g.budget -= 2
	sql := fmt.Sprintf(form.format, pick(g, g.tables).name+" "+first, first, pick(g, g.tables).name+" "+second, second, g.alias("w"))
	return relation{sql: beyond(sql), columns: outputColumns(form.kinds), rows: 2 * tableRows}
}

package fuzz

import "fmt"

// operation is a way to compute a kind from others.
type operation struct {
	format string
	args   []kind
}

// operations cannot fail, and grow numbers too slowly to overflow at the depth allowed.
var operations = map[kind][]operation{
	integer: {
		{"(%s + %s)", []kind{integer, integer}},
		{"(%s - %s)", []kind{integer, integer}},
		{"(%s %% 3 * %s)", []kind{integer, integer}},
		{"(%s %% 2)", []kind{integer}},
		{"(%s / nullif(%s, 0))", []kind{integer, integer}},
		{"abs(%s)", []kind{integer}},
		{"(%s %% 4)::int", []kind{bigint}},
		{"length(%s)", []kind{text}},
		{"(%s)::int", []kind{boolean}},
		{"extract(month FROM %s)::int", []kind{date}},
		{"cardinality(%s)", []kind{array}},
		{"(%s)[1]", []kind{array}},
		{"(%s ->> 'k')::int", []kind{document}},
	},
	bigint: {
		{"(%s + %s)", []kind{bigint, integer}},
		{"(%s / 2)", []kind{bigint}},
		{"(%s)::bigint", []kind{integer}},
	},
	decimal: {
		{"(%s - %s)", []kind{decimal, decimal}},
		{"(%s * %s)", []kind{decimal, integer}},
		{"round(%s, 2)", []kind{numeric}},
		{"(%s * 0.50)", []kind{integer}},
	},
	numeric: {
		{"(%s + %s)", []kind{numeric, decimal}},
		{"(%s * %s)", []kind{numeric, integer}},
		{"(%s / 4)", []kind{decimal}},
		{"(%s)::numeric", []kind{integer}},
	},
	text: {
		{"(%s || %s)", []kind{text, text}},
		{"lower(%s)", []kind{text}},
		{"left(%s, 1)", []kind{text}},
		{"(%s)::text", []kind{integer}},
		{"(%s)::text", []kind{numeric}},
	},
	date: {
		{"(%s + %s %% 3)", []kind{date, integer}},
		{"date_trunc('month', (%s)::timestamp)::date", []kind{date}},
		{"(date '2020-01-01' + %s %% 3)", []kind{integer}},
	},
	float: {
		{"(%s - %s)", []kind{float, float}},
		{"(%s)::float8", []kind{integer}},
	},
	duration: {
		{"(%s + %s)", []kind{duration, duration}},
		{"make_interval(hours => %s %% 3)", []kind{integer}},
	},
	interval: {
		{"(%s + %s)", []kind{interval, duration}},
		{"make_interval(days => %s %% 3)", []kind{integer}},
	},
	array: {
		{"ARRAY[%s, %s]", []kind{integer, integer}},
		{"array_remove(%s, %s)", []kind{array, integer}},
	},
	document: {
		{"jsonb_build_object('k', %s, 'tags', %s)", []kind{integer, array}},
		{`(%s || '{"k": 1}')`, []kind{document}},
	},
}

func (g *generator) literal(k kind) string { return k.cast(pick(g, kinds[k].values)) }

// someKind favours the kinds that are at hand.
func (g *generator) someKind(s scope) kind {
	usable := where(s.local, func(c column) bool { return c.kind != rounded })
	if len(usable) == 0 || g.chance(10) {
		return pick(g, []kind{integer, integer, text, boolean, decimal})
	}
	return pick(g, usable).kind
}

// operand is a column if there is one of the kind, and else an expression.
func (g *generator) operand(s scope, k kind) string {
	if columns := ofKind(s.local, k); len(columns) > 0 && g.chance(75) {
		return pick(g, columns).sql
	}
	return g.expression(s, k, g.between(1, 2))
}

func (g *generator) expression(s scope, k kind, size int) string {
	if size == 0 || k == rounded {
		return g.leaf(s, k)
	}
	if g.mayNest(s) && g.chanceBeyond(20) {
		return orElse(g.scalarSubquery(s, k), g.leaf(s, k))
	}
	if g.mayNest(s) && g.chanceBeyond(25) {
		if call, ok := g.scalarCall(s, k); ok {
			return orElse(call, g.leaf(s, k))
		}
	}
	if k == integer && g.mayNest(s) && g.chanceBeyond(20) {
		if value, ok := g.guarded(s); ok {
			return orElse(value, g.leaf(s, k))
		}
	}
	if k == boolean {
		return g.predicate(s, size-1)
	}
	same := func() string { return part(g.expression(s, k, g.IntN(size))) }
	switch g.IntN(10) {
	case 0:
		return reducible("coalesce(%s, %s)", same(), same())
	case 1:
		return reducible("%s(%s, %s)", g.oneOf("nullif", "greatest", "least"), same(), same())
	case 2:
		return reducible("CASE WHEN %s THEN %s%s END", g.predicate(s, 0), same(), g.oneOf("", " ELSE "+g.leaf(s, k)))
	}
	op := g.operation(s, k)
	args := make([]any, len(op.args))
	for i, arg := range op.args {
		if arg == k {
			args[i] = same()
		} else {
			args[i] = g.expression(s, arg, g.IntN(size))
		}
	}
	return orElse(reducible(op.format, args...), g.leaf(s, k))
}

// operation tries for one whose first argument can be a column.
func (g *generator) operation(s scope, k kind) operation {
	candidates := sample(g, operations[k], len(operations[k]))
	for _, op := range candidates {
		if len(ofKind(s.local, op.args[0])) > 0 {
			return op
		}
	}
	return candidates[0]
}

func (g *generator) leaf(s scope, k kind) string {
	if outer := ofKind(s.outer, k); len(outer) > 0 && g.chance(10) {
		return pick(g, outer).sql
	}
	if local := ofKind(s.local, k); len(local) > 0 && g.chance(85) {
		return pick(g, local).sql
	}
	if g.chance(5) {
		return k.cast("NULL")
	}
	return g.literal(k)
}

// scalarSubquery returns at most one row by construction.
func (g *generator) scalarSubquery(s scope, k kind) string {
	inner := s.nested()
	if k == array && g.chance(35) {
		return g.inElementOrder(s)
	}
	if k == array && g.chance(70) {
		return beyond(fmt.Sprintf("ARRAY(SELECT c1 FROM (%s) %s ORDER BY c1%s)",
			g.query(inner, []kind{integer}).sql, g.alias("x"), g.direction()))
	}
	if t := pick(g, g.tables); t.keyed && g.chance(40) {
		source := g.named(t.relation())
		inner.local = source.columns
		return beyond(fmt.Sprintf("(SELECT %s FROM %s WHERE %s = %s)",
			g.operand(inner, k), source.sql, source.columns[0].sql, g.leaf(flat(inner.outer), integer)))
	}
	b := g.block(inner)
	if g.chance(25) {
		return beyond(fmt.Sprintf("(SELECT %s%s ORDER BY 1%s LIMIT 1)", g.operand(b.scope, k.canonical()), b.sql, g.direction()))
	}
	return beyond(fmt.Sprintf("(SELECT %s%s)", g.aggregateOf(b.scope, k), b.sql))
}

func (g *generator) direction() string {
	return g.oneOf("", "", " DESC", " NULLS FIRST", " DESC NULLS LAST")
}

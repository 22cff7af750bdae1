package fuzz

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// block is a SELECT from its FROM clause on. Its scope is what the select list can use.
type block struct {
	relation
	scope scope
	// featured are the columns that the block was made for, such as its aggregates.
	featured []column
	// missorted is set for grouping sets. PostgreSQL 15 leaves out a sort key that a join made equal to another,
	// although a set may null just one of them, so it is no oracle for their order.
	missorted bool
}

// block returns FROM and WHERE, usually correlated if there is an outer query.
func (g *generator) block(s scope) block {
	var (
		from       relation
		conditions []string
	)
	if len(g.unread) == 0 && g.budget > 1 && g.chance(10) {
		from = g.usingChain()
	} else {
		from = g.joinTree(s, pick(g, []int{0, 0, 0, 1, 1, 1, 2, 3}))
		for len(g.unread) > 0 || g.budget > 0 && from.rows*tableRows < maxEstimated && g.chance(12) {
			next := g.fromItem(s, maxEstimated/from.rows)
			rows := from.rows * next.rows
			if link, ok := g.link(from.columns, next.columns, true); ok && (rows > maxEstimated || g.chance(85)) {
				conditions, rows = append(conditions, link), rows/3
			}
			from = combine(from, next, reducible("%s, %s", part(from.sql), part(next.sql)), rows)
		}
	}
	s.local = from.columns
	if g.chance(75) {
		for range pick(g, []int{1, 1, 1, 2}) {
			if link, ok := g.link(s.local, s.outer, g.chance(75)); ok {
				conditions = append(conditions, link)
			}
		}
	}
	if g.chance(50 - 20*min(len(conditions), 1)) {
		conditions = append(conditions, g.predicate(s, 2))
	}
	from.sql = " FROM " + from.sql
	if len(conditions) > 0 {
		from.sql += optional(" WHERE " + anyOf(conditions, g.oneOf(" AND ", " AND ", " AND ", " OR ")))
	}
	return block{relation: from, scope: s}
}

func combine(left, right relation, sql string, rows float64) relation {
	dependents := map[string][]column{}
	maps.Copy(dependents, left.dependents)
	maps.Copy(dependents, right.dependents)
	return relation{sql: sql, columns: slices.Concat(left.columns, right.columns), rows: max(rows, 1), dependents: dependents}
}

func (g *generator) joinTree(s scope, joins int) relation {
	tree := g.fromItem(s, maxEstimated)
	for ; joins > 0 && g.budget > 0 && tree.rows*2 < maxEstimated; joins-- {
		room := 2 * maxEstimated / tree.rows
		switch {
		case g.chanceBeyond(12):
			tree = g.joinFunction(tree)
		case s.depth > 0 && g.chanceBeyond(15):
			tree = g.joinRoutine(tree, room)
		case s.depth > 0 && g.chanceBeyond(25):
			tree = g.joinLateral(s, tree, room)
		case room > tableRows*tableRows && len(g.unread) == 0 && g.chance(15):
			right := g.join(s, g.named(pick(g, g.tables).relation()), g.fromItem(s, tableRows))
			right.sql = "(" + render(right.sql) + ")"
			tree = g.join(s, tree, right)
		default:
			tree = g.join(s, tree, g.fromItem(s, room))
		}
	}
	return tree
}

func (g *generator) joinType() string {
	return g.oneOf("JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
}

func (g *generator) join(s scope, left, right relation) relation {
	how, rows := g.joinType(), left.rows*right.rows
	equal := how == "FULL JOIN" || rows > maxEstimated || g.chance(70)
	// A FULL JOIN needs an equality that can be hashed, which that of a volatile function's result cannot.
	linkable := func(c column) bool { return how != "FULL JOIN" || !strings.Contains(c.sql, "routines.") }
	link, ok := g.link(where(left.columns, linkable), where(right.columns, linkable), equal)
	if !ok || rows < maxEstimated && g.chance(7) {
		return combine(left, right, reducible("%s CROSS JOIN %s", part(left.sql), part(right.sql)), rows)
	}
	s.local = slices.Concat(left.columns, right.columns)
	on := link
	switch roll := g.IntN(100); {
	case roll < 10:
		second, _ := g.link(left.columns, right.columns, g.chance(60))
		on = anyOf([]string{link, second}, " AND ")
	case roll < 30:
		on = anyOf([]string{link, g.predicate(s, 1)}, " AND ")
	case roll < 40 && !equal:
		on = g.predicate(s, 1)
	case roll < 60 && !equal:
		on = anyOf([]string{link, g.predicate(s, 1)}, " OR ")
	}
	if equal {
		rows = max(rows/3, left.rows, right.rows)
	}
	return combine(left, right, reducible("%s %s %s ON %s", part(left.sql), orElse(how, "JOIN"), part(right.sql), on), rows)
}

// usingChain is a whole FROM clause, so that the merged column's bare name is not ambiguous.
func (g *generator) usingChain() relation {
	chain := g.named(pick(g, g.tables).relation())
	for range g.between(1, 2) {
		next := g.named(pick(g, g.tables).relation())
		sql := reducible("%s %s %s USING (%s)", part(chain.sql), orElse(g.joinType(), "JOIN"), next.sql, sharedColumn)
		chain = combine(chain, next, sql, chain.rows*next.rows/3)
	}
	// In a subquery the bare name would mean one of the subquery's own columns.
	chain.columns = append(chain.columns, column{sql: sharedColumn, kind: integer, private: true})
	return chain
}

// namedJoin returns a NATURAL or USING join of two tables, to be read through an alias.
func (g *generator) namedJoin() relation {
	first, second := pick(g, g.tables), pick(g, g.tables)
	left := first.relation()
	if g.chance(70) { // with fewer names in common, more rows match
		others := where(first.columns, func(c column) bool { return c.sql != sharedColumn })
		left.columns = []column{{sql: sharedColumn, kind: integer}, pick(g, others)}
		left.sql = fmt.Sprintf("(SELECT %s FROM %s)", commas(sqlOf(left.columns)), first.name)
	}
	common := where(left.columns, func(c column) bool { return slices.Contains(second.columns, c) })
	format := "(%s %s NATURAL %s %s %s)"
	if g.chance(40) {
		format = "(%s %s %s %s %s USING (" + commas(sqlOf(common)) + "))"
	}
	columns := slices.Concat(left.columns, where(second.columns, func(c column) bool { return !slices.Contains(common, c) }))
	// PostgreSQL 18 prints a grouped query over an aliased FULL JOIN as text that it cannot read. usingChain draws FULL.
	how := strings.Replace(g.joinType(), "FULL", "LEFT", 1)
	return relation{
		sql:     fmt.Sprintf(format, left.sql, g.alias("x"), orElse(how, "JOIN"), second.name, g.alias("x")),
		columns: columns,
		rows:    tableRows * 2,
	}
}

func (g *generator) joinLateral(s scope, left relation, room float64) relation {
	s.local = left.columns
	inner := g.query(s.nested(), nil)
	if inner.rows > room {
		return left
	}
	right := g.named(parenthesised(inner))
	format := g.oneOf("%s CROSS JOIN %s", "%s LEFT JOIN %s ON true", "%s LEFT JOIN %s ON true")
	item := beyond("LATERAL " + right.sql)
	if g.chance(25) {
		format = "%s " + g.oneOf("JOIN", "LEFT JOIN") + " %s"
		item += " ON " + g.predicate(flat(slices.Concat(left.columns, right.columns)), 1)
	}
	return combine(left, right, reducible(format, part(left.sql), item), left.rows*max(right.rows/2, 1))
}

func (g *generator) joinFunction(left relation) relation {
	call, alias := g.setFunction(flat(left.columns)), g.alias("x")
	right := relation{columns: []column{{sql: alias + ".c1", kind: call.kind}}}
	item := fmt.Sprintf("%s %s (c1)", call.sql, alias)
	if g.chance(30) {
		item = fmt.Sprintf("%s WITH ORDINALITY %s (c1, c2)", call.sql, alias)
		right.columns = append(right.columns, column{sql: alias + ".c2", kind: bigint})
	}
	format := g.oneOf("%s CROSS JOIN %s", "%s LEFT JOIN LATERAL %s ON true")
	return combine(left, right, reducible(format, part(left.sql), item), left.rows*2)
}

// setFunction returns a call that yields at most three rows.
func (g *generator) setFunction(s scope) column {
	switch g.IntN(3) {
	case 0:
		return column{sql: beyond("unnest((" + g.operand(s, array) + ")[1:3])"), kind: integer}
	case 1:
		return column{sql: beyond("generate_series(0, " + g.operand(s, integer) + " % 3)"), kind: integer}
	default:
		tags := "jsonb_path_query_array(" + g.operand(s, document) + ", '$.tags[0 to 2]')"
		return column{sql: beyond("jsonb_array_elements(" + tags + ")"), kind: document}
	}
}

// fromItem returns a table, or anything else with an alias that is expected to fit in room rows.
func (g *generator) fromItem(s scope, room float64) relation {
	if len(g.unread) > 0 {
		cte := g.unread[0]
		g.unread = g.unread[1:]
		return g.named(cte)
	}
	item := pick(g, g.tables).relation()
	other := item
	switch roll := g.IntN(100); {
	case roll < 25 && g.mayNest(s):
		other = parenthesised(g.query(scope{outer: s.outer, depth: s.depth - 1}, nil))
	case roll < 25:
	case roll < 33 && len(g.views) > 0:
		other = pick(g, g.views)
	case roll >= 33 && roll < 45 && len(g.ctes) > 0:
		other = pick(g, g.ctes)
	case roll >= 45 && roll < 49:
		other = g.namedJoin()
	case roll >= 49 && roll < 53:
		return g.values()
	case roll >= 53 && roll < 59 && g.constructs == Any:
		return g.typedItem()
	}
	if other.rows <= room {
		item = other
	}
	return g.named(item)
}

func (g *generator) values() relation {
	alias, second := g.alias("x"), pick(g, commonColumns).kind
	var rows []string
	for range g.between(1, 4) {
		rows = append(rows, fmt.Sprintf("(%s, %s)", g.leaf(scope{}, integer), g.leaf(scope{}, second)))
	}
	return relation{
		sql:     fmt.Sprintf("(VALUES %s) %s (c1, c2)", anyOf(rows, ", "), alias),
		columns: []column{{sql: alias + ".c1", kind: integer}, {sql: alias + ".c2", kind: second}},
		rows:    float64(len(rows)),
	}
}

func (t table) relation() relation {
	r := relation{sql: t.name, columns: t.columns, rows: tableRows}
	if t.keyed {
		r.dependents = map[string][]column{keyColumn: t.attributes()}
	}
	return r
}

func parenthesised(query relation) relation {
	query.sql = "(" + query.sql + ")"
	return query
}

// named gives a relation an alias, and qualifies its columns with it.
func (g *generator) named(r relation) relation {
	g.budget--
	alias := g.alias("x")
	qualify := func(columns []column) []column {
		columns = slices.Clone(columns)
		for i := range columns {
			columns[i].sql = alias + "." + columns[i].sql
		}
		return columns
	}
	item := relation{sql: r.sql + " " + alias, columns: qualify(r.columns), rows: r.rows, dependents: map[string][]column{}}
	for key, columns := range r.dependents {
		item.dependents[alias+"."+key] = qualify(columns)
	}
	return item
}

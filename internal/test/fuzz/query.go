package fuzz

import (
	"fmt"
	"slices"
	"strconv"
)

// query returns a SELECT with columns c1, c2 and so on: of the kinds wanted, or of any if want is nil.
// A kind that is not canonical may be answered with its canonical one, which has the same SQL type.
func (g *generator) query(s scope, want []kind) relation {
	var q relation
	switch {
	case g.mayNest(s) && g.chance(12):
		q = g.with(s, want)
	case g.mayNest(s) && g.chance(15):
		q = g.setOperation(s, want)
	case g.mayNest(s) && g.chanceBeyond(8):
		q = g.overSorted(s, want)
	case want == nil && len(g.unread) == 0 && g.chanceBeyond(4):
		q = g.rareQuery()
	default:
		q = g.selectQuery(s, want)
	}
	q.sql = standalone(q.sql)
	return q
}

func (g *generator) with(s scope, want []kind) relation {
	name := g.alias("w")
	var (
		cte    relation
		clause string
	)
	if g.chanceBeyond(35) {
		cte = g.recursion(name)
		clause = beyond(fmt.Sprintf("WITH RECURSIVE %s AS (%s) ", name, cte.sql))
	} else {
		cte = g.query(scope{depth: s.depth - 1}, nil)
		clause = fmt.Sprintf("WITH %s AS %s(%s) ", name, g.oneOf("", "", "MATERIALIZED ", "NOT MATERIALIZED "), cte.sql)
	}
	cte.sql = name
	g.ctes, g.unread = append(g.ctes, cte), append(g.unread, cte)
	if cte.rows*cte.rows < 3*maxEstimated && g.chance(50) {
		g.unread = append(g.unread, cte)
		g.budget = max(g.budget, 2)
	}
	body := g.selectQuery(s, want)
	g.ctes = g.ctes[:len(g.ctes)-1]
	body.sql = optional(clause) + body.sql
	return body
}

// recursion walks a table as a graph: for two steps, or until UNION finds no new pair.
func (g *generator) recursion(name string) relation {
	start, edge := g.named(pick(g, g.tables).relation()), g.named(pick(g, g.tables).relation())
	node := func(r relation) string { return pick(g, ofKind(r.columns, integer)).sql }
	union, depth, bound := "UNION", name+".c3", ""
	if g.chance(60) {
		union, depth, bound = g.oneOf("UNION", "UNION ALL"), name+".c3 + 1", " WHERE "+name+".c3 < 2"
	}
	return relation{
		sql: fmt.Sprintf("SELECT %s AS c1, %s AS c2, 0 AS c3 FROM %s%s %s SELECT %s.c1, (%s + %d) %% 4, %s FROM %s JOIN %s ON %s = %s.c2%s",
			node(start), node(start), start.sql, optional(" WHERE "+g.predicate(flat(start.columns), 0)), union,
			name, node(edge), g.IntN(2), depth, name, edge.sql, node(edge), name, bound),
		columns: outputColumns([]kind{integer, integer, integer}),
		rows:    tableRows * 6,
	}
}

func (g *generator) setOperation(s scope, want []kind) relation {
	operator := g.oneOf("UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
	want = slices.Clone(want)
	if want == nil {
		for _, c := range sample(g, pick(g, g.tables).columns, pick(g, []int{1, 1, 2, 3})) {
			want = append(want, c.kind)
		}
	}
	if operator != "UNION ALL" {
		want = canonicalKinds(want)
	}
	s.depth--
	left, right := g.query(s, want), g.query(s, want)
	return relation{
		sql:     reducible("(%s) %s (%s)", part(left.sql), operator, part(right.sql)),
		columns: outputColumns(want),
		rows:    left.rows + right.rows,
	}
}

func (g *generator) selectQuery(s scope, want []kind) relation {
	b := g.block(s)
	if g.chance(40) {
		b = g.group(b)
	}
	if g.chanceBeyond(15) {
		b = g.window(b)
	}
	switch {
	case g.chanceBeyond(12) && !b.missorted:
		return g.limited(b, want)
	case g.chanceBeyond(6) && !b.missorted:
		return g.distinctOn(b, want)
	case g.chance(15):
		return selection(optional("DISTINCT "), g.outputs(b, want, true), b)
	}
	outputs := g.outputs(b, want, false)
	if want == nil && b.rows < maxEstimated && g.chanceBeyond(6) {
		outputs = append(outputs, g.setFunction(flat(where(b.scope.local, func(c column) bool { return !c.private }))))
		b.rows *= 2
	}
	return selection("", outputs, b)
}

// limited sorts by every output, so that it does not matter which of the rows that tie are kept.
func (g *generator) limited(b block, want []kind) relation {
	outputs, count := g.outputs(b, want, true), g.between(1, 4)
	clause := fmt.Sprintf(" ORDER BY %s%s", g.totalOrder(positions(1, len(outputs))),
		g.oneOf(fmt.Sprintf(" LIMIT %d", count), fmt.Sprintf(" LIMIT %d", count), fmt.Sprintf(" LIMIT %d OFFSET 1", count)))
	switch roll := g.IntN(100); {
	case roll < 25:
		clause = fmt.Sprintf(" ORDER BY 1%s FETCH FIRST %d ROWS WITH TIES", g.direction(), count)
	case roll < 35:
		clause = fmt.Sprintf(" ORDER BY %s OFFSET %d", g.totalOrder(positions(1, len(outputs))), count)
	default:
		b.rows = min(b.rows, float64(count))
	}
	b.sql += optional(beyond(clause))
	return selection("", outputs, b)
}

func (g *generator) distinctOn(b block, want []kind) relation {
	outputs := g.outputs(b, want, true)
	b.sql += " ORDER BY 1" + g.direction()
	if len(outputs) > 1 {
		b.sql += ", " + g.totalOrder(positions(2, len(outputs)))
	}
	b.rows = min(b.rows, tableRows)
	return selection(beyond("DISTINCT ON (1) "), outputs, b)
}

// outputs returns a select list.
func (g *generator) outputs(b block, want []kind, canonical bool) []column {
	var outputs []column
	if want != nil {
		if canonical {
			want = canonicalKinds(want)
		}
		for _, k := range want {
			outputs = append(outputs, column{sql: g.operand(b.scope, k), kind: k})
		}
		return outputs
	}
	outputs = slices.Clone(b.featured)
	if outputs == nil {
		outputs = sample(g, b.scope.local, g.between(1, 4))
	}
	if canonical {
		outputs = canonicalOnly(outputs)
	}
	for len(outputs) == 0 || len(outputs) < 6 && g.chance(30) {
		k := g.someKind(b.scope)
		if canonical {
			k = k.canonical()
		}
		if g.mayNest(b.scope) && g.chance(25) {
			k = boolean // the way for EXISTS and IN to reach the select list
		}
		outputs = append(outputs, column{sql: g.expression(b.scope, k, g.between(1, 2)), kind: k})
	}
	return outputs
}

func selection(modifier string, outputs []column, b block) relation {
	var (
		items       []string
		outputKinds []kind
	)
	for i, output := range outputs {
		items = append(items, fmt.Sprintf("%s AS c%d", output.sql, i+1))
		outputKinds = append(outputKinds, output.kind)
	}
	return relation{sql: "SELECT " + modifier + anyOf(items, ", ") + b.sql, columns: outputColumns(outputKinds), rows: b.rows}
}

func outputColumns(of []kind) []column {
	columns := make([]column, len(of))
	for i, k := range of {
		columns[i] = column{sql: fmt.Sprintf("c%d", i+1), kind: k}
	}
	return columns
}

func canonicalKinds(of []kind) []kind {
	result := make([]kind, len(of))
	for i, k := range of {
		result[i] = k.canonical()
	}
	return result
}

func positions(first, last int) []string {
	var list []string
	for position := first; position <= last; position++ {
		list = append(list, strconv.Itoa(position))
	}
	return list
}

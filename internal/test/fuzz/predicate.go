package fuzz

import "fmt"

// predicate returns a boolean expression that needs no parentheses around it.
func (g *generator) predicate(s scope, size int) string {
	if size > 0 && g.chance(45) {
		if g.chance(15) {
			return reducible(g.oneOf("(NOT %s)", "(%s IS NOT TRUE)", "(%s IS NOT FALSE)"), part(g.predicate(s, size-1)))
		}
		return reducible("(%s %s %s)", part(g.predicate(s, size-1)), g.oneOf("AND", "OR", "OR"), part(g.predicate(s, size-1)))
	}
	if g.mayNest(s) && g.chance(50) {
		return orElse(g.subqueryTest(s), "true")
	}
	if g.chanceBeyond(5) {
		return orElse(g.clockTest(s), "true")
	}
	return orElse(g.simpleTest(s), "true")
}

// comparison leans to the operators that most rows pass, to keep results from being empty.
func (g *generator) comparison() string {
	return g.oneOf("=", "<>", "<>", "<", "<=", "<=", ">", ">=", ">=")
}

func (g *generator) simpleTest(s scope) string {
	k := g.someKind(s)
	left, right := g.leaf(s, k), g.leaf(s, k)
	if k != boolean {
		left = g.operand(scope{local: s.local, outer: s.outer}, k)
	}
	switch roll := g.IntN(100); {
	case roll < 15:
		return fmt.Sprintf("(%s IS %s)", left, g.oneOf("NULL", "NOT NULL", "NOT NULL"))
	case roll < 25:
		return fmt.Sprintf("(%s %s (%s, %s))", left, g.oneOf("IN", "NOT IN"), g.literal(k), g.literal(k))
	case roll < 35:
		return fmt.Sprintf("(%s IS DISTINCT FROM %s)", left, g.literal(k))
	case roll < 40:
		return fmt.Sprintf("(%s BETWEEN SYMMETRIC %s AND %s)", left, g.literal(k), right)
	case roll < 70 && k == boolean:
		return left
	case roll < 60 && k == text:
		return fmt.Sprintf("(%s %s 'a%%')", left, g.oneOf("LIKE", "ILIKE", "NOT LIKE"))
	case roll < 70 && k == array:
		return fmt.Sprintf("(%s = ANY (%s))", g.leaf(s, integer), left)
	case roll < 70 && k == document:
		return fmt.Sprintf("(%s ? 'k')", left)
	case roll < 75 || left == right:
		return fmt.Sprintf("(%s %s %s)", left, g.comparison(), g.literal(k))
	default:
		return fmt.Sprintf("(%s %s %s)", left, g.comparison(), right)
	}
}

// clockTest has its edge years from every date in the data, so its answer cannot change during a run.
func (g *generator) clockTest(s scope) string {
	edge := g.oneOf("current_date", "current_date - 30", "now()", "now() - interval '30 days'", "date_trunc('month', now())")
	return beyond(fmt.Sprintf("(%s %s %s)", g.operand(flat(s.local), date), g.oneOf("<", "<=", ">", ">="), edge))
}

func (g *generator) subqueryTest(s scope) string {
	if g.chance(45) {
		exists := g.oneOf("EXISTS", "NOT EXISTS")
		if g.chance(70) {
			return fmt.Sprintf("(%s (SELECT 1%s))", exists, g.block(s.nested()).sql)
		}
		return fmt.Sprintf("(%s (%s))", exists, g.query(s.nested(), nil).sql)
	}
	operands := flat(s.local)
	want := []kind{g.someKind(s)}
	left := g.operand(operands, want[0])
	if g.chance(20) {
		want = append(want, g.someKind(s))
		left = fmt.Sprintf("(%s, %s)", left, g.operand(operands, want[1]))
	}
	test := g.oneOf("IN", "IN", "NOT IN", g.comparison()+" ANY", g.comparison()+" ALL")
	return fmt.Sprintf("(%s %s (%s))", left, test, g.query(s.nested(), want).sql)
}

// link compares a column on each side: for a join, or to correlate a subquery. With equal set it is a plain
// equality, which FULL JOIN requires. It reports false if no two columns can be compared.
func (g *generator) link(left, right []column, equal bool) (string, bool) {
	var pairs [][2]column
	for _, l := range left {
		for _, r := range right {
			if !l.kind.comparesWith(r.kind) {
				continue
			}
			pairs = append(pairs, [2]column{l, r})
			if l.kind == r.kind { // these match more often
				pairs = append(pairs, [2]column{l, r}, [2]column{l, r})
			}
		}
	}
	if len(pairs) == 0 {
		return "", false
	}
	pair := pick(g, pairs)
	l, r, operator := pair[0].sql, pair[1].sql, "="
	if !equal {
		operator = g.oneOf(g.comparison(), g.comparison(), "IS NOT DISTINCT FROM")
	}
	if pair[0].kind == integer && g.chance(10) {
		l = "(" + l + " + 1)"
	}
	if g.chance(50) {
		l, r = r, l
	}
	return fmt.Sprintf("(%s %s %s)", l, operator, r), true
}

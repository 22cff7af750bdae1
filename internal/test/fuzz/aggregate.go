package fuzz

import (
	"fmt"
	"slices"
)

// aggregation is an aggregate function for one kind of argument.
type aggregation struct {
	name        string
	arg, result kind
}

// aggregations ignore the order of their input. All of them also serve as window functions.
var aggregations = func() []aggregation {
	list := []aggregation{
		{"sum", integer, bigint}, {"sum", bigint, numeric}, {"sum", decimal, decimal}, {"sum", numeric, numeric},
		{"sum", float, float}, {"sum", duration, duration}, {"sum", interval, interval},
		{"avg", integer, numeric}, {"avg", bigint, numeric}, {"avg", decimal, numeric}, {"avg", numeric, numeric},
		{"avg", float, rounded}, {"avg", duration, duration}, {"avg", interval, interval},
		{"bool_and", boolean, boolean}, {"bool_or", boolean, boolean}, {"every", boolean, boolean},
		{"variance", integer, numeric}, {"variance", bigint, numeric}, {"variance", decimal, numeric},
		{"variance", numeric, numeric}, {"variance", float, rounded},
	}
	for _, k := range []kind{integer, bigint, decimal, text, date, float, duration, array} {
		list = append(list, aggregation{"min", k, k}, aggregation{"max", k, k})
	}
	for k := range rounded {
		list = append(list, aggregation{"count", k, bigint})
	}
	return list
}()

var varianceFamily = []string{"variance", "var_pop", "var_samp", "stddev", "stddev_pop", "stddev_samp"}

// aggregate returns a call over the scope's own columns: one over outer columns would belong to the outer query.
func (g *generator) aggregate(s scope) column {
	s = scope{local: s.local}
	if g.chanceBeyond(25) {
		call := g.holisticAggregate(s)
		return column{sql: beyond(call.sql) + g.filter(s), kind: call.kind, private: true}
	}
	call := g.plainAggregate(s, g.chance(20))
	return column{sql: call.sql + g.filter(s), kind: call.kind, private: true}
}

func (g *generator) plainAggregate(s scope, distinct bool) column {
	if g.chance(15) {
		return column{sql: "count(*)", kind: bigint}
	}
	k := g.someKind(s)
	a := pick(g, slices.DeleteFunc(slices.Clone(aggregations), func(a aggregation) bool { return a.arg != k }))
	return column{sql: g.call(s, a, distinct), kind: a.result}
}

func (g *generator) call(s scope, a aggregation, distinct bool) string {
	name, arg := a.name, g.operand(s, a.arg)
	if name == "variance" {
		name = pick(g, varianceFamily)
	}
	if distinct && (a.arg.isCanonical() || name == "count") {
		arg = optional("DISTINCT ") + arg
	}
	return name + "(" + arg + ")"
}

func (g *generator) filter(s scope) string {
	if !g.chance(20) {
		return ""
	}
	return optional(" FILTER (WHERE " + g.predicate(s, 1) + ")")
}

// aggregateOf returns an aggregate of the given kind, for a scalar subquery.
func (g *generator) aggregateOf(s scope, k kind) string {
	s = scope{local: s.local}
	fitting := slices.DeleteFunc(slices.Clone(aggregations), func(a aggregation) bool { return a.result != k })
	switch {
	case k == bigint && g.chance(40):
		return "count(*)" + g.filter(s)
	case len(fitting) == 0:
		return fmt.Sprintf("mode() WITHIN GROUP (ORDER BY %s)", g.operand(s, k))
	default:
		return g.call(s, pick(g, fitting), g.chance(15)) + g.filter(s)
	}
}

// holisticAggregate returns one that no accumulator can keep. Where order matters, the argument breaks every tie.
func (g *generator) holisticAggregate(s scope) column {
	ordered := func(format string, arg, result kind) column {
		value := render(g.operand(s, arg))
		order := value + g.direction()
		if g.chance(25) {
			return column{sql: fmt.Sprintf(format, "DISTINCT "+value, order), kind: result}
		}
		if g.chance(50) {
			order = optional(g.operand(s, g.someKind(s))+g.direction()+", ") + order
		}
		return column{sql: fmt.Sprintf(format, value, order), kind: result}
	}
	k := g.someKind(s).canonical()
	switch g.IntN(7) {
	case 0:
		return ordered("string_agg(%s, ',' ORDER BY %s)", text, text)
	case 1:
		return ordered("array_agg(%s ORDER BY %s)", integer, array)
	case 2:
		return ordered("jsonb_agg(%s ORDER BY %s)", pick(g, []kind{integer, text, decimal}), document)
	case 3:
		return column{sql: fmt.Sprintf("percentile_cont(0.25) WITHIN GROUP (ORDER BY %s)", g.operand(s, integer)), kind: rounded}
	case 4:
		return column{sql: fmt.Sprintf("percentile_disc(0.5) WITHIN GROUP (ORDER BY %s)", g.operand(s, k)), kind: k}
	case 5:
		return column{sql: fmt.Sprintf("mode() WITHIN GROUP (ORDER BY %s)", g.operand(s, k)), kind: k}
	default:
		return column{sql: fmt.Sprintf("%s(%s)", g.oneOf("bit_or", "bit_and"), g.operand(s, integer)), kind: integer}
	}
}

// group adds GROUP BY and HAVING to a block, whose scope becomes its keys and some aggregates.
func (g *generator) group(b block) block {
	input := b.scope
	keys := sample(g, canonicalOnly(input.local), pick(g, []int{0, 1, 1, 1, 2, 2, 3}))
	var extra []column
	switch {
	case len(keys) == 0:
		b.rows = 1
	case g.chanceBeyond(25):
		b.sql += " GROUP BY " + beyond(g.groupingSets(sqlOf(keys)))
		b.rows, b.missorted = min(b.rows, 4*float64(len(keys)))*2*float64(len(keys)), true
		extra = []column{{sql: "GROUPING(" + commas(sqlOf(keys)) + ")", kind: integer, private: true}}
	default:
		if keys[0].kind == integer && g.chance(35) {
			format := g.oneOf("(%s %% 2)", "coalesce(%s, 0)", "abs(%s - 1)")
			keys[0] = column{sql: fmt.Sprintf(format, keys[0].sql), kind: integer, private: true}
		} else if g.chance(10) {
			keys[0] = column{sql: "(" + keys[0].sql + " IS NULL)", kind: boolean, private: true}
		}
		for _, key := range keys {
			extra = append(extra, sample(g, b.dependents[key.sql], 2)...)
		}
		b.sql += " GROUP BY " + anyOf(sqlOf(keys), ", ")
		b.rows = min(b.rows, 6*float64(len(keys)*len(keys)))
	}
	for range g.between(1, 3) {
		extra = append(extra, g.aggregate(input))
	}
	b.scope.local = slices.Concat(keys, extra)
	b.featured = b.scope.local
	if g.chance(25) {
		b.sql += optional(" HAVING " + g.predicate(b.scope, 1))
	}
	return b
}

func (g *generator) groupingSets(keys []string) string {
	switch g.IntN(4) {
	case 0:
		return "ROLLUP (" + commas(keys) + ")"
	case 1:
		return "CUBE (" + commas(keys) + ")"
	case 2:
		return keys[0] + ", ROLLUP (" + commas(keys[min(1, len(keys)-1):]) + ")"
	default:
		sets := []string{"(" + commas(keys) + ")"}
		for range g.between(1, 2) {
			sets = append(sets, "("+commas(sample(g, keys, g.IntN(len(keys)+1)))+")")
		}
		return "GROUPING SETS (" + anyOf(sets, ", ") + ")"
	}
}

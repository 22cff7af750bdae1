package fuzz

import (
	"fmt"
	"slices"
)

// window adds window functions to a block's scope.
func (g *generator) window(b block) block {
	inputs := sample(g, canonicalOnly(b.scope.local), g.between(2, 4))
	if len(inputs) == 0 {
		return b
	}
	var calls []column
	if g.chance(50) {
		// Rows that tie must be alike in all that is selected, and must be numbered by a single window.
		b.scope.local = inputs
		over := fmt.Sprintf(" OVER (%sORDER BY %s%s)", g.partition(inputs), g.totalOrder(sqlOf(inputs)), g.oneOf("",
			" ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING", " ROWS UNBOUNDED PRECEDING", " ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING"))
		for range g.between(1, 2) {
			call := g.positionalFunction(inputs)
			calls = append(calls, column{sql: beyond(call.sql + over), kind: call.kind, private: true})
		}
	} else {
		for range g.between(1, 2) {
			call := g.peerFunction(b.scope.local, inputs)
			calls = append(calls, column{sql: beyond(call.sql), kind: call.kind, private: true})
		}
	}
	b.scope.local = slices.Concat(b.scope.local, calls)
	b.featured = slices.Concat(inputs[:min(2, len(inputs))], calls)
	return b
}

func (g *generator) partition(columns []column) string {
	if g.chance(25) {
		return ""
	}
	return "PARTITION BY " + render(commas(sqlOf(sample(g, columns, pick(g, []int{1, 1, 2}))))) + " "
}

// totalOrder sorts by all the keys. The shrinker must not touch them.
func (g *generator) totalOrder(keys []string) string {
	keys = sample(g, keys, len(keys))
	for i := range keys {
		keys[i] = render(keys[i]) + g.direction()
	}
	return commas(keys)
}

// positionalFunction returns a call whose result may depend on a row's exact place.
func (g *generator) positionalFunction(inputs []column) column {
	arg := pick(g, inputs)
	switch g.IntN(6) {
	case 0, 1:
		return column{sql: "row_number()", kind: bigint}
	case 2:
		return column{sql: "ntile(3)", kind: integer}
	case 3, 4:
		format := g.oneOf("lag(%s)", "lead(%s)", "lag(%s, 2)", "first_value(%s)", "last_value(%s)", "nth_value(%s, 2)")
		return column{sql: fmt.Sprintf(format, render(arg.sql)), kind: arg.kind}
	default:
		call := g.plainAggregate(flat(inputs), false)
		return column{sql: render(call.sql), kind: call.kind}
	}
}

// peerFunction returns a call, with its window, that gives rows that tie the same result.
func (g *generator) peerFunction(columns, keys []column) column {
	key, partition := pick(g, keys), g.partition(keys)
	order := "ORDER BY " + key.sql + g.direction()
	switch g.IntN(6) {
	case 0, 1:
		return column{sql: fmt.Sprintf("%s() OVER (%s%s)", g.oneOf("rank", "dense_rank"), partition, order), kind: bigint}
	case 2:
		return column{sql: fmt.Sprintf("%s() OVER (%s%s)", g.oneOf("percent_rank", "cume_dist"), partition, order), kind: rounded}
	}
	frames := []string{"", order, order + " GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW",
		order + " RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING EXCLUDE " + g.oneOf("GROUP", "TIES", "CURRENT ROW")}
	if key.kind == integer {
		frames = append(frames, order+" RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING")
	}
	call := g.plainAggregate(flat(columns), false)
	return column{sql: fmt.Sprintf("%s OVER (%s%s)", call.sql, partition, pick(g, frames)), kind: call.kind}
}

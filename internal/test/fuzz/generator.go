package fuzz

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Bounds that keep a query readable and its result small.
const (
	maxDepth     = 3   // levels of subqueries
	tableRows    = 8.0 // the size of a table, for estimates
	maxEstimated = 250 // rows that a FROM clause may be expected to produce
)

// generator draws one scenario from a seed.
type generator struct {
	*rand.Rand
	constructs Constructs
	keyValues  int // that a primary key draws from
	tables     []table
	views      []relation
	routines   []routine

	// These belong to the query being written.
	ctes    []relation // in reach
	unread  []relation // CTEs that the next FROM items must name
	budget  int        // FROM items left before nesting stops
	aliases int
}

// column is a value that an expression may use.
type column struct {
	sql  string
	kind kind
	// private values mean something else, or nothing, inside a subquery: aggregates, for one.
	private bool
}

// relation is a query, a table's name or a FROM item, with its columns and an estimate of its size.
type relation struct {
	sql     string
	columns []column
	rows    float64
	// dependents are the columns that follow from a primary key, by the key's SQL.
	dependents map[string][]column
}

// scope is what an expression can see.
type scope struct {
	local, outer []column
	// depth counts the levels of subqueries still allowed.
	depth int
}

// nested returns the scope of a subquery, before its own FROM clause.
func (s scope) nested() scope {
	visible := where(s.local, func(c column) bool { return !c.private })
	return scope{outer: slices.Concat(s.outer, visible), depth: s.depth - 1}
}

// flat returns a scope of these columns only, with no subqueries.
func flat(columns []column) scope { return scope{local: columns} }

func generate(seed uint64, constructs Constructs, queries int) scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(constructs))), constructs: constructs, keyValues: 10}
	if constructs == Ordered {
		g.keyValues = orderedKeyValues
	}
	var s scenario
	for i := range g.between(2, 4) {
		t := g.table(fmt.Sprintf("t%d", i))
		g.tables = append(g.tables, t)
		s.tables = append(s.tables, definition{name: t.name, body: t.definition()})
		s.rows = append(s.rows, g.initialRows(t)...)
	}
	for range transactionsPerScenario {
		s.transactions = append(s.transactions, g.transaction())
	}
	if constructs == Ordered {
		fitting := g.chance(60)
		for range queries {
			sql, indexes := g.ordered()
			if s.summaries = append(s.summaries, definition{body: sql}); fitting {
				s.rows = append(s.rows, indexes...)
			}
		}
		s.dropsIndexes = fitting && g.chance(25)
		return s
	}
	if constructs == Any {
		s.routines = g.defineRoutines()
	}
	for i := range g.between(0, 2) {
		view, name := g.topLevel(1, 2), fmt.Sprintf("v%d", i)
		s.views = append(s.views, definition{name: name, body: view.sql, summarized: g.chance(50)})
		view.sql = name
		g.views = append(g.views, view)
	}
	if constructs == Any {
		s.viewRoutines = g.defineViewRoutines()
	}
	for len(s.summaries) < queries {
		query := g.topLevel(g.between(1, maxDepth), g.between(2, 7))
		if constructs == Relational || goesBeyond(query.sql) {
			s.summaries = append(s.summaries, definition{body: query.sql, policies: g.policies(query.columns)})
		}
	}
	return s
}

func (g *generator) topLevel(depth, budget int) relation {
	g.budget, g.aliases = budget, 0
	return g.query(scope{depth: depth}, nil)
}

func (g *generator) alias(prefix string) string {
	g.aliases++
	return fmt.Sprintf("%s%d", prefix, g.aliases)
}

func (g *generator) mayNest(s scope) bool { return s.depth > 0 && g.budget > 0 }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

// chanceBeyond is chance for a construct outside the relational set.
func (g *generator) chanceBeyond(percent int) bool { return g.constructs == Any && g.chance(percent) }

func (g *generator) between(low, high int) int { return low + g.IntN(high-low+1) }

func (g *generator) oneOf(choices ...string) string { return pick(g, choices) }

func pick[T any](g *generator, items []T) T { return items[g.IntN(len(items))] }

// sample returns up to n different items, in random order.
func sample[T any](g *generator, items []T, n int) []T {
	items = slices.Clone(items)
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:min(n, len(items))]
}

func where(columns []column, keep func(column) bool) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !keep(c) })
}

func ofKind(columns []column, k kind) []column {
	return where(columns, func(c column) bool { return c.kind == k })
}

func canonicalOnly(columns []column) []column {
	return where(columns, func(c column) bool { return c.kind.isCanonical() })
}

func sqlOf(columns []column) []string {
	texts := make([]string, len(columns))
	for i, c := range columns {
		texts[i] = c.sql
	}
	return texts
}

func commas(items []string) string { return strings.Join(items, ", ") }

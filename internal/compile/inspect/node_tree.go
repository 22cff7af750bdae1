package inspect

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// treeNode is a node of a stored syntax tree (pg_node_tree), which has the resolved names that printed SQL lacks. The
// value of a field is a word, a *treeNode or a []any of those.
type treeNode struct {
	kind   string
	fields map[string]any
}

var treeTokens = regexp.MustCompile(`(?s)[(){}]|(?:\\.|[^\s(){}\\])+`)

// parseTree returns every node of the tree, each before those in it.
func parseTree(text string) []*treeNode {
	tokens := treeTokens.FindAllString(text, -1)
	var all []*treeNode
	var value func() any
	next := func() (token string) {
		token, tokens = tokens[0], tokens[1:]
		return token
	}
	value = func() any {
		switch token := next(); token {
		case "(":
			var items []any
			for tokens[0] != ")" {
				items = append(items, value())
			}
			next()
			return items
		case "{":
			n := &treeNode{kind: next(), fields: map[string]any{}}
			all = append(all, n)
			for tokens[0] != "}" {
				// Only a constant's bytes take several words, and they are not needed.
				if name, ok := strings.CutPrefix(next(), ":"); ok {
					n.fields[name] = value()
				}
			}
			next()
			return n
		default:
			return token
		}
	}
	value()
	return all
}

func (n *treeNode) word(field string) string {
	word, _ := n.fields[field].(string)
	return word
}

func (n *treeNode) number(field string) uint32 { return numberOf(n.fields[field]) }

func numberOf(value any) uint32 {
	word, _ := value.(string)
	number, _ := strconv.ParseUint(word, 10, 32) // zero if it is not a number
	return uint32(number)
}

func (n *treeNode) list(field string) []any {
	items, _ := n.fields[field].([]any)
	return items
}

func (n *treeNode) nodes(field string) []*treeNode {
	var nodes []*treeNode
	for _, item := range n.list(field) {
		if node, ok := item.(*treeNode); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// call is a use of a function.
type call struct {
	OID    uint32
	ByName bool     // and not through an operator, a cast or an aggregate
	Given  []uint32 // the places of the parameters that have an argument, from 0
	// Types has the type of each argument and then of the result, if the call was resolved.
	Types []uint32 `db:"-"`
}

// typeOf returns the type of an expression, or zero for the few kinds that have no field for it.
func (n *treeNode) typeOf() uint32 {
	if arg, ok := n.fields["arg"].(*treeNode); ok && (n.kind == "NAMEDARGEXPR" || n.kind == "COLLATEEXPR") {
		return arg.typeOf()
	}
	for _, field := range strings.Fields(`vartype consttype paramtype funcresulttype opresulttype resulttype aggtype wintype casetype
		coalescetype minmaxtype array_typeid row_typeid refrestype type`) {
		if id := n.number(field); id != 0 {
			return id
		}
	}
	return 0
}

func callsIn(tree []*treeNode) []call {
	const explicitCall, sqlSyntax = "0", "3"
	var calls []call
	for _, n := range tree {
		if n.kind != "FUNCEXPR" {
			for _, field := range []string{"opfuncid", "aggfnoid", "winfnoid"} {
				if id := n.number(field); id != 0 {
					calls = append(calls, call{OID: id})
				}
			}
			continue
		}
		c := call{OID: n.number("funcid"), ByName: n.word("funcformat") == explicitCall || n.word("funcformat") == sqlSyntax}
		for i, arg := range n.nodes("args") {
			c.Types = append(c.Types, arg.typeOf())
			if arg.kind == "NAMEDARGEXPR" {
				c.Given = append(c.Given, arg.number("argnumber"))
			} else {
				c.Given = append(c.Given, uint32(i))
			}
		}
		c.Types = append(c.Types, n.typeOf())
		calls = append(calls, c)
	}
	return calls
}

// doubledIn returns the functions that the tree calls as COALESCE(f(), f()).
func doubledIn(tree []*treeNode) []uint32 {
	var functions []uint32
	for _, n := range tree {
		if args := n.nodes("args"); n.kind == "COALESCEEXPR" && len(args) == 2 && args[0].number("funcid") == args[1].number("funcid") {
			functions = append(functions, args[0].number("funcid"))
		}
	}
	return functions
}

var escaped = regexp.MustCompile(`(?s)\\(.)`)

// rowNamesIn returns the field names of the row constructors that stand for whole rows of joins.
func rowNamesIn(tree []*treeNode) [][]string {
	const implicit, record = "2", 2249
	var rows [][]string
	for _, n := range tree {
		if n.kind != "ROWEXPR" || n.word("row_format") != implicit || n.number("row_typeid") != record {
			continue
		}
		var fields []string
		for _, name := range n.list("colnames") {
			quoted, _ := name.(string)
			fields = append(fields, escaped.ReplaceAllString(quoted[1:len(quoted)-1], "$1"))
		}
		if len(fields) > 0 && fields[0] != "f1" {
			rows = append(rows, fields)
		}
	}
	return rows
}

// groupingsIn returns, for each SELECT with grouping sets, the output columns that its keys are, as they are printed.
func groupingsIn(tree []*treeNode) []query.Grouping {
	var groupings []query.Grouping
	for _, n := range tree {
		if len(n.nodes("groupingSets")) == 0 {
			continue
		}
		var g query.Grouping
		places := map[uint32]int{}
		for _, target := range n.nodes("targetList") {
			if target.word("resjunk") == "false" {
				g.Columns++
				places[target.number("ressortgroupref")] = g.Columns
			}
		}
		var add func(items []any)
		add = func(items []any) {
			for _, item := range items {
				if set, ok := item.(*treeNode); ok {
					add(set.list("content"))
				} else if key := numberOf(item); key != 0 {
					g.Places = append(g.Places, places[key])
				}
			}
		}
		add(n.list("groupingSets"))
		groupings = append(groupings, g)
	}
	return groupings
}

// rowsFromIn returns, for each ROWS FROM of several functions, the number of columns that each gives.
func rowsFromIn(tree []*treeNode) (all [][]int) {
	for _, n := range tree {
		var counts []int
		for _, function := range n.nodes("functions") {
			counts = append(counts, int(function.number("funccolcount")))
		}
		if len(counts) > 1 {
			all = append(all, counts)
		}
	}
	return all
}

// hasCollations reports whether some value in the tree has a collation other than the default.
func hasCollations(tree []*treeNode) bool {
	const defaultCollation = 100
	for _, n := range tree {
		for _, field := range []string{"varcollid", "collOid", "funccollid", "resultcollid", "constcollid", "paramcollid"} {
			if id := n.number(field); id != 0 && id != defaultCollation {
				return true
			}
		}
	}
	return false
}

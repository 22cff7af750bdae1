package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// readDeclarations finds the aliases and the #variable_conflict of a PL/pgSQL body, which its syntax tree leaves out.
func (body *Body) readDeclarations(source string) {
	tokens, _ := Tokens(source) // it has been parsed
	var words []string
	for _, token := range tokens {
		if word := source[token.Start:token.End]; strings.HasPrefix(word, `"`) {
			words = append(words, strings.ReplaceAll(word[1:len(word)-1], `""`, `"`))
		} else if token.Token != pg.Token_SQL_COMMENT && token.Token != pg.Token_C_COMMENT {
			words = append(words, FoldCase(word))
		}
	}
	body.Aliases = map[string]string{}
	for i := 1; i+1 < len(words); i++ {
		if words[i-1] == "#" && words[i] == "variable_conflict" {
			body.Conflict = words[i+1]
		} else if end := i + slices.Index(words[i:], ";"); words[i] == "alias" && words[i+1] == "for" && end > i+2 {
			body.Aliases[words[i-1]] = cmp.Or(body.Aliases[words[end-1]], words[end-1])
		}
	}
}

// NumberVariables writes as $n the aliases in a PL/pgSQL function's SELECT, and with all set its parameters' names too.
// In a function in LANGUAGE sql, a column of the same name would win.
func NumberVariables(sql string, params []string, aliases map[string]string, all bool) string {
	number := func(name string) string {
		target, isAlias := aliases[name]
		if at := slices.Index(params, cmp.Or(target, name)); at >= 0 && (all || isAlias) {
			return "$" + strconv.Itoa(at+1)
		}
		return target
	}
	tree, err := parse(sql)
	tokens, _ := Tokens(sql)
	if err != nil {
		return sql // resolving it reports that
	}
	replacements := map[int32]string{} // by the place of a name
	for _, query := range Selects(tree) {
		for _, target := range query.TargetList {
			if ref := target.GetResTarget().Val.GetColumnRef(); len(ref.GetFields()) == 1 && target.GetResTarget().Name == "" {
				replacements[ref.Location] = " AS " + Quote(TargetName(target.GetResTarget()))
			}
		}
	}
	outputs := outputNamesInOrder(tree)
	var places []int32
	Visit(tree, func(n *pg.Node) bool {
		if ref := n.GetColumnRef(); ref != nil && number(Names(ref.Fields)[0]) != "" && !outputs[ref] {
			replacements[ref.Location] = fmt.Sprintf("(%s)%s", number(Names(ref.Fields)[0]), replacements[ref.Location])
			places = append(places, ref.Location)
		}
		return true
	})
	for _, token := range slices.Backward(tokens) {
		if slices.Contains(places, token.Start) {
			sql = sql[:token.Start] + replacements[token.Start] + sql[token.End:]
		}
	}
	return sql
}

// outputNamesInOrder returns the bare names in ORDER BY and DISTINCT ON that mean an output column, before any variable.
func outputNamesInOrder(tree *pg.ParseResult) map[*pg.ColumnRef]bool {
	found := map[*pg.ColumnRef]bool{}
	for _, query := range Selects(tree) {
		first := query
		for first.Larg != nil {
			first = first.Larg
		}
		for _, item := range slices.Concat(query.SortClause, query.DistinctClause) {
			ref := cmp.Or(item.GetSortBy().GetNode(), item).GetColumnRef()
			found[ref] = len(ref.GetFields()) == 1 && slices.ContainsFunc(first.TargetList, func(target *pg.Node) bool {
				return TargetName(target.GetResTarget()) == Names(ref.Fields)[0]
			})
		}
	}
	return found
}

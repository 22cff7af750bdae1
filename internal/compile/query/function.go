package query

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Body is what the text of a SQL or PL/pgSQL function mentions. It comes from the words alone, so it may
// list too much.
type Body struct {
	Relations []string // names that stand where a table would, without their schema
	Calls     []string
	Dynamic   bool // it runs SQL that it builds
	Clock     bool
}

// ReadBody scans a function's source.
func ReadBody(source string) Body {
	tokens, err := Tokens(source)
	if err != nil {
		return Body{}
	}
	word := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		text := source[tokens[i].Start:tokens[i].End]
		if quoted, ok := strings.CutPrefix(text, `"`); ok {
			return strings.ReplaceAll(strings.TrimSuffix(quoted, `"`), `""`, `"`)
		}
		return FoldCase(text)
	}
	var body Body
	var inFrom []bool // for each open bracket
	var callers []string
	inFrom, callers = append(inFrom, false), append(callers, "")
	expectTable := false
	for i, token := range tokens {
		top, name := len(inFrom)-1, word(i)
		isName := token.Token == pg.Token_IDENT || token.KeywordKind == pg.KeywordKind_UNRESERVED_KEYWORD || token.KeywordKind == pg.KeywordKind_COL_NAME_KEYWORD
		_, isClock := clockValues[strings.ToUpper(name)]
		switch {
		case token.Token == pg.Token_EXECUTE:
			body.Dynamic = true
		case isClock && token.Token != pg.Token_IDENT, slices.Contains(clockFunctions, name) && word(i+1) == "(":
			body.Clock = true
		case name == "(":
			inFrom, callers = append(inFrom, false), append(callers, word(i-1))
		case name == ")" && top > 0:
			inFrom, callers, expectTable = inFrom[:top], callers[:top], false
		case token.Token == pg.Token_FROM, token.Token == pg.Token_JOIN, token.Token == pg.Token_TABLE:
			expectTable = word(i-1) != "distinct" && !slices.Contains([]string{"extract", "substring", "trim", "overlay"}, callers[top])
			inFrom[top] = inFrom[top] || expectTable
		case name == ",":
			expectTable = inFrom[top]
		case slices.Contains([]string{";", "where", "group", "order", "select", "into"}, name):
			inFrom[top], expectTable = false, false
		case isName && word(i+1) == "(":
			body.Calls, expectTable = append(body.Calls, name), false
		case isName && expectTable && word(i+1) != ".":
			body.Relations, expectTable = append(body.Relations, name), false
		}
	}
	return body
}

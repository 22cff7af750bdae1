package query

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// Body is a SQL or PL/pgSQL function, as the SELECTs that it runs.
type Body struct {
	Selects []string // one for each statement and each expression
	// Single is set if the function gives the result of its only SELECT, and does nothing else.
	Single    bool
	Variables []Variable
	Aliases   map[string]string // from each name that ALIAS FOR declares to $n or another name
	Conflict  string            // the function's #variable_conflict, if it has one
	Problem   string            // what it does that cannot be expressed as a SELECT
}

// Variable is one that a PL/pgSQL function declares.
type Variable struct{ Name, Type string }

const unreadable = "has a body that summaryctl cannot parse"

// ReadSQLBody parses the body of a function in LANGUAGE sql: a string, or the RETURN or BEGIN ATOMIC that follows its header.
func ReadSQLBody(source string, standard bool) Body {
	if expression, ok := strings.CutPrefix(source, "RETURN "); standard && ok {
		source = "SELECT " + expression
	} else if standard {
		source = strings.TrimSuffix(strings.TrimPrefix(source, "BEGIN ATOMIC"), "END")
		source = regexp.MustCompile(`(?m)^ RETURN `).ReplaceAllLiteralString(source, " SELECT ")
	}
	statements, err := Split(plainCycleMarks(castClockWords(source)))
	if err != nil {
		return Body{Problem: unreadable}
	}
	body := Body{Single: len(statements) == 1}
	for _, statement := range statements {
		if statement.Syntax.GetSelectStmt() == nil {
			return Body{Problem: "runs a statement that is no SELECT"}
		}
		body.Selects = append(body.Selects, statement.Text)
	}
	return body
}

// castClockWords writes 'now'::date and date 'now' as 'now'::text::date. A function body is parsed at run time, so there
// all of them mean the current time; once it is resolved, only the cast through text does.
func castClockWords(source string) string {
	tokens, err := Tokens(source)
	if err != nil {
		return source // parsing reports it
	}
	word := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		return FoldCase(source[tokens[i].Start:tokens[i].End])
	}
	for i := len(tokens) - 1; i >= 0; i-- {
		if tokens[i].Token != pg.Token_SCONST || clockWords[strings.Trim(word(i), "' ")] == "" {
			continue
		}
		switch start, end := tokens[i].Start, tokens[i].End; {
		case (word(i+1) == "::" || word(i+1) == "as" && word(i-2) == "cast") && slices.Contains(timeTypes, word(i+2)):
			source, tokens = source[:end]+"::text"+source[end:], tokens[:i]
		case slices.Contains(timeTypes, word(i-1)):
			source, tokens = source[:tokens[i-1].Start]+source[start:end]+"::text::"+word(i-1)+source[end:], tokens[:i]
		}
	}
	return source
}

// plainStatements are the PL/pgSQL statements that do nothing but evaluate their expressions and queries.
var plainStatements = strings.Fields(`block assign if case loop while fori fors foreach_a exit return return_next return_query
	raise assert execsql perform getdiag`)

// ReadPLpgSQL parses a PL/pgSQL function. Its header is `(parameters) RETURNS type`.
func ReadPLpgSQL(header, source string) Body {
	tokens, err := Tokens(source)
	if err != nil || len(source) > MaxBytes || depth(tokens) > MaxDepth {
		return Body{Problem: unreadable}
	}
	// The parser knows no types, and rejects an assignment to a field. Which field it is does not matter here.
	source, assigned := withoutFieldTargets(source, tokens)
	text, err := pg.ParsePlPgSqlToJSON("CREATE FUNCTION f" + header + " LANGUAGE plpgsql AS '" + strings.ReplaceAll(source, "'", "''") + "'")
	var tree any
	if err != nil || json.Unmarshal([]byte(text), &tree) != nil {
		return Body{Problem: unreadable}
	}
	var body Body
	var kinds []string
	walkJSON(tree, func(key string, fields map[string]any) {
		kind, isStatement := strings.CutPrefix(key, "PLpgSQL_stmt_")
		switch {
		case key == "dynquery" || kind == "dynexecute" || kind == "dynfors":
			body.Problem = "runs SQL that it builds, which may read any table"
		case isStatement && !slices.Contains(plainStatements, kind):
			body.Problem = cmp.Or(body.Problem, "uses "+strings.ToUpper(strings.TrimSuffix(kind, "c"))+" in a way that cannot be followed")
		case isStatement && len(fields) > 0 && (kind != "block" || fields["exceptions"] != nil):
			kinds = append(kinds, kind)
		case key == "PLpgSQL_expr":
			body.Selects = append(body.Selects, castClockWords(selectOf(fields)))
		case key == "PLpgSQL_var" && fields["lineno"] != nil:
			body.Variables = append(body.Variables, variableOf(fields))
		}
	})
	body.Single = len(body.Selects) == 1 && len(kinds) == 1 && (kinds[0] == "return" || kinds[0] == "return_query") && !assigned
	body.readDeclarations(source)
	if body.Single && kinds[0] == "return" {
		if statements, err := Split(body.Selects[0]); err == nil && len(statements[0].Syntax.GetSelectStmt().GetFromClause()) > 0 {
			body.Selects[0] = "SELECT (" + body.Selects[0] + "\n)" // a second row is an error here
		}
	}
	return body
}

func withoutFieldTargets(source string, tokens []*pg.ScanToken) (string, bool) {
	found := false
	for i := len(tokens) - 1; i > 3; i-- {
		starts := slices.Contains([]pg.Token{pg.Token_ASCII_59, pg.Token_BEGIN_P, pg.Token_THEN, pg.Token_ELSE}, tokens[i-4].Token)
		if tokens[i-2].Token == pg.Token_ASCII_46 && (tokens[i].Token == pg.Token_COLON_EQUALS || tokens[i].Token == pg.Token_ASCII_61 && starts) {
			source, found = source[:tokens[i-2].Start]+" "+source[tokens[i].Start:], true
		}
	}
	return source, found
}

// walkJSON calls f on each member that is an object, in a fixed order.
func walkJSON(value any, f func(key string, fields map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			walkJSON(item, f)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if fields, ok := value[key].(map[string]any); ok {
				f(key, fields)
			}
			walkJSON(value[key], f)
		}
	}
}

// selectOf returns a SELECT that evaluates what a statement, an expression or an assignment does.
func selectOf(expression map[string]any) string {
	const statement, plainExpression = 0, 2
	sql, _ := expression["query"].(string)
	switch mode, _ := expression["parseMode"].(float64); mode {
	case statement:
		return sql
	case plainExpression:
		return "SELECT " + sql
	}
	tokens, _ := Tokens(sql) // it has been parsed
	brackets := 0
	for _, token := range tokens {
		switch {
		case token.Token == pg.Token_ASCII_91:
			brackets++
		case token.Token == pg.Token_ASCII_93:
			brackets--
		case brackets == 0 && (token.Token == pg.Token_COLON_EQUALS || token.Token == pg.Token_ASCII_61):
			return "SELECT (" + sql[:token.Start] + "), " + sql[token.End:]
		}
	}
	return "SELECT " + sql
}

func variableOf(fields map[string]any) Variable {
	var v Variable
	v.Name, _ = fields["refname"].(string)
	walkJSON(fields["datatype"], func(_ string, datatype map[string]any) { v.Type, _ = datatype["typname"].(string) })
	v.Type = strings.NewReplacer(`pg_catalog."integer"`, "integer", "%ROWTYPE", "", "%rowtype", "").Replace(v.Type)
	return v
}

// IsClockWord reports whether a SELECT of a Body is just a literal such as 'today', whose type its target decides.
func IsClockWord(sql string) bool {
	statements, err := Split(sql)
	if err != nil || len(statements) != 1 {
		return false
	}
	targets := statements[0].Syntax.GetSelectStmt().GetTargetList()
	return len(targets) > 0 && clockWords[strings.ToLower(targets[len(targets)-1].GetResTarget().Val.GetAConst().GetSval().GetSval())] != ""
}

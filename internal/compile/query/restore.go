package query

import (
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// restore undoes what PostgreSQL's printer changes or loses, and writes each use of the clock in the plain way.
func (b *binder) restore(query *pg.SelectStmt, source *Source) {
	Visit(query, func(n *pg.Node) bool {
		if plain := plainClock(n); plain != nil {
			n.Node = plain.Node
		}
		if value, kept := b.definition.Settings[settingRead(n)]; kept {
			n.Node = ValueTemplate("$1::text", pg.MakeAConstStrNode(value, 0)).Node
		}
		// The fields that IN compares are printed as (a, b), so a ROW() there is one value.
		if link := n.GetSubLink(); link.GetTestexpr().GetRowExpr().GetRowFormat() == pg.CoercionForm_COERCE_EXPLICIT_CALL {
			link.Testexpr = ValueTemplate("ROW($1)", link.Testexpr)
		}
		// A comparison of rows is printed with the first pair's operator, though each pair has its own.
		if link := n.GetSubLink(); len(link.GetTestexpr().GetRowExpr().GetArgs()) > 1 {
			link.OperName = b.unqualified(link.OperName)
		}
		if op := n.GetAExpr(); op.GetLexpr().GetRowExpr() != nil && (op.Rexpr.GetRowExpr() != nil || op.Rexpr.GetSubLink() != nil) {
			op.Name = b.unqualified(op.Name)
		}
		return true
	})
	b.restoreRowNames(query, source.RowNames)
	for _, inner := range Selects(query) {
		for _, grouping := range source.Groupings {
			restoreGrouping(inner, grouping)
		}
	}
}

func (b *binder) unqualified(operator []*pg.Node) []*pg.Node {
	if len(operator) == 2 && slices.Contains(b.definition.SearchPath, Names(operator)[0]) {
		return operator[1:]
	}
	return operator
}

// clockWords are the texts such as 'now', whose value depends on when they are parsed.
var clockWords = map[string]string{
	"now": "CURRENT_TIMESTAMP", "today": "CURRENT_DATE", "tomorrow": "CURRENT_DATE + 1", "yesterday": "CURRENT_DATE - 1",
}

var (
	timeTypes    = strings.Fields("date time timetz timestamp timestamptz")
	hasClockWord = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)
)

// clockText returns the literal in a cast of text such as 'now' to a type of time, and nothing for anything else.
func clockText(n *pg.Node) string {
	cast := n.GetTypeCast()
	if cast == nil || !slices.Contains(timeTypes, castTarget(cast)) || !hasClockWord.MatchString(constantIn(n).GetSval().GetSval()) {
		return ""
	}
	return strings.ToLower(strings.TrimSpace(constantIn(n).GetSval().Sval))
}

func isAge(call *pg.FuncCall) bool {
	return Builtin(call.GetFuncname()) == "age" && len(call.Args) == 1
}

// plainClock returns age(x) and 'now'::text::timestamp in terms of the clock's own names, and nil for anything else.
func plainClock(n *pg.Node) *pg.Node {
	if isAge(n.GetFuncCall()) {
		return ValueTemplate("pg_catalog.age(CURRENT_DATE, $1)", n.GetFuncCall().Args[0])
	}
	text := clockText(n)
	if text == "" {
		return nil
	}
	if clockWords[text] == "" {
		refuse("'%s' reads the clock in a way that cannot be followed (write it with current_date)", text)
	}
	n.GetTypeCast().Arg = ValueTemplate(clockWords[text])
	return n
}

// settingRead returns the name that a call of current_setting gives as a literal, in lower case.
func settingRead(n *pg.Node) string {
	if call := n.GetFuncCall(); Builtin(call.GetFuncname()) == "current_setting" && len(call.Args) > 0 {
		return strings.ToLower(constantIn(call.Args[0]).GetSval().GetSval())
	}
	return ""
}

// restoreRowNames finds the ROW() that each whole row of a join was printed as.
func (b *binder) restoreRowNames(query *pg.SelectStmt, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	found := 0
	Visit(query, func(n *pg.Node) bool {
		var fields []string
		for _, arg := range n.GetRowExpr().GetArgs() {
			for arg.GetTypeCast() != nil {
				arg = arg.GetTypeCast().Arg
			}
			fields = append(fields, TargetName(&pg.ResTarget{Val: arg}))
		}
		if slices.ContainsFunc(rows, func(row []string) bool { return slices.Equal(row, fields) }) {
			b.rowNames[n.GetRowExpr()] = fields
			found++
		}
		return true
	})
	if found != len(rows) {
		algebra.Abort(&Unsupported{
			Reason: "the field names of the whole row " + nameList(rows[0]) + " cannot be determined from the query",
			Advice: "select those columns in a subquery, and use its row",
		})
	}
}

// restoreGrouping replaces the keys of a GROUP BY by the places of their output columns, if the grouping is its own.
func restoreGrouping(query *pg.SelectStmt, grouping Grouping) {
	var keys []*pg.Node
	Visit(List(query.GroupClause...), func(n *pg.Node) bool {
		if n.GetGroupingSet() != nil || n.GetRowExpr().GetRowFormat() == pg.CoercionForm_COERCE_IMPLICIT_CAST {
			return true
		}
		keys = append(keys, n)
		return false
	})
	if len(query.TargetList) != grouping.Columns || len(keys) != len(grouping.Places) {
		return
	}
	text := func(n *pg.Node) string {
		if constant := constantIn(n); constant != nil {
			n = &pg.Node{Node: &pg.Node_AConst{AConst: constant}} // a key is printed with its type
		}
		return Deparse(SelectNode(PlainSelect([]*pg.Node{n})))
	}
	for i, place := range grouping.Places {
		if place > 0 && text(keys[i]) != text(query.TargetList[place-1].GetResTarget().Val) {
			return
		}
	}
	for i, place := range grouping.Places {
		if place > 0 {
			keys[i].Node = pg.MakeAConstIntNode(int64(place), 0).Node
		}
	}
}

// plainCycleMarks writes CYCLE's marks as `type 'value'`. They are printed as casts, which the grammar rejects there.
func plainCycleMarks(sql string) string {
	if !strings.Contains(sql, "CYCLE") {
		return sql
	}
	tokens, err := Tokens(sql)
	if err != nil {
		return sql // parsing reports it
	}
	var out strings.Builder
	copied, inCycle := int32(0), false
	for i, token := range tokens {
		switch {
		case token.Token == pg.Token_CYCLE || token.Token == pg.Token_USING:
			inCycle = token.Token == pg.Token_CYCLE && i > 0 && i+1 < len(tokens) && tokens[i-1].Token != pg.Token_ASCII_46
		case inCycle && token.Token == pg.Token_TYPECAST && (tokens[i-2].Token == pg.Token_TO || tokens[i-2].Token == pg.Token_DEFAULT):
			length := slices.IndexFunc(tokens[i:], func(t *pg.ScanToken) bool { return t.Token == pg.Token_DEFAULT || t.Token == pg.Token_USING })
			if length < 0 || tokens[i-1].Token != pg.Token_SCONST {
				continue
			}
			value, end := tokens[i-1], tokens[i+length-1].End
			out.WriteString(sql[copied:value.Start] + sql[token.End:end] + " " + sql[value.Start:value.End])
			copied = end
		}
	}
	return out.String() + sql[copied:]
}

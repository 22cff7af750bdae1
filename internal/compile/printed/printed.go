// Package printed edits a SELECT as PostgreSQL prints it, for the rewritings that stay SQL.
//
// In such text names are qualified, stars are expanded, and an alias is unique among the enclosing queries. Its
// functions report errors through algebra.Abort.
package printed

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Relation is a table or a view.
type Relation struct {
	OID     uint32
	Name    string // quoted and qualified
	Kind    string // its relkind
	Owner   string
	Columns []string
	// Text is the SELECT of a view.
	Text                 string
	Invoker, HasChildren bool
}

// Field is a result column.
type Field struct {
	// Type has no modifier, and is the base type of a domain.
	Type string
	// Loose is set if equal values can be told apart, as 2.5 and 2.50 can.
	Loose bool
}

// Catalog answers questions about the database.
type Catalog interface {
	Relation(name *pg.RangeVar) *Relation
	// Describe returns the columns of a SELECT that has no parameters.
	Describe(sql string) []Field
	Functions() Functions
}

// Parse reads a SELECT, and qualifies the columns that PostgreSQL prints bare where there is one table.
func Parse(text string) *pg.SelectStmt {
	q := query.ParseSelect(text)
	if len(q.FromClause) == 1 && q.FromClause[0].GetJoinExpr() == nil {
		Qualify(q, Alias(q.FromClause[0]))
	}
	return q
}

// Qualify gives an alias to the bare columns outside subqueries.
func Qualify(syntax proto.Message, alias string) {
	VisitOwn(syntax, func(n *pg.Node) bool {
		if ref := n.GetColumnRef(); len(ref.GetFields()) == 1 && ref.Fields[0].GetAStar() == nil {
			ref.Fields = []*pg.Node{pg.MakeStrNode(alias), ref.Fields[0]}
		}
		return true
	})
}

// VisitOwn is query.Visit without subqueries.
func VisitOwn(syntax proto.Message, f func(*pg.Node) bool) {
	query.Walk(syntax, func(m proto.Message) bool {
		n, isNode := m.(*pg.Node)
		_, isSelect := m.(*pg.SelectStmt)
		return !isSelect && (!isNode || f(n))
	})
}

// Text prints a SELECT. The printer leaves out some parentheses that it needs, and then every operator gets a pair.
func Text(q *pg.SelectStmt) string {
	safe, again := query.Bracketed(q), ""
	plain := query.Deparse(query.SelectNode(q))
	if algebra.Try(func() { again = query.Bracketed(query.ParseSelect(plain)) }) != nil || again != safe {
		return safe
	}
	return plain
}

// Lines starts a new line at each clause of the outermost SELECT.
func Lines(sql string) string {
	clauses := []pg.Token{pg.Token_FROM, pg.Token_WHERE, pg.Token_GROUP_P, pg.Token_HAVING, pg.Token_ORDER}
	tokens, _ := query.Tokens(sql) // text that has none stays as it is
	text, depth := []byte(sql), 0
	for i, token := range tokens {
		depth += map[pg.Token]int{pg.Token_ASCII_40: 1, pg.Token_ASCII_41: -1}[token.Token]
		if depth == 0 && i > 0 && slices.Contains(clauses, token.Token) && text[token.Start-1] == ' ' &&
			tokens[i-1].Token != pg.Token_DISTINCT && tokens[i-1].Token != pg.Token_WITHIN {
			text[token.Start-1] = '\n'
		}
	}
	return string(text)
}

// ValueText prints an expression. Two with the same text are the same.
func ValueText(n *pg.Node) string {
	return strings.TrimPrefix(query.Bracketed(query.PlainSelect([]*pg.Node{n})), "SELECT ")
}

// Plain prints an expression for a person.
func Plain(n *pg.Node) string {
	return strings.TrimPrefix(Text(query.PlainSelect([]*pg.Node{n})), "SELECT ")
}

// Values returns the expressions of a SELECT's output columns.
func Values(q *pg.SelectStmt) (values []*pg.Node) {
	for _, target := range q.TargetList {
		values = append(values, target.GetResTarget().Val)
	}
	return values
}

// OutputNames returns the names of a SELECT's columns.
func OutputNames(q *pg.SelectStmt) (names []string) {
	for q.Larg != nil {
		q = q.Larg
	}
	if len(q.ValuesLists) > 0 {
		for i := range q.ValuesLists[0].GetList().Items {
			names = append(names, fmt.Sprint("column", i+1))
		}
	}
	for _, target := range q.TargetList {
		names = append(names, query.TargetName(target.GetResTarget()))
	}
	return names
}

// AddColumn adds an output column with a copy of value.
func AddColumn(q *pg.SelectStmt, name string, value *pg.Node) {
	if value = proto.CloneOf(value); IsWholeRow(value) {
		value = query.ValueTemplate("COALESCE($1)", value) // or the star would be expanded
	}
	if path := query.Names(value.GetColumnRef().GetFields()); len(path) > 0 && path[len(path)-1] == name {
		name = ""
	}
	q.TargetList = append(q.TargetList, pg.MakeResTargetNodeWithNameAndVal(name, value, 0))
}

// Subquery makes a FROM item.
func Subquery(q *pg.SelectStmt, alias string, columns []string) *pg.Node {
	item := &pg.RangeSubselect{Subquery: query.SelectNode(q), Alias: &pg.Alias{Aliasname: alias}}
	for _, column := range columns {
		item.Alias.Colnames = append(item.Alias.Colnames, pg.MakeStrNode(column))
	}
	return &pg.Node{Node: &pg.Node_RangeSubselect{RangeSubselect: item}}
}

// Conjuncts splits a condition at AND. Nil has none.
func Conjuncts(cond *pg.Node) (all []*pg.Node) {
	if cond == nil {
		return nil
	} else if cond.GetBoolExpr().GetBoolop() != pg.BoolExprType_AND_EXPR {
		return []*pg.Node{cond}
	}
	for _, arg := range cond.GetBoolExpr().Args {
		all = append(all, Conjuncts(arg)...)
	}
	return all
}

// And joins conditions, and returns nil for none.
func And(conds ...*pg.Node) *pg.Node {
	var all []*pg.Node
	for _, cond := range conds {
		all = append(all, Conjuncts(cond)...)
	}
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	return pg.MakeBoolExprNode(pg.BoolExprType_AND_EXPR, all, 0)
}

// IsDistinct reports whether a SELECT has a DISTINCT with no ON.
func IsDistinct(q *pg.SelectStmt) bool {
	return len(q.DistinctClause) > 0 && q.DistinctClause[0].Node == nil
}

// IsLimited reports whether a SELECT has a LIMIT or an OFFSET.
func IsLimited(q *pg.SelectStmt) bool { return q.LimitCount != nil || q.LimitOffset != nil }

// Unlimited returns a copy of a SELECT without its ORDER BY, LIMIT and OFFSET.
func Unlimited(q *pg.SelectStmt) *pg.SelectStmt {
	q = proto.CloneOf(q)
	q.SortClause, q.LimitCount, q.LimitOffset, q.LimitOption = nil, nil, nil, pg.LimitOption_LIMIT_OPTION_DEFAULT
	return q
}

// Misprinted names a construct of a SELECT whose printed text may mean something else, if it has one.
func Misprinted(q *pg.SelectStmt) string {
	if query.Contains(q, func(n *pg.Node) bool { return n.GetJoinExpr().GetJoinUsingAlias() != nil }) &&
		query.Contains(q, func(n *pg.Node) bool { return n.GetRowExpr() != nil }) {
		return "a row that may be that of a USING alias"
	}
	for _, own := range query.Selects(q) {
		keys, inSets := GroupKeys(own)
		for _, key := range keys {
			if inSets && len(slices.DeleteFunc(Values(own), func(n *pg.Node) bool { return ValueText(n) != ValueText(key) })) > 1 {
				return "grouping sets whose key is in two columns"
			}
		}
	}
	return ""
}

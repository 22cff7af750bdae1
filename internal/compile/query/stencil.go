package query

import (
	"regexp"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// stencil prints syntax with some of its nodes cut out and replaced by expressions.
type stencil struct {
	b    *binder
	args []*algebra.Expr
	undo []func()
}

// swap puts another node in the place of n until the stencil is printed.
func (s *stencil) swap(n, other *pg.Node) {
	original := n.Node
	s.undo = append(s.undo, func() { n.Node = original })
	n.Node = other.Node
}

func (s *stencil) cut(n *pg.Node, e *algebra.Expr) {
	s.swap(n, ColumnRef(s.b.hole+strconv.Itoa(len(s.args))))
	s.args = append(s.args, e)
}

// restore repairs the syntax tree, which is bound again if its SELECT turns out to be opaque.
func (s *stencil) restore() {
	for i := len(s.undo) - 1; i >= 0; i-- {
		s.undo[i]()
	}
	s.undo = nil
}

// parenthesise wraps every operator in a call of marker, whose name is then removed from the text. The printer
// leaves out some parentheses that it needs, which could change a meaning without any error.
func (s *stencil) parenthesise(query *pg.SelectStmt, marker string) {
	var wrapped []*pg.Node
	Visit(query, func(n *pg.Node) bool {
		switch node := n.Node.(type) {
		case *pg.Node_AExpr, *pg.Node_BoolExpr, *pg.Node_NullTest, *pg.Node_BooleanTest, *pg.Node_CollateClause,
			*pg.Node_JsonIsPredicate, *pg.Node_SubLink:
			wrapped = append(wrapped, n)
		case *pg.Node_AIndirection:
			wrapped = append(wrapped, node.AIndirection.Arg)
		case *pg.Node_FuncCall:
			// Special syntax such as AT TIME ZONE is an ordinary call underneath.
			node.FuncCall.Funcformat = pg.CoercionForm_COERCE_EXPLICIT_CALL
		}
		return true
	})
	for _, n := range wrapped {
		if len(query.FromClause) > 0 || len(query.TargetList) != 1 || query.TargetList[0].GetResTarget().Val != n {
			s.swap(n, pg.MakeFuncCallNode([]*pg.Node{pg.MakeStrNode(marker)}, []*pg.Node{{Node: n.Node}}, 0))
		}
	}
}

// nameRows gives the whole rows of joins their field names, which only a subquery's row can carry.
func (s *stencil) nameRows(query *pg.SelectStmt) {
	Visit(query, func(n *pg.Node) bool {
		if fields := s.b.rowNames[n.GetRowExpr()]; fields != nil {
			alias := s.b.hole + "row"
			s.swap(n, ValueTemplate("(SELECT "+alias+" FROM (SELECT $1) "+alias+nameList(fields)+")", SelectNode(PlainSelect(n.GetRowExpr().Args))))
		}
		return true
	})
}

func (s *stencil) statement(query *pg.SelectStmt) *algebra.Expr {
	defer s.restore()
	marker := s.b.hole + "paren"
	s.nameRows(query)
	s.parenthesise(query, marker)
	sql := plainCycleMarks(strings.ReplaceAll(Deparse(SelectNode(query)), marker+"(", "("))
	e := &algebra.Expr{}
	end := 0
	for _, match := range regexp.MustCompile(s.b.hole+`(\d+)`).FindAllStringSubmatchIndex(sql, -1) {
		index, _ := strconv.Atoi(sql[match[2]:match[3]])
		e.Parts, e.Args = append(e.Parts, sql[end:match[0]]), append(e.Args, s.args[index])
		end = match[1]
	}
	e.Parts = append(e.Parts, sql[end:])
	return e
}

// Bracketed prints a SELECT with parentheses around every operator, and with special syntax as calls.
func Bracketed(query *pg.SelectStmt) string {
	query = proto.CloneOf(query)
	marker := UnusedPrefix("hole", []string{query.String()}) + "paren"
	(&stencil{}).parenthesise(query, marker)
	return plainCycleMarks(strings.ReplaceAll(Deparse(SelectNode(query)), marker+"(", "("))
}

func (s *stencil) expression(n *pg.Node) *algebra.Expr {
	e := s.statement(PlainSelect([]*pg.Node{n}))
	e.Parts[0] = strings.TrimPrefix(e.Parts[0], "SELECT ")
	return e
}

// IsExpression reports whether n may stand in parentheses as a value of its own.
func IsExpression(n *pg.Node) bool {
	switch n.GetNode().(type) {
	case *pg.Node_ColumnRef, *pg.Node_AExpr, *pg.Node_BoolExpr, *pg.Node_FuncCall, *pg.Node_TypeCast,
		*pg.Node_CaseExpr, *pg.Node_SubLink, *pg.Node_NullTest, *pg.Node_BooleanTest, *pg.Node_CoalesceExpr,
		*pg.Node_MinMaxExpr, *pg.Node_CollateClause, *pg.Node_AIndirection, *pg.Node_SqlvalueFunction,
		*pg.Node_GroupingFunc, *pg.Node_RowExpr, *pg.Node_XmlExpr, *pg.Node_XmlSerialize,
		*pg.Node_JsonIsPredicate, *pg.Node_JsonFuncExpr, *pg.Node_JsonObjectConstructor,
		*pg.Node_JsonArrayConstructor, *pg.Node_JsonObjectAgg, *pg.Node_JsonArrayAgg, *pg.Node_JsonParseExpr,
		*pg.Node_JsonScalarExpr, *pg.Node_JsonSerializeExpr, *pg.Node_JsonArrayQueryConstructor:
		return true
	}
	return false
}

package query

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// visit calls f on each node under message in a fixed order, and goes below those for which it returns true.
func visit(message proto.Message, f func(*pg.Node) bool) {
	step := func(child protoreflect.Message) {
		if node, ok := child.Interface().(*pg.Node); !ok || f(node) {
			visit(child.Interface(), f)
		}
	}
	m := message.ProtoReflect()
	if _, ok := message.(*pg.Node); ok {
		if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil {
			step(m.Get(field).Message())
		}
		return
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch {
		case field.Message() == nil || !m.Has(field):
		case field.IsList():
			list := m.Get(field).List()
			for j := range list.Len() {
				step(list.Get(j).Message())
			}
		default:
			step(m.Get(field).Message())
		}
	}
}

func contains(message proto.Message, test func(*pg.Node) bool) bool {
	found := false
	visit(message, func(n *pg.Node) bool {
		found = found || test(n)
		return !found
	})
	return found
}

func readsTables(message proto.Message) bool {
	own := cteNames(message)
	return contains(message, func(n *pg.Node) bool {
		table := n.GetRangeVar()
		return table != nil && (table.Schemaname != "" || !own[table.Relname])
	})
}

func cteNames(message proto.Message) map[string]bool {
	defined := map[string]bool{}
	visit(message, func(n *pg.Node) bool {
		if cte := n.GetCommonTableExpr(); cte != nil {
			defined[cte.Ctename] = true
		}
		return true
	})
	return defined
}

func names(nodes []*pg.Node) []string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.GetString_().GetSval())
	}
	return all
}

// qualified returns "schema.name"; pg_get_viewdef leaves only pg_catalog out.
func qualified(nodes []*pg.Node) string {
	if len(nodes) == 1 {
		return "pg_catalog." + names(nodes)[0]
	}
	return strings.Join(names(nodes), ".")
}

// builtin returns the bare name of something in pg_catalog, and nothing for anything else.
func builtin(nodes []*pg.Node) string {
	if name, ok := strings.CutPrefix(qualified(nodes), "pg_catalog."); ok {
		return name
	}
	return ""
}

// Quote returns an identifier in double quotes.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func selectNode(s *pg.SelectStmt) *pg.Node { return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: s}} }

func plainSelect(targets []*pg.Node, from ...*pg.Node) *pg.SelectStmt {
	s := &pg.SelectStmt{FromClause: from, Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT}
	for _, target := range targets {
		s.TargetList = append(s.TargetList, pg.MakeResTargetNodeWithVal(target, 0))
	}
	return s
}

func selectAll(from *pg.Node) *pg.SelectStmt {
	return plainSelect([]*pg.Node{pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, 0)}, from)
}

// treeVersion is what the printer wants to see on a tree.
var treeVersion = sync.OnceValue(func() int32 {
	empty, _ := pg.Parse("") // no text has no mistake
	return empty.GetVersion()
})

// Print turns a statement back into SQL.
func Print(statement *pg.Node) (string, error) {
	return pg.Deparse(&pg.ParseResult{Version: treeVersion(), Stmts: []*pg.RawStmt{{Stmt: statement}}})
}

func deparse(statement *pg.Node) string {
	sql, err := Print(statement)
	if err != nil {
		refuse("the query cannot be analysed: %v", err)
	}
	return sql
}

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
	s.swap(n, pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(s.b.hole + strconv.Itoa(len(s.args)))}, 0))
	s.args = append(s.args, e)
}

// restore mends the syntax tree, which is bound again if its SELECT turns out to be opaque.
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
	visit(query, func(n *pg.Node) bool {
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

func (s *stencil) statement(query *pg.SelectStmt) *algebra.Expr {
	marker := s.b.hole + "paren"
	s.parenthesise(query, marker)
	sql := strings.ReplaceAll(deparse(selectNode(query)), marker+"(", "(")
	s.restore()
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

func (s *stencil) expression(n *pg.Node) *algebra.Expr {
	e := s.statement(plainSelect([]*pg.Node{n}))
	e.Parts[0] = strings.TrimPrefix(e.Parts[0], "SELECT ")
	return e
}

// isExpression reports whether n may stand in parentheses as a value of its own.
func isExpression(n *pg.Node) bool {
	switch n.Node.(type) {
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

// Relations returns the bare name of each table, view or summary that a statement reads.
func Relations(statement *pg.Node) []string {
	own := cteNames(statement)
	var found []string
	visit(statement, func(n *pg.Node) bool {
		if table := n.GetRangeVar(); table != nil && (table.Schemaname != "" || !own[table.Relname]) {
			found = append(found, table.Relname)
		}
		return true
	})
	return found
}

package query

import (
	"iter"
	"slices"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Walk calls f on each message under the given one in a fixed order, and goes below those for which it returns true.
func Walk(message proto.Message, f func(proto.Message) bool) {
	step := func(child protoreflect.Message) {
		if m := child.Interface(); f(m) {
			Walk(m, f)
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

// Visit is Walk for the nodes alone.
func Visit(message proto.Message, f func(*pg.Node) bool) {
	Walk(message, func(m proto.Message) bool {
		n, ok := m.(*pg.Node)
		return !ok || f(n)
	})
}

// Selects returns every SELECT that syntax is or has, the branches of set operations included.
func Selects(syntax proto.Message) (all []*pg.SelectStmt) {
	if query, ok := syntax.(*pg.SelectStmt); ok {
		all = append(all, query)
	}
	Walk(syntax, func(m proto.Message) bool {
		if inner, ok := m.(*pg.SelectStmt); ok {
			all = append(all, inner)
		}
		return true
	})
	return all
}

// List wraps nodes so that Visit shows them too.
func List(nodes ...*pg.Node) *pg.List { return &pg.List{Items: nodes} }

// Contains reports whether some node under message passes the test.
func Contains(message proto.Message, test func(*pg.Node) bool) bool {
	found := false
	Visit(message, func(n *pg.Node) bool {
		found = found || test(n)
		return !found
	})
	return found
}

// Tables yields each FROM item under message that names something other than one of its own WITH items.
func Tables(message proto.Message) iter.Seq[*pg.Node] {
	return func(yield func(*pg.Node) bool) {
		more := true
		var under func(proto.Message, []string)
		under = func(parent proto.Message, own []string) {
			query, _ := parent.(*pg.SelectStmt)
			with, outer := query.GetWithClause(), len(own)
			for _, item := range with.GetCtes() {
				own = append(slices.Clip(own), item.GetCommonTableExpr().Ctename)
			}
			for i, item := range with.GetCtes() {
				if with.Recursive {
					under(item, own)
				} else {
					under(item, own[:outer+i])
				}
			}
			Walk(parent, func(m proto.Message) bool {
				switch m := m.(type) {
				case *pg.WithClause:
					return m != with && more
				case *pg.SelectStmt:
					if more {
						under(m, own)
					}
					return false
				case *pg.Node:
					if name := m.GetRangeVar(); name != nil {
						more = more && (name.Schemaname == "" && slices.Contains(own, name.Relname) || yield(m))
						return false
					}
				}
				return more
			})
		}
		under(message, nil)
	}
}

// ReadsTables reports whether Tables yields anything.
func ReadsTables(message proto.Message) bool {
	for range Tables(message) {
		return true
	}
	return false
}

// Names returns the parts of a name. A star is empty.
func Names(nodes []*pg.Node) []string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.GetString_().GetSval())
	}
	return all
}

// Qualified returns "schema.name"; pg_get_viewdef leaves only pg_catalog out.
func Qualified(nodes []*pg.Node) string {
	if len(nodes) == 1 {
		return "pg_catalog." + Names(nodes)[0]
	}
	return strings.Join(Names(nodes), ".")
}

// Builtin returns the bare name of something in pg_catalog, and nothing for anything else.
func Builtin(nodes []*pg.Node) string {
	if name, ok := strings.CutPrefix(Qualified(nodes), "pg_catalog."); ok {
		return name
	}
	return ""
}

// Quote returns an identifier in double quotes.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// SelectNode wraps a SELECT.
func SelectNode(s *pg.SelectStmt) *pg.Node { return &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: s}} }

// PlainSelect makes a SELECT with no other clause than FROM.
func PlainSelect(targets []*pg.Node, from ...*pg.Node) *pg.SelectStmt {
	s := &pg.SelectStmt{FromClause: from, Op: pg.SetOperation_SETOP_NONE, LimitOption: pg.LimitOption_LIMIT_OPTION_DEFAULT}
	for _, target := range targets {
		s.TargetList = append(s.TargetList, pg.MakeResTargetNodeWithVal(target, 0))
	}
	return s
}

// ColumnRef makes a reference to a column.
func ColumnRef(path ...string) *pg.Node {
	var fields []*pg.Node
	for _, name := range path {
		fields = append(fields, pg.MakeStrNode(name))
	}
	return pg.MakeColumnRefNode(fields, 0)
}

// Template parses a SELECT in which $1, $2 and so on stand for parts; a part that is a SELECT stands as "SELECT $1".
func Template(sql string, parts ...*pg.Node) *pg.SelectStmt {
	query := ParseSelect(sql)
	Visit(query, func(n *pg.Node) bool {
		param := n.GetParamRef()
		if targets := n.GetSelectStmt().GetTargetList(); len(targets) == 1 {
			if only := targets[0].GetResTarget().Val.GetParamRef(); only != nil && parts[only.Number-1].GetSelectStmt() != nil {
				param = only
			}
		}
		if param != nil {
			n.Node = parts[param.Number-1].Node
		}
		return param == nil
	})
	return query
}

// ValueTemplate is Template for one expression.
func ValueTemplate(sql string, parts ...*pg.Node) *pg.Node {
	return Template("SELECT "+sql, parts...).TargetList[0].GetResTarget().Val
}

func selectAll(from *pg.Node) *pg.SelectStmt {
	return PlainSelect([]*pg.Node{pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, 0)}, from)
}

// treeVersion is what the printer wants to see on a tree.
var treeVersion = sync.OnceValue(func() int32 {
	empty, _ := pg.Parse("") // empty text always parses
	return empty.GetVersion()
})

// Print turns a statement back into SQL.
func Print(statement *pg.Node) (string, error) {
	return pg.Deparse(&pg.ParseResult{Version: treeVersion(), Stmts: []*pg.RawStmt{{Stmt: statement}}})
}

// Deparse is Print, and aborts on an error.
func Deparse(statement *pg.Node) string {
	sql, err := Print(statement)
	if err != nil {
		refuse("the query cannot be analysed: %v", err)
	}
	return sql
}

// Relations returns the bare name of each table, view or summary that a statement reads.
func Relations(statement *pg.Node) []string {
	var found []string
	for table := range Tables(statement) {
		found = append(found, table.GetRangeVar().Relname)
	}
	return found
}

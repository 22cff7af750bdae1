package printed

import (
	"fmt"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// maxInlined bounds a query in which each of many WITH items or views reads the one before twice.
const maxInlined = 500

// Inliner makes one SELECT out of several. It keeps their aliases apart, so that an expression can move into any subquery.
type Inliner struct {
	taken   map[string]bool
	inlined int
}

// Read parses a SELECT, and makes a subquery of each use of a WITH item. A recursion keeps a WITH of its own.
func (in *Inliner) Read(text string) *pg.SelectStmt {
	q := Parse(text)
	in.Claim(q)
	in.inlineWith(q, map[string]*withItem{})
	return q
}

// Claim renames the FROM items under syntax whose aliases earlier ones have.
func (in *Inliner) Claim(syntax proto.Message) {
	if in.inlined++; in.inlined > maxInlined {
		algebra.Abort(&query.Unsupported{Reason: fmt.Sprintf("the query reads views and WITH items more than %d times", maxInlined), Advice: "simplify it"})
	}
	own, names := map[string]bool{}, map[string]string{}
	query.Visit(syntax, func(n *pg.Node) bool {
		own[Alias(n)] = true
		return true
	})
	delete(own, "")
	for _, alias := range slices.Sorted(maps.Keys(own)) {
		for i := 1; in.taken[alias] && names[alias] == ""; i++ {
			if name := fmt.Sprintf("%.12s_%d", alias, i); !in.taken[name] && !own[name] {
				names[alias], own[name] = name, true
			}
		}
	}
	Rename(syntax, names)
	maps.Copy(own, in.taken)
	in.taken = own
}

// Wrap puts a subquery of all its columns in the place of a table, and returns that subquery.
func Wrap(item *pg.Node, columns []string) *pg.SelectStmt {
	alias, all := Alias(item), query.PlainSelect(nil, proto.CloneOf(item))
	all.FromClause[0].GetRangeVar().Alias = &pg.Alias{Aliasname: alias}
	for _, column := range columns {
		AddColumn(all, column, query.ColumnRef(alias, column))
	}
	Replace(item, all, columns, false)
	return all
}

// Replace puts a subquery in the place of a table or a view. A fence keeps conditions from moving into it.
func Replace(item *pg.Node, body *pg.SelectStmt, columns []string, fence bool) {
	if fence && !IsLimited(body) {
		body.LimitOffset, body.LimitOption = pg.MakeAConstIntNode(0, 0), pg.LimitOption_LIMIT_OPTION_COUNT
	}
	if columns = renamed(columns, item.GetRangeVar().Alias); slices.Equal(columns, OutputNames(body)) {
		columns = nil
	}
	item.Node = Subquery(body, Alias(item), columns).Node
}

type withItem struct {
	*pg.CommonTableExpr
	sees map[string]*withItem
}

func (in *Inliner) inlineWith(q *pg.SelectStmt, sees map[string]*withItem) {
	with := q.WithClause
	if q.WithClause = nil; with.GetRecursive() {
		sees = maps.Clone(sees)
	}
	for _, n := range with.GetCtes() {
		item := &withItem{n.GetCommonTableExpr(), sees}
		if !with.Recursive {
			sees = maps.Clone(sees)
		}
		sees[item.Ctename] = item
	}
	query.Walk(q, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.SelectStmt:
			in.inlineWith(m, sees)
			return false
		case *pg.Node:
			if name := m.GetRangeVar(); name != nil && name.Schemaname == "" && sees[name.Relname] != nil {
				in.inlineItem(m, sees[name.Relname])
				return false
			}
		}
		return true
	})
}

func (in *Inliner) inlineItem(use *pg.Node, item *withItem) {
	own, sees := proto.CloneOf(item.CommonTableExpr), maps.Clone(item.sees)
	body := own.Ctequery.GetSelectStmt()
	recurses := sees[own.Ctename] == item && slices.ContainsFunc(slices.Collect(query.Tables(body)), func(n *pg.Node) bool {
		return n.GetRangeVar().Schemaname == "" && n.GetRangeVar().Relname == own.Ctename
	})
	if recurses {
		delete(sees, own.Ctename)
	}
	in.Claim(body)
	in.inlineWith(body, sees)
	columns := renamed(OutputNames(body), &pg.Alias{Colnames: own.Aliascolnames})
	if recurses {
		added := []string{own.SearchClause.GetSearchSeqColumn(), own.CycleClause.GetCycleMarkColumn(), own.CycleClause.GetCyclePathColumn()}
		columns = append(columns, slices.DeleteFunc(added, func(name string) bool { return name == "" })...)
		body = query.PlainSelect(nil, pg.MakeSimpleRangeVarNode(own.Ctename, 0))
		for _, column := range columns {
			AddColumn(body, column, query.ColumnRef(own.Ctename, column))
		}
		in.Claim(body)
		body.WithClause = &pg.WithClause{Recursive: true, Ctes: []*pg.Node{{Node: &pg.Node_CommonTableExpr{CommonTableExpr: own}}}}
	}
	Replace(use, body, columns, own.Ctematerialized == pg.CTEMaterialize_CTEMaterializeAlways)
}

package lineage

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// effect is what a condition's being true does to a row.
type effect int

const (
	admits   effect = 1
	excludes effect = -1
	either   effect = 0
)

// subqueries leads from a row to the rows of each subquery in some expressions, unless those can only leave it out.
func (t *tracer) subqueries(q *pg.SelectStmt, syntax proto.Message, truth effect) (leads []lead) {
	keys, _ := printed.GroupKeys(q)
	printed.VisitOwn(syntax, func(n *pg.Node) bool {
		isKey := func(key *pg.Node) bool {
			return query.IsExpression(n) && printed.ValueText(key) == printed.ValueText(n)
		}
		switch link := n.GetSubLink(); {
		case !query.ReadsTables(n) || t.IsAggregate(n) || slices.ContainsFunc(keys, isKey):
		case n.GetBoolExpr().GetBoolop() == pg.BoolExprType_NOT_EXPR:
			leads = append(leads, t.subqueries(q, n, -truth)...)
		case n.GetBoolExpr() != nil:
			leads = append(leads, t.subqueries(q, n, truth)...)
		case link != nil:
			leads = slices.Concat(leads, t.witnesses(q, link, truth), t.subqueries(q, link, either))
		default:
			leads = append(leads, t.subqueries(q, n, either)...)
		}
		return false
	})
	return leads
}

// witnesses leads to those rows of a subquery that decide its value.
func (t *tracer) witnesses(q *pg.SelectStmt, link *pg.SubLink, truth effect) []lead {
	rows, kind := link.Subselect.GetSelectStmt(), link.SubLinkType
	switch {
	case !query.ReadsTables(rows), kind == pg.SubLinkType_ALL_SUBLINK && truth == admits,
		(kind == pg.SubLinkType_EXISTS_SUBLINK || kind == pg.SubLinkType_ANY_SUBLINK) && truth == excludes:
		return nil
	case kind != pg.SubLinkType_ANY_SUBLINK && kind != pg.SubLinkType_ALL_SUBLINK:
		return []lead{t.leadTo(q, rows)}
	}
	l := t.leadTo(q, rows)
	tested := []*pg.Node{link.Testexpr}
	if len(printed.OutputNames(rows)) > 1 {
		tested = link.Testexpr.GetRowExpr().Args
	}
	alias, left, right := t.newName(), &pg.RowExpr{RowFormat: pg.CoercionForm_COERCE_EXPLICIT_CALL}, &pg.RowExpr{RowFormat: pg.CoercionForm_COERCE_EXPLICIT_CALL}
	var columns []string
	for i, value := range tested {
		columns = append(columns, fmt.Sprint("c", i+1))
		left.Args, right.Args = append(left.Args, query.ColumnRef(l.next.name, t.add(&l, value))), append(right.Args, query.ColumnRef(alias, columns[i]))
	}
	test := query.ValueTemplate("$1 = $2", &pg.Node{Node: &pg.Node_RowExpr{RowExpr: left}}, &pg.Node{Node: &pg.Node_RowExpr{RowExpr: right}})
	if len(link.OperName) > 0 {
		test.GetAExpr().Name = link.OperName
	}
	if kind == pg.SubLinkType_ALL_SUBLINK {
		test = query.ValueTemplate("NOT $1", test)
	}
	if truth == either {
		test = query.ValueTemplate("$1 IS NOT FALSE", test) // a NULL makes the value NULL
	}
	l.next.query = query.PlainSelect(nil, printed.Subquery(l.next.query, alias, columns))
	l.next.query.WhereClause = test
	return []lead{l}
}

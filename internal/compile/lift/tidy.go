package lift

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// tidy undoes what ORMs and PostgreSQL's printer add to a statement.
func (l *lifter) tidy(q *pg.SelectStmt) {
	query.Visit(q, func(n *pg.Node) bool {
		if link := n.GetSubLink(); link.GetSubLinkType() == pg.SubLinkType_EXISTS_SUBLINK {
			l.tidyExists(link.Subselect.GetSelectStmt())
		}
		restoreList(n.GetAExpr())
		return true
	})
	for l.flatten(q) {
	}
}

// guard makes the read fail unless a hidden constant is what it always is in practice.
func (l *lifter) guard(test, message string, value *pg.Node) {
	l.guards = append(l.guards, query.ValueTemplate(fmt.Sprintf(
		"CASE WHEN COALESCE($1::bigint %s, true) THEN true ELSE ('%s, not ' || $1::bigint)::boolean END", test, message), value))
}

// tidyExists takes the parameters out of Django's EXISTS (SELECT $1 ... LIMIT $2).
func (l *lifter) tidyExists(q *pg.SelectStmt) {
	if q.Larg != nil || q.LimitOffset != nil || len(q.DistinctClause) > 0 {
		return
	}
	q.TargetList = slices.DeleteFunc(q.TargetList, func(n *pg.Node) bool { return n.GetResTarget().Val.GetParamRef() != nil })
	if q.LimitCount.GetParamRef() != nil {
		l.guard("> 0", "this summary needs a LIMIT above 0", q.LimitCount)
		q.LimitCount, q.LimitOption = nil, pg.LimitOption_LIMIT_OPTION_DEFAULT
	}
}

// restoreList turns = ANY (ARRAY[$1, $2]) back into IN ($1, $2), to which an application can add values.
func restoreList(e *pg.A_Expr) {
	array := e.GetRexpr()
	if cast := array.GetTypeCast(); cast != nil && query.Builtin(cast.TypeName.Names) == "text" {
		array = cast.Arg
	}
	values, operator := array.GetAArrayExpr().GetElements(), query.Builtin(e.GetName())
	isList := e.GetKind() == pg.A_Expr_Kind_AEXPR_OP_ANY && operator == "=" || e.GetKind() == pg.A_Expr_Kind_AEXPR_OP_ALL && operator == "<>"
	if isList && len(values) > 0 && !slices.ContainsFunc(values, func(n *pg.Node) bool { return n.GetParamRef() == nil }) {
		values = slices.CompactFunc(values, func(a, b *pg.Node) bool { return a.GetParamRef().Number == b.GetParamRef().Number })
		e.Kind, e.Rexpr = pg.A_Expr_Kind_AEXPR_IN, pg.MakeListNode(values)
	}
}

// flatten merges a plain subquery into the SELECT that groups its rows, as in Prisma's aggregates.
func (l *lifter) flatten(q *pg.SelectStmt) bool {
	items := printed.Items(q)
	if len(items) != 1 || items[0].Select() == nil || !l.IsGrouped(q) {
		return false
	}
	inner, alias := items[0].Select(), printed.Alias(items[0].Node)
	if !l.varies(items[0].Node) || len(inner.FromClause) == 0 || inner.WithClause != nil || inner.LimitCount != nil || len(inner.DistinctClause) > 0 ||
		l.IsGrouped(inner) || l.MakesSets(inner) || len(printed.Windows(inner)) > 0 || printed.NamesWholeRow(q, alias) || len(inner.SortClause) > 0 && inner.LimitOffset == nil ||
		inner.LimitOffset.GetParamRef() == nil && !skipsNothing(inner) {
		return false
	}
	columns, values := items[0].Columns(), printed.Values(inner)
	for _, target := range q.TargetList {
		target.GetResTarget().Name = query.TargetName(target.GetResTarget())
	}
	if !skipsNothing(inner) {
		l.skipRows(q, inner.LimitOffset)
	}
	q.FromClause = nil
	query.Visit(q, func(n *pg.Node) bool {
		if printed.Qualifier(n) != alias {
			return true
		}
		value := proto.CloneOf(values[slices.Index(columns, printed.ColumnName(n))])
		if value.GetAConst() != nil {
			value = query.ValueTemplate("COALESCE($1)", value) // or GROUP BY would take it for a position
		}
		n.Node = value.Node
		return false
	})
	q.FromClause, q.WhereClause = inner.FromClause, printed.And(inner.WhereClause, q.WhereClause)
	return true
}

func skipsNothing(q *pg.SelectStmt) bool {
	return q.LimitOffset == nil || printed.Plain(q.LimitOffset) == "0"
}

// skipRows accounts for an OFFSET under an aggregate. Only a count can do without the rows that it skips.
func (l *lifter) skipRows(q *pg.SelectStmt, offset *pg.Node) {
	values := printed.Values(q)
	if len(values) == 1 && printed.Plain(values[0]) == "count(*)" && q.WhereClause == nil && q.HavingClause == nil && len(q.GroupClause) == 0 {
		values[0].Node = query.ValueTemplate("GREATEST(count(*) - COALESCE($1::bigint, 0), 0)", offset).Node
	} else {
		l.guard("= 0", "this summary needs OFFSET 0", offset)
	}
}

// overSetOperation returns a SELECT from a set operation, which takes over its ORDER BY and LIMIT.
func overSetOperation(q *pg.SelectStmt, alias string) *pg.SelectStmt {
	outer := query.PlainSelect(nil)
	var columns []string
	for _, name := range printed.OutputNames(q) {
		columns = append(columns, unused(name, columns))
		printed.AddColumn(outer, name, query.ColumnRef(alias, columns[len(columns)-1]))
	}
	outer.FromClause = []*pg.Node{printed.Subquery(printed.Unlimited(q), alias, columns)}
	outer.SortClause, outer.LimitCount, outer.LimitOffset, outer.LimitOption = q.SortClause, q.LimitCount, q.LimitOffset, q.LimitOption
	for _, by := range outer.SortClause {
		by.GetSortBy().Node = query.ColumnRef(alias, columns[by.GetSortBy().Node.GetAConst().GetIval().GetIval()-1])
	}
	return outer
}

// distinctAsGroups turns a plain DISTINCT into a GROUP BY, and reports whether it has.
func (l *lifter) distinctAsGroups(q *pg.SelectStmt) bool {
	keys := slices.DeleteFunc(printed.Values(q), func(n *pg.Node) bool { return !l.needsRows(n) })
	if !printed.IsDistinct(q) || len(keys) == 0 || l.MakesSets(q) || len(printed.Windows(q)) > 0 {
		return false
	}
	q.DistinctClause, q.GroupClause = nil, proto.CloneOf(query.List(keys...)).Items
	return true
}

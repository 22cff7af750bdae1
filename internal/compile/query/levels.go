package query

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// aggregates reports whether n is a call that belongs to some GROUP BY.
func (b *binder) aggregates(n *pg.Node) bool {
	return b.isAggregate(n.GetFuncCall()) || n.GetGroupingFunc() != nil || jsonConstructor(n) != nil && jsonConstructor(n).Over == nil
}

// visitOutputs visits what a SELECT computes after any grouping. It shows f each subquery but does not enter it, and
// visits only the arguments of an inlined call.
func visitOutputs(query *pg.SelectStmt, f func(*pg.Node) bool) {
	var step func(n *pg.Node) bool
	step = func(n *pg.Node) bool {
		if args := inlinedArguments(n.GetSubLink().GetSubselect().GetSelectStmt()); args != nil {
			Visit(args, step)
			return false
		}
		return n.GetSelectStmt() == nil && f(n)
	}
	outputs := slices.Concat(query.TargetList, query.SortClause, query.DistinctClause, query.WindowClause)
	if query.HavingClause != nil {
		outputs = append(outputs, query.HavingClause)
	}
	Visit(List(outputs...), step)
}

func (b *binder) hasGroups(query *pg.SelectStmt) bool {
	grouped := len(query.GroupClause) > 0 || query.HavingClause != nil
	visitOutputs(query, func(n *pg.Node) bool {
		grouped = grouped || b.aggregates(n)
		return !grouped
	})
	return grouped
}

// checkAggregateLevels gives up on an aggregate that stands in a subquery and belongs to this query, because it
// names columns of this query and none of the subquery around it.
func (b *binder) checkAggregateLevels(query *pg.SelectStmt, s *scope) {
	visitOutputs(query, func(n *pg.Node) bool {
		link := n.GetSubLink()
		if link == nil {
			return true
		}
		around := aliasesIn(link.Subselect)
		visitOwn(link.Subselect, func(call *pg.Node) bool {
			if !b.aggregates(call) {
				return true
			}
			within, ours, theirs := aliasesIn(call), false, false
			visitOwn(call, func(n *pg.Node) bool {
				if path := Names(n.GetColumnRef().GetFields()); len(path) > 0 && !within[path[0]] {
					theirs = theirs || around[path[0]]
					ours = ours || !around[path[0]] && path[0] != CallAlias && b.resolve(n.GetColumnRef(), s) != nil
				}
				return true
			})
			if ours && !theirs {
				giveUp("an aggregate of an outer query inside a subquery")
			}
			return true
		})
		return true
	})
}

// anchorAggregates keeps an aggregate of nothing but the clock in its own SELECT, by a filter on a one-row table there.
// The clock becomes a column of an enclosing query, to which PostgreSQL would give that aggregate.
func (b *binder) anchorAggregates(st *stencil, query *pg.SelectStmt) {
	alias, from := b.hole+"anchor", query.FromClause
	visitOutputs(query, func(n *pg.Node) bool {
		call := n.GetFuncCall()
		if !b.isAggregate(call) || !Contains(n, func(part *pg.Node) bool { return b.clock(part) != nil }) {
			return true
		}
		within, hasColumn := aliasesIn(n), false
		visitOwn(n, func(part *pg.Node) bool {
			path := Names(part.GetColumnRef().GetFields())
			hasColumn = hasColumn || len(path) > 0 && !within[path[0]]
			return true
		})
		if !hasColumn {
			filter := call.AggFilter
			st.undo = append(st.undo, func() { call.AggFilter, query.FromClause = filter, from })
			call.AggFilter = ValueTemplate(alias+".yes AND $1", cmp.Or(filter, ValueTemplate("true")))
			query.FromClause = slices.Concat(from, Template("SELECT FROM (SELECT true) "+alias+"(yes)").FromClause)
		}
		return false
	})
}

// visitOwn is Visit without the bodies of inlined functions, whose names are their own.
func visitOwn(message proto.Message, f func(*pg.Node) bool) {
	Visit(message, func(n *pg.Node) bool {
		if args := inlinedArguments(n.GetSelectStmt()); args != nil {
			visitOwn(args, f)
			return false
		}
		return f(n)
	})
}

// aliasesIn returns the table names that syntax itself introduces, and the column names that it may use bare.
func aliasesIn(syntax proto.Message) map[string]bool {
	inner := map[string]bool{}
	visitOwn(syntax, func(n *pg.Node) bool {
		for _, alias := range []*pg.Alias{
			n.GetRangeVar().GetAlias(), n.GetRangeSubselect().GetAlias(), n.GetRangeFunction().GetAlias(), n.GetJoinExpr().GetAlias(),
			n.GetJoinExpr().GetJoinUsingAlias(), n.GetRangeTableFunc().GetAlias(), n.GetJsonTable().GetAlias(),
		} {
			inner[alias.GetAliasname()] = true
		}
		if n.GetRangeVar().GetAlias() == nil {
			inner[n.GetRangeVar().GetRelname()] = true
		}
		for _, name := range Names(n.GetJoinExpr().GetUsingClause()) {
			inner[name] = true
		}
		return true
	})
	return inner
}

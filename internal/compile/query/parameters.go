package query

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// inlinedArguments returns the SELECT of the arguments if query stands for a call, and nil otherwise.
func inlinedArguments(query *pg.SelectStmt) *pg.SelectStmt {
	if from := query.GetFromClause(); len(from) > 0 && from[0].GetRangeSubselect().GetAlias().GetAliasname() == CallAlias {
		return from[0].GetRangeSubselect().Subquery.GetSelectStmt()
	}
	return nil
}

// parameters returns the scope of an inlined body, and the arguments that its columns stand for.
func (b *binder) parameters(call *pg.SelectStmt, s *scope) (*scope, algebra.Substitution) {
	params, arguments := table{name: CallAlias}, algebra.Substitution{}
	var values []*algebra.Expr
	for _, target := range inlinedArguments(call).TargetList {
		values = append(values, asStored(b.expr(target.GetResTarget().Val, s)))
	}
	for i, name := range Names(call.FromClause[0].GetRangeSubselect().Alias.Colnames) {
		col := b.NewCol(name, b.Types(b.typeOnly(values[i]))[0])
		params.fields, arguments[col] = append(params.fields, field{name: name, col: col}), values[i].InPlaceOf(col)
	}
	return &scope{from: relation{tables: []table{params}}}, arguments
}

// typeOnly returns an expression of the same type that PostgreSQL can read, while e has calls that are yet to
// become operators.
func (b *binder) typeOnly(e *algebra.Expr) *algebra.Expr {
	return e.Rewrite(func(part *algebra.Expr) *algebra.Expr {
		var value *algebra.Expr
		switch part.Op {
		case opSubquery:
			sub := part.Detail.(*subquery)
			switch sub.kind {
			case pg.SubLinkType_EXPR_SUBLINK:
				return asDeclared(sub.result.fields[0].col)
			case pg.SubLinkType_ARRAY_SUBLINK:
				return algebra.SQL("ARRAY[%s]", asDeclared(sub.result.fields[0].col))
			default:
				return algebra.True()
			}
		case opAggregate:
			value = callText(part)
		case opWindow:
			value = part.Args[0]
		case opGrouping:
			return algebra.Text("0")
		default:
			return nil
		}
		return asDeclared(b.ColsFor(b.typeOnly(value))[0])
	})
}

// inlinedValue binds a call in an expression.
func (b *binder) inlinedValue(call *pg.SelectStmt, s *scope) *algebra.Expr {
	params, arguments := b.parameters(call, s)
	return arguments.One(b.expr(call.TargetList[0].GetResTarget().Val, params))
}

// inlinedRows binds a call in FROM.
func (b *binder) inlinedRows(call *pg.SelectStmt, s *scope) relation {
	params, arguments := b.parameters(call, s)
	r := b.fromItem(call.FromClause[1], params)
	arguments.Tree(r.node)
	return r
}

// checkArguments refuses arguments that would mean something else in the subquery that an inlined call is as text.
func (b *binder) checkArguments(args *pg.SelectStmt) {
	visitOutputs(args, func(n *pg.Node) bool {
		if b.makesRows(n) || b.aggregates(n) && !Contains(n, func(n *pg.Node) bool { return n.GetColumnRef() != nil }) {
			giveUp("count(*), a window function or a set function as the argument of a function that reads tables or the clock")
		}
		return true
	})
}

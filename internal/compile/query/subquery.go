package query

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// subquery is a bound subquery in an expression. The expression's arguments are the values that it is
// compared with, then the outer columns that it names, so that GROUP BY can replace both.
type subquery struct {
	kind        pg.SubLinkType
	operator    []string
	result      relation
	outer       algebra.Cols
	nullIsFalse bool
	bindAgain   func() *algebra.Expr
	used        bool
}

func (b *binder) subLink(link *pg.SubLink, n *pg.Node, s *scope) *algebra.Expr {
	if inlinedArguments(link.Subselect.GetSelectStmt()) != nil {
		return b.inlinedValue(link.Subselect.GetSelectStmt(), s)
	}
	if query := link.Subselect.GetSelectStmt(); link.SubLinkType == pg.SubLinkType_EXPR_SUBLINK && b.isOneValue(query) {
		if value := query.TargetList[0].GetResTarget().Val; value.GetCollateClause() != nil {
			return algebra.Implicit(b.expr(value, s))
		}
	}
	if !ReadsTables(link.Subselect) {
		st := &stencil{b: b}
		defer st.restore()
		if link.Testexpr != nil {
			st.cut(link.Testexpr, b.expr(link.Testexpr, s))
		}
		b.cutOuterNames(st, link.Subselect, s)
		e := st.expression(n)
		e.Risky = true
		return e
	}
	sub := &subquery{kind: link.SubLinkType, operator: Names(link.OperName), result: b.selectStmt(link.Subselect.GetSelectStmt(), s)}
	if sub.result.recursive && b.endless {
		giveUp(limitedRecursion) // EXISTS and IN stop at the first match
	}
	sub.bindAgain = func() *algebra.Expr { return b.subLink(link, n, s) }
	if len(sub.operator) == 0 {
		sub.operator = []string{"="}
	}
	if sub.kind == pg.SubLinkType_EXPR_SUBLINK && len(sub.result.fields) > 1 {
		giveUp("a row compared with a subquery")
	}
	if sub.kind == pg.SubLinkType_ARRAY_SUBLINK && len(sub.result.order) == 0 && !atMostOneRow(sub.result.node) {
		b.note("ARRAY(SELECT ...) has no ORDER BY, so its elements may come in any order")
	}
	var args []*algebra.Expr
	if link.Testexpr != nil {
		args = []*algebra.Expr{b.expr(link.Testexpr, s)}
		if link.Testexpr.GetRowExpr() != nil {
			args = args[0].Args
		}
	}
	args = mapExprs(args, asStored)
	sub.outer = algebra.Free(sub.result.node)
	// The text only has to tell this subquery from others.
	e := algebra.List(Deparse(SelectNode(PlainSelect([]*pg.Node{n})))+" ", append(args, sub.outer.Exprs()...), ", ", "")
	e.Op, e.Detail = opSubquery, sub
	return e
}

// instance returns operators that nothing else uses, with the given values for the outer columns.
func (sub *subquery) instance(outer []*algebra.Expr) relation {
	if sub.used {
		sub = sub.bindAgain().Detail.(*subquery)
	}
	sub.used = true
	current := algebra.Substitution{}
	for i, col := range sub.outer {
		current[col] = outer[i]
	}
	current.Tree(sub.result.node)
	return sub.result
}

func (b *binder) joinSubquery(n *algebra.Node, e *algebra.Expr, guards []*algebra.Expr) *algebra.Expr {
	sub := e.Detail.(*subquery)
	tests, outer := e.Args[:len(e.Args)-len(sub.outer)], e.Args[len(e.Args)-len(sub.outer):]
	if slices.ContainsFunc(e.Args, hasSetFunction) {
		giveUp("a set function whose result a subquery takes")
	}
	result := sub.instance(outer)

	join := func(kind algebra.JoinKind, right algebra.Node, cond *algebra.Expr) *algebra.Expr {
		j := &algebra.Join{Kind: kind, L: *n, R: right, Conds: cond.Conjuncts()}
		*n = j
		if len(guards) > 0 {
			j.Guard = algebra.Guarded(guards[:len(guards)-1], guards[len(guards)-1])
		}
		if kind != algebra.Mark {
			return nil
		}
		j.Mark = b.NewCol("matched", algebra.Bool)
		return j.Mark.Expr()
	}
	switch sub.kind {
	case pg.SubLinkType_EXISTS_SUBLINK:
		return join(algebra.Mark, result.node, algebra.And(nil))
	case pg.SubLinkType_ANY_SUBLINK, pg.SubLinkType_ALL_SUBLINK:
		return b.quantified(sub, result, tests, outer, func(right algebra.Node, cond *algebra.Expr) *algebra.Expr {
			return join(algebra.Mark, right, cond)
		})
	case pg.SubLinkType_ARRAY_SUBLINK:
		right, value := b.arrayOf(result)
		join(algebra.Left, right, algebra.And(nil))
		return value
	default:
		right, value := b.scalarOf(result)
		join(algebra.Left, right, algebra.And(nil))
		return value
	}
}

func hasSetFunction(e *algebra.Expr) bool {
	return e.Any(func(part *algebra.Expr) bool { return part.Op == opSet })
}

// quantified binds IN, ANY and ALL. ANY is true if a comparison is true, else NULL if one is NULL, else
// false; ALL is the negation of ANY over the negated comparison.
func (b *binder) quantified(sub *subquery, right relation, tests, outer []*algebra.Expr, mark func(algebra.Node, *algebra.Expr) *algebra.Expr) *algebra.Expr {
	if sub.nullIsFalse {
		return mark(right.node, compare(sub.operator, tests, right.cols()))
	}
	// Each join decorrelates its right side in its own way, so only an uncorrelated one can be shared.
	var decisive, unknown relation
	if len(outer) > 0 {
		decisive, unknown = right, sub.instance(outer)
	} else {
		item := &cte{shared: &algebra.Shared{Root: right.node}, rows: relation{fields: right.fields}}
		decisive, unknown = b.readCTE(item), b.readCTE(item)
	}
	all, operator := sub.kind == pg.SubLinkType_ALL_SUBLINK, sub.operator
	if all && slices.Equal(operator, []string{"<>"}) {
		operator = []string{"="}
	}
	cond := compare(operator, tests, decisive.cols())
	if all && slices.Equal(operator, sub.operator) {
		cond = algebra.SQL("NOT %s", cond)
	}
	found := mark(decisive.node, cond)

	cond = algebra.SQL("%s IS NULL", compare(operator, tests, unknown.cols()))
	if len(tests) == 1 && len(operator) == 1 && slices.Contains(comparisons, operator[0]) && tests[0].Op != algebra.OpRow {
		// A comparison is NULL only for a NULL operand, so two rows at most stand for the whole subquery.
		isNull := algebra.SQL("num_nulls(%s) = 1", unknown.fields[0].col.Expr())
		flag := b.NewCol(isNull.Label(), algebra.Bool)
		flags := &algebra.Project{In: unknown.node, Out: algebra.Cols{flag}, Exprs: []*algebra.Expr{isNull}}
		unknown.node = &algebra.Aggregate{In: flags, Keys: flags.Out}
		cond = algebra.SQL("%s OR num_nulls(%s) = 1", flag.Expr(), tests[0])
	}
	result := algebra.SQL("CASE WHEN %s THEN true WHEN NOT %s THEN false END", found, mark(unknown.node, cond))
	if all {
		return algebra.SQL("NOT %s", result)
	}
	return result
}

func compare(operator []string, tests []*algebra.Expr, cols algebra.Cols) *algebra.Expr {
	symbol := operator[0]
	if len(operator) > 1 {
		symbol = "OPERATOR(" + Quote(operator[0]) + "." + operator[1] + ")"
	}
	pair := func(left, right *algebra.Expr) *algebra.Expr {
		return &algebra.Expr{
			Parts: []string{"", " " + symbol + " ", ""}, Args: []*algebra.Expr{left, right},
			Risky: !slices.Contains(comparisons, operator[len(operator)-1]),
		}
	}
	if len(tests) > 1 && symbol != "=" {
		return pair(algebra.Row(tests), algebra.Row(cols.Exprs()))
	}
	pairs := make([]*algebra.Expr, len(tests))
	for i, test := range tests {
		pairs[i] = pair(test, cols[i].Expr())
		pairs[i].Op = strings.Join(operator, ".")
	}
	return algebra.And(pairs)
}

// scalarOf returns at most one row, and the subquery's value in terms of it.
func (b *binder) scalarOf(r relation) (algebra.Node, *algebra.Expr) {
	value := r.fields[0].col
	if atMostOneRow(r.node) {
		return r.node, asDeclared(value)
	}
	rows, sample := b.NewCol("count(*)", algebra.Bigint), b.Copies(algebra.Cols{value})[0]
	one := &algebra.Aggregate{In: r.node, Calls: []algebra.Call{
		{Func: algebra.Count, Out: rows}, {Func: algebra.Sole, Arg: value, Out: sample},
	}}
	// The first branch raises PostgreSQL's own error for a second row, and only where the value is used.
	e := algebra.SQL("CASE WHEN %s > 1 THEN (SELECT %s FROM generate_series(1, 2)) ELSE %s END", rows.Expr(), asDeclared(sample), asDeclared(sample))
	e.Risky = true
	return one, e
}

func atMostOneRow(n algebra.Node) bool {
	switch n := n.(type) {
	case *algebra.Project:
		return atMostOneRow(n.In)
	case *algebra.Filter:
		return atMostOneRow(n.In)
	case *algebra.TopN:
		return len(n.Keys) == 0 && n.Limit == 1 && !n.Ties
	default: // of the others, only an aggregate with no keys bounds its rows
		return algebra.OneRow(n)
	}
}

func (b *binder) arrayOf(r relation) (algebra.Node, *algebra.Expr) {
	call := algebra.SQL("pg_catalog.array_agg(%s", asDeclared(r.fields[0].col))
	for i, key := range r.order {
		call.Parts[i+1] += map[bool]string{true: " ORDER BY ", false: ", "}[i == 0]
		call.Args, call.Parts = append(call.Args, key.Col.Expr()), append(call.Parts, key.SQL())
	}
	call.Parts[len(call.Args)] += ")"
	out := storable(b.ColsFor(call))
	return &algebra.OrderedAggregate{In: r.node, Out: out, Calls: []*algebra.Expr{call}}, algebra.SQL("COALESCE(%s, '{}')", out[0].Expr())
}

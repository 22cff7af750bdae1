package query

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// beside returns the cross product. Its order is that of a nested loop, which is how PostgreSQL joins a lateral item.
func beside(left, right relation) relation {
	return relation{
		node:      &algebra.Join{L: left.node, R: right.node},
		fields:    slices.Concat(left.fields, right.fields),
		tables:    slices.Concat(left.tables, right.tables),
		order:     slices.Concat(left.order, right.order),
		recursive: left.recursive || right.recursive,
	}
}

func (b *binder) join(syntax *pg.JoinExpr, s *scope) relation {
	left := b.fromItem(syntax.Larg, s)
	right := b.fromItem(syntax.Rarg, &scope{outer: s, from: left})
	r := beside(left, right)

	var conds, merged []*algebra.Expr
	using := Names(syntax.UsingClause)
	for _, name := range using {
		cond, value := b.usingColumn(findField(left.fields, name), findField(right.fields, name), syntax.Jointype)
		conds, merged = append(conds, cond), append(merged, value)
	}
	if syntax.Quals != nil {
		conds = b.expr(syntax.Quals, &scope{outer: s, from: r}).Conjuncts()
	}

	switch syntax.Jointype {
	case pg.JoinType_JOIN_LEFT:
		r.node = b.outerJoin(algebra.Left, left.node, right.node, conds)
	case pg.JoinType_JOIN_RIGHT:
		r.node = b.outerJoin(algebra.Left, right.node, left.node, conds)
	case pg.JoinType_JOIN_FULL:
		r.node = b.outerJoin(algebra.Full, left.node, right.node, conds)
	default:
		r.node = b.where(r.node, conds)
	}

	var cols algebra.Cols
	r.node, cols = b.compute(r.node, merged)
	var shared []field
	for i, name := range using {
		shared = append(shared, field{name: name, col: cols[i]})
	}
	r.fields = slices.Concat(shared, slices.DeleteFunc(r.fields, func(f field) bool { return slices.Contains(using, f.name) }))
	if syntax.JoinUsingAlias != nil {
		named := b.alias(relation{node: r.node, fields: shared}, "", syntax.JoinUsingAlias, nil)
		r.node, r.tables = named.node, append(r.tables, named.tables...)
	}
	if syntax.Alias != nil {
		return b.alias(r, "", syntax.Alias, nil)
	}
	return r
}

// usingColumn returns the condition for one name of USING, and the value that the name then has.
func (b *binder) usingColumn(left, right *algebra.Col, kind pg.JoinType) (cond, value *algebra.Expr) {
	cond = algebra.SQL("%s = %s", left.Expr(), right.Expr())
	cond.Op = "="
	value = algebra.SQL("COALESCE(%s, %s)", left.Expr(), right.Expr())
	if kind == pg.JoinType_JOIN_FULL {
		return cond, value
	}
	common := b.Types(value)[0]
	// An inner join shows the side that needs no conversion, the left one if it can.
	if kind == pg.JoinType_JOIN_RIGHT ||
		kind == pg.JoinType_JOIN_INNER && left.Type.Declared != common.Declared && right.Type.Declared == common.Declared {
		return cond, convert(right, common)
	}
	return cond, convert(left, common)
}

func convert(col *algebra.Col, to algebra.Type) *algebra.Expr {
	if col.Type.Name == to.Name && col.Type.Collation == to.Collation {
		return col.Expr()
	}
	return algebra.Cast(col.Expr(), to)
}

// outerJoin computes each subquery of the ON clause beside the side whose columns it names.
func (b *binder) outerJoin(kind algebra.JoinKind, left, right algebra.Node, conds []*algebra.Expr) algebra.Node {
	join := &algebra.Join{Kind: kind, L: left, R: right}
	a := &attachment{binder: b}
	a.side = func(e *algebra.Expr) *algebra.Node {
		side := &join.R
		switch used := algebra.Uses(e); {
		case len(used.And(join.R.Cols())) == 0:
			side = &join.L
		case len(used.And(join.L.Cols())) > 0 && kind == algebra.Full:
			giveUp("a FULL JOIN whose ON clause has a subquery on both sides")
		}
		return side
	}
	join.Conds = a.attach(algebra.And(conds), nil).Conjuncts()
	return join
}

func (b *binder) where(n algebra.Node, conds []*algebra.Expr) algebra.Node {
	for _, cond := range conds {
		if sub, ok := cond.Detail.(*subquery); ok && sub.kind == pg.SubLinkType_ANY_SUBLINK {
			sub.nullIsFalse = true
		}
	}
	conds = b.attachAll(&n, conds)
	return algebra.Where(n, conds)
}

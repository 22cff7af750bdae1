package query

import (
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

func (b *binder) setOperation(query *pg.SelectStmt, s *scope) relation {
	sides := []relation{b.selectStmt(query.Larg, s), b.selectStmt(query.Rarg, s)}
	r, union := b.unionAll(sides)
	if len(r.fields) == 0 && (query.Op != pg.SetOperation_SETOP_UNION || !query.All) {
		giveUp("a set operation with no columns")
	}
	switch {
	case query.Op != pg.SetOperation_SETOP_UNION:
		r.node = b.countSides(union, query.Op == pg.SetOperation_SETOP_INTERSECT, query.All)
	case !query.All:
		r.node = &algebra.Aggregate{In: union, Keys: union.Out}
	}
	for _, item := range query.SortClause {
		place := item.GetSortBy().Node.GetAConst().GetIval().GetIval()
		if place == 0 {
			giveUp("a set operation ordered by an expression")
		}
		r.order = append(r.order, sortKey(r.fields[place-1].col, item.GetSortBy()))
	}
	return r
}

// unionAll converts the branches to their common types and puts them together.
func (b *binder) unionAll(branches []relation) (relation, *algebra.Union) {
	common := make([]*algebra.Expr, len(branches[0].fields))
	for i := range common {
		var values []*algebra.Expr
		for _, branch := range branches {
			values = append(values, branch.fields[i].col.Expr())
		}
		common[i] = algebra.List("COALESCE(", values, ", ", ")")
	}
	union := &algebra.Union{Out: b.ColsFor(common...)}
	r := relation{node: union}
	for i, col := range union.Out {
		col.Label = branches[0].fields[i].name
		r.fields = append(r.fields, field{col.Label, col})
	}
	for _, branch := range branches {
		converted := &algebra.Project{In: branch.node, Out: b.Copies(union.Out)}
		for i, f := range branch.fields {
			converted.Exprs = append(converted.Exprs, convert(f.col, union.Out[i].Type))
		}
		union.Ins, union.From = append(union.Ins, converted), append(union.From, converted.Out)
	}
	return r, union
}

// countSides counts each row in both branches, l and r, and keeps min(l, r) or l - r copies of it.
func (b *binder) countSides(union *algebra.Union, intersect, all bool) algebra.Node {
	keys := union.Out
	counts := &algebra.Aggregate{In: union, Keys: keys}
	flags := algebra.Cols{b.NewCol("left", algebra.Bool), b.NewCol("right", algebra.Bool)}
	union.Out = union.Out.Plus(flags...)
	for side, flag := range flags {
		values := []*algebra.Expr{algebra.Null(algebra.Bool), algebra.Null(algebra.Bool)}
		values[side] = algebra.Text("true")
		own := b.Copies(flags)
		union.Ins[side], union.From[side] = algebra.Extend(union.Ins[side], own, values), union.From[side].Plus(own...)
		counts.Calls = append(counts.Calls, algebra.Call{Func: algebra.Count, Arg: flag, Out: b.NewCol("count("+flag.Label+")", algebra.Bigint)})
	}
	left, right := counts.Calls[0].Out.Expr(), counts.Calls[1].Out.Expr()
	times := algebra.SQL("%s - %s", left, right)
	if intersect {
		times = algebra.SQL("LEAST(%s, %s)", left, right)
	}
	cond := algebra.SQL("%s > 0", times)
	if !all && !intersect {
		cond = algebra.SQL("%s = 0", right)
	}
	kept := algebra.Where(counts, []*algebra.Expr{cond})
	if all {
		kept = &algebra.Repeat{In: kept, Times: times}
	}
	return algebra.Keep(kept, keys)
}

// values binds a VALUES list that has subqueries, as a union of its rows.
func (b *binder) values(query *pg.SelectStmt, s *scope) relation {
	if len(query.SortClause) > 0 {
		giveUp("an ordered VALUES list with subqueries")
	}
	var rows []relation
	for _, list := range query.ValuesLists {
		row := plainSelect(list.GetList().Items)
		for i, target := range row.TargetList {
			target.GetResTarget().Name = "column" + strconv.Itoa(i+1)
		}
		rows = append(rows, b.selectStmt(row, s))
	}
	r, _ := b.unionAll(rows)
	return r
}

package query

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

func (b *binder) setOperation(query *pg.SelectStmt, s *scope) relation {
	r := b.combine(query, b.branches(query, s))
	if len(query.SortClause) > 0 {
		r.order, r.recursive = nil, false
	}
	for _, item := range query.SortClause {
		place := item.GetSortBy().Node.GetAConst().GetIval().GetIval()
		if place == 0 {
			giveUp("a set operation ordered by an expression")
		}
		key := direction(item.GetSortBy())
		key.Col = r.fields[place-1].col
		r.order = append(r.order, key)
	}
	return r
}

// merges reports whether a side of a UNION is itself a UNION that can be flattened into it.
func merges(query, side *pg.SelectStmt) bool {
	return query.Op == pg.SetOperation_SETOP_UNION && side.Op == query.Op && (side.All || !query.All) &&
		side.WithClause == nil && side.SortClause == nil && side.LimitCount == nil && side.LimitOffset == nil
}

// branches binds the SELECTs of a set operation, and of the unions that merge with it.
func (b *binder) branches(query *pg.SelectStmt, s *scope) []relation {
	var all []relation
	for _, side := range []*pg.SelectStmt{query.Larg, query.Rarg} {
		if merges(query, side) {
			all = append(all, b.branches(side, s)...)
		} else {
			all = append(all, b.selectStmt(side, s))
		}
	}
	return all
}

func countBranches(query, side *pg.SelectStmt) int {
	if !merges(query, side) {
		return 1
	}
	return countBranches(side, side.Larg) + countBranches(side, side.Rarg)
}

// combine applies a set operation to its branches. PostgreSQL converts them pair by pair, which shows only where
// a value is converted twice, or compared before it is converted.
func (b *binder) combine(query *pg.SelectStmt, branches []relation) relation {
	keepsAll := query.Op == pg.SetOperation_SETOP_UNION && query.All
	if types := mostTypes(branches); len(branches) > 2 && (types > 2 || types > 1 && !keepsAll) {
		left := countBranches(query, query.Larg)
		side := func(syntax *pg.SelectStmt, own []relation) relation {
			if len(own) == 1 {
				return own[0]
			}
			return b.combine(syntax, own)
		}
		branches = []relation{side(query.Larg, branches[:left]), side(query.Rarg, branches[left:])}
	}
	r, union := b.unionAll(branches)
	switch {
	case keepsAll:
		r.order = b.appendOrder(union, branches)
		r.recursive = slices.ContainsFunc(branches, func(branch relation) bool { return branch.recursive })
	case len(r.fields) == 0:
		giveUp("a set operation with no columns")
	case query.Op == pg.SetOperation_SETOP_UNION:
		r.node = &algebra.Aggregate{In: union, Keys: union.Out}
	default:
		r.node = b.countSides(union, query.Op == pg.SetOperation_SETOP_INTERSECT, query.All)
	}
	return r
}

// mostTypes counts the types that the branches give a column, for the column with the most.
func mostTypes(branches []relation) int {
	most := 0
	for i := range branches[0].fields {
		types := map[[2]string]bool{}
		for _, branch := range branches {
			types[[2]string{branch.fields[i].col.Type.Name, branch.fields[i].col.Type.Collation}] = true
		}
		most = max(most, len(types))
	}
	return most
}

// unionAll converts the branches to their common types and puts them together.
func (b *binder) unionAll(branches []relation) (relation, *algebra.Union) {
	common := make([]*algebra.Expr, len(branches[0].fields))
	for i := range common {
		var values, all []*algebra.Expr
		seen := map[algebra.Type]bool{}
		for _, branch := range branches {
			f := branch.fields[i]
			all = append(all, f.col.Expr())
			if f.collated {
				values = append(values, collate(asDeclared(f.col), f.col.Type))
			} else if !seen[f.col.Type] {
				values, seen[f.col.Type] = append(values, asDeclared(f.col)), true
			}
		}
		common[i] = algebra.List("COALESCE(", values, ", ", ")")
		common[i].Scale = commonScale(all)
	}
	union := &algebra.Union{Out: b.ColsFor(common...)}
	r := relation{node: union}
	for i, col := range union.Out {
		col.Label, col.Distinct = branches[0].fields[i].name, 0
		r.fields = append(r.fields, field{name: col.Label, col: col})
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
		row := PlainSelect(list.GetList().Items)
		for i, target := range row.TargetList {
			target.GetResTarget().Name = "column" + strconv.Itoa(i+1)
		}
		rows = append(rows, b.selectStmt(row, s))
	}
	r, union := b.unionAll(rows)
	r.order = b.appendOrder(union, rows)
	return r
}

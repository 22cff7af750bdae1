package query

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// orderedSetCall binds mode(), and a percentile whose fractions are literals. It returns nil for any other call.
func (b *binder) orderedSetCall(call *pg.FuncCall, s *scope) *algebra.Expr {
	name := Builtin(call.Funcname)
	if !slices.Contains([]string{"mode", "percentile_cont", "percentile_disc"}, name) || call.AggOrder[0].GetSortBy().SortbyDir == pg.SortByDir_SORTBY_USING {
		return nil
	}
	sort := call.AggOrder[0].GetSortBy()
	key := orderKey(sort, asStored(b.expr(sort.Node, s)))
	detail, direct := aggregateCall{name: name, desc: key.Desc}, ""
	if name != "mode" {
		fractions, isArray := fractionsIn(call.Args[0])
		if fractions == nil {
			return nil
		}
		direct, detail.rule = b.expr(call.Args[0], s).String(), percentileRule(fractions, isArray, name == "percentile_cont", key.Desc)
	}
	e := b.filtered("pg_catalog."+name+"("+direct+") WITHIN GROUP (ORDER BY ", key.Value, key.SQL()+")", call, s)
	e.Detail = detail
	return e
}

// literalText returns a literal as it is written, under casts that do not round it, or nothing.
func literalText(n *pg.Node) string {
	for ; n.GetTypeCast() != nil; n = n.GetTypeCast().Arg {
		if cast := n.GetTypeCast(); len(cast.TypeName.Typmods) > 0 || !slices.Contains([]string{"float8", "numeric"}, Builtin(cast.TypeName.Names)) &&
			(castTarget(cast) != "int4" || cast.Arg.GetAConst().GetSval() == nil) {
			return ""
		}
	}
	value := n.GetAConst()
	if value.GetIval() != nil {
		return strconv.Itoa(int(value.GetIval().Ival))
	}
	return value.GetFval().GetFval() + value.GetSval().GetSval()
}

// fractionsIn returns the one number from 0 to 1 that n is, or those of a flat array. It returns nil for anything else.
func fractionsIn(n *pg.Node) (fractions []string, isArray bool) {
	fractions = []string{literalText(n)}
	for n.GetTypeCast() != nil && slices.Contains([]string{"float8[]", "numeric[]"}, castTarget(n.GetTypeCast())) && len(n.GetTypeCast().TypeName.Typmods) == 0 {
		n = n.GetTypeCast().Arg
	}
	if elements := n.GetAArrayExpr().GetElements(); elements != nil {
		fractions, isArray = nil, true
		for _, element := range elements {
			fractions = append(fractions, literalText(element))
		}
	} else if list, ok := strings.CutPrefix(fractions[0], "{"); ok {
		fractions, isArray = strings.Split(strings.TrimSuffix(list, "}"), ","), true
	}
	for _, text := range fractions {
		if value, err := strconv.ParseFloat(text, 64); err != nil || !(value >= 0 && value <= 1) {
			return nil, false
		}
	}
	return fractions, isArray
}

// percentileRule picks the values at the positions that PostgreSQL does, and has it interpolate between two.
func percentileRule(fractions []string, isArray, continuous, desc bool) accumulatorRule {
	return func(a *accumulators, x *algebra.Col) *algebra.Expr {
		if !x.Type.Comparable() || isArray && strings.HasSuffix(x.Type.Name, "[]") || continuous && x.Type.Name != "double precision" && x.Type.Name != "interval" {
			return nil
		}
		at := func(formula string) *algebra.Expr {
			return a.addAt(algebra.Nth, algebra.Position{Formula: formula, Desc: desc}, x.Expr(), x.Type)
		}
		var values []*algebra.Expr
		for _, text := range fractions {
			fraction := "'" + text + "'::float8"
			if !continuous {
				values = append(values, at("GREATEST(ceil("+fraction+" * %s), 1)"))
				continue
			}
			place := fraction + " * (%s - 1)"
			between := algebra.SQL("SELECT pg_catalog.percentile_cont("+place+" - floor("+place+")) WITHIN GROUP (ORDER BY v"+algebra.Direction{Desc: desc, NullsFirst: desc}.SQL()+
				") FROM (VALUES (%s), (%s)) ends(v)", a.count(x), a.count(x), at("floor("+place+") + 1"), at("ceil("+place+") + 1"))
			between.Risky, between.OnlyOverflows = x.Type.Name == "interval", true
			values = append(values, between)
		}
		if !isArray {
			return values[0]
		}
		return algebra.SQL("CASE WHEN %s > 0 THEN %s END", a.count(x), algebra.List("ARRAY[", values, ", ", "]"))
	}
}

// mode is the first of a group's values, by how often each occurs. NULL counts as never.
func (b *binder) mode(g grouping) algebra.Node {
	call := g.calls[0]
	in, values := b.compute(g.in, []*algebra.Expr{filteredArgument(call, call.Args[0])})
	count := b.NewCol("count("+values[0].Label+")", algebra.Bigint)
	first := &algebra.TopN{
		In:   &algebra.Aggregate{In: in, Keys: g.keys.Plus(values...), Calls: []algebra.Call{{Func: algebra.Count, Arg: values[0], Out: count}}},
		Keys: g.keys, Limit: 1,
		Order: []algebra.SortKey{{Col: count, Direction: algebra.Direction{Desc: true}}, {Col: values[0], Direction: algebra.Direction{Desc: call.Detail.(aggregateCall).desc}}},
	}
	return &algebra.Project{In: first, Out: slices.Concat(g.keys, g.results), Exprs: slices.Concat(g.keys, values).Exprs()}
}

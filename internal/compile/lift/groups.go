package lift

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// groups gives the summary the SELECT's own groups, divided by all that its parameters are compared with.
func (b *builder) groups() {
	q := b.query
	b.grouping, b.s.Grouped = true, true
	b.filter()
	own, inSets := printed.GroupKeys(q)
	keys, whole := map[string]*pg.Node{}, []string{}
	for _, key := range own {
		if keys[printed.ValueText(key)] = key; b.varies(key) {
			b.parts(key)
		} else if b.needsRows(key) {
			whole = append(whole, b.column(b.bare(key), b.outputName(key)))
		}
	}
	if len(own) > 0 && len(b.s.Groups()) == 0 {
		stuck(own[0], "is all that the query groups by")
	}
	aggregates, others := b.outputs(keys, inSets)
	for _, call := range aggregates {
		if filter := call.GetFuncCall().GetAggFilter(); b.varies(filter) {
			b.parts(filter)
			b.Totals = true
		}
	}
	for _, key := range b.Keys {
		whole = append(whole, key.Column)
	}
	b.Totals = b.Totals || inSets || slices.ContainsFunc(b.s.Groups(), func(name string) bool { return !slices.Contains(whole, name) })
	b.grouping = false
	for _, n := range others {
		b.keep(n, len(own) == 0)
	}
	for _, call := range aggregates {
		if b.checkArguments(call); b.Totals {
			b.total(call)
		} else {
			b.stored(call, len(own) == 0)
		}
	}
	switch {
	case b.Totals:
	case len(own) == 0: // the result has its row even if the summary has none
		one := printed.Subquery(query.PlainSelect(nil), "one", nil)
		q.FromClause = []*pg.Node{pg.MakeJoinExprNode(pg.JoinType_JOIN_LEFT, one, b.source, cmp.Or(q.WhereClause, query.ValueTemplate("true")))}
		q.WhereClause, q.HavingClause = q.HavingClause, nil
	default:
		q.WhereClause, q.GroupClause, q.HavingClause = printed.And(q.WhereClause, q.HavingClause), nil, nil
	}
	if len(b.s.columns) == 0 {
		b.s.add(query.ValueTemplate("count(*)"), "", false)
	}
}

// outputName returns the name under which the SELECT shows a calculated value, or nothing.
func (b *builder) outputName(value *pg.Node) string {
	for _, target := range b.query.TargetList {
		if t := target.GetResTarget(); value.GetColumnRef() == nil && printed.ValueText(t.Val) == printed.ValueText(value) {
			return t.Name
		}
	}
	return ""
}

// outputs puts the read's grouping keys in the place of the SELECT's. It returns the aggregates, and all else that needs rows.
func (b *builder) outputs(keys map[string]*pg.Node, inSets bool) (aggregates, others []*pg.Node) {
	printed.VisitOwn(printed.Outputs(b.query), func(n *pg.Node) bool {
		if !query.IsExpression(n) && n.GetAArrayExpr() == nil {
			return true
		}
		switch key := keys[printed.ValueText(n)]; {
		case key != nil:
			n.Node = proto.CloneOf(key).Node
		case b.IsAggregate(n):
			aggregates = append(aggregates, n)
		case n.GetColumnRef() != nil || n.GetSubLink() != nil && b.needsRows(n.GetSubLink().Subselect) || n.GetGroupingFunc() != nil && !inSets:
			others = append(others, n)
		default:
			return true
		}
		return false
	})
	return aggregates, others
}

// keep stores a value of a group that is no aggregate: a column that depends on a primary key, or a subquery.
func (b *builder) keep(n *pg.Node, isTotal bool) {
	switch {
	case b.varies(n):
		stuck(b.parameter(query.List(n)), notCompared)
	case isTotal || b.Totals && n.GetColumnRef() == nil:
		stuck(n, "cannot be totalled again")
	}
	if b.column(n, ""); b.Totals {
		b.query.GroupClause = append(b.query.GroupClause, proto.CloneOf(n))
	}
}

func (b *builder) checkArguments(call *pg.Node) {
	own := proto.CloneOf(call)
	if own.GetFuncCall() != nil {
		own.GetFuncCall().AggFilter = nil
	}
	if b.varies(own) {
		stuck(b.parameter(query.List(own)), "is in the arguments of an aggregate")
	}
}

// stored reads an aggregate from the one row that the summary has for a group. A total may find none.
func (b *builder) stored(call *pg.Node, isTotal bool) {
	f := call.GetFuncCall()
	name := query.Builtin(f.GetFuncname())
	if isTotal && f != nil && (name == "" || slices.Contains([]string{"rank", "dense_rank", "percent_rank", "cume_dist"}, name)) {
		stuck(call, "may have a value for no rows, which a summary does not store")
	}
	if b.column(call, ""); isTotal && (name == "count" || name == "regr_count") {
		call.Node = query.ValueTemplate("COALESCE($1, 0)", proto.CloneOf(call)).Node
	}
}

// total computes an aggregate from several rows of the summary.
func (b *builder) total(call *pg.Node) {
	f := call.GetFuncCall()
	var filter *pg.Node
	if b.varies(f.GetAggFilter()) {
		filter, f.AggFilter = f.AggFilter, nil
	}
	// over is an aggregate of the summary's column that has a partial result.
	over := func(outer, partial string, args ...*pg.Node) *pg.Node {
		inner := proto.CloneOf(call)
		inner.GetFuncCall().Funcname, inner.GetFuncCall().Args = []*pg.Node{pg.MakeStrNode(partial)}, args
		b.column(inner, "")
		again := query.ValueTemplate(outer+"($1)", inner)
		again.GetFuncCall().AggFilter = proto.CloneOf(filter)
		return again
	}
	switch name := query.Builtin(f.GetFuncname()); {
	case slices.Contains([]string{"min", "max", "bool_and", "bool_or", "every", "bit_and", "bit_or"}, name):
		call.Node = over(name, name, f.Args...).Node
	case f.GetAggDistinct(): // it only needs to know which values a group has
		b.grouping = true
		for _, part := range slices.Concat(f.Args, f.AggOrder, printed.Conjuncts(f.AggFilter)) {
			b.parts(cmp.Or(part.GetSortBy().GetNode(), part))
		}
		f.AggFilter, b.grouping = printed.And(f.AggFilter, filter), false
	case name == "count":
		call.Node = query.ValueTemplate("COALESCE($1, 0)::bigint", over("sum", name, f.Args...)).Node
	case name == "sum" && b.field(call, b.from).Type == "bigint":
		call.Node = query.ValueTemplate("$1::bigint", over("sum", name, f.Args...)).Node
	case name == "sum":
		call.Node = over("sum", name, f.Args...).Node
	case name == "avg":
		value := f.Args[0]
		if b.field(value, b.from).Type == "real" {
			value = query.ValueTemplate("$1::float8", value)
		}
		call.Node = query.ValueTemplate("$1 / $2", over("sum", "sum", value), over("sum", "count", f.Args...)).Node
	default:
		stuck(call, "cannot be totalled again over several values of a parameter")
	}
}

package lift

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// builder turns a SELECT, whose parameters have been raised, into the read, and moves the rest into the summary.
type builder struct {
	*lifter
	*Read
	s    *Summary
	from []*pg.Node
	// grouping is set while the columns that it adds are to be in the summary's GROUP BY.
	grouping bool
	// keys are what WHERE compares for equality, and unequal the first condition that does something else.
	keys    []*pg.Node
	unequal *pg.Node
}

func (l *lifter) newBuilder(s *Summary, q *pg.SelectStmt) *builder {
	if n := l.parameter(query.List(q.FromClause...)); n != nil {
		stuck(n, notCompared)
	}
	fixed, varying := l.split(q.WhereClause)
	input := query.PlainSelect(nil, q.FromClause...)
	if input.WhereClause = printed.And(fixed...); s.query == nil {
		s.query = input
	} else if !s.Grouped || query.Bracketed(input) != query.Bracketed(s.query) {
		stuck(nil, "is made of other rows")
	}
	b := &builder{lifter: l, s: s, from: q.FromClause, Read: &Read{query: q, source: pg.MakeFullRangeVarNode("", l.alias, l.alias, 0)}}
	q.FromClause, q.WhereClause = []*pg.Node{b.source}, printed.And(varying...)
	for _, target := range q.TargetList {
		target.GetResTarget().Name = query.TargetName(target.GetResTarget())
	}
	return b
}

// column puts a column of the summary in the place of an expression, and returns its name.
func (b *builder) column(n *pg.Node, name string) string {
	name = b.s.add(n, name, b.grouping)
	n.Node = query.ColumnRef(b.alias, name).Node
	return name
}

// bare returns the column under a cast that loses nothing, so that one column of the summary serves both.
func (b *builder) bare(n *pg.Node) *pg.Node {
	cast := n.GetTypeCast()
	if cast.GetArg().GetColumnRef() == nil || printed.IsWholeRow(cast.Arg) || len(cast.TypeName.Typmods)+len(cast.TypeName.ArrayBounds) > 0 {
		return n
	}
	from, ok := map[string]string{"text": "character varying", "timestamptz": "date", "timestamp": "date"}[query.Builtin(cast.TypeName.Names)]
	if !ok || b.field(cast.Arg, b.from).Type != from {
		return n
	}
	return cast.Arg
}

// operands returns what an expression compares, if it does. It cannot tell equal values apart.
func operands(n *pg.Node) []*pg.Node {
	e := n.GetAExpr()
	if !slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, query.Builtin(e.GetName())) || e.Kind == pg.A_Expr_Kind_AEXPR_NULLIF {
		return []*pg.Node{n.GetNullTest().GetArg()}
	}
	return []*pg.Node{e.Lexpr, e.Rexpr}
}

// parts makes a column of each largest part of an expression that has no parameter, and returns their names.
func (b *builder) parts(root *pg.Node) (names []string) {
	compared := map[*pg.Node]bool{}
	query.Visit(query.List(root), func(n *pg.Node) bool {
		switch {
		case !query.IsExpression(n) || n.GetRowExpr() != nil && compared[n]:
			return true
		case !b.needsRows(n):
			return false
		case !b.varies(n):
			own := b.bare(n)
			if b.grouping && n != root && !compared[n] && b.field(own, b.from).Loose {
				stuck(b.parameter(query.List(root)), "is in a calculation with "+printed.Plain(n)+", which a group would not keep digit for digit")
			}
			if names = append(names, b.column(own, "")); compared[n] && query.Builtin(n.GetTypeCast().GetTypeName().GetNames()) == "text" {
				n.Node = own.Node // PostgreSQL adds this cast again
			}
			return false
		case n.GetSubLink() != nil && b.needsRows(n.GetSubLink().Subselect):
			stuck(b.parameter(n), notCompared)
		case printed.IsWindow(n) || printed.Calls(n, b.Sets):
			stuck(b.parameter(n), "is in a window or a set function")
		case b.grouping && hasCollate(n):
			stuck(b.parameter(n), "is compared under a collation of its own")
		}
		for _, operand := range operands(n) {
			compared[operand] = true
		}
		return true
	})
	return names
}

// filter moves what WHERE compares into the summary.
func (b *builder) filter() {
	for _, cond := range printed.Conjuncts(b.query.WhereClause) {
		if key, value := b.equality(cond); key != nil {
			b.keys, b.keyValues = append(b.keys, proto.CloneOf(b.bare(key))), append(b.keyValues, value)
			b.Keys = append(b.Keys, Key{b.parts(cond)[0], printed.Plain(value)})
		} else if b.needsRows(cond) {
			b.unequal = cmp.Or(b.unequal, proto.CloneOf(cond))
			b.Filters = append(b.Filters, b.parts(cond)...)
		}
	}
}

// rows gives the summary a row for each row of the result.
func (b *builder) rows() {
	q := b.query
	if b.s.sealed {
		stuck(nil, "has no groups")
	}
	b.filter()
	distinctOn := len(q.DistinctClause) > 0 && !printed.IsDistinct(q)
	if b.unequal != nil && (distinctOn || len(printed.Windows(q)) > 0) {
		stuck(b.parameter(query.List(b.unequal)), "picks the rows of a window or of DISTINCT ON, and not by equality")
	}
	for _, key := range slices.Backward(b.keys) {
		b.divide(q, key)
	}
	if b.s.query.WindowClause, q.WindowClause = q.WindowClause, nil; distinctOn {
		b.s.query.DistinctClause, q.DistinctClause = q.DistinctClause, nil
		b.s.query.SortClause = proto.CloneOf(query.List(q.SortClause...)).Items
	}
	if n := b.parameter(b.s.query); n != nil {
		stuck(n, "is in a window or in DISTINCT ON")
	}
	for _, target := range q.TargetList {
		if t := target.GetResTarget(); !b.varies(t.Val) && b.needsRows(t.Val) {
			b.column(t.Val, t.Name)
		} else {
			b.parts(t.Val)
		}
	}
	for _, by := range q.SortClause {
		b.parts(by.GetSortBy().Node)
	}
}

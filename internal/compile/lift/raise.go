package lift

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
	"github.com/summaryctl/summaryctl/internal/compile/printed"
	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// equality splits a comparison of something in the rows with a value that only depends on parameters.
func (l *lifter) equality(n *pg.Node) (column, value *pg.Node) {
	e := n.GetAExpr()
	if e.GetKind() != pg.A_Expr_Kind_AEXPR_OP || query.Builtin(e.Name) != "=" {
		return nil, nil
	}
	if column, value = e.Lexpr, e.Rexpr; l.varies(column) {
		column, value = value, column
	}
	if l.varies(column) || !l.varies(value) || !query.IsExpression(column) || !l.needsRows(column) || l.needsRows(value) || column.GetRowExpr() != nil || hasCollate(value) {
		return nil, nil
	}
	return column, value
}

func hasCollate(n *pg.Node) bool {
	return query.Contains(query.List(n), func(n *pg.Node) bool { return n.GetCollateClause() != nil })
}

// values lists, with their texts, those that something under some syntax is compared with.
func (l *lifter) values(syntax proto.Message) (texts []string, values []*pg.Node) {
	query.Visit(syntax, func(n *pg.Node) bool {
		if _, value := l.equality(n); value != nil && !slices.Contains(texts, printed.ValueText(value)) {
			texts, values = append(texts, printed.ValueText(value)), append(values, proto.CloneOf(value))
		}
		return true
	})
	return texts, values
}

// raise moves the parameters of a SELECT's FROM clause and of its subqueries into its WHERE, as far as it can.
func (l *lifter) raise(q *pg.SelectStmt) {
	l.hoist(q)
	_, values := l.values(q)
	for _, value := range values {
		l.pin(q, value)
	}
}

// hoist moves the conditions of inner joins that have parameters into WHERE.
func (l *lifter) hoist(q *pg.SelectStmt) {
	for _, item := range printed.Items(q) {
		join := item.GetJoinExpr()
		if join.GetJointype() != pg.JoinType_JOIN_INNER || !l.varies(join.Quals) || item.Outer != nil || len(item.Hiders) > 0 || join.Alias != nil {
			continue
		}
		fixed, varying := l.split(join.Quals)
		join.Quals, q.WhereClause = cmp.Or(printed.And(fixed...), query.ValueTemplate("true")), printed.And(q.WhereClause, printed.And(varying...))
	}
}

func (l *lifter) split(cond *pg.Node) (fixed, varying []*pg.Node) {
	for _, part := range printed.Conjuncts(cond) {
		if l.varies(part) {
			varying = append(varying, part)
		} else {
			fixed = append(fixed, part)
		}
	}
	return fixed, varying
}

// pin looks for a condition in WHERE that says key = value, and returns it. In the rows that pass it the key can stand for
// the value, so it takes its place in all other equalities.
func (l *lifter) pin(q *pg.SelectStmt, value *pg.Node) (anchor *pg.Node) {
	text := printed.ValueText(value)
	for _, item := range printed.Items(q) {
		if item.Select() == nil || printed.NamesWholeRow(q, printed.Alias(item.Node)) {
			continue
		} else if texts, _ := l.values(item.Node); slices.Contains(texts, text) {
			l.exposeItem(q, item, value)
		}
	}
	anchor, from := l.anchor(q, text)
	if anchor == nil {
		return nil
	}
	key, _ := l.equality(anchor)
	var others []*pg.Node
	find := func(n *pg.Node) bool {
		if _, other := l.equality(n); other != nil && n != anchor && printed.ValueText(other) == text {
			others = append(others, other)
		}
		return true
	}
	query.Visit(query.List(slices.Concat(q.FromClause, printed.Conjuncts(q.WhereClause))...), find)
	printed.VisitOwn(printed.Outputs(q), func(n *pg.Node) bool {
		if link := n.GetSubLink(); link != nil {
			query.Visit(link.Subselect, find)
		}
		return true
	})
	// Under a collation that ignores case, what equals the key need not equal the value.
	loose := false
	if len(others) == 0 || from == nil || algebra.Try(func() { loose = l.field(key, from).Loose }) != nil || loose {
		return anchor
	}
	for _, other := range others {
		other.Node = proto.CloneOf(key).Node
	}
	for _, item := range printed.Items(q) {
		if item.Select() != nil && len(printed.Free(item.GetRangeSubselect().Subquery)) > 0 {
			item.GetRangeSubselect().Lateral = true
		}
	}
	return anchor
}

// anchor returns the comparison with a value whose key comes first in FROM. It also returns the items that the key is made
// of, unless an outer join may put NULLs in their place.
func (l *lifter) anchor(q *pg.SelectStmt, text string) (anchor *pg.Node, from []*pg.Node) {
	items := printed.Items(q)
	best := len(items) + 1
	for _, cond := range printed.Conjuncts(q.WhereClause) {
		key, value := l.equality(cond)
		if key == nil || printed.ValueText(value) != text {
			continue
		}
		last, own := 0, []*pg.Node(nil)
		for _, ref := range printed.Free(key) {
			at := slices.IndexFunc(items, func(item printed.Item) bool { return printed.Alias(item.Node) == printed.Qualifier(ref) })
			if at < 0 || items[at].Outer != nil || items[at].GetJoinExpr() != nil {
				last = len(items)
			} else if last = max(last, at); !slices.Contains(own, items[at].Node) {
				own = append(own, items[at].Node)
			}
		}
		if last == len(items) || query.ReadsTables(query.List(key)) {
			last, own = len(items), nil
		}
		if last < best {
			best, anchor, from = last, cond, own
		}
	}
	return anchor, from
}

// exposeItem has a subquery in FROM give its rows for all values, with a column by which its reader picks them.
func (l *lifter) exposeItem(q *pg.SelectStmt, item printed.Item, value *pg.Node) {
	inner, taken := proto.CloneOf(item.Select()), item.Columns()
	// USING would find a second column of the same name.
	for _, other := range printed.Items(q) {
		taken = append(taken, query.Names(other.GetJoinExpr().GetUsingClause())...)
	}
	name := l.expose(inner, value, taken)
	if name != "" && item.Filter(q, query.ValueTemplate("$1 = $2", query.ColumnRef(printed.Alias(item.Node), name), proto.CloneOf(value))) {
		item.GetRangeSubselect().Subquery = query.SelectNode(inner)
	}
}

// expose makes a SELECT give its rows for all values, and returns the name of a new last column that has the value. It returns
// nothing if it cannot, and the SELECT is then spoilt.
func (l *lifter) expose(q *pg.SelectStmt, value *pg.Node, taken []string) string {
	if q.WithClause != nil || q.LimitCount != nil || !skipsNothing(q) {
		return ""
	} else if q.Larg != nil {
		if l.expose(q.Rarg, value, taken) == "" {
			return ""
		}
		return l.expose(q.Larg, value, taken)
	}
	l.raise(q)
	anchor := l.pin(q, value)
	if keys, inSets := printed.GroupKeys(q); anchor == nil || l.IsGrouped(q) && (len(keys) == 0 || inSets) {
		return "" // a total has a row even for a value that has none
	}
	key, _ := l.equality(anchor)
	q.WhereClause = printed.And(slices.DeleteFunc(printed.Conjuncts(q.WhereClause), func(n *pg.Node) bool { return n == anchor })...)
	if texts, _ := l.values(q); slices.Contains(texts, printed.ValueText(value)) {
		return ""
	}
	l.divide(q, key)
	name := unused(nameFor(key), slices.Concat(taken, printed.OutputNames(q)))
	printed.AddColumn(q, name, key)
	return name
}

// divide keeps the rows of each key apart in a SELECT's groups, windows and DISTINCT ON.
func (l *lifter) divide(q *pg.SelectStmt, key *pg.Node) {
	text := printed.ValueText(key)
	first := func(list []*pg.Node) []*pg.Node {
		if slices.ContainsFunc(list, func(n *pg.Node) bool { return printed.ValueText(n) == text }) {
			return list
		}
		return append([]*pg.Node{proto.CloneOf(key)}, list...)
	}
	if l.IsGrouped(q) {
		q.GroupClause = first(q.GroupClause)
	}
	for _, window := range printed.Windows(q) {
		window.PartitionClause = first(window.PartitionClause)
	}
	if before := len(q.DistinctClause); before > 0 && !printed.IsDistinct(q) {
		if q.DistinctClause = first(q.DistinctClause); len(q.DistinctClause) > before && len(q.SortClause) > 0 {
			by := pg.MakeSortByNode(proto.CloneOf(key), pg.SortByDir_SORTBY_DEFAULT, pg.SortByNulls_SORTBY_NULLS_DEFAULT, 0)
			q.SortClause = append([]*pg.Node{by}, q.SortClause...)
		}
	}
}

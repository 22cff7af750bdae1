package printed

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// Item is a part of a FROM clause: a table, a subquery, a function or a join.
type Item struct {
	*pg.Node
	// Outer is the nearest outer join that may fill the item with NULLs.
	Outer *pg.JoinExpr
	// Hiders are the aliases of the joins around it, which hide its own.
	Hiders []*pg.Alias
}

// Items returns the parts of a SELECT's FROM clause from left to right, each join after its sides.
func Items(q *pg.SelectStmt) (items []Item) {
	var add func(Item)
	add = func(item Item) {
		if join := item.GetJoinExpr(); join != nil {
			left, right := Item{join.Larg, item.Outer, item.Hiders}, Item{join.Rarg, item.Outer, item.Hiders}
			if join.Alias != nil {
				left.Hiders = append(slices.Clip(item.Hiders), join.Alias)
				right.Hiders = left.Hiders
			}
			if join.Jointype == pg.JoinType_JOIN_RIGHT || join.Jointype == pg.JoinType_JOIN_FULL {
				left.Outer = join
			}
			if join.Jointype == pg.JoinType_JOIN_LEFT || join.Jointype == pg.JoinType_JOIN_FULL {
				right.Outer = join
			}
			add(left)
			add(right)
		}
		items = append(items, item)
	}
	for _, n := range q.FromClause {
		add(Item{Node: n})
	}
	return items
}

// Filter makes a SELECT read only those rows of one of its FROM items that meet a condition. It returns false, and
// changes nothing, where no WHERE or ON can do that.
func (item Item) Filter(q *pg.SelectStmt, cond *pg.Node) bool {
	switch {
	case len(item.Hiders) > 0:
		return false
	case item.Outer == nil:
		q.WhereClause = And(q.WhereClause, cond)
	case item.Outer.Quals == nil || item.Outer.Jointype == pg.JoinType_JOIN_FULL:
		return false
	default:
		item.Outer.Quals = And(item.Outer.Quals, cond)
	}
	return true
}

// Select returns the SELECT of a subquery, and nil for any other item.
func (item Item) Select() *pg.SelectStmt {
	return item.GetRangeSubselect().GetSubquery().GetSelectStmt()
}

// Columns returns the names by which the query knows the columns of a subquery.
func (item Item) Columns() []string {
	return renamed(OutputNames(item.Select()), item.GetRangeSubselect().Alias)
}

func renamed(names []string, alias *pg.Alias) []string {
	names = slices.Clone(names)
	copy(names, query.Names(alias.GetColnames()))
	return names
}

func aliasOf(n *pg.Node) *pg.Alias {
	return cmp.Or(n.GetRangeVar().GetAlias(), n.GetRangeSubselect().GetAlias(), n.GetRangeFunction().GetAlias(), n.GetJoinExpr().GetAlias(),
		n.GetJoinExpr().GetJoinUsingAlias(), n.GetRangeTableFunc().GetAlias(), n.GetJsonTable().GetAlias())
}

// Alias returns the name by which a query knows a FROM item, or nothing.
func Alias(n *pg.Node) string {
	if sample := n.GetRangeTableSample(); sample != nil {
		n = sample.Relation
	}
	return cmp.Or(aliasOf(n).GetAliasname(), n.GetRangeVar().GetRelname())
}

// Qualifier returns the alias in a reference to a column, or nothing.
func Qualifier(n *pg.Node) string {
	if path := query.Names(n.GetColumnRef().GetFields()); len(path) > 1 {
		return path[len(path)-2]
	}
	return ""
}

// ColumnName returns the last part of a reference to a column, or nothing.
func ColumnName(n *pg.Node) string {
	if path := query.Names(n.GetColumnRef().GetFields()); len(path) > 0 {
		return path[len(path)-1]
	}
	return ""
}

// IsWholeRow reports whether n is a reference to all of a FROM item.
func IsWholeRow(n *pg.Node) bool { return Qualifier(n) != "" && ColumnName(n) == "" }

// NamesWholeRow reports whether a SELECT refers to all of a FROM item, which then cannot gain a column.
func NamesWholeRow(q *pg.SelectStmt, alias string) bool {
	return query.Contains(q, func(n *pg.Node) bool { return IsWholeRow(n) && Qualifier(n) == alias })
}

// Free returns the references under n to the columns of enclosing queries.
func Free(n *pg.Node) (refs []*pg.Node) {
	var under func(parent proto.Message, aliases, merged []string)
	under = func(parent proto.Message, aliases, merged []string) {
		if q, ok := parent.(*pg.SelectStmt); ok {
			for _, item := range Items(q) {
				aliases = append(slices.Clip(aliases), Alias(item.Node))
				merged = append(slices.Clip(merged), query.Names(item.GetJoinExpr().GetUsingClause())...)
			}
		}
		query.Walk(parent, func(m proto.Message) bool {
			switch m := m.(type) {
			case *pg.SelectStmt:
				under(m, aliases, merged)
				return false
			case *pg.Node:
				// Only a column that USING has merged is bare.
				if alias, name := Qualifier(m), ColumnName(m); alias != "" && !slices.Contains(aliases, alias) || alias == "" && name != "" && !slices.Contains(merged, name) {
					refs = append(refs, m)
				}
			}
			return true
		})
	}
	under(query.List(n), nil, nil)
	return refs
}

// Rename gives FROM items other aliases. No item that keeps its alias may have one of the old ones.
func Rename(syntax proto.Message, names map[string]string) {
	query.Visit(syntax, func(n *pg.Node) bool {
		if name := names[Qualifier(n)]; name != "" {
			fields := n.GetColumnRef().Fields
			fields[len(fields)-2] = pg.MakeStrNode(name)
		}
		switch name := names[Alias(n)]; {
		case name == "":
		case aliasOf(n) != nil:
			aliasOf(n).Aliasname = name
		case n.GetRangeVar() != nil:
			n.GetRangeVar().Alias = &pg.Alias{Aliasname: name}
		}
		return true
	})
}

package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// opaque leaves a SELECT as text. One that reads no table is evaluated in place; any other is run again
// over copies of what it reads.
func (b *binder) opaque(query *pg.SelectStmt, s *scope, why string) relation {
	st := &stencil{b: b}
	defer st.restore()
	node := &algebra.Opaque{Why: why}
	b.takeInputs(st, node, query, s, why == limitedRecursion)
	node.Select = st.statement(query)
	node.Select.Risky = true
	probe := node.Select
	if len(node.Ins) > 0 {
		var items []string
		for i, head := range node.Heads {
			items = append(items, head+" AS (SELECT * FROM "+algebra.Nulls(node.From[i])+")")
		}
		probe = &algebra.Expr{Parts: []string{"WITH " + strings.Join(items, ", ") + " SELECT * FROM ", " q"}, Args: []*algebra.Expr{node.Select}}
	}
	var r relation
	for i, f := range b.Describe(probe) {
		collated := len(query.TargetList) > i && query.TargetList[i].GetResTarget().Val.GetCollateClause() != nil
		r.fields = append(r.fields, field{f.Name, b.NewCol(f.Name, f.Type), collated})
	}
	node.Out = storable(r.cols())
	if givesOrder(query) {
		if ordinal := b.number(&node.Select, &node.Out); ordinal != nil {
			r.order = []algebra.SortKey{{Col: ordinal}}
		}
	}
	r.node = node
	if len(node.Ins) == 0 {
		r.node = &algebra.Rows{Select: node.Select, Out: node.Out}
	}
	r.recursive = query.LimitCount == nil && query.SortClause == nil && query.WithClause.GetRecursive()
	node.Recursive = r.recursive
	return r
}

// givesOrder reports whether the rows of a SELECT come in an order that does not depend on how tables are stored.
func givesOrder(query *pg.SelectStmt) bool {
	several := len(query.FromClause) > 0 || len(query.ValuesLists) > 1 || query.Op != pg.SetOperation_SETOP_NONE ||
		Contains(query, func(n *pg.Node) bool { return n.GetFuncCall() != nil })
	return len(query.SortClause) > 0 || query.WithClause.GetRecursive() || several && !ReadsTables(query)
}

// takeInputs makes an input of node from each table, view or outer WITH item that the query reads. If a LIMIT may be
// all that ends a recursion in one of those, that one has to run as part of the query.
func (b *binder) takeInputs(st *stencil, node *algebra.Opaque, query *pg.SelectStmt, s *scope, limited bool) {
	if Contains(query, func(n *pg.Node) bool { return n.GetRangeTableSample() != nil }) {
		refuseSample()
	}
	mentioned := mentionedNames(query)
	for _, inner := range Selects(query) {
		b.groupByDependents(st, inner, mentioned)
		limited = limited || inner.LimitCount != nil && len(inner.SortClause) == 0
	}
	b.typeWholeRows(st, query)
	b.cutOuterNames(st, query, s)
	for _, n := range slices.Collect(Tables(query)) {
		name := n.GetRangeVar()
		input, source := b.named(name, s)
		alias := Quote(cmp.Or(name.GetAlias().GetAliasname(), name.Relname))
		fields := renamed(input.fields, name.GetAlias().GetColnames())
		if source != nil && mentioned["*"] {
			b.rowTypes = append(b.rowTypes, source.OID)
		}
		switch {
		case !input.recursive || !limited:
			fields = slices.DeleteFunc(fields, func(f field) bool { return !mentioned[f.name] && !mentioned["*"] })
			st.swap(n, b.takeInput(node, input, fields, alias))
		case source == nil:
			giveUp(limitedRecursion) // the SELECT that has the WITH is recomputed with this one in it
		default:
			view := b.read(b.definition.Views[source.OID])
			b.takeInputs(st, node, view, nil, true)
			st.swap(n, Template("SELECT FROM (SELECT $1) "+alias+nameList(fieldNames(fields)), SelectNode(view)).FromClause[0])
		}
	}
}

// takeInput adds an input, and returns the FROM item that reads its copy with the original's types and order.
func (b *binder) takeInput(node *algebra.Opaque, input relation, fields []field, alias string) *pg.Node {
	cols := relation{fields: fields}.cols()
	var values, columns, order []string
	for _, col := range cols {
		values = append(values, "("+asDeclared(col).String()+")")
	}
	for _, key := range input.order {
		cols, order = cols.Plus(key.Col), append(order, key.Col.Name+key.SQL())
	}
	for _, col := range cols {
		columns = append(columns, col.Name)
	}
	head := b.NewName()
	node.Ins, node.Heads, node.From = append(node.Ins, input.node), append(node.Heads, head+nameList(columns)), append(node.From, cols)
	rows := "SELECT " + strings.Join(values, ", ") + " FROM " + head
	if len(order) > 0 {
		rows += " ORDER BY " + strings.Join(order, ", ")
	}
	return Template("SELECT FROM (" + rows + ") " + alias + nameList(fieldNames(fields))).FromClause[0]
}

// groupByDependents takes any one value of the columns that a grouped primary key implies, since a copy has no key.
func (b *binder) groupByDependents(st *stencil, query *pg.SelectStmt, mentioned map[string]bool) {
	if len(query.GroupClause) == 0 {
		return
	}
	refersTo := func(n *pg.Node, alias, column string) bool {
		path := Names(n.GetColumnRef().GetFields())
		return slices.Equal(path, []string{alias, column}) || slices.Equal(path, []string{column})
	}
	Visit(List(query.FromClause...), func(n *pg.Node) bool {
		name := n.GetRangeVar()
		if name.GetSchemaname() == "" {
			return n.GetJoinExpr() != nil && n.GetJoinExpr().Alias == nil
		}
		table := b.relation(name)
		if !table.HasPrimaryKey {
			return false
		}
		alias, aliases := cmp.Or(name.GetAlias().GetAliasname(), name.Relname), Names(name.GetAlias().GetColnames())
		var keys []*pg.Node
		sampled := []string{""} // the name of a whole row
		for i, column := range table.Columns {
			if i < len(aliases) {
				column.Name = aliases[i]
			}
			switch {
			case slices.ContainsFunc(query.GroupClause, func(item *pg.Node) bool { return refersTo(item, alias, column.Name) }):
			case slices.Contains(table.UniqueKeys[0], column.Number):
				return false
			case !column.Type.Equality:
				sampled = append(sampled, column.Name)
			case mentioned[column.Name]:
				keys = append(keys, ColumnRef(alias, column.Name))
			}
		}
		query.GroupClause = append(query.GroupClause, keys...)
		sample := func(n *pg.Node) bool {
			if target := n.GetResTarget(); target != nil {
				target.Name = TargetName(target)
			}
			if slices.ContainsFunc(sampled, func(column string) bool { return refersTo(n, alias, column) }) {
				st.swap(n, ValueTemplate(algebra.AnyValue+"($1)", &pg.Node{Node: n.Node}))
				return false
			}
			return !b.aggregates(n)
		}
		visitOwn(List(slices.Concat(query.TargetList, query.SortClause, []*pg.Node{cmp.Or(query.HavingClause, &pg.Node{})})...), sample)
		return false
	})
}

// mentionedNames returns every column name in the query, and "*" if it names a whole row.
func mentionedNames(query *pg.SelectStmt) map[string]bool {
	mentioned := map[string]bool{}
	Visit(query, func(n *pg.Node) bool {
		for _, name := range Names(n.GetJoinExpr().GetUsingClause()) {
			mentioned[name] = true
		}
		if join := n.GetJoinExpr(); len(join.GetAlias().GetColnames()) > 0 {
			mentioned["*"] = true // its columns are named by their places
		}
		if path := n.GetColumnRef().GetFields(); len(path) > 0 {
			if last := path[len(path)-1]; last.GetAStar() == nil {
				mentioned[last.GetString_().GetSval()] = true
			} else if len(path) > 1 {
				mentioned["*"] = true
			}
		}
		return true
	})
	if ReadsTables(query) {
		for _, name := range strings.Fields("ctid xmin xmax cmin cmax tableoid") {
			if mentioned[name] {
				refuseSystemColumn(name)
			}
		}
	}
	return mentioned
}

// cutOuterNames cuts out the clock, and the columns of enclosing queries, from syntax that stays text.
func (b *binder) cutOuterNames(st *stencil, syntax proto.Message, s *scope) {
	for _, query := range Selects(syntax) {
		b.anchorAggregates(st, query)
	}
	inner := aliasesIn(syntax)
	visitOwn(syntax, func(n *pg.Node) bool {
		if target := n.GetResTarget(); target != nil && target.Val.GetColumnRef() != nil {
			target.Name = TargetName(target) // or it would be named after what replaces it
		}
		if path := Names(n.GetColumnRef().GetFields()); len(path) > 0 && !inner[path[0]] {
			if e := b.resolve(n.GetColumnRef(), s); e != nil {
				st.cut(n, e)
			}
		}
		return true
	})
	Visit(syntax, func(n *pg.Node) bool {
		if now := b.clock(n); now != nil {
			st.cut(n, now)
		}
		if args := inlinedArguments(n.GetSelectStmt()); args != nil {
			b.checkArguments(args)
		}
		return true
	})
}

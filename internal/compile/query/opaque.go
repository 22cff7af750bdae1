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
	own, mentioned := cteNames(query), mentionedNames(query)
	visit(&pg.List{Items: []*pg.Node{selectNode(query)}}, func(n *pg.Node) bool {
		if grouped := n.GetSelectStmt(); grouped != nil {
			b.groupByDependents(grouped, mentioned)
		}
		if n.GetRangeTableSample() != nil {
			b.fromItem(n, s)
		}
		name := n.GetRangeVar()
		if name == nil || name.Schemaname == "" && own[name.Relname] {
			return true
		}
		input, _ := b.named(name, s)
		fields := slices.DeleteFunc(renamed(input.fields, name.GetAlias().GetColnames()), func(f field) bool {
			return !mentioned[f.name] && !mentioned["*"]
		})
		head := b.NewName()
		node.Ins, node.Heads = append(node.Ins, input.node), append(node.Heads, head+columnList(fields))
		node.From = append(node.From, relation{fields: fields}.cols())
		alias := name.Relname
		if name.Alias != nil {
			alias = name.Alias.Aliasname
		}
		st.swap(n, pg.MakeFullRangeVarNode("", head, alias, 0))
		return false
	})
	b.cutOuterNames(st, query, s)
	text := st.statement(query)
	text.Risky = true

	probe := *text
	probe.Parts = slices.Clone(text.Parts)
	if len(node.Ins) > 0 {
		var items []string
		for i, head := range node.Heads {
			items = append(items, head+" AS (SELECT * FROM "+algebra.Nulls(node.From[i])+")")
		}
		probe.Parts[0] = "WITH " + strings.Join(items, ", ") + " SELECT * FROM (" + probe.Parts[0]
		probe.Parts[len(probe.Args)] += ") q"
	}
	var r relation
	for _, f := range b.Describe(&probe) {
		r.fields = append(r.fields, field{f.Name, b.NewCol(f.Name, f.Type)})
	}
	node.Select, node.Out = text, storable(r.cols())
	r.node = node
	if len(node.Ins) == 0 {
		r.node = &algebra.Rows{Select: text, Out: node.Out}
	}
	return r
}

// groupByDependents spells out the columns that a grouped primary key implies, since a copy has no key.
func (b *binder) groupByDependents(query *pg.SelectStmt, mentioned map[string]bool) {
	for _, branch := range []*pg.SelectStmt{query.Larg, query.Rarg} {
		if branch != nil {
			b.groupByDependents(branch, mentioned)
		}
	}
	visit(&pg.List{Items: query.FromClause}, func(n *pg.Node) bool {
		name := n.GetRangeVar()
		if name.GetSchemaname() == "" || len(query.GroupClause) == 0 {
			return n.GetJoinExpr() != nil && n.GetJoinExpr().Alias == nil
		}
		table, err := b.catalog.Relation(name.Schemaname, name.Relname)
		if err != nil || !table.HasPrimaryKey {
			return false // binding the table reports the error
		}
		alias, aliases := cmp.Or(name.GetAlias().GetAliasname(), name.Relname), names(name.GetAlias().GetColnames())
		var dependents []*pg.Node
		for i, column := range table.Columns {
			if i < len(aliases) {
				column.Name = aliases[i]
			}
			grouped := slices.ContainsFunc(query.GroupClause, func(item *pg.Node) bool {
				path := names(item.GetColumnRef().GetFields())
				return slices.Equal(path, []string{alias, column.Name}) || slices.Equal(path, []string{column.Name})
			})
			if !grouped && slices.Contains(table.UniqueKeys[0], column.Number) {
				return false
			}
			if !grouped && mentioned[column.Name] && column.Type.Equality {
				dependents = append(dependents, pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(alias), pg.MakeStrNode(column.Name)}, 0))
			}
		}
		query.GroupClause = append(query.GroupClause, dependents...)
		return false
	})
}

// mentionedNames returns every column name in the query, and "*" if it names a whole row.
func mentionedNames(query *pg.SelectStmt) map[string]bool {
	mentioned := map[string]bool{}
	visit(query, func(n *pg.Node) bool {
		for _, name := range names(n.GetJoinExpr().GetUsingClause()) {
			mentioned[name] = true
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
	for _, name := range strings.Fields("ctid xmin xmax cmin cmax tableoid") {
		if mentioned[name] {
			refuseSystemColumn(name)
		}
	}
	return mentioned
}

// cutOuterNames cuts out the clock, and the columns of enclosing queries, from syntax that stays text.
func (b *binder) cutOuterNames(st *stencil, syntax proto.Message, s *scope) {
	inner := aliasesIn(syntax)
	visit(syntax, func(n *pg.Node) bool {
		if target := n.GetResTarget(); target != nil && target.Val.GetColumnRef() != nil {
			target.Name = targetName(target) // or it would be named after what replaces it
		}
		if now := b.clock(n); now != nil {
			st.cut(n, now)
			return false
		}
		if isAge(n.GetFuncCall()) {
			refuse("age() with one argument reads the clock; here it needs the form age(current_date, x)")
		}
		ref := n.GetColumnRef()
		if ref == nil {
			return true
		}
		if path := names(ref.Fields); !inner[path[0]] {
			if e := b.resolve(ref, s); e != nil {
				st.cut(n, e)
			}
		}
		return false
	})
}

// aliasesIn returns the table names that syntax itself introduces, and the column names that it may use bare.
func aliasesIn(syntax proto.Message) map[string]bool {
	inner := map[string]bool{}
	visit(syntax, func(n *pg.Node) bool {
		for _, alias := range []*pg.Alias{
			n.GetRangeVar().GetAlias(), n.GetRangeSubselect().GetAlias(), n.GetRangeFunction().GetAlias(), n.GetJoinExpr().GetAlias(),
		} {
			inner[alias.GetAliasname()] = true
		}
		if n.GetRangeVar().GetAlias() == nil {
			inner[n.GetRangeVar().GetRelname()] = true
		}
		for _, name := range names(n.GetJoinExpr().GetUsingClause()) {
			inner[name] = true
		}
		return true
	})
	return inner
}

package query

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

func (b *binder) fromClause(items []*pg.Node, s *scope) relation {
	if len(items) == 0 {
		return relation{node: &algebra.Rows{Select: algebra.Text("SELECT")}}
	}
	all := b.fromItem(items[0], s)
	for _, item := range items[1:] {
		next := b.fromItem(item, &scope{outer: s, from: all})
		all = relation{
			node:   &algebra.Join{L: all.node, R: next.node},
			fields: slices.Concat(all.fields, next.fields),
			tables: slices.Concat(all.tables, next.tables),
		}
	}
	return all
}

func (b *binder) fromItem(n *pg.Node, s *scope) relation {
	switch item := n.Node.(type) {
	case *pg.Node_RangeVar:
		r, source := b.named(item.RangeVar, s)
		return b.alias(r, item.RangeVar.Relname, item.RangeVar.Alias, source)
	case *pg.Node_JoinExpr:
		return b.join(item.JoinExpr, s)
	case *pg.Node_RangeSubselect:
		r := b.selectStmt(item.RangeSubselect.Subquery.GetSelectStmt(), s)
		return b.alias(r, "", item.RangeSubselect.Alias, nil)
	case *pg.Node_RangeTableSample:
		refuse("TABLESAMPLE picks rows by where they are stored, which changes without any write")
	}
	r := b.function(n, s)
	for _, alias := range []*pg.Alias{n.GetRangeFunction().GetAlias(), n.GetRangeTableFunc().GetAlias(), n.GetJsonTable().GetAlias()} {
		if alias != nil {
			return b.alias(r, alias.Aliasname, nil, nil)
		}
	}
	if n.GetJsonTable() != nil {
		return b.alias(r, "json_table", nil, nil)
	}
	return b.alias(r, "xmltable", nil, nil)
}

// function binds a function in FROM. Subqueries among its arguments are computed first, in a row of their own.
func (b *binder) function(n *pg.Node, outer *scope) relation {
	st := &stencil{b: b}
	defer st.restore()
	s := &scope{outer: outer}
	arguments := b.fromClause(nil, nil).node
	visit(n, func(link *pg.Node) bool {
		if link.GetSubLink() == nil || !readsTables(link) {
			return true
		}
		value := b.attach(&arguments, b.expr(link, outer), nil)
		var cols algebra.Cols
		arguments, cols = b.compute(arguments, []*algebra.Expr{value})
		s.from.fields = append(s.from.fields, field{cols[0].Name, cols[0]})
		st.swap(link, pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(cols[0].Name)}, 0))
		return false
	})
	r := b.opaque(selectAll(n), s, "")
	if len(s.from.fields) > 0 {
		r.node = &algebra.Join{L: arguments, R: r.node}
	}
	return r
}

// alias gives r the name, and the column names, by which the query knows it.
func (b *binder) alias(r relation, name string, alias *pg.Alias, source *algebra.Table) relation {
	if alias != nil {
		name, r.fields = alias.Aliasname, renamed(r.fields, alias.Colnames)
	}
	t := table{name: name, fields: r.fields, source: source}
	if b.wholeRows {
		t.present = b.NewCol("true", algebra.Bool)
		r.node = algebra.Extend(r.node, algebra.Cols{t.present}, []*algebra.Expr{algebra.Text("true")})
	}
	r.tables = []table{t}
	return r
}

func renamed(fields []field, aliases []*pg.Node) []field {
	fields = slices.Clone(fields)
	for i, name := range names(aliases) {
		fields[i].name = name
	}
	return fields
}

// named binds a table, a view or a WITH item.
func (b *binder) named(name *pg.RangeVar, s *scope) (relation, *algebra.Table) {
	if item := s.cte(name.Relname); item != nil && name.Schemaname == "" {
		return b.readCTE(item), nil
	}
	schema := name.Schemaname
	if schema == "" {
		schema = "pg_catalog"
	}
	found, err := b.catalog.Relation(schema, name.Relname)
	if err != nil {
		algebra.Abort(err)
	}
	if found.Definition == "" {
		return b.scan(found, name), &found.Table
	}
	r := b.selectStmt(b.parse(found.Definition), nil)
	for i, column := range found.Columns {
		r.fields[i].name = column.Name
	}
	return r, &found.Table
}

func (b *binder) scan(source *Relation, name *pg.RangeVar) relation {
	scan := &algebra.Scan{Table: source.Table}
	scan.Table.Only = !name.Inh
	label := name.Relname
	if name.Alias != nil {
		label = name.Alias.Aliasname
	}
	r := relation{node: scan}
	byNumber := map[int16]*algebra.Col{}
	for _, column := range source.Columns {
		col := b.NewCol(label+"."+column.Name, column.Type)
		col.Distinct, byNumber[column.Number] = column.Distinct, col
		r.fields = append(r.fields, field{column.Name, col})
		if column.Virtual == "" {
			scan.Out, scan.Numbers = append(scan.Out, col), append(scan.Numbers, column.Number)
		}
	}
	for _, key := range source.UniqueKeys {
		var cols algebra.Cols
		for _, number := range key {
			cols = append(cols, byNumber[number])
		}
		scan.Unique = append(scan.Unique, cols)
	}
	// Triggers see a column that is generated on read as NULL, so it is computed here.
	for i, column := range source.Columns {
		if column.Virtual != "" {
			e := b.expr(b.parse("SELECT " + column.Virtual).TargetList[0].GetResTarget().Val, &scope{from: r})
			e = &algebra.Expr{Parts: []string{"", "::" + column.Type.Declared + column.Type.Collate()}, Args: []*algebra.Expr{e}}
			r.node = algebra.Extend(r.node, algebra.Cols{r.fields[i].col}, []*algebra.Expr{e})
		}
	}
	return r
}

func (b *binder) with(clause *pg.WithClause, outer *scope) *scope {
	s := outer
	if clause.GetRecursive() {
		s = &scope{outer: outer, ctes: map[string]*cte{}}
	}
	for _, n := range clause.GetCtes() {
		item := &cte{syntax: n.GetCommonTableExpr(), scope: s}
		if !clause.Recursive {
			s = &scope{outer: s, ctes: map[string]*cte{}}
		}
		s.ctes[item.syntax.Ctename] = item
	}
	return s
}

func (b *binder) readCTE(item *cte) relation {
	if item.shared == nil {
		r := b.cteBody(item)
		item.fields, item.order = r.fields, r.order
		item.shared = &algebra.Shared{Root: r.node, Fence: item.syntax.Ctematerialized == pg.CTEMaterialize_CTEMaterializeAlways}
	}
	ref := b.Read(item.shared, relation{fields: item.fields}.cols().Plus(algebra.SortCols(item.order)...))
	r := relation{node: ref}
	for i, f := range item.fields {
		r.fields = append(r.fields, field{f.name, ref.Out[i]})
	}
	for _, key := range item.order {
		key.Col = ref.Out[slices.Index(ref.From, key.Col)]
		r.order = append(r.order, key)
	}
	return r
}

func (b *binder) cteBody(item *cte) relation {
	name := item.syntax.Ctename
	recursive := item.scope.cte(name) == item && contains(item.syntax, func(n *pg.Node) bool {
		return n.GetRangeVar().GetRelname() == name && n.GetRangeVar().Schemaname == ""
	})
	if !recursive {
		r := b.selectStmt(item.syntax.Ctequery.GetSelectStmt(), item.scope)
		r.fields = renamed(r.fields, item.syntax.Aliascolnames)
		return r
	}
	whole := selectAll(pg.MakeSimpleRangeVarNode(name, 0))
	whole.WithClause = &pg.WithClause{Recursive: true, Ctes: []*pg.Node{{Node: &pg.Node_CommonTableExpr{CommonTableExpr: item.syntax}}}}
	return b.opaque(whole, item.scope, "the recursive CTE "+name)
}

package query

import (
	"cmp"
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
		all = beside(all, b.fromItem(item, &scope{outer: s, from: all}))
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
		refuseSample()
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
	Visit(n, func(link *pg.Node) bool {
		if link.GetSubLink() == nil || !ReadsTables(link) {
			return link.GetSubLink() == nil
		}
		values := b.attachAll(&arguments, []*algebra.Expr{b.expr(link, outer)})
		var cols algebra.Cols
		arguments, cols = b.compute(arguments, values)
		s.from.fields = append(s.from.fields, field{name: cols[0].Name, col: cols[0]})
		st.swap(link, ColumnRef(cols[0].Name))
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
	for i, name := range Names(aliases) {
		fields[i].name = name
	}
	return fields
}

// named binds a table, a view or a WITH item.
func (b *binder) named(name *pg.RangeVar, s *scope) (relation, *algebra.Table) {
	if item := s.cte(name.Relname); item != nil && name.Schemaname == "" {
		return b.readCTE(item), nil
	}
	found := b.relation(name)
	if found.Definition == "" {
		return b.scan(found, name), &found.Table
	}
	view := b.definition.Views[found.Table.OID]
	if view == nil {
		refuse("%s is a view of the system catalog, whose changes fire no trigger", found.Table.Name)
	}
	r := b.selectStmt(b.read(view), nil)
	if view.Barrier {
		r = b.fence(r)
	}
	for i, column := range found.Columns {
		r.fields[i].name = column.Name
	}
	return r, &found.Table
}

func (b *binder) relation(name *pg.RangeVar) *Relation {
	found, err := b.catalog.Relation(cmp.Or(name.Schemaname, "pg_catalog"), name.Relname)
	if err != nil {
		algebra.Abort(err)
	}
	return found
}

// fence keeps the conditions above r from moving into it.
func (b *binder) fence(r relation) relation {
	return b.readCTE(&cte{shared: &algebra.Shared{Root: r.node, Fence: true}, rows: r})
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
		r.fields = append(r.fields, field{name: column.Name, col: col})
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
			e := b.expr(ValueTemplate(column.Virtual), &scope{from: r})
			e = &algebra.Expr{Parts: []string{"", "::" + column.Type.Declared + column.Type.Collate()}, Args: []*algebra.Expr{e}, Collates: column.Type.Collation != ""}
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
	if item.previous != nil {
		return *item.previous
	}
	if item.shared == nil {
		item.rows = b.cteBody(item)
		item.shared = &algebra.Shared{Root: item.rows.node, Fence: item.syntax.Ctematerialized == pg.CTEMaterialize_CTEMaterializeAlways}
	}
	read := item.rows.cols().Plus(algebra.SortCols(item.rows.order)...)
	for _, f := range item.computed {
		read = read.Plus(algebra.Uses(f.value)...)
	}
	ref := b.Read(item.shared, read)
	r := relation{node: ref, recursive: item.rows.recursive}
	for i, f := range item.rows.fields {
		r.fields = append(r.fields, field{name: f.name, col: ref.Out[i]})
	}
	for _, key := range item.rows.order {
		key.Col = ref.Out[slices.Index(ref.From, key.Col)]
		r.order = append(r.order, key)
	}
	return b.addComputed(r, item.computed, algebra.Renaming(ref.From, ref.Out))
}

func (b *binder) cteBody(item *cte) relation {
	name := item.syntax.Ctename
	if item.scope.cte(name) != item || !slices.ContainsFunc(slices.Collect(Tables(item.syntax)), func(n *pg.Node) bool {
		return n.GetRangeVar().Relname == name && n.GetRangeVar().Schemaname == ""
	}) {
		r := b.selectStmt(item.syntax.Ctequery.GetSelectStmt(), item.scope)
		r.fields = renamed(r.fields, item.syntax.Aliascolnames)
		return r
	}
	return b.recursive(item)
}

func refuseSample() {
	refuse("TABLESAMPLE picks rows by where they are stored, which changes without any write")
}

package query

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// recursive binds an item of WITH RECURSIVE that reads itself. One that has no rule is run again as it is written.
func (b *binder) recursive(item *cte) relation {
	query := selectAll(pg.MakeSimpleRangeVarNode(item.syntax.Ctename, 0))
	query.WithClause = &pg.WithClause{Recursive: true, Ctes: []*pg.Node{{Node: &pg.Node_CommonTableExpr{CommonTableExpr: item.syntax}}}}
	if !ReadsTables(query) || b.definition.OpaqueRecursion != "" {
		return b.opaque(query, item.scope, b.definition.OpaqueRecursion)
	}
	var r relation
	err := algebra.Try(func() { r = b.recursion(item) })
	item.previous = nil
	if why, ok := Fallback(err, b.catalog.Report); ok {
		item.computed = nil
		return b.opaque(query, item.scope, why)
	}
	if err != nil {
		algebra.Abort(err)
	}
	return r
}

// recursion is a Recursive that is being bound. Its last columns are computed after its seed and its step.
type recursion struct {
	*binder
	*algebra.Recursive
	fields []field // the user's
}

func (b *binder) recursion(item *cte) relation {
	union, name := item.syntax.Ctequery.GetSelectStmt(), item.syntax.Ctename
	noRule := func(what string) { giveUp("the recursive CTE " + name + ", " + what) }
	s := b.with(union.WithClause, item.scope)
	seed := b.selectStmt(union.Larg, s)
	r := recursion{binder: b, Recursive: &algebra.Recursive{Name: name, Distinct: !union.All, Previous: &algebra.Previous{}}}
	first := b.NewCol("round", algebra.Int)
	if r.Distinct {
		first.Type.Name, first.Type.Declared = "tid", "tid"
	}
	r.Out = algebra.Cols{first}
	for _, f := range renamed(seed.fields, item.syntax.Aliascolnames) {
		col := b.NewCol(name+"."+f.name, f.col.Type)
		if col.Type.Declared == col.Type.Name {
			col.Type.Scale = algebra.Scale{} // that of the seed's values, which the step need not keep
		}
		if r.Distinct && !spelledOneWay(col.Type) {
			noRule("whose UNION compares values of type " + col.Type.Name + " that can be written in several ways")
		}
		r.Out, r.fields = append(r.Out, col), append(r.fields, field{name: f.name, col: col})
	}
	r.Previous.Out = b.Copies(r.Out)
	item.previous = &relation{node: r.Previous, fields: slices.Clone(r.fields)}
	for i := range r.fields {
		item.previous.fields[i].col = r.Previous.Out[i+1]
	}
	step := b.selectStmt(union.Rarg, s)
	if b.needsOrder && (r.Distinct || len(seed.order) > 0) {
		noRule("in a query that depends on the order of its rows")
	}

	r.Seed, r.Step = seed.node, step.node
	r.FromSeed, r.FromStep = b.Copies(r.Out), b.Copies(r.Out)
	seeds, steps := []*algebra.Expr{algebra.Text("0")}, []*algebra.Expr{algebra.SQL("%s + 1", r.Previous.Out[0].Expr())}
	if r.Distinct {
		seeds[0], steps[0] = algebra.Null(first.Type), r.Previous.Out[0].Expr()
	}
	for i, f := range r.fields {
		seeds, steps = append(seeds, seed.fields[i].col.Expr()), append(steps, convert(step.fields[i].col, f.col.Type))
	}
	if !r.Previous.PassOn(r.Step, r.Previous.Out[:1]) {
		noRule("whose step does not treat each row on its own")
	}
	r.Seed, r.Step = algebra.Extend(r.Seed, r.FromSeed, seeds), algebra.Extend(r.Step, r.FromStep, steps)
	item.computed = slices.Concat(r.search(item.syntax.SearchClause), r.cycle(item.syntax.CycleClause))
	result := relation{node: r.Recursive, fields: r.fields, recursive: true}
	if b.needsOrder {
		result.order = []algebra.SortKey{{Col: first}}
	}
	return result
}

// spelledOneWay is Exact, but also for an array.
func spelledOneWay(t algebra.Type) bool {
	element := strings.TrimSuffix(t.Name, "[]")
	return t.Exact || !t.Nondeterministic && slices.Contains([]string{"smallint", "integer", "bigint", "uuid", "text", "character varying"}, element)
}

// computedField is a column that SEARCH or CYCLE adds. Most are records, so they are computed from stored arrays.
type computedField struct {
	name   string
	value  *algebra.Expr
	sorted algebra.Cols // the columns that sort as it does, if there are such
}

// addComputed adds those columns to a reading of a recursion.
func (b *binder) addComputed(r relation, computed []computedField, read algebra.Substitution) relation {
	for _, f := range computed {
		values := []*algebra.Expr{read.One(f.value)}
		cols := b.ColsFor(values...)
		if len(f.sorted) > 0 {
			b.sortedBy[cols[0]] = algebra.Uses(read.All(f.sorted.Exprs())...)
		}
		r.node, r.fields = algebra.Extend(r.node, cols, values), append(r.fields, field{name: f.name, col: cols[0]})
	}
	return r
}

// sortsInPlaceOf returns the columns that stand for an item of an ORDER BY, if it is such a column.
func (b *binder) sortsInPlaceOf(item *pg.Node, s *scope) (algebra.Cols, bool) {
	if item.GetColumnRef() == nil || len(b.sortedBy) == 0 || s.grouped {
		return nil, false
	}
	if e := b.resolve(item.GetColumnRef(), s); e != nil && b.sortedBy[e.Col] != nil {
		return b.sortedBy[e.Col], true
	}
	return nil, false
}

// add stores one more column. Its value in the step may read the same column of the round before.
func (r recursion) add(seed *algebra.Expr, step func(before *algebra.Col) *algebra.Expr) *algebra.Col {
	if r.Distinct {
		giveUp("a recursion with UNION and SEARCH or CYCLE")
	}
	out := storable(r.ColsFor(seed))
	before, seeded, stepped := r.Copies(out), r.Copies(out), r.Copies(out)
	r.Out, r.Previous.Out = r.Out.Plus(out...), r.Previous.Out.Plus(before...)
	r.Previous.PassOn(r.Step, before)
	r.Seed, r.FromSeed = algebra.Extend(r.Seed, seeded, []*algebra.Expr{seed}), r.FromSeed.Plus(seeded...)
	r.Step, r.FromStep = algebra.Extend(r.Step, stepped, []*algebra.Expr{step(before[0])}), r.FromStep.Plus(stepped...)
	return out[0]
}

// placesOf returns those in Out of some of the user's columns.
func (r recursion) placesOf(columns []*pg.Node) (places []int) {
	for _, name := range Names(columns) {
		places = append(places, slices.Index(r.Out, findField(r.fields, name)))
	}
	return places
}

// paths stores, for each of some columns, an array of its values from the seed down to the row.
func (r recursion) paths(places []int) (paths algebra.Cols) {
	for _, at := range places {
		if t := r.Out[at].Type; strings.HasSuffix(t.Name, "[]") || !t.Comparable() {
			giveUp("a recursion with SEARCH or CYCLE on a column of type " + t.Name)
		}
		paths = append(paths, r.add(algebra.SQL("ARRAY[%s]", r.FromSeed[at].Expr()), func(before *algebra.Col) *algebra.Expr {
			return algebra.SQL("pg_catalog.array_append(%s, %s)", before.Expr(), r.FromStep[at].Expr())
		}))
	}
	return paths
}

// records is the array of records that PostgreSQL has in place of the paths.
func records(paths algebra.Cols) *algebra.Expr {
	var elements []*algebra.Expr
	for _, path := range paths {
		elements = append(elements, algebra.SQL("%s[place]", path.Expr()))
	}
	return algebra.SQL("SELECT pg_catalog.array_agg(%s ORDER BY place) FROM pg_catalog.generate_subscripts(%s, 1) place", algebra.Row(elements), paths[0].Expr())
}

func (r recursion) search(clause *pg.CTESearchClause) []computedField {
	if clause == nil {
		return nil
	}
	places, f := r.placesOf(clause.SearchColList), computedField{name: clause.SearchSeqColumn}
	if !clause.SearchBreadthFirst {
		paths := r.paths(places)
		if f.value = records(paths); len(paths) == 1 {
			f.sorted = paths
		}
		return []computedField{f}
	}
	f.sorted = algebra.Cols{r.add(algebra.Text("0::bigint"), func(before *algebra.Col) *algebra.Expr { return algebra.SQL("%s + 1", before.Expr()) })}
	for _, at := range places {
		f.sorted = append(f.sorted, r.Out[at])
	}
	f.value = r.namedRow(f.sorted.Exprs(), append([]string{"*DEPTH*"}, Names(clause.SearchColList)...))
	return []computedField{f}
}

// cycle marks a row whose values are on its path already, and derives nothing from it.
func (r recursion) cycle(clause *pg.CTECycleClause) []computedField {
	if clause == nil {
		return nil
	}
	places := r.placesOf(clause.CycleColList)
	paths := r.paths(places)
	var alike []*algebra.Expr
	for i, at := range places {
		before := r.Previous.Out[slices.Index(r.Out, paths[i])]
		alike = append(alike, algebra.Same(algebra.SQL("%s[place]", before.Expr()), r.FromStep[at].Expr()))
	}
	met := r.add(algebra.Text("false"), func(*algebra.Col) *algebra.Expr {
		return algebra.SQL("EXISTS (SELECT FROM pg_catalog.generate_subscripts(%s, 1) place WHERE %s)", r.Previous.Out[slices.Index(r.Out, paths[0])].Expr(), algebra.And(alike))
	})
	r.Step = algebra.Transform(r.Step, func(n algebra.Node) algebra.Node {
		if n == algebra.Node(r.Previous) {
			return algebra.Where(n, []*algebra.Expr{algebra.SQL("NOT %s", r.Previous.Out[slices.Index(r.Out, met)].Expr())})
		}
		return n
	})
	marks := r.exprs([]*pg.Node{cmp.Or(clause.CycleMarkValue, ValueTemplate("true")), cmp.Or(clause.CycleMarkDefault, ValueTemplate("false"))}, nil)
	if marks[0].Equal(marks[1]) {
		giveUp("a CYCLE clause whose two marks are the same")
	}
	return []computedField{
		{name: clause.CycleMarkColumn, value: algebra.SQL("CASE WHEN %s THEN %s ELSE %s END", met.Expr(), marks[0], marks[1])},
		{name: clause.CyclePathColumn, value: records(paths)},
	}
}

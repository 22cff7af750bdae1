package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// grouping keeps one row of accumulators for each group. Counts and totals are added to. A min or max is taken over the
// new values and the remaining ones, which are kept in a separate table. A group whose values changed is emitted as -old
// +new, and one whose count reaches zero is deleted.
type grouping struct {
	*algebra.Aggregate
	in       flow
	groups   *table
	extremes map[*algebra.Col]rowState // by argument
	// samples holds the arguments of Sample calls, and the ways in which loose keys are written.
	samples *rowState
	sampled algebra.Cols
	// byPartition selects, in each table, the rows of the partitions that a statement subtracts.
	byPartition []partitionRows
}

type partitionRows struct {
	table *table
	cond  func(*statement) string
}

func (c *compiler) aggregate(n *algebra.Aggregate) flow {
	g := &grouping{Aggregate: n, in: c.compile(n.In), extremes: map[*algebra.Col]rowState{}}
	op := describe(groupingName(n), g.in)
	totals := render("totals", fields{"Values": list(names(n.Keys), g.totals(g.in.unit), g.wholeValues()), "Rows": g.in.rows, "Keys": names(n.Keys)})
	g.groups = c.newTable(op, "groups", &table{cols: n.Cols(), keys: n.Keys, rows: totals, groups: true, indexes: []string{"(h)"}, count: c.estimates.Rows(n)})
	first := len(c.tables) - 1
	c.keepValues(g, op)
	if n.Keys.Has(g.in.part) {
		c.plan.ByPartition = true
		for _, t := range c.tables[first:] {
			g.byPartition = append(g.byPartition, partitionRows{t, t.ofPartitions(g.in.part)})
		}
	}
	return flow{
		causes: g.in.causes, key: n.Keys, tree: op, delta: g.delta, find: g.groups.find,
		rows: "SELECT " + list(names(n.Cols()), "1::bigint AS w") + " FROM " + g.groups.from(), unit: true,
	}
}

func groupingName(n *algebra.Aggregate) string {
	name := "Aggregate"
	if len(n.Keys) > 0 {
		name = "Group by " + labels(n.Keys)
	}
	if len(n.Shown) > 0 {
		name += ": " + list(n.Shown)
	}
	return name
}

// totals lists the aggregates that compute the row count w, the counts and the totals.
func (g *grouping) totals(unit bool) []string {
	items := []string{render("count", fields{"Arg": (*algebra.Col)(nil), "Unit": unit}) + " AS w"}
	for _, call := range g.Calls {
		f := fields{"Arg": call.Arg, "Unit": unit, "Type": call.Out.Type.Name}
		if name, ok := totalTemplates[call.Func]; ok {
			items = append(items, render(name, f)+" AS "+call.Out.Name)
		}
	}
	return items
}

var totalTemplates = map[algebra.Func]string{algebra.Count: "count", algebra.Total: "total"}

// choosers pick one of a group's values.
var choosers = map[algebra.Func]string{algebra.Min: "min", algebra.Max: "max", algebra.Sample: algebra.AnyValue}

func (g *grouping) chosen() []algebra.Call {
	return slices.DeleteFunc(slices.Clone(g.Calls), func(call algebra.Call) bool { return choosers[call.Func] == "" })
}

func (g *grouping) wholeValues() []string {
	return each(g.chosen(), func(call algebra.Call) string {
		return choosers[call.Func] + "(" + call.Arg.Name + ") AS " + call.Out.Name
	})
}

// present keeps the rows that have a value. OFFSET 0 keeps the test off the rows that a join drops, where it may fail.
func present(col *algebra.Col, rows string) string {
	return "SELECT * FROM " + subquery("SELECT * FROM "+subquery(rows)+" OFFSET 0") + " WHERE num_nulls(" + col.Name + ") = 0"
}

// keepValues makes the tables from which extremes, samples and the way that keys are written are read.
func (c *compiler) keepValues(g *grouping, op *Operator) {
	for _, call := range g.chosen() {
		if call.Func == algebra.Sample {
			g.sampled = g.sampled.Plus(call.Arg)
		} else if _, kept := g.extremes[call.Arg]; !kept {
			s := rowState{orders: [][]algebra.SortKey{{{Col: call.Arg}}}, sole: call.Arg.Type.Bounded && call.Arg.Type.Exact}
			g.extremes[call.Arg] = c.keep(op, "values of "+call.Arg.Label, s, g.Keys.Plus(call.Arg), g.Keys, present(call.Arg, g.in.rows), g.in.count)
			c.plan.AnySpelling = c.plan.AnySpelling || !call.Arg.Type.Exact
		}
	}
	if loose := g.Keys.Loose(); len(loose)+len(g.sampled) > 0 {
		c.plan.AnySpelling = c.plan.AnySpelling || len(loose) > 0
		g.samples = new(c.keep(op, "values of "+labels(loose.Plus(g.sampled...)), rowState{}, g.Keys.Plus(g.sampled...), g.Keys, g.in.rows, g.groups.count))
	}
}

func (g *grouping) delta(s *statement) delta {
	var parts []string
	if s.Partitions != "" && len(g.byPartition) > 0 {
		parts = append(parts, "SELECT "+list(names(g.Cols()), "-1::bigint AS w")+" FROM "+g.groups.from()+" WHERE "+g.byPartition[0].cond(s))
		for _, rows := range g.byPartition {
			s.write("DELETE FROM " + rows.table.name + " s WHERE " + rows.cond(s))
		}
	}
	changes := g.in.delta(s)
	if !changes.empty() && (len(g.extremes) > 0 || g.samples != nil) {
		changes.sql = "TABLE " + s.with("delta", changes.net(g.in.cols).sql)
	}
	if !changes.empty() {
		parts = append(parts, g.changeGroups(s, changes.sql))
	}
	return delta{unionAll(parts...), true}
}

// changeGroups uses the alias d for a group's summed changes, and o for its stored row.
func (g *grouping) changeGroups(s *statement, changes string) string {
	values := map[*algebra.Col]string{}
	for _, key := range g.Keys {
		values[key] = "d." + key.Name
	}
	for _, call := range g.Calls {
		values[call.Out] = "COALESCE(o." + call.Out.Name + ", 0) + d." + call.Out.Name
	}
	gathered := g.readExtremes(s, changes, values)
	arriving, sample := g.readSamples(s, changes, values)
	cols := g.Cols()
	f := fields{
		"Table": g.groups.name, "From": g.groups.from(), "Cols": cols, "Keys": names(g.Keys), "Changes": changes, "Sample": sample,
		"Totals": list(names(g.Keys), g.totals(false), gathered, arriving), "Hash": g.groups.derived[0].value,
		"Stored": newestFirst("s.h", "d.h", sameGroup("s", "d", g.Keys)),
		"Values": each(cols, func(col *algebra.Col) string {
			return "(" + values[col] + ")::" + typeName(col.Type) + " AS " + col.Name
		}),
		"Compared": cols.Minus(g.Keys).Plus(g.Keys.Loose()...), "Row": g.groups.values("w"), "Assigned": g.assignments(), "Stays": "w <> 0",
	}
	if len(g.Keys) == 0 {
		f["Stays"] = "true"
	}
	f["Groups"] = s.with("groups", render("changedGroups", f))
	s.write(render("insertGroups", f), render("updateGroups", f), render("deleteGroups", f))
	return render("groupDelta", f)
}

func (g *grouping) assignments() []string {
	items := each(g.Cols().Minus(g.Keys).Plus(g.Keys.Loose()...), func(col *algebra.Col) string { return g.groups.stored(col) + " = " + col.Name })
	return append(items, each(g.groups.derived[1:], func(d derived) string { return d.name + " = " + d.value })...)
}

// readExtremes sets each extreme's value, and returns the aggregates that those need. The changes are netted.
func (g *grouping) readExtremes(s *statement, changes string, values map[*algebra.Col]string) (gathered []string) {
	merged := map[*algebra.Col]string{}
	for _, call := range g.chosen() {
		state, ok := g.extremes[call.Arg]
		if !ok || call.Func == algebra.Sample {
			continue
		}
		if merged[call.Arg] == "" {
			merged[call.Arg] = state.merge(s, net(state.cols, present(call.Arg, changes)))
		}
		highest := call.Func == algebra.Max
		order := []algebra.SortKey{{Col: call.Arg, Direction: algebra.Direction{Desc: highest, NullsFirst: highest}}}
		staying := state.ordered(state.ofKey("d")+" AND "+notAmong(merged[call.Arg], "after = 0"), order, " LIMIT 1")
		values[call.Out] = render("extreme", fields{"Highest": highest, "Out": call.Out.Name, "Arg": call.Arg.Name, "Staying": staying})
		gathered = withNew(gathered, choosers[call.Func]+"("+call.Arg.Name+") FILTER (WHERE w > 0) AS "+call.Out.Name, "bool_or(w < 0) AS lost")
	}
	return gathered
}

// readSamples does the same for samples and loose keys, and also returns the join that they need.
func (g *grouping) readSamples(s *statement, changes string, values map[*algebra.Col]string) (arriving []string, join string) {
	if g.samples == nil {
		return nil, ""
	}
	merged := g.samples.merge(s, net(g.samples.cols, changes))
	read := func(arg *algebra.Col) string {
		arriving = withNew(arriving, algebra.AnyValue+"("+arg.Name+") FILTER (WHERE w > 0) AS new_"+arg.Name)
		return "CASE WHEN sample.w IS NULL THEN d.new_" + arg.Name + " ELSE sample." + arg.Name + " END"
	}
	for _, key := range g.Keys.Loose() {
		values[key] = read(key)
	}
	for _, call := range g.Calls {
		if call.Func == algebra.Sample {
			values[call.Out] = read(call.Arg)
		}
	}
	return arriving, render("stayingSample", fields{
		"From": g.samples.from(), "Cond": g.samples.ofKey("d") + " AND " + notAmong(merged, "after = 0"), "Loose": g.Keys.Loose(),
	})
}

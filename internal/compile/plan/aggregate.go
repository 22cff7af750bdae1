package plan

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// grouping keeps one row of accumulators for each group. Counts and totals are added to. A min or max is taken over the
// new values and the remaining ones, which an index of the source or a separate table has. A group whose values changed is
// emitted as -old +new, and one whose count reaches zero is deleted.
type grouping struct {
	*algebra.Aggregate
	in        flow
	groups    *table
	values    map[*algebra.Col]*orderedValues // by argument
	positions []position
	// samples holds the arguments of Sample calls, and the ways in which loose keys are written.
	samples *rowState
	sampled algebra.Cols
	// byPartition selects, in each table, the rows of the partitions that a statement subtracts.
	byPartition []partitionRows
}

// orderedValues reads an argument's values in a group, from the least.
type orderedValues struct {
	read  func(*statement, reading) string
	state *rowState // nil if a source has them
}

type partitionRows struct {
	table *table
	cond  func(*statement) string
}

func (c *compiler) aggregate(n *algebra.Aggregate) flow {
	g := &grouping{Aggregate: n, in: c.compile(n.In), values: map[*algebra.Col]*orderedValues{}}
	op := describe(groupingName(n), g.in)
	if f, ok := c.lookedUp(n, g.in, op); ok {
		return f
	}
	if f, ok := c.distinct(n, g.in, op); ok {
		return f
	}
	hidden := c.keepPositions(g, op)
	g.groups = c.newTable(op, "groups", &table{cols: n.Cols().Plus(hidden...), keys: n.Keys, rows: g.filled(), groups: true, indexes: []string{"(h)"}, count: c.estimates.Rows(n)})
	first := len(c.tables) - 1
	c.keepValues(g, op)
	if n.Keys.Has(g.in.part) {
		c.plan.ByPartition = true
		for _, t := range c.tables[first:] {
			g.byPartition = append(g.byPartition, partitionRows{t, t.ofPartitions(g.in.part)})
		}
	}
	return flow{
		causes: g.in.causes, key: n.Keys, tree: op, delta: g.delta, find: g.groups.find, sort: g.groups.sort,
		rows: "SELECT " + list(names(n.Cols()), "1::bigint AS w") + " FROM " + g.groups.from(), unit: true,
	}
}

func (g *grouping) filled() string {
	values := list(names(g.Keys), g.totals(g.in.unit), g.wholeValues(), each(g.positions, func(p position) string {
		return render("count", fields{"Arg": p.Arg, "Unit": g.in.unit}) + " AS " + p.count.Name
	}))
	totals := render("totals", fields{"Values": values, "Rows": g.in.rows, "Keys": names(g.Keys)})
	if len(g.positions) == 0 {
		return totals
	}
	return "SELECT * FROM (" + totals + ") d\n" + strings.Join(each(g.positions, func(p position) string { return p.filled(g) }), "\n")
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
var choosers = map[algebra.Func]string{algebra.Min: "min", algebra.Max: "max", algebra.Sample: algebra.AnyValue, algebra.Sole: algebra.AnyValue}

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
		if call.Func.Samples() {
			g.sampled = g.sampled.Plus(call.Arg)
		} else if !c.readValuesOf(g, op, call.Arg) {
			c.keepValuesOf(g, op, call.Arg)
		}
	}
	if loose := g.Keys.Loose(); len(loose)+len(g.sampled) > 0 {
		c.plan.AnySpelling = c.plan.AnySpelling || len(loose) > 0
		g.samples = new(c.keep(op, "values of "+labels(loose.Plus(g.sampled...)), g.Keys.Plus(g.sampled...), g.Keys, g.in.rows, g.groups.count))
	}
}

// readValuesOf reports whether an argument's values can be read with no table of their own, or with one that it has.
func (c *compiler) readValuesOf(g *grouping, op *Operator, arg *algebra.Col) bool {
	c.plan.AnySpelling = c.plan.AnySpelling || !arg.Type.Exact
	if g.values[arg] != nil {
		return true
	}
	wanted := sorting{keys: g.Keys, order: []algebra.SortKey{{Col: arg, Direction: algebra.Direction{NullsFirst: true}}}}
	if !g.in.sort(wanted).usable() {
		wanted.order[0].NullsFirst = false
	}
	if found := g.in.sort(wanted); found.usable() && !found.after {
		return false // an index on a total would be rewritten with each change to it
	}
	r := c.ownOrder(op, g.in, wanted, "min and max keep the values of "+arg.Label)
	if r != nil {
		g.values[arg] = &orderedValues{read: r.read}
	}
	return r != nil
}

// keepValuesOf stores an argument's values in each group, with how often each occurs.
func (c *compiler) keepValuesOf(g *grouping, op *Operator, arg *algebra.Col) *orderedValues {
	if g.values[arg] != nil {
		return g.values[arg]
	}
	c.plan.AnySpelling = c.plan.AnySpelling || !arg.Type.Exact
	cols, order := g.Keys.Plus(arg), []algebra.SortKey{{Col: arg}}
	s := c.keep(op, "values of "+arg.Label+", counted and in order", cols, g.Keys, present(arg, g.in.rows), g.in.count)
	if arg.Type.Bounded && arg.Type.Exact { // one index then both sorts the rows and finds each
		s.locator, s.derived, s.indexes = arg.Name, s.derived[:1], []string{"(h, " + s.stored(arg) + ")"}
		g.values[arg] = &orderedValues{s.through("h", g.Keys, order, "true"), &s}
	} else {
		g.values[arg] = &orderedValues{s.inOrder(g.Keys, order), &s}
	}
	return g.values[arg]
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
	if !changes.empty() && (len(g.values) > 0 || g.samples != nil) {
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
	moved, joins := g.readPositions(s, values)
	cols := g.groups.cols
	f := fields{
		"Table": g.groups.name, "From": g.groups.from(), "Cols": g.Cols(), "Keys": names(g.Keys), "Changes": changes, "Joins": append(sample, joins...),
		"Hidden": cols.Minus(g.Cols()), "Totals": list(names(g.Keys), g.totals(false), gathered, arriving, moved), "Hash": g.groups.derived[0].value,
		"Stored": newestFirst("s.h", "d.h", sameGroup("s", "d", g.Keys)),
		"Values": each(cols, func(col *algebra.Col) string {
			return "(" + values[col] + ")::" + typeName(col.Type) + " AS " + col.Name
		}),
		"Compared": g.Cols().Minus(g.Keys).Plus(g.Keys.Loose()...), "Row": g.groups.values("w"), "Assigned": g.assignments(), "Stays": "w <> 0",
	}
	if len(g.Keys) == 0 {
		f["Stays"] = "true"
	}
	f["Groups"] = s.with("groups", render("changedGroups", f))
	s.write(render("insertGroups", f), render("updateGroups", f), render("deleteGroups", f))
	return render("groupDelta", f)
}

func (g *grouping) assignments() []string {
	items := each(g.groups.cols.Minus(g.Keys).Plus(g.Keys.Loose()...), func(col *algebra.Col) string { return g.groups.stored(col) + " = " + col.Name })
	return append(items, each(g.groups.derived[1:], func(d derived) string { return d.name + " = " + d.value })...)
}

// readExtremes sets each extreme's value, and returns the aggregates that those need. The changes are netted.
func (g *grouping) readExtremes(s *statement, changes string, values map[*algebra.Col]string) (gathered []string) {
	merged := map[*algebra.Col]string{}
	for _, call := range g.Calls {
		if v := g.values[call.Arg]; v != nil && v.state != nil && merged[call.Arg] == "" {
			merged[call.Arg] = v.state.merge(s, net(v.state.cols, present(call.Arg, changes)))
		}
		if call.Func != algebra.Min && call.Func != algebra.Max {
			continue
		}
		highest := call.Func == algebra.Max
		first := reading{key: of("d", g.Keys), backward: highest, notNull: true, limit: " LIMIT 1"}
		if merged[call.Arg] != "" {
			first.also = []string{notAmong(merged[call.Arg], "after = 0")}
		}
		staying := g.values[call.Arg].read(s, first)
		values[call.Out] = render("extreme", fields{"Highest": highest, "Out": call.Out.Name, "Arg": call.Arg.Name, "Staying": staying})
		gathered = withNew(gathered, choosers[call.Func]+"("+call.Arg.Name+") FILTER (WHERE w > 0) AS "+call.Out.Name, "bool_or(w < 0) AS lost")
	}
	return gathered
}

// readSamples does the same for samples and loose keys, and also returns the join that they need.
func (g *grouping) readSamples(s *statement, changes string, values map[*algebra.Col]string) (arriving, joins []string) {
	if g.samples == nil {
		return nil, nil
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
		if call.Func.Samples() {
			values[call.Out] = read(call.Arg)
		}
	}
	return arriving, []string{render("stayingSample", fields{
		"From": g.samples.from(), "Cond": g.samples.ofKey("d") + " AND " + notAmong(merged, "after = 0"), "Loose": g.Keys.Loose(),
	})}
}

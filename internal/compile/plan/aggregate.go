package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// aggregate keeps one row of accumulators for each group. Counts and totals are added to. An extreme is read
// again from a table of the group's values, by one index probe. A group whose values changed is emitted as
// -old +new, and one whose count reaches zero is deleted.
func (c *compiler) aggregate(n *algebra.Aggregate) flow {
	in := c.compile(n.In)
	f := flow{causes: in.causes, netted: true, unit: true, count: distinctRows(n.Keys, max(in.count, 1)), key: n.Keys, tree: operator("Aggregate", in)}
	if len(n.Keys) > 0 {
		f.tree.Name = "Group by " + labels(n.Keys)
	}
	cols := n.Cols()
	groups := c.newState(f.tree, "groups", cols, f.count)
	c.fill("CREATE TABLE %s WITH (fillfactor = 70) AS SELECT %s FROM (SELECT %s FROM (%s) i%s) i", groups,
		list(typed(cols), "n", groupHash("", n.Keys)+" AS h"), list(names(n.Keys), accumulate(n.Calls, in.unit, true)), in.rows, groupBy(names(n.Keys)))
	c.fill("CREATE INDEX ON %s (h)", groups)
	c.finishState(groups, "n >= 0")

	values, probes := c.valueStates(n, in, f.tree)
	for _, call := range n.Calls {
		if call.Func == algebra.Count || call.Func == algebra.Total {
			values[call.Out] = fmt.Sprintf("COALESCE(o.%s, 0) + d.%[1]s", call.Out.Name)
		}
	}
	var before, after, assignments []string
	for _, col := range cols {
		before, after = append(before, "o."+col.Name+" AS old_"+col.Name), append(after, values[col]+" AS "+col.Name)
		assignments = append(assignments, fmt.Sprintf("%s = g.%[1]s", col.Name))
	}
	alive := "g.n <> 0"
	if len(n.Keys) == 0 {
		alive = "true"
	}
	out := c.work(cols, in.causes)
	old := each(cols, func(col *algebra.Col) string { return "old_" + col.Name })
	unchanged := "g.tid IS NOT NULL AND " + alive + " AND " + identical("g", "o", cols.Minus(n.Keys).Plus(n.Keys.Loose()...))
	c.step(in.causes, `WITH g AS MATERIALIZED (
SELECT g.*, NOT (%[15]s) AS differs FROM (SELECT %[2]s
FROM (SELECT *, %[3]s AS h FROM (SELECT %[4]s FROM (%[5]s) i%[6]s) i) d
LEFT JOIN LATERAL (SELECT s.ctid AS tid, s.* FROM %[1]s s WHERE %[7]s LIMIT 1) o ON true%[8]s OFFSET 0) g,
LATERAL (SELECT %[13]s) o(%[14]s)),
emptied AS (DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(SELECT tid FROM g WHERE tid IS NOT NULL AND NOT %[9]s))),
changed AS (UPDATE %[1]s s SET %[10]s FROM g WHERE s.ctid = g.tid AND %[9]s),
added AS (INSERT INTO %[1]s SELECT %[11]s FROM g WHERE tid IS NULL AND %[9]s)
INSERT INTO %[12]s SELECT %[13]s FROM g WHERE differs AND tid IS NOT NULL UNION ALL SELECT %[16]s FROM g WHERE differs AND %[9]s`,
		groups, list(before, after, "COALESCE(o.n, 0) + d.n AS n, d.h, o.tid"), groupHash("", n.Keys),
		list(names(n.Keys), accumulate(n.Calls, false, false)), in.delta, groupBy(names(n.Keys)), newestFirst("s.h", "d.h", sameGroup("s", "d", n.Keys)), probes,
		alive, list(assignments, "n = g.n"), list(names(cols), "n, h"), out,
		list(old, "-1"), list(names(cols), "w"), unchanged, list(names(cols), "1"))

	f.groups = groups
	f.delta, f.rows = selectFrom(cols, out), fmt.Sprintf("SELECT %s FROM %s", list(names(cols), "1::bigint AS w"), groups)
	return f
}

// accumulate lists the aggregates that compute the calls and the row count n. Over changes, only counts and
// totals can be computed.
func accumulate(calls []algebra.Call, unit, whole bool) []string {
	count := func(arg *algebra.Col) string {
		switch {
		case unit && arg == nil:
			return "count(*)"
		case unit:
			return "count(" + arg.Name + ")"
		case arg == nil:
			return "COALESCE(sum(w), 0)::bigint"
		}
		return "COALESCE(sum(w) FILTER (WHERE " + arg.Name + " IS DISTINCT FROM NULL), 0)::bigint"
	}
	items := []string{count(nil) + " AS n"}
	for _, call := range calls {
		var value string
		switch {
		case call.Func == algebra.Count:
			value = count(call.Arg)
		case call.Func == algebra.Total && unit:
			value = fmt.Sprintf("COALESCE(sum(%s), 0)::%s", call.Arg.Name, call.Out.Type.Name)
		case call.Func == algebra.Total:
			// Most weights are 1, and those need no multiplication in numeric.
			value = fmt.Sprintf("(COALESCE(sum(%s) FILTER (WHERE w = 1), 0) + COALESCE(sum(%[1]s::numeric * w) FILTER (WHERE w <> 1), 0))::%s",
				call.Arg.Name, call.Out.Type.Name)
		case !whole:
			continue
		default:
			value = map[algebra.Func]string{algebra.Min: "min", algebra.Max: "max", algebra.Sample: algebra.AnyValue}[call.Func] + "(" + call.Arg.Name + ")"
		}
		items = append(items, value+" AS "+call.Out.Name)
	}
	return items
}

// valueStates keeps the values from which extremes, samples and the spelling of keys are read. It returns
// those for the changed group d, whose stored row is o, and the lateral joins that they need.
func (c *compiler) valueStates(n *algebra.Aggregate, in flow, op *Operator) (values map[*algebra.Col]string, probes string) {
	values = map[*algebra.Col]string{}
	group := "s.h = d.h AND " + sameGroup("s", "d", n.Keys)
	hold := func(holds string, s rowState, cond string) rowState {
		narrow := func(query string) string { return selectFrom(s.cols, "("+query+") i") + cond }
		s.key = groupHash("", n.Keys)
		s = c.keep(op, holds, s, narrow(in.rows), in.count)
		c.merge(s, in.causes, s.hashed(net(s.cols, narrow(in.delta))))
		return s
	}

	extremes := map[*algebra.Col]rowState{}
	var sampled algebra.Cols
	for _, call := range n.Calls {
		if call.Func == algebra.Sample {
			sampled, values[call.Out] = sampled.Plus(call.Arg), "sample."+call.Arg.Name
		}
		if call.Func != algebra.Min && call.Func != algebra.Max {
			continue
		}
		c.spelled = c.spelled || !call.Arg.Type.Exact
		if _, held := extremes[call.Arg]; !held {
			s := rowState{cols: n.Keys.Plus(call.Arg), orders: [][]algebra.SortKey{{{Col: call.Arg}}}, sole: call.Arg.Type.Bounded}
			extremes[call.Arg] = hold("values of "+call.Arg.Label, s, " WHERE "+call.Arg.Name+" IS DISTINCT FROM NULL")
		}
		order := []algebra.SortKey{{Col: call.Arg, Desc: call.Func == algebra.Max, NullsFirst: call.Func == algebra.Max}}
		values[call.Out] = fmt.Sprintf("(SELECT i.%s FROM (%s) i)", call.Arg.Name, extremes[call.Arg].ordered(group, order, " LIMIT 1"))
	}

	loose := n.Keys.Loose()
	c.spelled = c.spelled || len(loose) > 0
	for _, key := range n.Keys {
		values[key] = "d." + key.Name
	}
	if len(sampled) == 0 && len(loose) == 0 {
		return values, ""
	}
	s := hold("spellings of "+labels(slices.Concat(loose, sampled)), rowState{cols: n.Keys.Plus(sampled...)}, "")
	preference := ""
	if len(loose) > 0 {
		// A group shows a spelling that one of its rows has, and keeps it while it can.
		preference = " ORDER BY " + identical("s", "o", loose) + " DESC"
	}
	for _, key := range loose {
		values[key] = "sample." + key.Name
	}
	return values, strings.Join([]string{"\nLEFT JOIN LATERAL (SELECT s.* FROM", s.table, "s WHERE", group + preference, "LIMIT 1) sample ON true"}, " ")
}

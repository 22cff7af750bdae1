package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// readTicks completes f with no state, if an index of a source has each tested value. The source is then as it is after
// the batch, so it is the changes that are tested against the old clock.
func (c *compiler) readTicks(t *timed, f *flow) bool {
	var probes []*probe
	var ranges [][]key
	for _, test := range t.Tests {
		value, edges := algebra.RangeEnd{Expr: test.Value.Expr(), Type: test.Value.Type}, "("+t.at(test.Edge, "earlier")+", "+t.at(test.Edge, "later")+")"
		edge := func(function string) algebra.RangeEnd {
			return algebra.RangeEnd{Expr: algebra.Text(function + edges), Type: test.EdgeType}
		}
		keys := []key{c.rangeKey(value, ">=", edge("LEAST")), c.rangeKey(value, "<=", edge("GREATEST"))}
		keys[0].indexed = true
		p := t.in.find(keys)
		if p != nil && p.after && len(p.missing) > 0 {
			c.note("a comparison with the clock keeps a copy of " + t.in.label() + "; " + p.missing[0])
		}
		if !p.usable() || !p.after || !test.Value.Type.Comparable() || !t.in.find(nil).usable() {
			return false
		}
		probes, ranges = append(probes, p), append(ranges, keys)
	}
	everything := lookup{}
	everything.sql = t.in.find(nil).use(&everything)
	var lookups []lookup
	for i, p := range probes {
		l := lookup{keys: ranges[i]}
		l.sql = p.use(&l)
		lookups, f.tree.Reads = append(lookups, l), withNew(f.tree.Reads, l.indexes...)
	}
	later := func(rows string) string { return t.tested("later", "w", subquery(rows)) }
	f.rows, f.unit = later(t.in.rows), t.in.unit
	f.find = func(keys []key) *probe {
		if p := t.in.find(keysOn(keys, t.in.cols)); p != nil && p.after && (len(keys) == 0 || len(keysOn(keys, t.in.cols)) > 0) {
			return p.through(later, 1)
		}
		return nil
	}
	f.delta = func(s *statement) delta {
		changes := t.in.delta(s).net(t.in.cols).through(func(rows string) string { return t.tested("earlier", "w", subquery(rows)) }, false)
		if !s.Ticks {
			return changes
		}
		crossing := s.with("crossing", t.crossingOfSource(s, lookups, everything))
		return delta{sql: unionAll(changes.sql, t.tested("earlier", "-w", crossing), t.tested("later", "w", crossing))}
	}
	return true
}

// crossingOfSource returns, each once, the rows for which a test has changed. An edge that becomes NULL changes any.
func (t *timed) crossingOfSource(s *statement, lookups []lookup, everything lookup) string {
	var parts []string
	earlier := "true"
	for i, test := range t.Tests {
		one, other := t.at(test.Edge, "earlier"), t.at(test.Edge, "later")
		changed := t.at(test.Cond, "earlier") + " IS DISTINCT FROM " + t.at(test.Cond, "later")
		read := func(l lookup, when string) string {
			return "SELECT " + list(of("m", t.in.cols), "m.w") + " FROM " + l.from(s) + " WHERE " + conjunction([]string{when, changed, earlier})
		}
		parts = append(parts, read(lookups[i], one+" <> "+other), read(everything, "num_nulls("+one+", "+other+") = 1"))
		earlier += " AND NOT " + changed
	}
	return unionAll(parts...)
}

package plan

import (
	"cmp"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

var joinWords = map[algebra.JoinKind]string{algebra.Inner: "JOIN", algebra.Left: "LEFT JOIN", algebra.Full: "FULL JOIN"}

// innerJoin is any number of inputs and the conditions between them. It stores nothing of its own:
//
//	Δ(A ⋈ B ⋈ C) = ΔA ⋈ B_before ⋈ C_before + A_after ⋈ ΔB ⋈ C_before + A_after ⋈ B_after ⋈ ΔC
//
// Each term is a path of probes from one input's changes. If a probe reads an input after the batch and the term needs it
// before, or the reverse, the input's delta corrects for that: B_before = B_after − ΔB.
type innerJoin struct {
	out    algebra.Cols
	sides  []*side
	conds  []*algebra.Expr
	links  []link
	ranges []key    // each from both of its ends
	paths  [][]step // from each side that can change
}

// link is an equality, seen from one of its ends: L is known, and R is sought.
type link struct {
	algebra.JoinKey
	value *algebra.Col
}

// step joins one more side to the rows so far.
type step struct {
	side  int
	keys  []key
	conds []*algebra.Expr
	cols  algebra.Cols // what later steps need
	probe *probe
	lookup
}

func (c *compiler) join(n *algebra.Join) flow {
	switch {
	case n.Lateral:
		return c.lateral(n)
	case n.Bound != nil:
		return c.bounded(n)
	case n.Kind != algebra.Inner:
		return c.outerJoin(n)
	}
	j := &innerJoin{out: n.Cols()}
	f := c.gather(j, n)
	f.tree = describe("Join" + onLabel(j.conds))
	for _, in := range j.sides {
		f.tree.Inputs = append(f.tree.Inputs, in.tree)
	}
	c.choosePaths(j, f.tree)
	f.delta = func(s *statement) delta {
		var changes []string
		for _, in := range j.sides {
			changes = append(changes, in.changes(s))
		}
		return delta{sql: j.delta(s, changes)}
	}
	f.find = j.find
	if rows := j.rowsByRange(); rows != "" {
		f.rows, f.unit = rows, false
	}
	return f
}

// rowsByRange fills state along one of the paths, if the join has a range with two ends. The planner knows nothing of the
// indexes of copies, and would compare every pair of rows.
func (j *innerJoin) rowsByRange() string {
	start := -1
	for i, path := range j.paths {
		if slices.ContainsFunc(path, func(s step) bool { return spanOf(s.keys).bounded() }) && (start < 0 || j.sides[i].count < j.sides[start].count) {
			start = i
		}
	}
	if start < 0 || j.sides[start].readsPrevious() {
		return ""
	}
	rows := j.sides[start].rows
	for _, step := range j.paths[start] {
		rows = step.probed(&statement{}, "SELECT * FROM "+subquery(rows)+" OFFSET 0")
	}
	late, _ := j.split()
	return selectFrom(j.out, subquery(rows)) + " WHERE " + allOf(late)
}

func onLabel(conds []*algebra.Expr) string {
	if len(conds) == 0 {
		return ""
	}
	return " on " + exprLabels(conds, " AND ")
}

// gather takes in a run of inner joins, and returns what is needed to fill state from it.
func (c *compiler) gather(j *innerJoin, node algebra.Node) flow {
	n, ok := node.(*algebra.Join)
	if !ok || n.Kind != algebra.Inner || n.Lateral || n.Bound != nil {
		j.sides = append(j.sides, &side{flow: c.compile(node)})
		return j.sides[len(j.sides)-1].flow
	}
	left, right := c.gather(j, n.L), c.gather(j, n.R)
	c.addConditions(j, n)
	c.noteJoinCost(n, left, right)
	return joinedRows(n, left, right)
}

func (c *compiler) addConditions(j *innerJoin, n *algebra.Join) {
	j.conds = append(j.conds, n.Conds...)
	for _, k := range n.Keys {
		value := c.newCol("", k.Type)
		j.links = append(j.links, link{k, value}, link{k.Swapped(), value})
	}
	for _, r := range n.Ranges {
		j.ranges = append(j.ranges, c.rangeKey(r.Low, "<=", r.High), c.rangeKey(r.High, ">=", r.Low))
	}
}

// joinedRows leaves the whole join to the planner, as the query itself would.
func joinedRows(n *algebra.Join, left, right flow) flow {
	f := flow{cols: n.Cols(), causes: causesOf(left, right), unit: left.unit && right.unit}
	values := fields{"Out": n.Cols(), "Left": left.rows, "Right": right.rows, "Join": joinWords[n.Kind], "Conds": n.Conds, "Unit": f.unit}
	if n.Kind != algebra.Full && !slices.ContainsFunc(n.Keys, func(k algebra.JoinKey) bool { return k.NullsMatch }) {
		f.rows = render("joinRows", values)
	} else {
		// These conditions alone would make a nested loop, or be refused.
		var l, r []key
		for _, k := range n.Keys {
			l, r = append(l, keyInto(k.Swapped(), &algebra.Col{Type: k.Type})), append(r, keyInto(k, &algebra.Col{Type: k.Type}))
		}
		values["LeftHash"], values["RightHash"] = pairingHash(l, ownValues), pairingHash(r, ownValues)
		f.rows = render("joinRowsByHash", values)
	}
	var equated algebra.Cols
	for _, k := range n.Keys {
		equated = equated.Plus(k.L.Col, k.R.Col)
	}
	findsOne := func(unique algebra.Cols) bool {
		return len(unique) > 0 && n.Kind != algebra.Full && equated.Covers(unique)
	}
	switch {
	case findsOne(right.key):
		f.key = left.key
	case n.Kind == algebra.Inner && findsOne(left.key):
		f.key = right.key
	case len(left.key) > 0 && len(right.key) > 0:
		f.key = slices.Concat(left.key, right.key)
	}
	return f
}

func (c *compiler) noteJoinCost(n *algebra.Join, left, right flow) {
	onlyClock := func(f flow) bool { return slices.Equal(f.causes, []int{clockCause}) }
	if onlyClock(left) {
		left, right = right, left
	}
	switch {
	case len(n.Keys) > 0 || len(left.causes) == 0 || len(right.causes) == 0:
	case onlyClock(right):
		c.plan.WholeTick = true
		c.note("every row is revisited whenever " + labels(right.cols) + " changes; only a comparison of a column with the clock is cheaper")
	case algebra.OneRow(n.R) || algebra.OneRow(n.L):
		c.note("every row is revisited whenever an overall value changes; only a single comparison with one is cheaper")
	case len(n.Conds) > 0 && len(n.Ranges) == 0 && c.estimates.Rows(n.R) > fewRows:
		c.note("the join on " + exprLabels(n.Conds, " AND ") + " has no equality and no range, so each changed row is compared with every row of the other side")
	}
}

// keysInto returns the keys by which rows that have the known columns find those of a side.
func (j *innerJoin) keysInto(in *side, known algebra.Cols) (keys []key) {
	for _, l := range j.links {
		if known.Covers(algebra.Uses(l.L)) && in.cols.Covers(algebra.Uses(l.R)) {
			keys = append(keys, keyInto(l.JoinKey, l.value))
		}
	}
	return append(keys, keysWhere(keysOn(j.ranges, in.cols), func(k key) bool { return known.Covers(algebra.Uses(k.sought)) })...)
}

// path orders the other sides, starting from one: first those that a key finds, among them those that need no
// copy, and among those the one that gives the fewest rows. It also returns the conditions that no step takes.
func (j *innerJoin) path(start int, conds []*algebra.Expr) (steps []step, left []*algebra.Expr) {
	known, done := j.sides[start].cols, map[int]bool{start: true}
	cost := func(s step) []float64 {
		in := j.sides[s.side]
		narrowed := len(equalities(s.keys)) > 0 || spanOf(s.keys).bounded()
		if s.probe.usable() {
			return []float64{unless(narrowed || in.count <= 1), 0, s.probe.rows}
		}
		return []float64{unless(narrowed), 1, in.count / algebra.DistinctRows(ownCols(s.keys), in.count)}
	}
	for len(done) < len(j.sides) {
		var options []step
		for i, in := range j.sides {
			if !done[i] {
				keys := j.keysInto(in, known)
				options = append(options, step{side: i, keys: keys, probe: in.probe(keys, false)})
			}
		}
		next := slices.MinFunc(options, func(a, b step) int { return slices.Compare(cost(a), cost(b)) })
		known, done[next.side] = known.Plus(j.sides[next.side].cols...), true
		next.conds, conds = algebra.Partition(conds, func(e *algebra.Expr) bool { return known.Covers(algebra.Uses(e)) })
		next.cols = known.And(j.kept().Plus(algebra.Uses(conds...)...))
		steps = append(steps, next)
	}
	return steps, conds
}

func unless(good bool) float64 {
	if good {
		return 0
	}
	return 1
}

// split returns the conditions that can fail, and are not join keys. The terms pair rows that never existed together, so
// those wait until the terms are netted.
func (j *innerJoin) split() (late, early []*algebra.Expr) {
	return algebra.Partition(j.conds, func(e *algebra.Expr) bool {
		return algebra.CanFail(e) && !slices.ContainsFunc(j.links, func(l link) bool { return l.Cond == e })
	})
}

// kept lists the columns that a path ends with.
func (j *innerJoin) kept() algebra.Cols {
	late, _ := j.split()
	return j.out.Plus(algebra.Uses(late...)...)
}

func (c *compiler) choosePaths(j *innerJoin, op *Operator) {
	_, early := j.split()
	j.paths = make([][]step, len(j.sides))
	for i, in := range j.sides {
		if len(in.causes) == 0 {
			continue
		}
		j.paths[i], _ = j.path(i, early)
		for at, s := range j.paths[i] {
			j.paths[i][at].lookup = c.lookUp(op, j.sides[s.side], s.keys, false, "a join")
		}
	}
}

// delta is the sum of the terms, given the name of each side's changes.
func (j *innerJoin) delta(s *statement, changes []string) string {
	// A side that is read as it is after the batch comes early in the sum, where most terms want it so.
	lateness := make([]int, len(j.sides))
	for _, step := range slices.Concat(j.paths...) {
		if !step.after {
			lateness[step.side] = 1
		}
	}
	var terms []string
	for i, path := range j.paths {
		if changes[i] == "" || s.outer != nil && !j.sides[i].readsPrevious() {
			continue
		}
		rows := "TABLE " + changes[i]
		for at, step := range path {
			wantsAfter := s.outer != nil || cmp.Or(lateness[step.side]-lateness[i], step.side-i) < 0
			if changes[step.side] == "" || step.after == wantsAfter {
				rows = step.probed(s, rows)
			} else if rows = step.corrected(s, rows, changes[step.side]); at < len(path)-1 {
				rows = net(step.cols, rows) // or the rows that cancel would multiply with each step
			}
		}
		terms = append(terms, selectFrom(j.kept(), subquery(rows)))
	}
	if late, _ := j.split(); len(late) > 0 && len(terms) > 0 {
		return selectFrom(j.out, subquery(net(j.kept(), unionAll(terms...)))) + " WHERE " + allOf(late)
	}
	return unionAll(terms...)
}

func (st step) probed(s *statement, rows string) string {
	return render("probeStep", fields{"Cols": st.cols, "Rows": rows, "Lookup": st.from(s), "Conds": st.conds})
}

// corrected joins the side as it was before the batch if its probe reads it after, and the reverse.
func (st step) corrected(s *statement, rows, changes string) string {
	name := s.with("path", rows)
	sign := "1"
	if st.after {
		sign = "-1"
	}
	return unionAll(st.probed(s, "TABLE "+name), pairs(st.keys, name, changes, st.conds, list(names(st.cols), sign+" * l_w * r_w AS w")))
}

// pairs joins two named sets of rows, neither of which has an index, and selects from them. Their weights are l_w and r_w.
func pairs(keys []key, left, right string, conds []*algebra.Expr, selected string) string {
	f := fields{
		"Selected": selected, "Left": left, "Right": right, "Conds": conds, "Values": valueList(keys),
		"LeftHash": pairingHash(keys, soughtValues), "RightHash": pairingHash(keys, ownValues),
	}
	span := spanOf(keys)
	if !span.onOneScale() {
		return render("pairChanges", f)
	}
	f["LeftEnds"] = []string{span.atLeast.value.Name, span.atMost.value.Name}
	f["RightEnds"] = []string{span.atMost.own.String(), span.atLeast.own.String()}
	return render("pairRanges", f)
}

// find serves a join above this one, if every side can be read as it is after the batch.
func (j *innerJoin) find(keys []key) (best *probe) {
	for i, in := range j.sides {
		own := keysOn(keys, in.cols)
		if len(own) == 0 && len(keys) > 0 {
			continue
		}
		if p := j.findFrom(i, in.find(own)); p != nil && (best == nil || len(p.missing) < len(best.missing) ||
			len(p.missing) == len(best.missing) && p.rows+p.scanned*unless(len(keys) > 0) < best.rows+best.scanned*unless(len(keys) > 0)) {
			best = p
		}
	}
	return best
}

func (j *innerJoin) findFrom(start int, first *probe) *probe {
	if first == nil || !first.after {
		return nil
	}
	late, early := j.split()
	steps, _ := j.path(start, early)
	all := *first
	for _, s := range steps {
		if s.probe == nil || !s.probe.after {
			return nil
		}
		all.rows, all.missing = all.rows*s.probe.rows, withNew(slices.Clone(all.missing), s.probe.missing...)
		all.scanned = max(all.scanned, all.rows)
	}
	all.use = func(l *lookup) string {
		rows := first.use(l)
		for _, s := range steps {
			s.lookup = lookup{keys: s.keys, sql: s.probe.use(l)}
			rows = s.probed(&statement{}, rows)
		}
		return selectFrom(j.out, subquery(rows)) + " WHERE " + allOf(late)
	}
	return &all
}

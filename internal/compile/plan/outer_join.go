package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

var outerJoinNames = map[algebra.JoinKind]string{algebra.Left: "Left join", algebra.Full: "Full join", algebra.Mark: "Exists"}

// fewRows is the size up to which a side is a set of flags, as under NOT IN, which seldom changes.
const fewRows = 4

// outerJoin is the inner join of its two sides, and the rows of a preserved side that have no match. A mark join
// is only the left rows, each with whether it has one. No count of matches is stored: for a row that gained n,
// reading n + 1 tells whether it had any before.
type outerJoin struct {
	*algebra.Join
	inner *innerJoin
	into  [2]lookup // how the rows of each side are found
}

func (c *compiler) outerJoin(n *algebra.Join) flow {
	left, right := &side{flow: c.compile(n.L)}, &side{flow: c.compile(n.R)}
	j := &outerJoin{Join: n, inner: &innerJoin{out: n.Cols(), sides: []*side{left, right}}}
	c.addConditions(j.inner, n)
	c.noteJoinCost(n, left.flow, right.flow)
	op := describe(outerJoinNames[n.Kind]+onLabel(n.Conds), left.flow, right.flow)
	for i, in := range j.inner.sides {
		other := j.inner.sides[1-i]
		// Its rows are sought when the other side changes, and to see whether a row of that side has a match.
		if len(other.causes) > 0 || j.preserves(1-i) {
			j.into[i] = c.lookUp(op, in, j.inner.keysInto(in, other.cols), n.Kind == algebra.Mark && i == 0 && other.count <= fewRows, "a join")
		}
	}
	_, early := j.inner.split()
	for _, to := range []int{1, 0} {
		j.inner.paths = append(j.inner.paths, []step{{side: to, keys: j.into[to].keys, conds: early, cols: j.inner.kept(), lookup: j.into[to]}})
	}

	var f flow
	if n.Kind == algebra.Mark {
		f = flow{causes: causesOf(left.flow, right.flow), key: left.key, unit: left.unit, rows: j.marked(left.rows, j.into[1])}
	} else {
		f = joinedRows(n, left.flow, right.flow)
	}
	if n.Kind == algebra.Left && spanOf(j.into[1].keys).bounded() {
		f.rows, f.unit = j.extended("SELECT * FROM "+subquery(left.rows)+" OFFSET 0", j.into[1], true), false
	}
	f.tree, f.delta, f.find = op, j.delta, j.find
	return f
}

func (j *outerJoin) preserves(side int) bool { return side == 0 || j.Kind == algebra.Full }

func (j *outerJoin) marked(rows string, right lookup) string {
	return render("markRows", fields{"Out": j.Cols(), "Rows": rows, "Lookup": right.from(&statement{}), "Conds": j.Conds, "Mark": j.Mark.Name})
}

func (j *outerJoin) extended(rows string, other lookup, preserved bool) string {
	return render("probeOuter", fields{"Out": j.Cols(), "Rows": rows, "Lookup": other.from(&statement{}), "Conds": j.Conds, "Preserved": preserved})
}

func (j *outerJoin) delta(s *statement) delta {
	changes := []string{j.inner.sides[0].changes(s), j.inner.sides[1].changes(s)}
	var parts []string
	if j.Kind != algebra.Mark {
		parts = append(parts, j.inner.delta(s, changes))
	}
	for own := range 2 {
		if j.preserves(own) {
			parts = append(parts, j.unmatched(s, own, changes[own], changes[1-own]))
		}
	}
	return delta{sql: unionAll(parts...)}
}

// unmatched returns the changes to U(P), the rows of a preserved side that have no match. With P read before the batch:
//
//	ΔU = U_after(ΔP) + U_after(P_before) − U_before(P_before)
//
// and with P read after it, U_before(ΔP) + U_after(P_after) − U_before(P_after). The last two terms differ only in
// the rows that the other side's changes match.
func (j *outerJoin) unmatched(s *statement, own int, ownChanges, otherChanges string) string {
	cols, toOwn, toOther := j.inner.sides[own].cols, j.into[own], j.into[1-own]
	f := fields{"Cols": cols, "Conds": j.Conds, "OwnAfter": toOwn.after && s.outer == nil, "OtherAfter": toOther.after, "Changes": ownChanges, "Touched": ""}
	if ownChanges == "" && otherChanges == "" {
		return ""
	}
	f["ToOther"] = toOther.from(s)
	if otherChanges != "" && s.outer == nil {
		f["Touched"] = j.touched(s, own, otherChanges)
	}
	rows := render("candidates", f)
	if otherChanges == "" {
		rows = "SELECT *, 0::bigint AS gained FROM " + subquery(rows)
	} else {
		name := s.with("candidates", "SELECT *, row_number() OVER () AS id FROM "+subquery(rows))
		rows = render("countGained", fields{"Candidates": name, "Pairs": pairs(toOther.keys, name, otherChanges, j.Conds, "id, r_w")})
	}
	f["Rows"], f["Marks"] = rows, j.Kind == algebra.Mark
	f["Out"] = each(j.Cols(), func(col *algebra.Col) string {
		switch {
		case col == j.Mark:
			return "moment.matched AS " + col.Name
		case cols.Has(col):
			return col.Name
		}
		return nulls(algebra.Cols{col})[0]
	})
	return render("unmatched", f)
}

// touched returns the rows of a side that have the key of some change to the other, each once. If the keys are the whole
// condition, a key that had a match and still has one is skipped.
func (j *outerJoin) touched(s *statement, own int, otherChanges string) string {
	toOwn, toOther := j.into[own], j.into[1-own]
	s.reads = withNew(s.reads, toOwn.inputs...)
	conds := func(l lookup) (all []*algebra.Expr) {
		for _, k := range l.keys {
			all = append(all, k.cond)
		}
		return all
	}
	cols := j.inner.sides[own].cols
	rows, overlapping := toOwn.sql, len(equalities(toOwn.keys)) < len(toOwn.keys)
	if overlapping {
		rows = net(cols, rows)
	}
	touched := render("touchedRows", fields{
		"Cols": cols, "Changes": otherChanges, "Values": valueList(toOwn.keys),
		"Keys": each(toOwn.keys, func(k key) string { return k.value.Name }), "OnlyKeys": len(j.Keys) == len(j.Conds),
		"Own": rows, "OwnConds": conds(toOwn), "Other": toOther.sql, "OtherConds": conds(toOther), "OtherAfter": toOther.after,
	})
	if overlapping { // a row may lie in the ranges of several changes
		return "SELECT " + list(names(cols), "once AS w") + " FROM " + subquery(netWith(cols, touched, "max(w) AS once"))
	}
	return touched
}

// find serves a join above this one. Keys on one side skip the rows in which that side is NULL-extended.
func (j *outerJoin) find(keys []key) *probe {
	for i, in := range j.inner.sides {
		own := keysOn(keys, in.cols)
		if j.preserves(1 - i) {
			own = keysWhere(own, func(k key) bool { return k.column() != nil && !k.nullsMatch })
		}
		if len(own) == 0 && (len(keys) > 0 || j.preserves(1-i)) {
			continue
		}
		other := j.inner.sides[1-i]
		onward := j.inner.keysInto(other, in.cols)
		first, second := in.find(own), other.probe(onward, false)
		if first == nil || second == nil || !first.after || !second.after {
			continue
		}
		all := *first
		all.rows, all.missing = first.rows*max(second.rows, 1), withNew(slices.Clone(first.missing), second.missing...)
		all.use = func(l *lookup) string {
			rows, to := first.use(l), lookup{keys: onward, sql: second.use(l)}
			if j.Kind == algebra.Mark {
				return j.marked(rows, to)
			}
			return j.extended(rows, to, j.preserves(i))
		}
		return &all
	}
	return nil
}

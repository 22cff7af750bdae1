package plan

import (
	"fmt"
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

var joinWords = map[algebra.JoinKind]string{algebra.Inner: "JOIN", algebra.Left: "LEFT JOIN", algebra.Full: "FULL JOIN"}

var joinNames = map[algebra.JoinKind]string{
	algebra.Inner: "Join", algebra.Left: "Left join", algebra.Full: "Full join", algebra.Mark: "Exists",
}

// side is one input of a join.
type side struct {
	flow
	state     rowState
	preserved bool // its rows show in the result even with no match
	borrowed  bool // its state is that of the GROUP BY below, which has applied the batch already
}

type joinPlan struct {
	*algebra.Join
	out string
}

// join applies one side's changes at a time, against the other side's state:
//
//	Δ(L ⋈ R) = ΔL ⋈ R_before + L_after ⋈ ΔR
//
// An outer or mark join also re-emits the preserved rows that gained their first match or lost their last.
func (c *compiler) join(n *algebra.Join) flow {
	if n.Lateral {
		return c.lateral(n)
	}
	left := side{flow: c.compile(n.L), preserved: n.Kind != algebra.Inner}
	right := side{flow: c.compile(n.R), preserved: n.Kind == algebra.Full}
	f := flow{causes: causesOf(left.flow, right.flow), count: max(left.count, right.count)}
	f.tree = operator(joinNames[n.Kind], left.flow, right.flow)
	if len(n.Conds) > 0 {
		f.tree.Name += " on " + exprLabels(n.Conds, " AND ")
	}
	c.noteJoinCost(n, left.flow, right.flow)
	left.borrowed = groupedByKeys(n, left.flow, true)
	right.borrowed = groupedByKeys(n, right.flow, false) && (!left.borrowed || right.count > left.count)
	left.borrowed = left.borrowed && !right.borrowed
	left.state = c.keepSide(f.tree, "left rows", left, joinHash(n.Keys, true))
	right.state = c.keepSide(f.tree, "right rows", right, joinHash(n.Keys, false))

	j := joinPlan{n, c.work(n.Cols(), f.causes)}
	first, second := left, right
	if right.borrowed {
		first, second = right, left
	}
	c.joinSide(j, first, second)
	c.joinSide(j, second, first)
	f.delta, f.rows, f.key = selectFrom(n.Cols(), j.out), j.rows(left, right), left.key
	if n.Kind != algebra.Mark && !j.findsOne(right.key) {
		f.key = nil
		if len(left.key) > 0 && len(right.key) > 0 {
			f.key = slices.Concat(left.key, right.key)
		} else if len(right.key) > 0 && n.Kind == algebra.Inner && j.findsOne(left.key) {
			f.key = right.key
		}
	}
	return f
}

// groupedByKeys reports whether an input is a GROUP BY whose state is indexed by the join's own hash.
func groupedByKeys(n *algebra.Join, in flow, left bool) bool {
	return in.groups != "" && n.Kind != algebra.Mark && slices.EqualFunc(n.Keys, in.key, func(key algebra.JoinKey, col *algebra.Col) bool {
		value := key.R
		if left {
			value = key.L
		}
		sameType := key.Type.Name == col.Type.Name && key.Type.Collation == col.Type.Collation
		return value.Args[0].Col == col && col.Type.Hashable && (sameType || len(n.Keys) == 1 && key.Type.Integer() && col.Type.Integer())
	})
}

func (c *compiler) keepSide(op *Operator, holds string, in side, key string) rowState {
	if in.borrowed {
		return rowState{cols: in.cols, key: key, table: "(SELECT ctid, *, 1::bigint AS w FROM " + in.groups + ")"}
	}
	return c.keep(op, holds, rowState{cols: in.cols, key: key}, in.rows, in.count)
}

// findsOne reports whether the join's keys cover a unique key of one side.
func (j joinPlan) findsOne(unique algebra.Cols) bool {
	var equated algebra.Cols
	for _, key := range j.Keys {
		for _, e := range []*algebra.Expr{key.L.Args[0], key.R.Args[0]} {
			if e.Col != nil {
				equated = equated.Plus(e.Col)
			}
		}
	}
	return len(unique) > 0 && j.Kind != algebra.Full && equated.Covers(unique)
}

func (c *compiler) noteJoinCost(n *algebra.Join, left, right flow) {
	switch {
	case len(n.Keys) > 0:
	case slices.Equal(right.causes, []int{ClockCause}) && len(left.causes) > 0:
		c.plan.WholeTick = true
		c.note("every row is revisited whenever " + labels(right.cols) + " changes; only a comparison of a column with the clock is cheaper")
	case len(left.causes) > 0 && len(right.causes) > 0 && len(n.Conds) > 0 && n.Kind != algebra.Mark:
		c.note("the join on " + exprLabels(n.Conds, " AND ") + " has no equality, so each changed row is compared with every row of the other side")
	}
}

// joinHash gives a row whose key is NULL a hash that the other side's NULLs do not have.
func joinHash(keys []algebra.JoinKey, left bool) string {
	var values, strict []string
	var types []algebra.Type
	nowhere := "-9223372036854775807"
	if left {
		nowhere = "-9223372036854775806"
	}
	for _, key := range keys {
		value := key.R
		if left {
			value = key.L
		}
		values, types = append(values, "("+value.String()+")"), append(types, key.Type)
		if !key.NullsMatch {
			strict = append(strict, value.String())
		}
	}
	if len(strict) == 0 {
		return hash(values, types)
	}
	return fmt.Sprintf("CASE WHEN num_nulls(%s) > 0 THEN %s ELSE %s END", list(strict), nowhere, hash(values, types))
}

// matches selects the rows of a side's state that match the row called alias.
func (j joinPlan) matches(in side, alias string) string {
	return fmt.Sprintf("FROM %s s WHERE s.h = %s.h AND (%s)", in.state.table, alias, algebra.And(j.Conds))
}

// alone lists the result's columns for a row of one side. For a mark join, matched says what it shows.
func (j joinPlan) alone(own side, matched string) []string {
	return each(j.Cols(), func(col *algebra.Col) string {
		switch {
		case col == j.Mark:
			return matched + " AS " + col.Name
		case own.cols.Has(col):
			return col.Name
		}
		return nulls(algebra.Cols{col})[0]
	})
}

func (c *compiler) joinSide(j joinPlan, own, other side) {
	if len(own.causes) == 0 {
		return
	}
	changes := fmt.Sprintf("(SELECT *, %s AS h FROM (%s) i)", own.state.key, own.delta)
	if !own.borrowed {
		changes = c.stageChanges(own.state, own.flow)
	}
	switch {
	case j.Kind != algebra.Mark:
		kind := algebra.Inner
		if own.preserved {
			kind = algebra.Left
		}
		c.step(own.causes, "INSERT INTO %s SELECT %s FROM %s d %s LATERAL (SELECT s.* %s OFFSET 0) m ON true",
			j.out, list(names(j.Cols()), "d.w * COALESCE(m.w, 1)"), changes, joinWords[kind], j.matches(other, "d"))
	case own.preserved:
		c.step(own.causes, "INSERT INTO %s SELECT %s FROM %s d", j.out, list(j.alone(own, j.hasMatch(other, "d")), "d.w"), changes)
	}
	if !own.borrowed {
		c.merge(own.state, own.causes, "SELECT * FROM "+changes)
	}
	if other.preserved {
		c.flipMatches(j, own, other, changes)
	}
}

func (j joinPlan) hasMatch(in side, alias string) string {
	return fmt.Sprintf("(SELECT true %s LIMIT 1) IS NOT NULL", j.matches(in, alias))
}

// flipMatches re-emits the rows of other whose number of matches left or reached zero. For a row that gained
// n matches, reading n + 1 tells whether it had any before, so no count has to be stored.
func (c *compiler) flipMatches(j joinPlan, own, other side, changes string) {
	weight := "s.w"
	emit := fmt.Sprintf("%s FROM flipped o", list(j.alone(other, ""), "o.w * -sign"))
	if j.Kind == algebra.Mark {
		// Only rows that appear or vanish matter here, not further copies of one.
		weight = "1"
		changes = fmt.Sprintf(`(SELECT %s FROM %s d WHERE COALESCE((SELECT s.w FROM %s s WHERE %s LIMIT 1), 0) IN (0, d.w) OFFSET 0)`,
			list(names(own.cols), "d.h", "CASE WHEN d.w > 0 THEN 1 ELSE -1 END AS w"), changes, own.state.table, own.state.find())
		emit = fmt.Sprintf("%s FROM flipped o, (VALUES (true, 1), (false, -1)) v(matched, direction)",
			list(j.alone(other, "v.matched"), "o.w * sign * v.direction"))
	}
	c.step(own.causes, `WITH flipped AS (
SELECT o.*, CASE WHEN t.gained > 0 THEN 1 ELSE -1 END AS sign
FROM (SELECT m.tid, sum(d.w)::bigint AS gained FROM %s d, LATERAL (SELECT s.ctid AS tid %s OFFSET 0) m GROUP BY m.tid HAVING sum(d.w) <> 0) t,
LATERAL (SELECT * FROM %s s WHERE s.ctid = t.tid OFFSET 0) o
WHERE GREATEST(t.gained, 0) = (SELECT COALESCE(sum(w), 0) FROM (SELECT %s AS w %s LIMIT GREATEST(t.gained, 0) + 1) i))
INSERT INTO %s SELECT %s`, changes, j.matches(other, "d"), other.state.table, weight, j.matches(own, "o"), j.out, emit)
}

func (j joinPlan) rows(left, right side) string {
	if j.Kind == algebra.Mark {
		return fmt.Sprintf("SELECT %s FROM %s d", list(j.alone(left, j.hasMatch(right, "d")), "d.w"), left.state.table)
	}
	// The condition stays in one piece with h, so that none of it is evaluated on rows of other keys.
	return fmt.Sprintf("SELECT %s FROM %s l %s %s r ON l.h = r.h AND CASE WHEN l.h = r.h THEN (%s) END",
		list(names(j.Cols()), "COALESCE(l.w, 1) * COALESCE(r.w, 1) AS w"), left.state.table, joinWords[j.Kind], right.state.table, algebra.And(j.Conds))
}

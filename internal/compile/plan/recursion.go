package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// recursion keeps the rows R of a recursive CTE, indexed by what its step joins on. The step is linear in them, so
//
//	ΔR = Δseed + Δstep(R) + step_after(ΔR)
//
// The first two terms are an ordinary delta. The last is repeated, round by round, in a WITH RECURSIVE that only reads.
type recursion struct {
	*algebra.Recursive
	seed, step flow
	cols       algebra.Cols // those of Out that are stored
	state      rowState
}

// previousCause is among the causes of a flow that reads the rows of the round before.
const previousCause = -2

func (f flow) readsPrevious() bool { return slices.Contains(f.causes, previousCause) }

func noRuleInStep(what string) {
	algebra.Abort(&algebra.NoRule{Construct: "a recursion whose step " + what, InRecursion: true})
}

func (c *compiler) recursive(n *algebra.Recursive) flow {
	r := &recursion{Recursive: n, seed: c.compile(n.Seed), cols: n.Out}
	if n.Distinct {
		r.cols = n.Out[1:]
	}
	op := describe("Recursion "+n.Name, r.seed)
	// The step's joins add indexes to the table, which is filled after any state that they need.
	r.state = newRowState(r.cols, nil, "", c.estimates.Rows(n))
	r.state.groups = n.Distinct
	c.register(op, "rows of "+n.Name, r.state.table)
	c.recursions[n.Previous] = r
	r.step = c.compile(n.Step)
	op.Inputs, c.fills = append(op.Inputs, r.step.tree), append(c.fills, r.state.fill)

	f := flow{tree: op, causes: slices.DeleteFunc(causesOf(r.seed, r.step), func(cause int) bool { return cause == previousCause })}
	seeds, none := renaming(n.FromSeed, n.Out)(r.seed.rows), &statement{}
	if !n.Distinct {
		r.state.rows = r.rounds(none, "seeds", nil, "seeds AS MATERIALIZED ("+seeds+")")
		f.rows, f.find, f.delta = selectFrom(r.cols, r.state.from()), r.state.find, r.bagDelta
		return f
	}
	r.state.rows = "WITH seeds AS MATERIALIZED (" + seeds + "), closure AS MATERIALIZED (" + r.rounds(none, "seeds", nil) + ")\n" +
		net(r.cols, unionAll(selectFrom(r.cols, "seeds"), r.derived(none, "closure", "w")))
	unmarked := func(rows string) string {
		return "SELECT " + list(nulls(n.Out[:1]), names(r.cols), "w") + " FROM " + subquery(rows)
	}
	f.rows, f.unit, f.key = unmarked("SELECT "+list(names(r.cols), "1::bigint AS w")+" FROM "+r.state.from()), true, r.cols
	f.find = func(keys []key) *probe { return r.state.find(keys).through(unmarked, 1) }
	f.delta = func(s *statement) delta { return r.setDelta(s).through(unmarked, true) }
	return f
}

// previous is the stored rows, which do not change while the step's delta is computed, or the rows of one round.
func (c *compiler) previous(n *algebra.Previous) flow {
	r := c.recursions[n]
	rename := renaming(r.Out, n.Out)
	return flow{
		causes: []int{previousCause}, tree: describe("Rows of the round before"),
		delta: func(s *statement) delta { return delta{rename(s.round), true} },
		find: func(keys []key) *probe {
			var marks []string
			if r.Distinct {
				marks = []string{"s.ctid AS " + r.Out[0].Name}
			}
			p := r.state.findWith(substitute(keys, algebra.Renaming(n.Out, r.Out)), marks).through(rename, 1)
			p.after = true
			return p
		},
	}
}

// derived returns what the step, as it is after the batch, derives from some named rows. They get the given weight.
func (r *recursion) derived(s *statement, rows, weight string) string {
	round := &statement{Bindings: s.Bindings, outer: s, round: "SELECT " + list(nulls(r.Out.Minus(r.cols)), names(r.cols), "w") + " FROM " + rows}
	d := r.step.delta(round).through(renaming(r.FromStep, r.Out), false)
	s.reads = withNew(s.reads, round.reads...)
	query := "SELECT " + list(typed(r.cols), weight+" AS w") + " FROM " + subquery(d.sql)
	if len(round.items) == 0 {
		return query
	}
	return "WITH " + list(round.items) + "\n" + query
}

// rounds returns some named rows and all that is derived from them. Under UNION, keep may pass over some.
func (r *recursion) rounds(s *statement, starts string, keep func(rows string) string, items ...string) string {
	next := render("boundedRound", fields{"Cols": r.cols, "Rows": r.derived(s, "frontier", "w")})
	f := fields{"Items": withItems(items), "Cols": r.cols, "Nulls": nulls(r.cols), "Distinct": r.Distinct, "Starts": starts, "Round": r.Out[0].Name}
	if r.Distinct {
		f["Round"] = "0"
		if next = net(r.cols, next); keep != nil {
			next = keep(next)
		}
	}
	if f["Next"] = unionAll(selectFrom(r.cols, subquery(next)), render("startingRows", f)); !r.Distinct {
		f["Next"] = net(r.cols, f["Next"].(string))
	}
	return render("rounds", f)
}

// direct names the changes to the seed, and to what the step derives from the stored rows. It returns "" if there are none.
func (r *recursion) direct(s *statement) string {
	changes := unionAll(r.seed.delta(s).through(renaming(r.FromSeed, r.Out), false).sql, r.step.delta(s).through(renaming(r.FromStep, r.Out), false).sql)
	if changes == "" {
		return ""
	}
	return s.with("direct", net(r.Out, changes))
}

// bagDelta is the rule for UNION ALL. Rows are stored with their round, and each round is netted before the next. So a
// round's delta is its true difference, even where a node has moved under its own child.
func (r *recursion) bagDelta(s *statement) delta {
	direct := r.direct(s)
	if direct == "" {
		return delta{}
	}
	changes := "TABLE " + s.with("delta", r.rounds(s, direct, nil))
	r.state.merge(s, changes)
	return delta{changes, true}
}

// setDelta is the rule for UNION. A row's weight counts its derivations, which may go round in a cycle. So each row that
// lost one is doubted, with all that follows from it. Those that have support without the others are derived again.
func (r *recursion) setDelta(s *statement) delta {
	direct := r.direct(s)
	if direct == "" {
		return delta{}
	}
	matching := func(cond string) func(string) string {
		return func(rows string) string { return "SELECT * FROM " + subquery(r.state.match(rows)) + " WHERE " + cond }
	}
	stored := matching("tid IS NOT NULL")
	lost := s.with("lost", stored("SELECT * FROM "+direct+" WHERE w < 0"))
	doubted := s.with("doubted", r.state.match(r.rounds(s, lost, stored)))
	support := s.with("support", unionAll(selectFrom(r.cols, direct), r.derived(s, doubted, "-w")))

	absent := "(tid IS NULL OR tid IN (SELECT unnest(ARRAY(SELECT tid FROM " + doubted + "))))"
	gained := render("gainedSupport", fields{"Cols": r.cols, "Rows": unionAll("TABLE "+support, "SELECT "+list(names(r.cols), "0")+" FROM "+doubted)})
	supported := s.with("supported", matching(absent+" AND after > 0")(gained))
	added := s.with("added", r.rounds(s, supported, matching(absent)))

	merged := r.state.merge(s, net(r.cols, unionAll("TABLE "+support, r.derived(s, added, "w"))))
	return delta{"SELECT " + list(names(r.cols), "sign(w)::bigint AS w") + " FROM " + merged + " WHERE tid IS NULL OR after = 0", true}
}

package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// bounded is a join to one row that only bounds a value, as in v > (SELECT avg(v) ...). It keeps the rows in the
// order of that value, and a new bound is joined only to those between it and the old one:
//
//	Δ(L ⋈ R) = ΔL ⋈ R_after + L_between ⋈ ΔR
func (c *compiler) bounded(n *algebra.Join) flow {
	left, right := c.compile(n.L), &side{flow: c.compile(n.R)}
	if left.readsPrevious() {
		noRuleInStep("compares its rows with an overall value")
	}
	f := joinedRows(n, left, right.flow)
	f.key, f.tree = left.key, describe("Compare with an overall value: "+exprLabels(n.Conds, ""), left, right.flow)

	value, cols, valued := n.Bound.L.Col, left.cols, func(rows string) string { return rows }
	if value == nil {
		value = c.newCol(n.Bound.L.Label(), n.Bound.LType)
		cols = cols.Plus(value)
		valued = func(rows string) string {
			return "SELECT " + list(names(left.cols), "("+n.Bound.L.String()+") AS "+value.Name, "w") + " FROM " + subquery(fenced(rows, n.Bound.L))
		}
	}
	state := c.keep(f.tree, "rows by "+value.Label, cols, nil, valued(left.rows), left.count)
	between := state.between(value)
	toRight := step{conds: n.Conds, cols: n.Cols(), lookup: c.lookUp(f.tree, right, nil, true, "a join")}

	f.delta = func(s *statement) delta {
		rows, bounds := s.netted(left), right.changes(s)
		var terms []string
		if rows != "" {
			state.merge(s, valued("TABLE "+rows))
		}
		if bounds != "" {
			edges := s.with("edges", render("edges", fields{"Edge": n.Bound.R.String(), "Bounds": bounds}))
			tids := between("(SELECT earlier FROM "+edges+")", "(SELECT later FROM "+edges+")")
			terms = append(terms, render("crossBound", fields{"Out": n.Cols(), "From": state.from(), "Tids": tids, "Bounds": bounds, "Conds": n.Conds}))
		}
		switch {
		case rows == "":
		case bounds == "" || toRight.after:
			terms = append(terms, toRight.probed(s, "TABLE "+rows))
		default:
			terms = append(terms, toRight.corrected(s, "TABLE "+rows, bounds))
		}
		return delta{sql: unionAll(terms...)}
	}
	return f
}

package plan

import (
	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// rowState is a table of weighted rows, each once.
type rowState struct {
	*table
	// locator finds a row among those of its key: its hash r, or a column that is all that tells them apart.
	locator string
}

func newRowState(cols, keys algebra.Cols, rows string, count float64) rowState {
	return rowState{&table{cols: cols, keys: keys, rows: rows, count: count, derived: []derived{{"r", rowHash(cols)}}, indexes: []string{"(h, r)"}}, "r"}
}

// keep creates state that holds the given rows, found by keys.
func (c *compiler) keep(op *Operator, holds string, cols, keys algebra.Cols, rows string, count float64) rowState {
	s := newRowState(cols, keys, net(cols, rows), algebra.DistinctRows(cols, count))
	c.newTable(op, holds, s.table)
	return s
}

// match returns netted changes with h, each row's tid if it is stored, and its weight after.
func (s rowState) match(changes string) string {
	hashes := []string{s.derived[0].value + " AS h"}
	if s.locator == "r" {
		hashes = append(hashes, rowHash(s.cols)+" AS r")
	}
	return render("findChangedRows", fields{"From": s.from(), "Cols": s.cols, "Changes": changes, "Hashes": hashes, "Locator": s.locator})
}

// merge writes netted changes, and returns the name of their match.
func (s rowState) merge(st *statement, changes string) string {
	merged := st.with("merged", s.match(changes))
	f := fields{"Table": s.name, "Values": s.values("after"), "Merged": merged}
	st.write(render("insertRows", f), render("reweighRows", f), render("deleteRows", f))
	return merged
}

// notAmong is the condition on a state row s that no merged change which meets cond is for it. The array hides
// the number of rows from the planner, which then always hashes them.
func notAmong(merged, cond string) string {
	return "s.ctid NOT IN (SELECT unnest(ARRAY(SELECT tid FROM " + merged + " WHERE tid IS NOT NULL AND " + cond + ")))"
}

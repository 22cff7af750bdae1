package optimizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// Division says how a query divides by a column: the rows for one value of it need only those rows of each scan whose
// key has that value. A scan with no key is shared by all values.
//
//	SELECT e.org, sum(e.n * p.cents) FROM events e JOIN orgs o ON o.id = e.org JOIN prices p USING (kind) GROUP BY 1
//
// By its first column, events has the key org, orgs has the key id, and prices is shared.
type Division struct {
	Keys map[*algebra.Scan]*algebra.Expr
	// Obstacle says why the query does not divide. It is empty if rows with some key need a scanned row with that key.
	Obstacle string
}

type divider struct {
	*optimizer
	keys map[*algebra.Scan]*algebra.Expr
	// A shared subtree takes only what all its readers agree on, so a pass is repeated until that stops shrinking.
	agreed    map[*algebra.Shared]equals
	obstacles map[*algebra.Shared]string
	shrunk    bool
}

// Divide pushes a condition on a column of root down through every operator.
func Divide(root algebra.Node, key *algebra.Col, builder *algebra.Builder) (result Division) {
	d := &divider{optimizer: &optimizer{builder}, agreed: map[*algebra.Shared]equals{}, shrunk: true}
	for d.shrunk {
		d.keys, d.obstacles, d.shrunk = map[*algebra.Scan]*algebra.Expr{}, map[*algebra.Shared]string{}, false
		result.Obstacle = d.push(root, equals{sure: []*algebra.Expr{key.Expr()}}, nil)
	}
	if result.Keys = d.keys; result.Obstacle == "" {
		result.Obstacle = d.totalOverKeys(root)
	}
	return result
}

// push gives a key to the scans under n, and returns an obstacle. The values q equal the key in the rows of n that
// matter, and may name the columns of an outer query.
func (d *divider) push(n algebra.Node, q equals, outer algebra.Cols) string {
	if q = q.over(slices.Concat(n.Cols(), outer)); q.size() > 0 {
		q = d.closure(q, nil, n)
	}
	switch n := n.(type) {
	case *algebra.Scan:
		if own := q.over(n.Out).sure; len(own) > 0 {
			d.keys[n] = slices.MinFunc(own, func(a, b *algebra.Expr) int { return cmp.Compare(awkwardness(a), awkwardness(b)) })
			// The query may rely on its filter to keep the key from failing.
			if algebra.CanReject(d.keys[n]) {
				guards, _ := algebra.Partition(q.over(n.Out).met, func(cond *algebra.Expr) bool { return !algebra.CanReject(cond) })
				d.keys[n] = algebra.Guarded(guards, d.keys[n])
			}
			return ""
		}
		return "it is computed from the columns of several tables, or from the clock"
	case *algebra.Clock, *algebra.Rows, *algebra.Previous:
		return "it comes from a function, from VALUES or from the clock, and not from a table"
	case *algebra.Project:
		return d.push(n.In, q.substituted(definitionsOf(n)), outer)
	case *algebra.Filter:
		q.met = slices.Concat(algebra.And(n.Conds).Conjuncts(), q.met)
		return d.push(n.In, q, outer)
	case *algebra.Repeat, *algebra.Timed:
		inputs, _ := n.Parts()
		return d.push(*inputs[0], q, outer)
	case *algebra.Union:
		var obstacle string
		for i, in := range n.Ins {
			obstacle = cmp.Or(obstacle, d.push(in, q.over(slices.Concat(n.Out, outer)).substituted(algebra.Renaming(n.Out, n.From[i])), outer))
		}
		return obstacle
	case *algebra.Aggregate:
		return d.pushToGroups(n.In, n.Keys, q, outer, "GROUP BY or DISTINCT")
	case *algebra.OrderedAggregate:
		return d.pushToGroups(n.In, n.Keys, q, outer, "GROUP BY")
	case *algebra.Window:
		return d.pushToGroups(n.In, n.Partition, q, outer, "window's PARTITION BY")
	case *algebra.TopN:
		return d.pushToGroups(n.In, n.Keys, q, outer, "DISTINCT ON")
	case *algebra.Join:
		return d.pushToSides(n, q, outer)
	case *algebra.Ref:
		return d.pushToShared(n, q, outer)
	case *algebra.Recursive:
		return d.pushToRecursion(n, q, outer)
	case *algebra.Opaque:
		for _, in := range n.Ins {
			d.push(in, equals{}, nil)
		}
		if n.Params != nil && d.push(n.Params, q, outer) == "" {
			return ""
		}
		return "it passes through a SELECT that is run again as a whole, because it has " + n.Why
	}
	panic(fmt.Sprintf("no key rule for %T", n))
}

// awkwardness ranks a column before an expression, and that before a constant.
func awkwardness(e *algebra.Expr) int {
	if len(algebra.Uses(e)) == 0 {
		return maxInlinedSize
	}
	return e.Size()
}

// withoutGroups says what stands in the way where an operator has no groups at all.
var withoutGroups = map[string]string{
	"window's PARTITION BY": "a window has no PARTITION BY", "DISTINCT ON": "a LIMIT or an OFFSET counts the rows of all keys together",
}

// pushToGroups passes on the values that are the same throughout a group.
func (d *divider) pushToGroups(in algebra.Node, keys algebra.Cols, q equals, outer algebra.Cols, clause string) string {
	exact := slices.Concat(keys.Minus(keys.Loose()), outer)
	q = q.where(func(e *algebra.Expr) bool { return keys.Has(e.Col) || exact.Covers(algebra.Uses(e)) })
	switch obstacle := d.push(in, q, outer); {
	case len(keys) == 0:
		return cmp.Or(withoutGroups[clause], "an aggregate with no GROUP BY, or the grand total of a ROLLUP, adds up the rows of all keys")
	case obstacle != "" && len(q.sure) == 0:
		var labels []string
		for _, key := range keys {
			labels = append(labels, key.Label)
		}
		return fmt.Sprintf("it is not in a %s, which has %s", clause, strings.Join(labels, ", "))
	default:
		return obstacle
	}
}

func (d *divider) pushToSides(join *algebra.Join, q equals, outer algebra.Cols) string {
	const nullable = "it comes from a side of an outer join that may be NULL, so a row's key depends on whether it has a match"
	left := slices.Concat(join.L.Cols(), outer)
	switch join.Kind {
	case algebra.Inner:
		l, r := d.push(join.L, q, outer), d.push(join.R, q, left)
		if r == "" || l != "" && len(q.over(left).sure) == 0 {
			return r
		}
		return l
	case algebra.Full:
		l, r := q.over(outer), q.over(outer)
		for _, cond := range join.Conds {
			if a, b, ok := equalitySides(cond, join.L.Cols(), join.R.Cols()); ok && d.isEither(q, cond, a, b) {
				l.sure, r.sure = adding(l.sure, a), adding(r.sure, b)
			}
		}
		if obstacle := d.push(join.L, l, outer) + d.push(join.R, r, outer); obstacle != "" {
			return nullable
		}
		return ""
	default:
		q = q.over(left)
		obstacle := d.push(join.L, q, outer)
		if d.push(join.R, d.closure(q, join.Conds), left); len(q.sure) == 0 {
			return nullable
		}
		return obstacle
	}
}

// isEither reports whether the key is COALESCE(a, b), as USING makes it in a FULL JOIN on a = b.
func (d *divider) isEither(q equals, cond, a, b *algebra.Expr) bool {
	sides := []*algebra.Expr{withoutWidening(a), withoutWidening(b)}
	return has(d.given(equals{sure: sides[:1]}, []*algebra.Expr{cond}).sure, sides[1]) && slices.ContainsFunc(q.sure, func(e *algebra.Expr) bool {
		return len(e.Args) == 2 && e.Parts[0] == "COALESCE(" && e.Parts[1] == ", " && e.Parts[2] == ")" &&
			!e.Args[0].Equal(e.Args[1]) && has(sides, withoutWidening(e.Args[0])) && has(sides, withoutWidening(e.Args[1]))
	})
}

func (d *divider) pushToShared(ref *algebra.Ref, q equals, outer algebra.Cols) string {
	shared := ref.Shared
	q = q.over(ref.Out)
	fenced := shared.Fence && slices.ContainsFunc(q.sure, func(e *algebra.Expr) bool { return algebra.CanReject(e) })
	if fenced {
		q = q.where(func(e *algebra.Expr) bool { return !algebra.CanReject(e) })
	}
	q = d.closure(q.substituted(algebra.Renaming(ref.Out, ref.From)), nil, shared.Root)
	if before, seen := d.agreed[shared]; seen {
		d.agreed[shared] = equals{sure: before.where(func(e *algebra.Expr) bool { return has(q.sure, e) }).sure}
		d.shrunk = d.shrunk || d.agreed[shared].size() < before.size()
	} else {
		d.agreed[shared] = equals{sure: q.sure}
	}
	if _, done := d.obstacles[shared]; !done {
		d.obstacles[shared] = d.push(shared.Root, d.agreed[shared], outer)
	}
	if d.agreed[shared].size() == 0 && fenced {
		return "its expression can fail, so it cannot be computed beneath a security barrier or a materialized WITH query"
	} else if d.agreed[shared].size() == 0 {
		return "the same rows are also read across all keys, by a total, a window or a second use of a WITH query"
	}
	return d.obstacles[shared]
}

// pushToRecursion passes on a column that each derived row takes from the row that it is derived from.
func (d *divider) pushToRecursion(n *algebra.Recursive, q equals, outer algebra.Cols) string {
	var seed, step equals
	for i, col := range n.Out {
		derived := n.FromStep[i].Expr()
		if has(q.sure, col.Expr()) && has(d.closure(equals{sure: []*algebra.Expr{derived}}, nil, n.Step).sure, n.Previous.Out[i].Expr()) {
			seed.sure, step.sure = adding(seed.sure, n.FromSeed[i].Expr()), adding(step.sure, derived)
		}
	}
	obstacle := d.push(n.Seed, seed, outer)
	if d.push(n.Step, step, outer); seed.size() == 0 {
		return "the recursion " + n.Name + " can lead from one key to another; join its step on the key too"
	}
	return obstacle
}

// totalOverKeys names an operator that combines the rows of all keys, of a table that has the key elsewhere. Every
// write would then concern every key.
func (d *divider) totalOverKeys(root algebra.Node) (obstacle string) {
	keyed := map[uint32]bool{}
	for scan, key := range d.keys {
		keyed[scan.Table.OID] = keyed[scan.Table.OID] || len(algebra.Uses(key)) > 0
	}
	algebra.Walk(root, func(n algebra.Node) {
		if !combinesRows(n) {
			return
		}
		table, divided := "", false
		algebra.Walk(n, func(n algebra.Node) {
			if scan, ok := n.(*algebra.Scan); ok && keyed[scan.Table.OID] {
				table, divided = scan.Table.Name, divided || d.keys[scan] != nil
			}
		})
		if table != "" && !divided {
			obstacle = "a subquery combines the rows of all keys in " + table + "; compare the key there too"
		}
	})
	return obstacle
}

func combinesRows(n algebra.Node) bool {
	switch n := n.(type) {
	case *algebra.Aggregate:
		return len(n.Calls) > 0 && !slices.ContainsFunc(n.Calls, func(call algebra.Call) bool { return call.Func == algebra.Sole })
	case *algebra.OrderedAggregate, *algebra.Window, *algebra.TopN:
		return true
	default:
		return false
	}
}

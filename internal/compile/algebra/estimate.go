package algebra

import (
	"fmt"
	"slices"
)

// UnknownSelectivity is the share of rows taken to pass a condition that no statistics describe.
const UnknownSelectivity = 0.5

// Estimates remembers how many rows operators are expected to give. It holds while they are not rewritten.
type Estimates map[Node]float64

// Rows estimates how many rows n gives.
func (e Estimates) Rows(n Node) float64 {
	if _, known := e[n]; !known {
		e[n] = max(e.estimate(n), 1)
	}
	return e[n]
}

func (e Estimates) estimate(n Node) float64 {
	switch n := n.(type) {
	case *Scan:
		return n.Table.Rows
	case *Clock:
		return 1
	case *Rows, *Previous:
		return 3
	case *Recursive:
		return e.Rows(n.Seed) + largestSource(n.Step)
	case *Ref:
		return e.Rows(n.Shared.Root)
	case *Filter:
		return e.Rows(n.In) * selectivity(n)
	case *Join:
		return e.join(n)
	case *Aggregate:
		return DistinctRows(n.Keys, e.Rows(n.In))
	case *OrderedAggregate:
		return DistinctRows(n.Keys, e.Rows(n.In))
	case *TopN:
		if n.Limit < 0 {
			return e.Rows(n.In)
		}
		return min(e.Rows(n.In), float64(n.Limit)*DistinctRows(n.Keys, e.Rows(n.In)))
	case *Project, *Repeat, *Union, *Window, *Opaque, *Timed:
	}
	total := 0.0
	inputs, _ := n.Parts()
	for _, in := range inputs {
		total += e.Rows(*in)
	}
	return total
}

func largestSource(n Node) (rows float64) {
	Walk(n, func(n Node) {
		if scan, ok := n.(*Scan); ok {
			rows = max(rows, scan.Table.Rows)
		}
	})
	return rows
}

func selectivity(n *Filter) float64 {
	scan, ok := n.In.(*Scan)
	if !ok || scan.Table.Selectivity == nil || !scan.Out.Covers(Uses(n.Conds...)) {
		return UnknownSelectivity
	}
	numbered := Substitution{}
	for i, col := range scan.Out {
		numbered[col] = Text(fmt.Sprintf("a%d", scan.Numbers[i]))
	}
	return scan.Table.Selectivity(numbered.One(And(n.Conds)).String())
}

func (e Estimates) join(n *Join) float64 {
	left, right := e.Rows(n.L), e.Rows(n.R)
	var leftKey, rightKey Cols
	rows := left * right
	for _, cond := range n.Conds {
		used := Uses(cond)
		l, r := used.And(n.L.Cols()), used.And(n.R.Cols())
		if (cond.Op == "=" || cond.Op == OpSame) && len(l) == 1 && len(r) == 1 {
			leftKey, rightKey = leftKey.Plus(l...), rightKey.Plus(r...)
		} else {
			rows *= UnknownSelectivity
		}
	}
	if len(leftKey) > 0 {
		// With no statistics, the smaller side is taken to have each key once.
		keys := func(key Cols, count float64) float64 {
			most := 0.0
			for _, col := range key {
				most = max(most, col.Distinct)
			}
			if most == 0 {
				return min(left, right)
			}
			return max(most, DistinctRows(key, count))
		}
		rows /= max(keys(leftKey, left), keys(rightKey, right))
	}
	return map[JoinKind]float64{Inner: rows, Left: max(rows, left), Full: max(rows, left, right), Mark: left}[n.Kind]
}

// DistinctRows estimates how many different values cols have among count rows.
func DistinctRows(cols Cols, count float64) float64 {
	product := 1.0
	for _, col := range cols {
		switch {
		case col.Distinct > 0:
			product *= col.Distinct
		case col.Type.Name == Bool.Name:
			product *= 2
		default:
			product *= count
		}
	}
	return min(product, count)
}

// HasStatistics reports whether DistinctRows is more than a guess for cols.
func HasStatistics(cols Cols) bool {
	return !slices.ContainsFunc(cols, func(col *Col) bool { return col.Distinct == 0 })
}

package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

const (
	// wastefulIndex is how many rows an index may give for each that is wanted, as one on a tenant alone would.
	wastefulIndex = 200
	// fewToScan is the size up to which a table is read whole instead of by a range.
	fewToScan = 100
)

// sourceProbe reads a source, as it is after the batch, through an index of its own.
type sourceProbe struct {
	filteredScan
	equal, ranges []key
	index         algebra.Index
	leading       algebra.Cols // the index's first columns, which equal has values for
	ranged        bool         // its next column is that of the ranges
}

func (c *compiler) probeSource(s filteredScan, wanted []key) *probe {
	keys := keysWhere(wanted, func(k key) bool {
		col := k.column()
		if col == nil || col == s.Col(algebra.PartitionColumn) {
			return false
		}
		return (k.collation == "" || k.collation == col.Type.Collation) && (!k.nullsMatch || k.operator == "" && col.Type.Comparable() && k.value.Type.Comparable())
	})
	sp := sourceProbe{filteredScan: s, equal: equalities(keys)}
	known := ownCols(sp.equal)
	for _, index := range s.Table.Indexes {
		if cols := s.Leading(index.Numbers, known); len(cols) > 0 && (sp.leading == nil || sp.rowsFor(cols) < sp.rowsFor(sp.leading)) {
			sp.index, sp.leading = index, cols
		}
	}
	p := &probe{after: true, rows: sp.rowsFor(known), scanned: s.Table.Rows}
	p.partial = len(sp.equal) < len(equalities(wanted)) && !slices.ContainsFunc(s.Keys(), known.Covers)
	sp.ranges = keysWhere(keys, func(k key) bool { return k.operator != "" })
	fewWithoutRange := s.Table.Rows > 0 && p.rows <= fewToScan && (len(known) == 0 || sp.leading != nil)
	switch span := spanOf(wanted); {
	case span.indexable() && (span.atLeast.indexed || !fewWithoutRange):
		if sp.ranges = keysWhere(sp.ranges, span.has); span.isInterval() || len(sp.ranges) < 2 {
			return nil
		}
		order := []algebra.SortKey{{Col: sp.ranges[0].column()}}
		if f := s.fit(known, order, false); f != nil {
			sp.index, sp.leading, sp.ranged = f.index, f.fixed, true
		} else {
			p.missing = []string{s.createIndex(known, order)}
		}
		p.rows *= rangeShare
	case len(known) == 0 && len(equalities(wanted)) > 0:
		return nil
	case len(known) > 0 && (sp.leading == nil || sp.rowsFor(sp.leading) > wastefulIndex*sp.rowsFor(known)):
		p.missing = []string{s.createIndex(known, nil)}
	}
	if s.Table.CopiedBecause != "" {
		p.missing = []string{s.Table.CopiedBecause}
	}
	p.use = func(l *lookup) string {
		l.inputs = withNew(l.inputs, c.input(s.Table))
		switch {
		case sp.ranged:
			l.indexes = append(l.indexes, c.useIndex(s.Scan, sp.index, len(sp.leading)+1, true))
		case len(sp.leading) > 0:
			l.indexes = append(l.indexes, c.useIndex(s.Scan, sp.index, len(sp.leading), false))
		default:
			l.indexes = append(l.indexes, "all of "+s.Table.Name)
		}
		return sp.sql()
	}
	return p
}

func (s filteredScan) rowsFor(cols algebra.Cols) float64 {
	if slices.ContainsFunc(s.Keys(), cols.Covers) {
		return 1
	}
	return max(s.Table.Rows, 1) / algebra.DistinctRows(cols, max(s.Table.Rows, 1))
}

func (sp sourceProbe) sql() string {
	if len(sp.equal)+len(sp.ranges) == 0 {
		return sp.rows
	}
	var conds []string
	var nullable []indexed
	for _, col := range sp.leading {
		if at := slices.IndexFunc(sp.equal, func(k key) bool { return k.nullsMatch && k.column() == col }); at >= 0 {
			nullable = append(nullable, indexed{column: col.Name, value: sp.equal[at].value.Name})
		}
	}
	for _, k := range sp.equal {
		if !k.nullsMatch || !sp.leading.Has(k.column()) {
			conds = append(conds, "("+k.cond.String()+")")
		}
	}
	var parts []string
	for _, equal := range equalTo(nullable) {
		for _, within := range rangeWays(sp.ranges, func(k key) string { return "(" + k.own.String() + ")" }) {
			parts = append(parts, "SELECT * FROM "+subquery(sp.rows)+" WHERE "+conjunction(slices.Concat(conds, equal, within)))
		}
	}
	return unionAll(parts...)
}

package query

import (
	"slices"
	"strings"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// aggregateApart keeps the aggregates of one GROUP BY by their own rules, and joins the results on the keys. It returns
// nil if one operator serves as well. That includes a correlated subquery, whose groups are those of an outer row.
func (b *binder) aggregateApart(g grouping) algebra.Node {
	accumulated, parts := b.splitCalls(g)
	isMode := func(part grouping) bool { return part.calls[0].Detail != nil }
	alone := len(accumulated.calls) == 0 && len(parts) == 1 && len(g.carried) == 0
	switch {
	case len(parts) == 0 || !g.keys.Comparable() || len(algebra.Free(g.in).Minus(algebra.Cols{b.Now})) > 0:
		return nil
	case alone && isMode(parts[0]) && len(g.keys) > 0:
		return b.mode(parts[0])
	case len(accumulated.calls) == 0 && len(parts) == 1 && !isMode(parts[0]) && listedIf(parts[0].calls[0]) == nil:
		return nil
	}
	shared := shareInput(g)
	accumulated.in = shared.first()
	n := b.aggregateTogether(accumulated)
	for _, part := range parts {
		part = b.readInput(shared, part)
		join := &algebra.Join{L: n, Conds: sameKeys(g.keys, part.keys)}
		filter := listedIf(part.calls[0])
		if filter != nil {
			part.in = algebra.Where(part.in, filter.Conjuncts())
		}
		if isMode(part) {
			join.R = b.mode(part)
		} else {
			join.R = b.aggregateTogether(part)
		}
		if n = join; filter != nil || isMode(part) && len(g.keys) == 0 {
			join.Kind = algebra.Left
		}
	}
	return n
}

// splitCalls returns the calls that have accumulators, and the others in sets that can share an operator.
func (b *binder) splitCalls(g grouping) (accumulated grouping, parts []grouping) {
	accumulated = grouping{keys: g.keys, carried: g.carried}
	for i, e := range g.calls {
		into := &accumulated
		if call, known := e.Detail.(aggregateCall); !known || call.rule == nil {
			at := slices.IndexFunc(parts, func(part grouping) bool {
				one, other := listedIf(part.calls[0]), listedIf(e)
				return !known && part.calls[0].Detail == nil && (one == other || one != nil && other != nil && one.Equal(other))
			})
			if at < 0 {
				at, parts = len(parts), append(parts, grouping{in: g.in, keys: g.keys})
			}
			into = &parts[at]
		}
		into.calls, into.results = append(into.calls, e), append(into.results, g.results[i])
	}
	return accumulated, parts
}

// listedIf returns the FILTER of an aggregate that lists its rows, and is NULL if it has none.
func listedIf(e *algebra.Expr) *algebra.Expr {
	call := callText(e)
	name, _, _ := strings.Cut(call.Parts[0], "(")
	if e.Detail != nil || call.FilterAt == 0 || !slices.Contains(showOrder, name) {
		return nil
	}
	return call.Args[call.FilterAt-1]
}

// sharedInput is the input of a grouping that several operators read.
type sharedInput struct {
	*algebra.Shared
	cols algebra.Cols
}

func shareInput(g grouping) sharedInput { return sharedInput{&algebra.Shared{Root: g.in}, g.in.Cols()} }

// first reads it under its own names.
func (s sharedInput) first() algebra.Node {
	return &algebra.Ref{Shared: s.Shared, From: s.cols, Out: s.cols}
}

// readInput returns the grouping over a reading of its input that has names of its own.
func (b *binder) readInput(s sharedInput, g grouping) grouping {
	ref := b.Read(s.Shared, s.cols)
	own := algebra.Renaming(ref.From, ref.Out)
	return grouping{in: ref, keys: algebra.Uses(own.All(g.keys.Exprs())...), calls: own.All(g.calls), results: g.results}
}

func sameKeys(left, right algebra.Cols) (conds []*algebra.Expr) {
	for i, key := range left {
		conds = append(conds, algebra.Same(key.Expr(), right[i].Expr()))
	}
	return conds
}

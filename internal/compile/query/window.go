package query

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// window spells out a window that refers to the WINDOW clause.
func (s *scope) window(def *pg.WindowDef) *pg.WindowDef {
	named := func(name string) *pg.WindowDef {
		return s.windows[slices.IndexFunc(s.windows, func(n *pg.Node) bool { return n.GetWindowDef().Name == name })].GetWindowDef()
	}
	if def.Name != "" {
		def = named(def.Name)
	}
	whole := &pg.WindowDef{
		PartitionClause: def.PartitionClause, OrderClause: def.OrderClause,
		FrameOptions: def.FrameOptions, StartOffset: def.StartOffset, EndOffset: def.EndOffset,
	}
	if def.Refname != "" {
		base := s.window(named(def.Refname))
		whole.PartitionClause = base.PartitionClause
		if len(whole.OrderClause) == 0 {
			whole.OrderClause = base.OrderClause
		}
	}
	return whole
}

// windowCall returns an expression whose arguments are the call and then its partition keys. The call runs
// on one partition at a time, so it has no PARTITION BY of its own.
func (b *binder) windowCall(n *pg.Node, over *pg.WindowDef, s *scope) *algebra.Expr {
	keys := b.exprs(over.PartitionClause, s)
	over.PartitionClause = nil
	e := algebra.List("", append([]*algebra.Expr{b.shallow(n, s)}, keys...), " PARTITION BY ", "")
	e.Op = opWindow
	return e
}

// windows adds one keyed operator for each way of partitioning.
func (b *binder) windows(n *algebra.Node, exprs []*algebra.Expr) []*algebra.Expr {
	partitioning := func(window *algebra.Expr) string { return algebra.List("", window.Args[1:], ",", "").String() }
	return lift(exprs, opWindow, func(windows []*algebra.Expr) algebra.Cols {
		windows = b.attachAll(n, windows)
		cols := make(algebra.Cols, len(windows))
		for first, window := range windows {
			if cols[first] != nil {
				continue
			}
			keyed := &algebra.Keyed{Window: true}
			keyed.In, keyed.Keys = b.compute(*n, window.Args[1:])
			for i, other := range windows {
				if partitioning(other) == partitioning(window) {
					cols[i] = storable(b.ColsFor(other.Args[0]))[0]
					keyed.Out, keyed.Exprs = append(keyed.Out, cols[i]), append(keyed.Exprs, other.Args[0])
				}
			}
			*n = keyed
		}
		return cols
	})
}

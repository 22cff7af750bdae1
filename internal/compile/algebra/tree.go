package algebra

import "slices"

// Walk visits every operator under n, inputs first, and each shared subtree once.
func Walk(n Node, visit func(Node)) {
	seen := map[*Shared]bool{}
	var walk func(Node)
	walk = func(n Node) {
		if ref, ok := n.(*Ref); ok && !seen[ref.Shared] {
			seen[ref.Shared] = true
			walk(ref.Shared.Root)
		}
		inputs, _ := n.Parts()
		for _, in := range inputs {
			walk(*in)
		}
		visit(n)
	}
	walk(n)
}

// Transform replaces every operator under n by what rule makes of it, inputs first.
func Transform(n Node, rule func(Node) Node) Node {
	seen := map[*Shared]bool{}
	var transform func(Node) Node
	transform = func(n Node) Node {
		if ref, ok := n.(*Ref); ok && !seen[ref.Shared] {
			seen[ref.Shared] = true
			ref.Shared.Root = transform(ref.Shared.Root)
		}
		inputs, _ := n.Parts()
		for _, in := range inputs {
			*in = transform(*in)
		}
		return rule(n)
	}
	return transform(n)
}

// SharedUnder lists the shared subtrees under n, each after those that it reads.
func SharedUnder(n Node) []*Shared {
	var all []*Shared
	Walk(n, func(n Node) {
		if ref, ok := n.(*Ref); ok && !slices.Contains(all, ref.Shared) {
			all = append(all, ref.Shared)
		}
	})
	return all
}

// OwnExprs returns the expressions of n itself.
func OwnExprs(n Node) []*Expr {
	_, places := n.Parts()
	exprs := make([]*Expr, len(places))
	for i, place := range places {
		exprs[i] = *place
	}
	return exprs
}

// Free returns the columns that the subtree takes from outside itself.
func Free(n Node) Cols { return free(n, map[*Shared]Cols{}) }

func free(n Node, known map[*Shared]Cols) Cols {
	if ref, ok := n.(*Ref); ok {
		if _, done := known[ref.Shared]; !done {
			known[ref.Shared] = free(ref.Shared.Root, known)
		}
		return known[ref.Shared]
	}
	used := Uses(OwnExprs(n)...)
	inputs, _ := n.Parts()
	for _, in := range inputs {
		used = used.Plus(free(*in, known)...)
	}
	for _, in := range inputs {
		used = used.Minus((*in).Cols())
	}
	return used.Minus(n.Cols())
}

// Own substitutes in the expressions of n itself.
func (s Substitution) Own(n Node) {
	_, places := n.Parts()
	for _, place := range places {
		*place = s.One(*place)
	}
}

// Tree substitutes for the free columns of the subtree.
func (s Substitution) Tree(n Node) {
	if !slices.ContainsFunc(Free(n), func(c *Col) bool { return s[c] != nil }) {
		return
	}
	if ref, ok := n.(*Ref); ok {
		s.Tree(ref.Shared.Root)
	}
	s.Own(n)
	inputs, _ := n.Parts()
	for _, in := range inputs {
		s.Tree(*in)
	}
}

// Where filters n, if there is anything to filter by.
func Where(n Node, conds []*Expr) Node {
	if len(conds) == 0 {
		return n
	}
	return &Filter{In: n, Conds: slices.Clone(conds)}
}

// Extend adds computed columns to those of n.
func Extend(n Node, cols Cols, exprs []*Expr) Node {
	if len(cols) == 0 {
		return n
	}
	kept := n.Cols()
	return &Project{In: n, Out: slices.Concat(kept, cols), Exprs: slices.Concat(kept.Exprs(), exprs)}
}

// Keep narrows n to the given columns.
func Keep(n Node, cols Cols) Node {
	if cols.Covers(n.Cols()) {
		return n
	}
	return &Project{In: n, Out: cols, Exprs: cols.Exprs()}
}

// Definitions maps each column that the projection computes to its expression.
func (n *Project) Definitions() Substitution {
	s := Substitution{}
	for i, col := range n.Out {
		if n.Exprs[i].Col != col {
			s[col] = n.Exprs[i]
		}
	}
	return s
}

// OneRow reports whether n always has exactly one row.
func OneRow(n Node) bool {
	switch n := n.(type) {
	case *Project:
		return OneRow(n.In)
	case *Aggregate:
		return len(n.Keys) == 0
	case *OrderedAggregate:
		return len(n.Keys) == 0
	default:
		return false
	}
}

// IsValue reports whether one of n's own expressions is a value. A SELECT, and the call of a window function or an
// aggregate, is not a value: only its arguments are.
func IsValue(n Node, e *Expr) bool {
	switch n := n.(type) {
	case *Rows, *Opaque, *OrderedAggregate:
		return false
	case *Window:
		return !slices.ContainsFunc(n.Calls, func(call WindowCall) bool { return call.Func == e })
	default:
		return true
	}
}

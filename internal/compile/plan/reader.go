package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// reader is how an operator reads its input again: the rows of one partition, from a place in an order. An index of a
// source serves it where one fits, and otherwise one table of state.
type reader struct {
	in   flow
	keys algebra.Cols
	// places are the first keys of the order that was asked for. Rows that tie on them, a run, come in any order.
	places []algebra.SortKey
	after  bool // it gives the rows as they are after the batch, and otherwise as they were before
	read   func(*statement, reading) string
	// changes names the input's netted changes, and keeps any copy up to date.
	changes func(*statement) string
}

// reading says which rows to read. Its values are SQL.
type reading struct {
	key       []string
	from      []string // values for the first of the places; nil to start at the first row
	inclusive bool     // of the run at from
	backward  bool
	notNull   bool     // only the rows that have a value in the first of the places
	also      []string // more conditions on a row s of state
	limit     string   // a LIMIT or FETCH clause
}

// ofKey is a reading of the whole partition that the row t has.
func (r *reader) ofKey() reading { return reading{key: of("t", r.keys)} }

// sorting asks a flow for its rows in an order.
type sorting struct {
	keys  algebra.Cols
	order []algebra.SortKey
	seeks bool // readings start at a place
}

// sorted is a flow's answer to a sorting.
type sorted struct {
	after  bool
	places int
	// missing says why it cannot be used, if so.
	missing string
	// use notes on an operator what it reads, and returns the function that does.
	use func(*Operator) func(*statement, reading) string
}

func (s *sorted) usable() bool { return s != nil && s.missing == "" }

// sortedThrough offers the orders of in past a step that treats each row on its own. below gives the column of in that
// one of the step's is, or nil.
func sortedThrough(in flow, below func(*algebra.Col) *algebra.Col, step func(rows string) string) func(sorting) *sorted {
	return func(wanted sorting) *sorted {
		inner := sorting{seeks: wanted.seeks}
		for _, col := range wanted.keys {
			inner.keys = append(inner.keys, below(col))
		}
		for _, key := range wanted.order {
			if key.Col = below(key.Col); key.Col == nil {
				break
			}
			inner.order = append(inner.order, key)
		}
		if inner.keys.Has(nil) || len(inner.order) == 0 && len(wanted.order) > 0 {
			return nil
		}
		found := in.sort(inner)
		if found == nil {
			return nil
		}
		changed := *found
		changed.use = func(op *Operator) func(*statement, reading) string {
			read := found.use(op)
			return func(s *statement, r reading) string { return step(read(s, r)) }
		}
		return &changed
	}
}

// ownOrder returns a reader that needs no state, or nil. The caller then keeps a copy, and copied says so in a note.
func (c *compiler) ownOrder(op *Operator, in flow, wanted sorting, copied string) *reader {
	found := in.sort(wanted)
	if !found.usable() {
		if found != nil {
			c.note(copied + "; " + found.missing)
		}
		return nil
	}
	return &reader{
		in: in, keys: wanted.keys, places: wanted.order[:found.places], after: found.after, read: found.use(op),
		changes: func(s *statement) string { return s.netted(in) },
	}
}

// readInOrder returns a reader for a sorting. The operator is named by what, in a note on any copy.
func (c *compiler) readInOrder(op *Operator, in flow, wanted sorting, what string) *reader {
	if len(wanted.order) == 0 {
		return c.readByKey(op, in, wanted.keys, what)
	}
	if r := c.ownOrder(op, in, wanted, what+" keeps a copy of "+in.label()); r != nil {
		return r
	}
	state := c.keep(op, "a copy of "+in.label()+", which no index gives in this order", in.cols, wanted.keys, in.rows, in.count)
	places := wanted.order[:min(len(wanted.order), maxSortKeys)]
	return &reader{in: in, keys: wanted.keys, places: places, read: state.inOrder(wanted.keys, places), changes: func(s *statement) string {
		name := s.netted(in)
		if name != "" {
			state.merge(s, "TABLE "+name)
		}
		return name
	}}
}

// readByKey returns a reader with no order, which finds a partition as a join would.
func (c *compiler) readByKey(op *Operator, in flow, cols algebra.Cols, what string) *reader {
	from := &side{flow: in}
	from.find = func(keys []key) *probe {
		// An index on the account would give all its days for each one.
		if p := in.find(keys); p != nil && !p.partial && p.rows <= wastefulIndex*in.count/algebra.DistinctRows(cols, in.count) {
			return p
		}
		return nil
	}
	l := c.lookUp(op, from, c.groupKeys(cols), false, what)
	return &reader{in: in, keys: cols, after: l.after, changes: from.changes, read: func(s *statement, r reading) string {
		return "SELECT " + list(of("m", from.cols), "m.w") + " FROM " + l.from(s) + " WHERE " + sameGroup("m", "t", cols) + r.limit
	}}
}

// groupKeys returns the keys that find the group of the row t.
func (c *compiler) groupKeys(cols algebra.Cols) (keys []key) {
	for _, col := range cols {
		value := c.newCol("", col.Type)
		keys = append(keys, key{
			own: col.Expr(), ownType: col.Type, value: value, sought: algebra.Text("t." + col.Name), cond: algebra.Same(value.Expr(), col.Expr()), nullsMatch: true,
		})
	}
	return keys
}

func reversed(order []algebra.SortKey) []algebra.SortKey {
	order = slices.Clone(order)
	for i := range order {
		order[i].Direction = order[i].Reversed()
	}
	return order
}

func orderLabel(order []algebra.SortKey) string {
	return list(each(order, func(key algebra.SortKey) string { return key.Col.Label + key.SQL() }))
}

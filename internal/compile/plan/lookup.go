package plan

import (
	"slices"

	"github.com/summaryctl/summaryctl/internal/compile/algebra"
)

// key asks a flow for the rows in which an expression equals a value, or lies on one side of it.
type key struct {
	own     *algebra.Expr // in terms of the flow's columns
	ownType algebra.Type
	value   *algebra.Col  // of the type in which they are compared
	sought  *algebra.Expr // what value is, in terms of the probing side's columns
	cond    *algebra.Expr // the query's own comparison, of own and value
	// collation is that of the value, which an index has to share.
	collation  string
	nullsMatch bool // a row whose own is NULL may match
	// operator is <= or >= for a range. With unlimited, a value of NULL then matches every row.
	operator  string
	unlimited bool
	indexed   bool // it has to be served by an index, however small the table is now
}

// keyInto returns the key by which a row of the join's left side finds the right side's rows.
func keyInto(k algebra.JoinKey, value *algebra.Col) key {
	cond := *k.Cond
	cond.Args = []*algebra.Expr{value.Expr(), k.R}
	if k.Cond.Args[0] == k.R {
		slices.Reverse(cond.Args)
	}
	return key{own: k.R, ownType: k.RType, value: value, sought: k.L, cond: &cond, collation: k.LType.Collation, nullsMatch: k.NullsMatch}
}

// comparesAsItself reports whether a value of type t needs no conversion to be compared with the key's value.
func (k key) comparesAsItself(t algebra.Type) bool {
	common := k.value.Type
	sameType := t.Name == common.Name || t.Integer() && common.Integer() || t.Name == "character varying" && common.Name == "text"
	return sameType && t.Nondeterministic == common.Nondeterministic && (!t.Nondeterministic || t.Collation == common.Collation)
}

// column returns the column that the key compares, if that is all that own is, but for a cast that changes nothing.
func (k key) column() *algebra.Col {
	e := k.own
	if e.Col != nil && k.operator != "" {
		return e.Col
	}
	if e.Col == nil && e.Strict && len(e.Args) == 1 && k.ownType.Declared == k.ownType.Name && k.comparesAsItself(k.ownType) && !k.ownType.Integer() {
		e = e.Args[0]
	}
	if e.Col == nil || !k.comparesAsItself(e.Col.Type) || e != k.own && e.Col.Type.Collation != k.ownType.Collation {
		return nil
	}
	return e.Col
}

func (k key) hashedAs(col *algebra.Col) bool { return k.column() == col }

func substitute(keys []key, s algebra.Substitution) []key {
	keys = slices.Clone(keys)
	for i, k := range keys {
		keys[i].own, keys[i].cond = s.One(k.own), s.One(k.cond)
	}
	return keys
}

func keysWhere(keys []key, test func(key) bool) []key {
	return slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !test(k) })
}

func keysOn(keys []key, cols algebra.Cols) []key {
	return keysWhere(keys, func(k key) bool { return cols.Covers(algebra.Uses(k.own)) })
}

func ownCols(keys []key) (cols algebra.Cols) {
	for _, k := range keys {
		cols = cols.Plus(algebra.Uses(k.own)...)
	}
	return cols
}

func ownValues(keys []key) (values []hashed) {
	for _, k := range keys {
		if col := k.column(); col != nil {
			values = append(values, hashed{col.Name, k.value.Type})
		} else {
			values = append(values, hashed{"(" + algebra.Cast(k.own, k.value.Type).String() + ")", k.value.Type})
		}
	}
	return values
}

func soughtValues(keys []key) (values []hashed) {
	for _, k := range keys {
		values = append(values, hashed{k.value.Name, k.value.Type})
	}
	return values
}

// valuesPresent keeps a NULL, which matches nothing, from reading all the rows whose key is NULL.
func valuesPresent(keys []key) []string {
	strict := keysWhere(keys, func(k key) bool { return !k.nullsMatch })
	return each(strict, func(k key) string { return "num_nulls(" + k.value.Name + ") = 0" })
}

// valueList computes the keys' values from the probing side's columns.
func valueList(keys []key) []string {
	return each(keys, func(k key) string { return algebra.Cast(k.sought, k.value.Type).String() + " AS " + k.value.Name })
}

// pairingHash is equal for two rows that may match, and NULL for a row that matches none.
func pairingHash(keys []key, valuesOf func([]key) []hashed) string {
	keys = equalities(keys)
	values := valuesOf(keys)
	var strict []string
	for i, k := range keys {
		if !k.nullsMatch {
			strict = append(strict, values[i].sql)
		}
	}
	if len(strict) == 0 {
		return hash(values)
	}
	return "CASE WHEN num_nulls(" + list(strict) + ") = 0 THEN " + hash(values) + " END"
}

// probe is a way to get at least the rows that have some keys: from a source's index, or from state.
type probe struct {
	after   bool    // it gives the rows as they are after the batch, and otherwise as they were before
	rows    float64 // estimated, for one probe
	scanned float64 // the rows that a probe with no key reads
	partial bool    // it cannot use some of the keys, and so may give many rows that lack them
	// missing lists the indexes that it would need, as statements. If there are any, it cannot be used.
	missing []string
	// use returns its query, which names the keys' values. It notes on the lookup what that reads.
	use func(*lookup) string
}

func (p *probe) usable() bool { return p != nil && len(p.missing) == 0 }

// through applies a step that treats each row on its own, and keeps the given share of them.
func (p *probe) through(step func(rows string) string, share float64) *probe {
	if p == nil {
		return nil
	}
	changed := *p
	changed.rows, changed.use = p.rows*share, func(l *lookup) string { return step(p.use(l)) }
	return &changed
}

// lookup is a probe that a plan uses.
type lookup struct {
	keys    []key
	sql     string
	after   bool
	inputs  []int    // the sources that it reads
	indexes []string // for explain
}

// from joins the lookup, as m, to the FROM items before it.
func (l lookup) from(s *statement) string {
	s.reads = withNew(s.reads, l.inputs...)
	return render("lookup", fields{"Values": valueList(l.keys), "Probe": l.sql})
}

// side is an input of a join, and the copy of it that serves the keys which nothing else does.
type side struct {
	flow
	copy *rowState
}

// keylessWaste is how many rows a probe with no key may read for each that it gives, before a copy is better.
const keylessWaste = 4

// probe returns the side's own way to find rows by keys, if that is worth using or only lacks an index.
func (in *side) probe(keys []key, rarely bool) *probe {
	p := in.find(keys)
	if p != nil && len(keys) == 0 && !rarely && p.scanned > keylessWaste*in.count+1000 {
		return nil
	}
	return p
}

// lookUp decides how an operator, which a note calls what, finds a side's rows. With rarely, it is expected to do so in few batches.
func (c *compiler) lookUp(op *Operator, in *side, keys []key, rarely bool, what string) lookup {
	p := in.probe(keys, rarely)
	if !p.usable() {
		if in.readsPrevious() {
			noRuleInStep("would need a copy of its own rows")
		}
		if p != nil {
			for _, index := range p.missing {
				c.note(what + " keeps a copy of " + in.label() + "; " + index)
			}
		}
		if in.copy == nil {
			var own algebra.Cols
			for _, k := range equalities(keys) {
				if col := k.column(); col != nil {
					own = own.Plus(col)
				}
			}
			if len(own) < len(equalities(keys)) {
				own = nil
			}
			in.copy = new(c.keep(op, "a copy of "+in.label()+", which no index finds", in.cols, own, in.rows, in.count))
		}
		p = in.copy.find(keys)
	}
	l := lookup{keys: keys, after: p.after}
	l.sql = p.use(&l)
	op.Reads = withNew(op.Reads, l.indexes...)
	return l
}

// changes names the side's netted changes, and keeps its copy up to date.
func (in *side) changes(s *statement) string {
	return s.once(&in.flow, func() string {
		name := s.netted(in.flow)
		if name != "" && in.copy != nil {
			in.copy.merge(s, "TABLE "+name)
		}
		return name
	})
}

// label names a flow for people, by its columns.
func (f flow) label() string {
	if len(f.cols) == 0 {
		return "a row count"
	}
	return labels(f.cols)
}

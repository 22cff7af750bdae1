package algebra

import "slices"

// Reached returns the conditions under which PostgreSQL evaluates Args[i] when it evaluates e. Each is itself
// evaluated only where those before it hold.
func (e *Expr) Reached(i int) []*Expr {
	var conds []*Expr
	earlier := func(test string) {
		for _, arg := range e.Args[:i] {
			conds = append(conds, SQL(test, arg))
		}
	}
	// The arms of a CASE start at first, as pairs of a test and a result.
	arms := func(first int, test func(*Expr) *Expr) {
		for at := first; at < i; at += 2 {
			if at+1 == i {
				conds = append(conds, test(e.Args[at]))
			} else {
				conds = append(conds, SQL("%s IS NOT TRUE", test(e.Args[at])))
			}
		}
	}
	switch {
	case i < e.FilterAt-1:
		return e.Args[e.FilterAt-1].Conjuncts()
	case e.Op == OpAnd:
		earlier("%s IS NOT FALSE")
	case e.Op == OpOr:
		earlier("%s IS NOT TRUE")
	case e.Op == OpCoalesce:
		earlier("num_nulls(%s) = 1")
	case e.Op == OpCase:
		arms(0, func(test *Expr) *Expr { return test })
	case e.Op == OpSimpleCase:
		arms(1, func(value *Expr) *Expr { return SQL("%s = %s", e.Args[0], value) })
	}
	return conds
}

// Guarded is e where all guards hold, taken in order, and NULL elsewhere.
func Guarded(guards []*Expr, e *Expr) *Expr {
	if len(guards) == 0 {
		return e
	}
	guarded := SQL("CASE WHEN %s THEN %s END", And(guards), e)
	if len(guards) > 1 && CanFail(guards[1:]...) {
		guarded.Args = []*Expr{guards[0], Guarded(guards[1:], e)}
	}
	guarded.Op, guarded.Scale = OpCase, e.FixedScale()
	return guarded
}

// CanReject reports whether any of the expressions can fail for a reason other than overflow. Queries guard against such
// errors on purpose, as with a CASE around a division.
func CanReject(exprs ...*Expr) bool {
	return slices.ContainsFunc(exprs, func(e *Expr) bool {
		return e.Any(func(part *Expr) bool { return part.Risky && !part.OnlyOverflows })
	})
}

// SetsCollation reports whether a COLLATE in the expression may decide the collation of those around it.
func (e *Expr) SetsCollation() bool {
	return e.Collates || e.Op != OpImplicit && slices.ContainsFunc(e.Args, (*Expr).SetsCollation)
}

// Implicit returns the value of e with an implicit collation, like a column's, instead of an explicit COLLATE.
func Implicit(e *Expr) *Expr {
	wrapped := StrictSQL("SELECT %s", e)
	wrapped.Op = OpImplicit
	return wrapped
}

// InPlaceOf returns the expression as it may stand for col. A column's collation is implicit, as a subquery's is.
func (e *Expr) InPlaceOf(col *Col) *Expr {
	if !col.Type.Collatable || !e.SetsCollation() {
		return e
	}
	return Implicit(e)
}

// Scale is the number of digits after the point, where all values but NaN have the same and none is infinite.
type Scale struct {
	Digits int
	Fixed  bool
}

// FixedScale returns what is known of the scale of the expression's values.
func (e *Expr) FixedScale() Scale {
	switch {
	case e.Col == nil:
		return e.Scale
	case e.Col.Type.Integer():
		return Scale{Fixed: true}
	}
	return e.Col.Type.Scale
}

// Trend says how an expression of the clock alone moves as time passes.
type Trend int

// Calendar arithmetic is MostlyRising: it steps back when summer time ends, and on the last days of a month.
const (
	NoTrend Trend = iota
	MostlyRising
	Rising
)

package algebra

import (
	"slices"
	"strings"
)

// Expr is SQL text with placeholders for its arguments. PostgreSQL evaluates it; the compiler knows only the little that
// Op says.
type Expr struct {
	Col   *Col     // set for a column reference, which has nothing else
	Parts []string // the text before, between and after Args
	Args  []*Expr

	Op            string  // one of the Op constants, a built-in operator's name, or empty
	Risky         bool    // this step can raise an error on some input
	OnlyOverflows bool    // and then only because a value is out of range
	Strict        bool    // this step gives NULL when all its arguments are NULL
	Collates      bool    // this step is a COLLATE
	FilterAt      int     // the place among Args, from 1, of an aggregate's FILTER
	Against       Literal // set if this step compares its one argument with a bare literal
	Scale         Scale
	Trend         Trend
	Shown         string // what explain shows instead, if not empty
	Detail        any    // the front end's notes on a call that it has yet to turn into operators
}

// Literal is the right side of a comparison.
type Literal struct{ Operator, Text string }

// Mirrored gives, for a comparison, the one that has its sides swapped.
var Mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// The values of Expr.Op that are not an operator's name.
const (
	OpAnd        = "AND"
	OpOr         = "OR"
	OpSame       = "SAME"   // equality under which NULL equals NULL
	OpCase       = "CASE"   // Args are each test and its result, then any ELSE
	OpSimpleCase = "CASE x" // as OpCase, after the value that is compared
	OpCoalesce   = "COALESCE"
	OpImplicit   = "implicit" // see Implicit
	OpIsNull     = "IS NULL"
	OpRow        = "ROW"
	OpTrue       = "true"
	OpRelation   = "relation" // a SELECT that stands in a FROM clause, and so is not a value
)

// True returns the constant, which is no condition at all.
func True() *Expr { return &Expr{Parts: []string{"true"}, Op: OpTrue} }

// Row is a row constructor.
func Row(fields []*Expr) *Expr {
	e := List("ROW(", fields, ", ", ")")
	e.Op = OpRow
	return e
}

// SQL builds an expression that cannot fail. Each %s in format, which is never user text, is an argument.
func SQL(format string, args ...*Expr) *Expr {
	return &Expr{Parts: strings.Split(format, "%s"), Args: args}
}

// StrictSQL is SQL for an expression that is NULL when its arguments are.
func StrictSQL(format string, args ...*Expr) *Expr {
	e := SQL(format, args...)
	e.Strict = true
	return e
}

// Text wraps SQL that has no arguments.
func Text(sql string) *Expr { return &Expr{Parts: []string{sql}} }

// List joins expressions between an opening and a closing text.
func List(open string, items []*Expr, separator, closing string) *Expr {
	if len(items) == 0 {
		return Text(open + closing)
	}
	parts := append([]string{open}, slices.Repeat([]string{separator}, len(items)-1)...)
	return &Expr{Parts: append(parts, closing), Args: items}
}

// Null returns NULL of the given type.
func Null(t Type) *Expr {
	return &Expr{Parts: []string{"NULL::" + t.Declared + t.Collate()}, Collates: t.Collation != ""}
}

// Cast converts to the given type and collation.
func Cast(e *Expr, t Type) *Expr {
	return &Expr{Parts: []string{"", "::" + t.Name + t.Collate()}, Args: []*Expr{e}, Strict: true, Collates: t.Collation != ""}
}

// Same compares two values of an exact type, NULLs included.
func Same(a, b *Expr) *Expr {
	e := SQL("%s IS NOT DISTINCT FROM %s", a, b)
	e.Op = OpSame
	return e
}

// Compare applies a built-in comparison operator.
func Compare(a *Expr, operator string, b *Expr) *Expr {
	e := SQL("%s "+operator+" %s", a, b)
	e.Op = operator
	return e
}

// NotNull says that a value is not NULL, whatever its fields are.
func NotNull(e *Expr) *Expr { return SQL("%s IS DISTINCT FROM NULL", e) }

// And is the conjunction of conds; true if there are none.
func And(conds []*Expr) *Expr {
	switch len(conds) {
	case 0:
		return True()
	case 1:
		return conds[0]
	}
	e := List("", conds, " AND ", "")
	e.Op = OpAnd
	return e
}

// Conjuncts splits at AND.
func (e *Expr) Conjuncts() []*Expr {
	if e.Op != OpAnd {
		if e.Op == OpTrue {
			return nil
		}
		return []*Expr{e}
	}
	var all []*Expr
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}

// String prints SQL. Every compound argument is parenthesised, so precedence never matters.
func (e *Expr) String() string {
	var out strings.Builder
	e.print(&out, false)
	return out.String()
}

// Label prints the expression for people.
func (e *Expr) Label() string {
	var out strings.Builder
	e.print(&out, true)
	label := []rune(strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "pg_catalog.", "")), " "))
	if len(label) > 100 {
		return string(label[:99]) + "…"
	}
	return string(label)
}

func (e *Expr) print(out *strings.Builder, forPeople bool) {
	switch {
	case forPeople && e.Col != nil:
		out.WriteString(e.Col.Label)
	case forPeople && e.Shown != "":
		out.WriteString(e.Shown)
	case e.Col != nil:
		out.WriteString(e.Col.Name)
	default:
		for i, arg := range e.Args {
			out.WriteString(e.Parts[i])
			if arg.Col != nil || forPeople && arg.Shown != "" {
				arg.print(out, forPeople)
				continue
			}
			out.WriteByte('(')
			arg.print(out, forPeople)
			out.WriteByte(')')
		}
		out.WriteString(e.Parts[len(e.Args)])
	}
}

// Any reports whether the expression or a part of it passes the test.
func (e *Expr) Any(test func(*Expr) bool) bool {
	return test(e) || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Any(test) })
}

// Size counts the expression's parts.
func (e *Expr) Size() int {
	size := 0
	e.Any(func(*Expr) bool { size++; return false })
	return size
}

// CanFail reports whether any of the expressions can raise an error.
func CanFail(exprs ...*Expr) bool {
	return slices.ContainsFunc(exprs, func(e *Expr) bool { return e.Any(func(part *Expr) bool { return part.Risky }) })
}

// NullOnNull reports whether the expression is NULL when all its columns are.
func (e *Expr) NullOnNull() bool {
	if e.Col != nil {
		return true
	}
	return e.Strict && len(e.Args) > 0 && !slices.ContainsFunc(e.Args, func(arg *Expr) bool { return !arg.NullOnNull() })
}

// Uses returns the columns that the expressions name.
func Uses(exprs ...*Expr) Cols {
	var cols Cols
	for _, e := range exprs {
		e.Any(func(part *Expr) bool {
			if part.Col != nil && !cols.Has(part.Col) {
				cols = append(cols, part.Col)
			}
			return false
		})
	}
	return cols
}

// Rewrite copies the expression, replacing each outermost part for which replace returns something.
func (e *Expr) Rewrite(replace func(*Expr) *Expr) *Expr {
	if replacement := replace(e); replacement != nil {
		return replacement
	}
	if len(e.Args) == 0 {
		return e
	}
	changed := *e
	changed.Args = RewriteAll(e.Args, replace)
	return &changed
}

// RewriteAll rewrites each expression.
func RewriteAll(exprs []*Expr, replace func(*Expr) *Expr) []*Expr {
	rewritten := make([]*Expr, len(exprs))
	for i, e := range exprs {
		rewritten[i] = e.Rewrite(replace)
	}
	return rewritten
}

// Substitution maps columns to what stands for them.
type Substitution map[*Col]*Expr

// Renaming maps each of from to the column at its place in to.
func Renaming(from, to Cols) Substitution {
	s := Substitution{}
	for i, col := range from {
		s[col] = to[i].Expr()
	}
	return s
}

// One substitutes in an expression.
func (s Substitution) One(e *Expr) *Expr {
	return e.Rewrite(func(part *Expr) *Expr { return s[part.Col] })
}

// All substitutes in each expression.
func (s Substitution) All(exprs []*Expr) []*Expr {
	return RewriteAll(exprs, func(part *Expr) *Expr { return s[part.Col] })
}

// Partition splits expressions into those that pass the test and the rest.
func Partition(exprs []*Expr, test func(*Expr) bool) (pass, rest []*Expr) {
	for _, e := range exprs {
		if test(e) {
			pass = append(pass, e)
		} else {
			rest = append(rest, e)
		}
	}
	return pass, rest
}

// Equal reports whether the two are the same text around the same columns.
func (e *Expr) Equal(other *Expr) bool {
	return e == other || e.Col == other.Col && slices.Equal(e.Parts, other.Parts) && slices.EqualFunc(e.Args, other.Args, (*Expr).Equal)
}

// IndexOf returns the place of the first expression that equals e, or -1.
func IndexOf(exprs []*Expr, e *Expr) int { return slices.IndexFunc(exprs, e.Equal) }
